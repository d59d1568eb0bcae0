//! Rebuilds a queue from what its store kept.

use std::sync::Arc;

use doggedly_wire::{HoldPurpose, limits};

use super::Queue;
use crate::dedup::RememberedKey;
use crate::mark::Mark;
use crate::{Id, Note, Policy, Seq, Stored, Time};

/// A queue that is being loaded.
#[derive(Debug)]
pub struct Loader {
    queue: Queue,
    damaged: Vec<DamagedMessage>,
}

/// A message that can't be read. It is ended once all messages are in the indexes.
#[derive(Debug)]
struct DamagedMessage {
    id: Id,
    cause: String,
}

impl Loader {
    /// Begins with an empty queue, as [`Queue::new`] does.
    pub fn new(policy: Policy, now: Time, seed: u64) -> Self {
        Self { queue: Queue::new(policy, now, seed), damaged: Vec::new() }
    }

    /// Takes in one stored thing.
    pub fn add(&mut self, stored: &Stored) {
        match *stored {
            // A transfer has no progress, unless a salvage has given it one.
            Stored::Message(seq, ref metadata, _)
            | Stored::Damaged { seq, metadata: Some(ref metadata), .. }
                if metadata.destinations.is_some() =>
            {
                self.queue.outgoing.add(seq, metadata.clone(), self.queue.now);
                self.queue.next_seq = seq + 1;
            }
            Stored::Message(seq, ref metadata, ref progress) => {
                self.queue.admit(seq, metadata, progress.clone());
                self.queue.place_apart_from_keys(seq);
            }
            Stored::Damaged { seq, ref metadata, ref cause } => {
                let placeholder = self.queue.placeholder_metadata(seq);
                let metadata = metadata.as_ref().unwrap_or(&placeholder);
                self.queue.admit(seq, metadata, None);
                self.queue.place_apart_from_keys(seq);
                self.damaged.push(DamagedMessage { id: metadata.id, cause: cause.clone() });
            }
            Stored::Note(number, ref note) => self.queue.restore_note(number, note.clone()),
        }
    }

    /// Has new messages numbered from `next_seq` on, so that none gets the number of one that was deleted. Call it
    /// after the last message is added.
    pub fn continue_at(&mut self, next_seq: Seq) {
        self.queue.next_seq = self.queue.next_seq.max(next_seq);
    }

    /// The queue as it was. Call [`Queue::advance`] next.
    pub fn finish(mut self) -> Queue {
        self.queue.index_all_keys();
        self.queue.outgoing.drop_needless_positions(&mut self.queue.changes);
        self.queue.schedules.set_clock_to(self.queue.now);
        for DamagedMessage { id, cause } in self.damaged {
            self.queue.end_as_damaged(id, &cause);
        }
        self.queue
    }
}

impl Queue {
    fn restore_note(&mut self, number: u64, note: Note) {
        self.changes.next_note = self.changes.next_note.max(number + 1);
        match note {
            Note::Dedup { key, id, state, at } => {
                self.dedup.restore(
                    key,
                    RememberedKey { id, state, at, note: number },
                    &mut self.changes,
                );
            }
            Note::Mark { source, value } => {
                self.marks.insert(source, Mark { value, note: number });
            }
            Note::Schedule { name, definition, from_config } => {
                self.schedules.restore(
                    name,
                    &definition,
                    from_config,
                    number,
                    self.now,
                    &mut self.changes,
                );
            }
            Note::SchedulePosition { name, position } => {
                self.schedules.restore_position(&name, &position, number, &mut self.changes);
            }
            Note::Spent { meter, at, count } => {
                self.rates.add(meter, at.min(self.now), count, number, &self.policy)
            }
            Note::Subscription { subscriber, filter, from_config } => {
                let filter = filter.and_then(|json| serde_json::from_str(&json).ok());
                self.subscriptions.restore(subscriber, filter, from_config, number);
            }
            Note::Source { name, numbers } => self.sources.restore(name, numbers, number),
            Note::LinkPosition { destination, next } => {
                self.outgoing.restore_position(&destination, next, number, &mut self.changes);
            }
            Note::Withdrawal { destination, seq } => {
                self.outgoing.restore_withdrawal(&destination, seq, number, &mut self.changes);
            }
            Note::Hold { purpose, export, until } => {
                let until = match purpose {
                    HoldPurpose::Export => until.min(self.now + limits::HOLD.into()),
                    _ => until,
                };
                self.holds.restore(purpose, export, until, number);
            }
            Note::UntoldDeaths { count, until } => {
                self.notices.restore(count, until, number, self.now);
            }
            Note::Sink { history } => {
                self.breaker.restore(&history, self.now);
                self.sink.restore(history, number);
            }
            Note::Rest { lane, until, count } => self.restore_rest(&lane, until, count, number),
        }
    }

    fn restore_rest(&mut self, name: &Arc<str>, until: Time, count: u32, note: u64) {
        // A lane may rest though it has no messages, so it is joined only for the moment.
        let lane = self.join_lane(name);
        self.lanes[lane].rests = count;
        // No rest is longer than this, unless a clock that was ahead has timed it.
        let longest = self.policy.retry.after_max.max(self.policy.retry.busy.max);
        self.lanes.set_rest(lane, until.min(self.now + longest), note);
        self.lanes.leave(lane);
    }
}
