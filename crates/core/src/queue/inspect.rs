//! Figures, and what each message waits for.

use doggedly_wire::{Counts, LaneInfo, SinkHealth, Span, State, WaitReason, Waiting};

use super::Queue;
use super::index::kind;
use crate::lanes::LaneId;
use crate::ready::Kind;
use crate::{Id, Meter, Progress, Seq, Time};

/// A queue's figures, all of which are at hand without looking at its messages.
#[derive(Clone, Debug)]
pub struct Figures {
    /// Its messages by state.
    pub counts: Counts,
    /// The summed weight of the messages that hold quota.
    pub in_flight: u64,
    /// Their summed size.
    pub in_flight_bytes: u64,
    /// When the live message that has waited longest, of those not yet accepted, was first due.
    pub oldest_due_at: Option<Time>,
    /// When the live message that has waited longest for its confirmation was first accepted.
    pub oldest_accepted_at: Option<Time>,
    /// When the most overdue re-send was due.
    pub oldest_resend_at: Option<Time>,
    /// How its sink is doing, if it has one.
    pub sink: SinkHealth,
}

/// What the scheduler knows of one message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// The key under which the store has it.
    pub seq: Seq,
    /// Its id.
    pub id: Id,
    /// Its state.
    pub state: State,
    /// What has happened to it.
    pub progress: Progress,
    /// Whether anything has.
    pub has_progress: bool,
    /// What it waits for, unless it is leased or has ended.
    pub waiting: Option<Waiting>,
    /// An upper bound on its length in a reply, history aside.
    pub reply_bytes: u32,
}

impl Queue {
    /// The queue's figures.
    pub fn figures(&self) -> Figures {
        let next_probe = self.breaker.next_probe();
        Figures {
            counts: self.counts,
            in_flight: self.load.weight,
            in_flight_bytes: self.load.reported_bytes(),
            oldest_due_at: self.ages.oldest(),
            oldest_accepted_at: self.accepted.earliest(),
            oldest_resend_at: self.overdue.earliest(),
            sink: SinkHealth {
                up: next_probe.is_none(),
                last_error: self.breaker.last_error.clone(),
                next_probe_at: next_probe.map(Time::timestamp),
            },
        }
    }

    /// How long ago `since` was; no time at all for `None`.
    pub fn age(&self, since: Option<Time>) -> Span {
        since.map_or(Span::ZERO, |since| self.now.since(since))
    }

    /// Up to `limit` lanes, largest backlog first and then by name, that come after the given backlog and name.
    pub fn lanes(&self, after: Option<(u64, &str)>, limit: usize) -> Vec<LaneInfo> {
        use std::cmp::Reverse;
        let after = after.map(|(backlog, name)| (Reverse(backlog), name));
        let mut lanes: Vec<_> = (self.lanes.ids())
            .map(|id| ((Reverse(self.lanes[id].counts.live()), &*self.lanes[id].name), id))
            .filter(|(place, _)| after.is_none_or(|after| *place > after))
            .collect();
        if lanes.len() > limit {
            lanes.select_nth_unstable(limit);
            lanes.truncate(limit);
        }
        lanes.sort_unstable();
        lanes.into_iter().map(|(_, id)| self.lane_info(id)).collect()
    }

    fn lane_info(&self, id: LaneId) -> LaneInfo {
        let lane = &self.lanes[id];
        LaneInfo {
            lane: lane.name.to_string(),
            counts: lane.counts,
            in_flight: lane.load.weight,
            in_flight_bytes: lane.load.reported_bytes(),
            oldest_age_seconds: self.age(self.ages.oldest_in(id)).duration().as_secs_f64(),
            resting_until: lane.resting_until.map(Time::timestamp),
        }
    }

    /// The message with this id.
    pub fn get(&self, id: Id) -> Option<View> {
        self.view(self.find(id)?)
    }

    /// The message at this place in the order sent.
    pub fn view(&self, seq: Seq) -> Option<View> {
        let slot = self.table.get(seq).filter(|slot| slot.state != State::Gone)?;
        Some(View {
            seq,
            id: self.ids.id(seq),
            state: slot.state,
            progress: slot.progress_or_initial(),
            has_progress: slot.progress().is_some(),
            waiting: self.waiting(seq),
            reply_bytes: slot.reply_bytes,
        })
    }

    fn waiting(&self, seq: Seq) -> Option<Waiting> {
        let slot = self.slot(seq);
        let due = Some(slot.due());
        let (reason, until) = match slot.state {
            State::Scheduled => (WaitReason::NotDue, due),
            State::Blocked => {
                let behind = self
                    .order
                    .holder(slot.keys().order?)
                    .map(|holder| self.ids.id(holder).to_string());
                return Some(Waiting {
                    reason: WaitReason::Order,
                    until: None,
                    behind,
                    limit: None,
                });
            }
            State::Retrying if self.policy.pool.is_some() && slot.turns_from() > self.now => {
                (WaitReason::Turn, due)
            }
            State::Retrying => (WaitReason::Backoff, due),
            State::Accepted if slot.open_to == 0 => (WaitReason::Confirmation, due),
            State::Ready | State::Accepted => self.obstacle(seq),
            State::Leased
            | State::Done
            | State::Cancelled
            | State::Dead
            | State::Gone
            | State::Other(_) => {
                return None;
            }
        };
        Some(Waiting { reason, until: until.map(Time::timestamp), behind: None, limit: None })
    }

    /// What keeps a message that is due from going, and until when.
    fn obstacle(&self, seq: Seq) -> (WaitReason, Option<Time>) {
        let slot = self.slot(seq);
        let used_up = |meter: Meter| {
            (self.rates.left(&meter, &self.policy) == 0)
                .then(|| self.rates.frees_at(&meter, &self.policy))
        };
        // It waits for whatever the first of its lane waits for, too.
        let first = self.ready.messages(self.first_member(seq, slot), kind(slot), slot.lane).next();
        let lacks = |fits: fn(&Self, Seq) -> bool| {
            (![seq].into_iter().chain(first).all(|seq| fits(self, seq))).then_some(None)
        };
        let obstacles = [
            (WaitReason::Paused, self.paused.then_some(None)),
            (WaitReason::SinkDown, self.breaker.next_probe().map(Some)),
            (WaitReason::LaneBusy, self.lanes[slot.lane].resting_until.map(Some)),
            (
                WaitReason::LaneLimit,
                lacks(Self::fits_lane).or_else(|| used_up(self.lane_meter(slot.lane))),
            ),
            (WaitReason::QueueLimit, lacks(Self::fits_queue).or_else(|| used_up(Meter::Queue))),
            (WaitReason::QueueLimit, used_up(Meter::Resend).filter(|_| kind(slot) == Kind::Resend)),
            (WaitReason::Turn, self.awaited_turn(seq).map(Some)),
        ];
        let found = obstacles.into_iter().find_map(|(reason, until)| Some((reason, until?)));
        found.unwrap_or((WaitReason::Worker, None))
    }

    /// The turn of the queue's own sink, or else the next member's, if that is yet to come.
    fn awaited_turn(&self, seq: Seq) -> Option<Time> {
        let (pool, slot) = (self.policy.pool.as_ref()?, self.slot(seq));
        let me = pool.me.as_deref().and_then(|me| pool.index_of(me));
        let rank = me.map_or(slot.open_to, |me| pool.rank(self.first_member(seq, slot), me));
        (slot.open_to..pool.size()).contains(&rank).then(|| pool.turn(slot.turns_from(), rank))
    }
}
