//! Which of the log's keys holds what.

use std::ops::Range;

use doggedly_core::{Attachment, Seq};
use doggedly_log::{Batch, Key};
use doggedly_wire::limits::HISTORY;

/// The space with an entry for each queue, under its id.
pub(super) const CATALOG: u64 = 0;
pub(super) const ALL: Range<u64> = 0..u64::MAX;

/// Each message has this many keys in its queue's history space: a ring of attempts, its error, and its attachments.
const HISTORY_KEYS: u64 = 16;
const _: () = assert!(HISTORY as u64 + 4 <= HISTORY_KEYS);

/// A queue's number, from 1. Its spaces follow from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueueId(pub(super) u64);

/// A queue's four spaces.
#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    Messages,
    Progress,
    History,
    Notes,
}

impl Part {
    pub(super) const ALL: [Self; 4] = [Self::Messages, Self::Progress, Self::History, Self::Notes];
}

impl QueueId {
    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The key of the queue's entry in the catalog.
    pub(super) fn catalog_key(self) -> Key {
        Key { space: CATALOG, id: self.0 }
    }

    /// The queue that a space belongs to. The catalog belongs to none.
    pub(super) fn of_space(space: u64) -> Option<Self> {
        (space != CATALOG).then_some(Self(space / Part::ALL.len() as u64))
    }

    pub(super) fn space(self, part: Part) -> u64 {
        self.0 * Part::ALL.len() as u64 + part as u64
    }

    pub(super) fn key(self, part: Part, id: u64) -> Key {
        Key { space: self.space(part), id }
    }

    pub(super) fn attempt_key(self, seq: Seq, delivery: u32) -> Key {
        self.key(Part::History, seq * HISTORY_KEYS + u64::from(delivery) % HISTORY as u64)
    }

    pub(super) fn error_key(self, seq: Seq) -> Key {
        self.key(Part::History, seq * HISTORY_KEYS + HISTORY as u64)
    }

    pub(super) fn attachment_key(self, seq: Seq, attachment: &Attachment) -> Key {
        let after_error = match attachment {
            Attachment::Result(_) => 1,
            Attachment::Checkpoint(_) => 2,
            Attachment::FirstFailure(_) => 3,
        };
        self.key(Part::History, self.error_key(seq).id + after_error)
    }

    pub(super) fn delete_messages(self, seqs: Range<Seq>, batch: &mut Batch) {
        batch.delete(self.space(Part::History), seqs.start * HISTORY_KEYS..seqs.end * HISTORY_KEYS);
        batch.delete(self.space(Part::Progress), seqs.clone());
        batch.delete(self.space(Part::Messages), seqs);
    }
}

/// The ids of one message's attempts, error and attachments.
pub(super) fn history_ids(seq: Seq) -> Range<u64> {
    seq * HISTORY_KEYS..(seq + 1) * HISTORY_KEYS
}

pub(super) fn seq_of_history(id: u64) -> Seq {
    id / HISTORY_KEYS
}
