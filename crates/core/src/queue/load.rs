//! Rebuilds a queue from what its store kept.

use super::Queue;
use crate::dedup::Ended;
use crate::{Note, Policy, Stored, Time};

/// A queue that is being loaded.
#[derive(Debug)]
pub struct Loader(Queue);

impl Loader {
    /// Begins with an empty queue, as [`Queue::new`] does.
    pub fn new(policy: Policy, now: Time, seed: u64) -> Self {
        Self(Queue::new(policy, now, seed))
    }

    /// Takes in one stored thing.
    pub fn add(&mut self, stored: Stored) {
        match stored {
            Stored::Message(seq, terms, progress) => self.0.admit(seq, &terms, progress),
            Stored::Note(number, note) => self.0.restore_note(number, note),
        }
    }

    /// The queue as it was. Call [`Queue::advance`] next.
    pub fn finish(mut self) -> Queue {
        self.0.place_all();
        self.0
    }
}

impl Queue {
    fn restore_note(&mut self, number: u64, note: Note) {
        self.changes.next_note = self.changes.next_note.max(number + 1);
        match note {
            Note::Dedup { key, id, state, at } => {
                self.dedup.restore(key, Ended { id, state, at, note: number }, &mut self.changes);
            }
            Note::Mark { source, value } => drop(self.marks.insert(source, (number, value))),
            Note::Spent { meter, at, count } => {
                self.rates.add(meter, at.min(self.now), count, number, &self.policy)
            }
        }
    }
}
