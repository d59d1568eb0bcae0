//! Figures, and what each message waits for.

use doggedly_wire::{Counts, SinkHealth, Span, State, WaitReason, Waiting};

use super::Queue;
use super::index::send_kind;
use crate::ready::{Line, SendKind};
use crate::{Id, Meter, Progress, Seq, Time};

/// A queue's figures, all of which are at hand without looking at its messages.
#[derive(Clone, Debug)]
pub struct Figures {
    /// The queue's messages by state.
    pub counts: Counts,
    /// The summed weight of the messages that hold quota.
    pub in_flight: u64,
    /// The summed size of the messages that hold quota.
    pub in_flight_bytes: u64,
    /// When the live message that has waited longest, of those not yet accepted, was first due.
    pub oldest_due_at: Option<Time>,
    /// When the live message that has waited longest for its confirmation was first accepted.
    pub oldest_accepted_at: Option<Time>,
    /// When the most overdue re-send was due.
    pub oldest_resend_at: Option<Time>,
    /// How many done and cancelled messages are kept only by `keep_done`.
    pub finished: u64,
    /// How many dedup keys of ended messages are remembered.
    pub remembered_keys: u64,
    /// How many schedules the queue has.
    pub schedules: u64,
    /// How many queues subscribe to this one.
    pub subscriptions: u64,
    /// How many transfers wait, summed over their links.
    pub transfers_waiting: u64,
    /// Since when the first of those has waited.
    pub oldest_transfer_at: Option<Time>,
    /// Whether any of them is bound for another queue.
    pub has_transfers_for_others: bool,
    /// What went wrong last, if `disable_after` has paused the queue.
    pub disabled_by: Option<String>,
    /// How the queue's sink is doing, if there is a sink.
    pub sink: SinkHealth,
}

/// What the scheduler knows of one message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// The key under which the store has the message.
    pub seq: Seq,
    /// The message's id.
    pub id: Id,
    /// The message's state.
    pub state: State,
    /// What has happened to the message.
    pub progress: Progress,
    /// Whether anything has happened to the message. If not, the store has no progress for it.
    pub has_progress: bool,
    /// What the message waits for, unless it is leased or has ended.
    pub waiting: Option<Waiting>,
    /// An upper bound on the message's length in a reply, history aside.
    pub reply_bytes: u32,
}

impl Queue {
    /// The queue's figures.
    pub fn figures(&self) -> Figures {
        let next_probe = self.breaker.next_probe();
        let history = &self.sink.history;
        Figures {
            counts: self.counts,
            in_flight: self.usage.weight,
            in_flight_bytes: self.usage.reported_bytes(),
            oldest_due_at: self.ages.oldest(),
            oldest_accepted_at: self.accepted.earliest(),
            oldest_resend_at: self.overdue.earliest(),
            finished: self.finished.len() as u64,
            remembered_keys: self.dedup.remembered() as u64,
            schedules: self.schedules.len() as u64,
            subscriptions: self.subscriptions.in_force() as u64,
            transfers_waiting: self.outgoing.waiting(),
            oldest_transfer_at: self.outgoing.waiting_since(),
            has_transfers_for_others: self.outgoing.has_any_but_for(&self.name),
            disabled_by: history.is_disabled.then(|| history.cause.clone()),
            sink: SinkHealth {
                failing_since: history.failing_since.map(Time::timestamp),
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

    /// The message with this id.
    pub fn get(&self, id: Id) -> Option<View> {
        self.view(self.find(id)?)
    }

    /// The message at this place in the order sent.
    pub fn view(&self, seq: Seq) -> Option<View> {
        let slot = self.table.get(seq).filter(|slot| slot.state() != State::Gone)?;
        Some(View {
            seq,
            id: self.ids.id(seq),
            state: slot.state(),
            progress: slot.progress_or_initial(),
            has_progress: slot.progress().is_some(),
            waiting: self.waiting(seq),
            reply_bytes: slot.delivery_bytes().saturating_add(slot.result_bytes()),
        })
    }

    fn waiting(&self, seq: Seq) -> Option<Waiting> {
        let slot = self.slot(seq);
        let due = Some(slot.due());
        let waiting = match slot.state() {
            State::Scheduled => waiting_for(WaitReason::NotDue, due),
            State::Blocked => {
                let holder = self.keys.order_holder(slot.order_key()?, &self.table);
                let behind = holder.map(|holder| self.ids.id(holder).to_string());
                Waiting { behind, ..waiting_for(WaitReason::Order, None) }
            }
            State::Retrying if self.policy.pool.is_some() && slot.turns_from() > self.now => {
                waiting_for(WaitReason::Turn, due)
            }
            State::Retrying => waiting_for(WaitReason::Backoff, due),
            State::Accepted if slot.open_to() == 0 => waiting_for(WaitReason::Confirmation, due),
            State::Ready | State::Accepted => {
                let above = self.ready.due_above(slot.priority());
                Waiting { higher_priority: (above > 0).then_some(above), ..self.obstacle(seq) }
            }
            State::Leased
            | State::Done
            | State::Cancelled
            | State::Dead
            | State::Gone
            | State::Other(_) => return None,
        };
        Some(waiting)
    }

    /// What keeps a message that is due from going. Of several obstacles, the first one here is named.
    fn obstacle(&self, seq: Seq) -> Waiting {
        let slot = self.slot(seq);
        if self.paused {
            return waiting_for(WaitReason::Paused, None);
        }
        if let Some(next_probe) = self.breaker.next_probe() {
            return waiting_for(WaitReason::SinkDown, Some(next_probe));
        }
        if let Some(rest_end) = self.lanes[slot.lane()].resting_until {
            return waiting_for(WaitReason::LaneBusy, Some(rest_end));
        }

        // A message also waits for the room that the first message of its lane lacks.
        let line =
            Line { member: self.first_member(seq, slot), kind: send_kind(slot), lane: slot.lane() };
        let first = self.ready.messages(line).flatten().next().unwrap_or(seq);
        if !self.fits_lane(seq) || !self.fits_lane(first) {
            return waiting_for(WaitReason::LaneLimit, None);
        }
        if let Some(waiting) =
            self.waiting_for_rate(&self.lane_meter(slot.lane()), WaitReason::LaneLimit)
        {
            return waiting;
        }
        if self.ready.is_parked_among_priorities(line) {
            return waiting_for(WaitReason::LaneLimit, None);
        }
        if !self.fits_queue(seq) || !self.fits_queue(first) {
            return waiting_for(WaitReason::QueueLimit, None);
        }
        if let Some(waiting) = self.waiting_for_rate(&Meter::Queue, WaitReason::QueueLimit) {
            return waiting;
        }
        if send_kind(slot) == SendKind::Resend
            && let Some(waiting) = self.waiting_for_rate(&Meter::Resend, WaitReason::QueueLimit)
        {
            return waiting;
        }

        match self.awaited_turn(seq) {
            Some(turn) => waiting_for(WaitReason::Turn, Some(turn)),
            None => waiting_for(WaitReason::Worker, None),
        }
    }

    /// `None` unless the meter is used up.
    pub(super) fn waiting_for_rate(&self, meter: &Meter, reason: WaitReason) -> Option<Waiting> {
        if self.rates.left(meter, &self.policy) > 0 {
            return None;
        }
        Some(waiting_for(reason, self.rates.frees_at(meter, &self.policy)))
    }

    /// The turn of the queue's own sink, or else the next member's, if that turn is yet to come.
    fn awaited_turn(&self, seq: Seq) -> Option<Time> {
        let pool = self.policy.pool.as_ref()?;
        let slot = self.slot(seq);
        let rank = match pool.me.as_deref().and_then(|me| pool.index_of(me)) {
            Some(me) => pool.rank(self.first_member(seq, slot), me),
            None => slot.open_to(),
        };
        let is_yet_to_come = (slot.open_to()..pool.size()).contains(&rank);
        is_yet_to_come.then(|| pool.turn(slot.turns_from(), rank))
    }
}

pub(super) fn waiting_for(reason: WaitReason, until: Option<Time>) -> Waiting {
    Waiting {
        reason,
        until: until.map(Time::timestamp),
        behind: None,
        limit: None,
        higher_priority: None,
    }
}
