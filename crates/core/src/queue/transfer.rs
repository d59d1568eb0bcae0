//! Moving a queue's contents to another server, as they are.

use doggedly_wire::State;

use super::Queue;
use crate::{Change, Id, KeyHash, Message, Progress, Time};

/// A dedup key that is still taken by a message that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndedKey {
    /// When the message ended.
    pub at: Time,
    /// The key.
    pub key: KeyHash,
    /// The message.
    pub id: Id,
    /// Done or dead.
    pub state: State,
}

impl Queue {
    /// Up to `limit` keys of ended messages that come after the given key, oldest first.
    pub fn ended_keys(&self, after: Option<(Time, KeyHash)>, limit: usize) -> Vec<EndedKey> {
        let keys =
            self.dedup.ended_from(after).filter(|(key, ended)| Some((ended.at, *key)) != after);
        keys.take(limit)
            .map(|(key, ended)| EndedKey { at: ended.at, key, id: ended.id, state: ended.state })
            .collect()
    }

    /// Takes in the key of an ended message, unless a message here has ended with the same key.
    pub fn adopt_key(&mut self, EndedKey { at, key, id, state }: EndedKey) {
        if self.dedup.ended(key).is_none() {
            self.dedup.remember(key, id, state, at, &mut self.changes);
        }
    }

    /// Takes in a message with its id and all that has happened to it, after all that are here. Returns
    /// false if its id is here already. Call [`Queue::advance`] next.
    pub fn adopt(
        &mut self,
        message: Message,
        progress: Option<Progress>,
        history: Vec<doggedly_wire::Attempt>,
        error: Option<String>,
    ) -> bool {
        if self.find(message.metadata.id).is_some() {
            return false;
        }
        let seq = self.ids.seq_for(message.metadata.id, self.next_seq);
        self.admit(seq, &message.metadata, progress.clone());
        let holder = self.key_holder(seq);
        self.place(seq);
        self.pass_key_on(holder, seq);

        let has_past = !history.is_empty() || error.is_some();
        let progress = progress.or_else(|| has_past.then(|| self.slot(seq).initial_progress()));
        self.changes.push(Change::Insert(seq, message));
        if let Some(progress) = progress {
            self.changes.list.push(Change::Progress(seq, progress));
        }
        for attempt in history {
            self.changes.list.push(Change::Attempt(seq, attempt));
        }
        if let Some(error) = error {
            self.changes.list.push(Change::Error(seq, error));
        }
        true
    }
}
