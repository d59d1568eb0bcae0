//! Who goes next.

use std::sync::Arc;

use doggedly_wire::Span;

use super::index::{holds_quota, send_kind};
use super::{Queue, Refused};
use crate::id::LaneId;
use crate::limits::Usage;
use crate::ready::{ClaimScope, Line, SendKind, Turn};
use crate::{Lease, Meter, Receipt, Seq, Time};

/// How many of a lane's due messages of each priority a probe looks at to find the least recently tried.
const PROBE_CANDIDATES: usize = 1000;

/// A request for messages.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    /// How many messages at most.
    pub max: usize,
    /// How many bytes of reply at most, though the first message always goes.
    pub max_bytes: usize,
    /// How long the messages are held, if not for the policy's `lease`.
    pub lease: Option<Span>,
    /// The holder's name.
    pub worker: Option<Arc<str>>,
    /// The lanes to take from, if not all.
    pub lanes: Option<Vec<String>>,
}

/// A lease that was just granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Granted {
    /// The key under which the store has the message.
    pub seq: Seq,
    /// The message's id, and the proof of this lease.
    pub receipt: Receipt,
    /// How often the message was handed out, this time included.
    pub deliveries: u32,
    /// How many deliveries counted against `max_failures`.
    pub failures: u32,
    /// When the lease ends.
    pub expires_at: Time,
    /// On a re-send, when the message was first accepted.
    pub accepted_at: Option<Time>,
    /// Whether the store has a [checkpoint](crate::Attachment::Checkpoint) for the holder.
    pub has_checkpoint: bool,
}

/// Which of a lane's due messages goes when the lane has its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pick {
    Earliest,
    /// For the probe of a stopped sink.
    LeastRecentlyTried,
}

impl Queue {
    /// Leases the messages that go next. The claim comes back short only if nothing else may go.
    pub fn claim(&mut self, claim: &Claim) -> Result<Vec<Granted>, Refused> {
        self.grant_all(claim, Pick::Earliest)
    }

    pub(super) fn grant_all(&mut self, claim: &Claim, pick: Pick) -> Result<Vec<Granted>, Refused> {
        let member =
            self.policy.member_index(claim.worker.as_deref()).map_err(Refused::NotAMember)?;
        let lanes = claim.lanes.as_deref().map(|names| self.find_lanes(names));
        // A probe pays no heed to priorities, or a few bad messages of a high one would pass for an outage.
        let spare_every = if pick == Pick::Earliest { self.policy.priority_spare } else { 1 };

        let mut granted = Vec::new();
        let mut bytes = 0;
        while !self.paused
            && granted.len() < claim.max
            && self.rates.left(&Meter::Queue, &self.policy) > 0
        {
            let resends_left = self.rates.left(&Meter::Resend, &self.policy);
            let lanes = lanes.as_deref();
            let mut scope =
                ClaimScope { member, lanes, first_sends: true, resends_left, spare_every };
            let Some(mut turn) = self.next_to_go(&mut scope) else { break };
            if pick == Pick::LeastRecentlyTried {
                turn.seq = self.least_recently_tried(member, turn);
            }
            bytes += self.slot(turn.seq).delivery_bytes() as usize;
            if bytes > claim.max_bytes && !granted.is_empty() {
                break;
            }
            self.ready.begin_turn(turn, scope);
            granted.push(self.grant(turn, claim));
            self.ready.end_turn(turn);
        }
        self.rates.save(self.now, &self.policy, &mut self.changes);
        Ok(granted)
    }

    fn find_lanes(&self, names: &[String]) -> Vec<LaneId> {
        let mut lanes: Vec<LaneId> =
            names.iter().filter_map(|name| self.lanes.find(name)).collect();
        lanes.sort_unstable();
        lanes.dedup();
        lanes
    }

    /// Finds the next message that may go, and parks the lanes on the way that can't. If first sends have to wait
    /// for room, they are taken out of `scope`.
    fn next_to_go(&mut self, scope: &mut ClaimScope<'_>) -> Option<Turn> {
        // A re-send that holds its quota needs no room, so nothing that lacks room may stand in its way.
        let hold_quota = self.policy.resend.hold_quota;
        let needing_room: &[SendKind] =
            if hold_quota { &[SendKind::First] } else { &SendKind::BOTH };
        loop {
            let turn = self.next_turn(*scope)?;
            if !self.lane_is_open(turn.lane) {
                self.reservation.release(turn.seq);
                self.ready.park(scope.member, &SendKind::BOTH, turn.lane);
                continue;
            }
            if !self.fits_lane(turn.seq) {
                self.reservation.release(turn.seq);
                self.ready.park(scope.member, needing_room, turn.lane);
                continue;
            }
            if self.fits_queue(turn.seq) {
                return Some(turn);
            }
            self.reserve(turn);
            if self.fits_queue(turn.seq) {
                return Some(turn); // The message has taken over the room that was kept for another message.
            }
            self.ready.note_lack_of_room(*scope);
            if !hold_quota {
                return None;
            }
            scope.first_sends = false;
        }
    }

    /// The message for which room is kept goes first, unless another turn has the better right.
    fn next_turn(&mut self, scope: ClaimScope<'_>) -> Option<Turn> {
        let in_rotation = self.ready.next_turn(scope);
        let Some(reserved) = self.reserved_turn_within(scope) else { return in_rotation };
        match in_rotation {
            Some(turn) if self.ready.goes_before(turn, reserved) => Some(turn),
            _ => Some(reserved),
        }
    }

    /// The turn of the message for which room is kept.
    fn reserved_turn(&self) -> Option<Turn> {
        let seq = self.reservation.holder()?;
        let slot = self.slot(seq);
        let kind = send_kind(slot);
        Some(Turn {
            lane: slot.lane(),
            seq,
            priority: slot.priority(),
            kind,
            could_resend: kind == SendKind::Resend,
            could_send_first: true,
            is_spare: self.reservation.is_for_spare_turn(),
        })
    }

    /// The same, if this claim may take that message.
    fn reserved_turn_within(&mut self, scope: ClaimScope<'_>) -> Option<Turn> {
        if !scope.first_sends {
            return None;
        }
        let turn = self.reserved_turn()?;
        if turn.kind == SendKind::Resend && scope.resends_left == 0 {
            self.reservation.release(turn.seq);
            return None;
        }
        let is_in_scope = scope.lanes.is_none_or(|lanes| lanes.contains(&turn.lane))
            && self.is_open_to(turn.seq, scope.member);
        is_in_scope.then_some(turn)
    }

    /// Keeps room for a turn's message, unless it is so light that nothing can overtake it. If room is kept for
    /// another message already, the turn with the better right gets the room.
    fn reserve(&mut self, turn: Turn) {
        let wanted = match self.reserved_turn() {
            Some(reserved) => reserved.seq == turn.seq || self.ready.goes_before(turn, reserved),
            None => {
                self.slot(turn.seq).usage().weight > 1
                    || self.policy.limits.in_flight_bytes.is_some()
            }
        };
        if wanted {
            self.reservation.keep_for(turn.seq, turn.is_spare, self.now);
        }
    }

    fn lane_is_open(&self, lane: LaneId) -> bool {
        self.lanes[lane].resting_until.is_none()
            && self.rates.left(&self.lane_meter(lane), &self.policy) > 0
    }

    pub(super) fn lane_meter(&self, lane: LaneId) -> Meter {
        Meter::Lane(self.lanes[lane].name.clone())
    }

    /// The room that a message needs beyond what it holds.
    fn room_needed(&self, seq: Seq) -> Usage {
        let slot = self.slot(seq);
        if holds_quota(slot, &self.policy) { Usage::default() } else { slot.usage() }
    }

    pub(super) fn fits_lane(&self, seq: Seq) -> bool {
        let lane = &self.lanes[self.slot(seq).lane()];
        lane.usage.has_room_for(self.room_needed(seq), &self.policy.limits_of(&lane.name))
    }

    pub(super) fn fits_queue(&self, seq: Seq) -> bool {
        let mut taken = self.usage;
        if let Some(holder) = self.reservation.holder()
            && holder != seq
        {
            taken = taken + self.room_needed(holder);
        }
        taken.has_room_for(self.room_needed(seq), &self.policy.limits)
    }

    /// What a stopped sink tries next in a lane, so that a few bad messages don't pass for an outage.
    fn least_recently_tried(&self, member: u8, turn: Turn) -> Seq {
        let by_priority = self.ready.messages(Line { member, kind: turn.kind, lane: turn.lane });
        by_priority
            .flat_map(|messages| messages.take(PROBE_CANDIDATES))
            .filter(|&seq| self.fits_lane(seq) && self.fits_queue(seq))
            .min_by_key(|&seq| self.slot(seq).started_at())
            .unwrap_or(turn.seq)
    }

    fn grant(&mut self, turn: Turn, claim: &Claim) -> Granted {
        self.rates.spend(Meter::Queue, &self.policy);
        self.rates.spend(self.lane_meter(turn.lane), &self.policy);
        if turn.kind == SendKind::Resend {
            self.rates.spend(Meter::Resend, &self.policy);
        }
        let seq = turn.seq;
        let now = self.now;
        let expires_at = now + claim.lease.unwrap_or(self.policy.lease);
        let slot = self.slot(seq);
        let deliveries = slot.deliveries().saturating_add(1);
        let past = slot.progress();
        let failures = past.map_or(0, |past| past.failures);
        let has_checkpoint = past.is_some_and(|past| past.checkpoint_bytes > 0);
        let accepted_at = slot.accepted_at();
        let receipt = Receipt::new(self.ids.id(seq), deliveries, self.random.u32(..));
        self.update(seq, |progress, _, _| {
            progress.deliveries = deliveries;
            progress.started_at = Some(now);
            progress.lease = Some(Lease {
                token: receipt.token,
                granted_at: now,
                expires_at,
                worker: claim.worker.clone(),
            });
        });
        Granted { seq, receipt, deliveries, failures, expires_at, accepted_at, has_checkpoint }
    }
}
