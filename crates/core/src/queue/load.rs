//! Rebuilds a queue from what its store kept.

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
    pub fn add(&mut self, stored: Stored) {
        match stored {
            Stored::Message(seq, metadata, progress) => self.queue.admit(seq, &metadata, progress),
            Stored::Damaged { seq, metadata, cause } => {
                let metadata = metadata.unwrap_or_else(|| self.queue.placeholder_metadata(seq));
                self.queue.admit(seq, &metadata, None);
                self.damaged.push(DamagedMessage { id: metadata.id, cause });
            }
            Stored::Note(number, note) => self.queue.restore_note(number, note),
        }
    }

    /// Has new messages numbered from `next_seq` on, so that none gets the number of one that was deleted. Call it
    /// after the last message is added.
    pub fn continue_at(&mut self, next_seq: Seq) {
        self.queue.next_seq = self.queue.next_seq.max(next_seq);
    }

    /// The queue as it was. Call [`Queue::advance`] next.
    pub fn finish(mut self) -> Queue {
        self.queue.place_all();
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
        }
    }
}
