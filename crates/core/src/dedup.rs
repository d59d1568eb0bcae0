//! Dedup keys: taken while their message lives, and for a window after it was done or died.

use std::collections::HashMap;

use doggedly_dense::SortedSet;
use doggedly_wire::State;

use crate::change::Changes;
use crate::{Change, Id, KeyHash, Note, Seq, Time};

#[derive(Debug, Default)]
pub(crate) struct Dedup {
    /// More than one message has a key only after a replay.
    live: SortedSet<(KeyHash, Seq)>,
    ended: HashMap<KeyHash, Ended>,
    by_time: SortedSet<(Time, KeyHash)>,
}

/// What is remembered of a message that has ended, even once it is deleted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ended {
    pub(crate) id: Id,
    pub(crate) state: State,
    pub(crate) at: Time,
    pub(crate) note: u64,
}

impl Dedup {
    pub(crate) fn set_live(&mut self, key: KeyHash, seq: Seq, present: bool) {
        self.live.set((key, seq), present);
    }

    /// The live message that has the key. A replayed one yields to a later one.
    pub(crate) fn live(&self, key: KeyHash) -> Option<Seq> {
        self.live
            .iter_from((key, 0))
            .take_while(|(found, _)| *found == key)
            .last()
            .map(|(_, seq)| seq)
    }

    pub(crate) fn ended(&self, key: KeyHash) -> Option<Ended> {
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
        self.restore(key, Ended { id, state, at, note }, changes);
    }

    pub(crate) fn restore(&mut self, key: KeyHash, ended: Ended, changes: &mut Changes) {
        self.forget(key, changes);
        self.ended.insert(key, ended);
        self.by_time.insert((ended.at, key));
    }

    pub(crate) fn forget(&mut self, key: KeyHash, changes: &mut Changes) {
        if let Some(ended) = self.ended.remove(&key) {
            self.by_time.remove((ended.at, key));
            changes.push(Change::DropNote(ended.note));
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
    ) -> impl Iterator<Item = (KeyHash, Ended)> {
        start
            .or(self.oldest())
            .into_iter()
            .flat_map(|start| self.by_time.iter_from(start))
            .map(|(_, key)| (key, self.ended[&key]))
    }

    /// The key whose message ended longest ago, and when that was.
    pub(crate) fn oldest(&self) -> Option<(Time, KeyHash)> {
        self.by_time.first()
    }
}
