//! The dedup keys that stay taken for a window after their message was done or died. Those of live messages are in
//! the [`KeyIndex`](crate::key_index::KeyIndex).
//!
//! With `dedup_from = "send"` a key's window begins with the send, so the key counts as ended from then on.

use std::collections::HashMap;

use doggedly_dense::SortedSet;
use doggedly_wire::{Span, State};

use crate::change::Changes;
use crate::clock_step::ClockStep;
use crate::{Change, Id, KeyHash, Note, Time};

/// While a queue remembers this many dedup keys of ended messages, it refuses a send with a new key.
/// Forgetting a key early instead would let its message be doubled.
pub const MAX_DEDUP_KEYS: u64 = 10_000_000;

/// After a step of the clock, so many notes are rewritten at a time, with this pause between.
const NOTES_PER_REWRITE: usize = 1000;
const REWRITE_PAUSE: Span = Span::from_millis(10);

#[derive(Debug)]
pub(crate) struct Dedup {
    ended: HashMap<KeyHash, RememberedKey>,
    /// Each key of `ended`, as [`by_time_entry`] gives it.
    by_time: SortedSet<3>,
    pub(crate) max_ended: u64,
    /// The keys whose notes still have the time from before a step of the clock.
    outdated: Vec<KeyHash>,
    next_rewrite: Time,
}

impl Default for Dedup {
    fn default() -> Self {
        Self {
            ended: HashMap::new(),
            by_time: SortedSet::default(),
            max_ended: MAX_DEDUP_KEYS,
            outdated: Vec::new(),
            next_rewrite: Time::default(),
        }
    }
}

/// What is remembered of the message that ended with a key, even once that message is deleted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RememberedKey {
    pub(crate) id: Id,
    pub(crate) state: State,
    pub(crate) at: Time,
    pub(crate) note: u64,
}

fn by_time_entry(at: Time, key: KeyHash) -> [u64; 3] {
    let [high, low] = key.halves();
    [at.millis(), high, low]
}

fn time_and_key([millis, high, low]: [u64; 3]) -> (Time, KeyHash) {
    (Time::from_millis(millis), KeyHash::from_halves([high, low]).expect("it was a hash"))
}

impl Dedup {
    pub(crate) fn remembered(&self) -> usize {
        self.ended.len()
    }

    pub(crate) fn ended(&self, key: KeyHash) -> Option<RememberedKey> {
        self.ended.get(&key).copied()
    }

    pub(crate) fn remember(
        &mut self,
        key: KeyHash,
        id: Id,
        state: State,
        at: Time,
        changes: &mut Changes,
    ) {
        let note = changes.note(Note::Dedup { key, id, state, at });
        self.restore(key, RememberedKey { id, state, at, note }, changes);
    }

    pub(crate) fn restore(&mut self, key: KeyHash, ended: RememberedKey, changes: &mut Changes) {
        self.forget(key, changes);
        self.ended.insert(key, ended);
        self.by_time.insert(by_time_entry(ended.at, key));
    }

    pub(crate) fn forget(&mut self, key: KeyHash, changes: &mut Changes) {
        if let Some(ended) = self.ended.remove(&key) {
            self.by_time.remove(by_time_entry(ended.at, key));
            changes.push(Change::DropNote(ended.note));
            if self.ended.len() * 16 < self.ended.capacity() {
                self.ended.shrink_to(2 * self.ended.len());
            }
        }
    }

    /// Frees the key, unless another message has taken it since.
    pub(crate) fn free(&mut self, key: KeyHash, id: Id, changes: &mut Changes) {
        if self.ended(key).is_some_and(|ended| ended.id == id) {
            self.forget(key, changes);
        }
    }

    /// The keys of ended messages from `start` on, oldest first.
    pub(crate) fn ended_from(
        &self,
        start: Option<(Time, KeyHash)>,
    ) -> impl Iterator<Item = (KeyHash, RememberedKey)> {
        let start = start.map_or([0; 3], |(at, key)| by_time_entry(at, key));
        self.by_time.iter_from(start).map(time_and_key).map(|(_, key)| (key, self.ended[&key]))
    }

    pub(crate) fn is_full(&self) -> bool {
        self.ended.len() as u64 >= self.max_ended
    }

    /// Moves the keys' windows in memory. [`Dedup::rewrite_notes`] stores that.
    pub(crate) fn follow_clock(&mut self, step: ClockStep) {
        self.next_rewrite = step.to;
        let by_old_time = std::mem::take(&mut self.by_time);
        for (old_time, key) in by_old_time.iter_from([0; 3]).map(time_and_key) {
            let ended = self.ended.get_mut(&key).expect("a key that has a time is remembered");
            ended.at = step.moment(old_time);
            self.by_time.insert(by_time_entry(ended.at, key));
            if ended.at != old_time {
                self.outdated.push(key);
            }
        }
    }

    /// When [`Dedup::rewrite_notes`] has more to do.
    pub(crate) fn next_rewrite(&self) -> Option<Time> {
        (!self.outdated.is_empty()).then_some(self.next_rewrite)
    }

    pub(crate) fn rewrite_notes(&mut self, now: Time, changes: &mut Changes) {
        let keys = self.outdated.split_off(self.outdated.len().saturating_sub(NOTES_PER_REWRITE));
        for key in keys {
            if let Some(ended) = self.ended(key) {
                self.remember(key, ended.id, ended.state, ended.at, changes);
            }
        }
        if self.outdated.is_empty() {
            self.outdated = Vec::new();
        }
        self.next_rewrite = now + REWRITE_PAUSE;
    }

    /// The key whose message ended longest ago, and when that was.
    pub(crate) fn oldest(&self) -> Option<(Time, KeyHash)> {
        self.by_time.first().map(time_and_key)
    }
}
