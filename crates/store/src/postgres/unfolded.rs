//! The net effect of the commits that have yet to be folded.

use std::collections::{BTreeMap, BTreeSet};

use doggedly_core::{Change, Message, Metadata, Note, Progress, Seq};
use doggedly_wire::limits::HISTORY;

use crate::History;

#[derive(Clone, Debug, Default)]
pub(super) struct Unfolded {
    /// Messages that have a row. One that is among `inserted` too has been replaced.
    pub(super) deleted: BTreeSet<Seq>,
    pub(super) inserted: BTreeMap<Seq, Message>,
    pub(super) updated: BTreeMap<Seq, Update>,
    /// The metadata of messages that are damaged. The rest of each row is left, so that it can be mended.
    pub(super) damaged: BTreeMap<Seq, Metadata>,
    pub(super) new_notes: BTreeMap<u64, Note>,
    /// Notes that have a row.
    pub(super) old_notes: Vec<i64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Update {
    pub(super) progress: Progress,
    /// What is to be added to the message's history.
    pub(super) history: Option<Box<History>>,
}

/// Where a reader finds a message.
pub(super) enum Place<'a> {
    Here(&'a Message),
    Deleted,
    InItsRow,
}

impl Unfolded {
    pub(super) fn add(&mut self, change: Change) {
        match change {
            Change::Insert(seq, message) => {
                self.inserted.insert(seq, *message);
            }
            Change::Progress(seq, progress) => {
                self.updated.entry(seq).or_default().progress = progress
            }
            Change::Attempt(seq, attempt) => {
                let attempts = &mut self.history_of(seq).attempts;
                if attempts.len() == HISTORY {
                    attempts.remove(0);
                }
                attempts.push(*attempt);
            }
            Change::Error(seq, error) => self.history_of(seq).last_error = Some(error),
            Change::Attach(seq, attachment) => self.history_of(seq).attach(attachment),
            Change::Damaged(seq, metadata) => {
                self.damaged.insert(seq, *metadata);
            }
            Change::Delete(seq) => {
                self.updated.remove(&seq);
                self.damaged.remove(&seq);
                if self.inserted.remove(&seq).is_none() {
                    self.deleted.insert(seq);
                }
            }
            Change::Note(number, note) => {
                self.new_notes.insert(number, note);
            }
            Change::DropNote(number) => {
                if self.new_notes.remove(&number).is_none() {
                    self.old_notes.push(number as i64);
                }
            }
        }
    }

    fn history_of(&mut self, seq: Seq) -> &mut History {
        self.updated.entry(seq).or_default().history.get_or_insert_default()
    }

    /// About how many rows a fold would write.
    pub(super) fn rows(&self) -> usize {
        self.deleted.len()
            + self.inserted.len().max(self.updated.len())
            + self.new_notes.len()
            + self.old_notes.len()
    }

    pub(super) fn place_of(&self, seq: Seq) -> Place<'_> {
        match self.inserted.get(&seq) {
            Some(message) => Place::Here(message),
            None if self.deleted.contains(&seq) => Place::Deleted,
            None => Place::InItsRow,
        }
    }

    pub(super) fn added_history(&self, seq: Seq) -> Option<&History> {
        self.updated.get(&seq)?.history.as_deref()
    }
}

/// A row's history with what was to be added to it. A fold may have added that since, so no delivery is taken twice.
pub(super) fn joined(mut stored: History, added: History) -> History {
    let last_stored = stored.attempts.last().map_or(0, |attempt| attempt.delivery);
    stored
        .attempts
        .extend(added.attempts.into_iter().filter(|attempt| attempt.delivery > last_stored));
    stored.attempts.drain(..stored.attempts.len().saturating_sub(HISTORY));
    History {
        attempts: stored.attempts,
        last_error: added.last_error.or(stored.last_error),
        first_failure: added.first_failure.or(stored.first_failure),
        result: added.result.or(stored.result).filter(|json| !json.is_empty()),
        checkpoint: added.checkpoint.or(stored.checkpoint),
    }
}
