//! Moving a queue's contents to another server, as they are.

use doggedly_wire::{Attempt, State};

use super::Queue;
use super::index::Lifted;
use crate::{Attachment, Change, Id, KeyHash, Message, Progress, Time};

/// A dedup key that is still taken by a message that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndedKey {
    /// When the key's window began.
    pub at: Time,
    /// The key.
    pub key: KeyHash,
    /// The message.
    pub id: Id,
    /// Done or dead. Under `dedup_from = "send"` it is `Gone`, and the message itself is asked.
    pub state: State,
}

/// All that has happened to a message on another server.
#[derive(Clone, Debug, Default)]
pub struct ImportedHistory {
    /// What bears on its scheduling.
    pub progress: Option<Progress>,
    /// Its last deliveries.
    pub attempts: Vec<Attempt>,
    /// Its last error.
    pub error: Option<String>,
    /// Its result, checkpoint and first failure, as far as it has them.
    pub attachments: Vec<Attachment>,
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
    pub fn adopt(&mut self, message: Message, past: ImportedHistory) -> bool {
        if self.find(message.metadata.id).is_some() {
            return false;
        }
        let ImportedHistory { progress, attempts, error, attachments } = past;
        let seq = self.ids.seq_for(message.metadata.id, self.next_seq);
        self.admit(seq, &message.metadata, progress);
        self.changes.push(Change::Insert(seq, Box::new(message)));

        if self.slot(seq).progress().is_some()
            || !attempts.is_empty()
            || error.is_some()
            || !attachments.is_empty()
        {
            let progress = self.table.progress_mut(seq);
            for attachment in &attachments {
                match attachment {
                    Attachment::Result(json) => progress.result_bytes = json.len() as u32,
                    Attachment::Checkpoint(json) => progress.checkpoint_bytes = json.len() as u32,
                    Attachment::FirstFailure(_) => {}
                }
            }
            let progress = progress.clone();
            self.changes.push(Change::Progress(seq, progress));
        }
        for attempt in attempts {
            self.changes.push(Change::Attempt(seq, Box::new(attempt)));
        }
        if let Some(error) = error {
            self.changes.push(Change::Error(seq, error));
        }
        for attachment in attachments {
            self.changes.push(Change::Attach(seq, attachment));
        }

        self.place(seq, Lifted::default());
        true
    }
}
