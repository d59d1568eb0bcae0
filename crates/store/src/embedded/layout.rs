//! Which of the log's keys holds what.

use std::collections::BTreeMap;
use std::ops::Range;

use doggedly_core::Seq;
use doggedly_log::{Batch, Key, Log};
use doggedly_wire::limits::HISTORY;

use super::unreadable;
use crate::{Error, Settings};

/// The space with an [`Entry`] for each queue, under its id.
pub(super) const CATALOG: u64 = 0;
pub(super) const ALL: Range<u64> = 0..u64::MAX;

/// Each message has this many keys in its queue's history space: a ring of attempts, then its error.
const HISTORY_KEYS: u64 = 16;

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

    pub(super) fn delete_messages(self, seqs: Range<Seq>, batch: &mut Batch) {
        batch.delete(self.space(Part::History), seqs.start * HISTORY_KEYS..seqs.end * HISTORY_KEYS);
        batch.delete(self.space(Part::Progress), seqs.clone());
        batch.delete(self.space(Part::Messages), seqs);
    }
}

pub(super) fn history_ids(seq: Seq) -> Range<u64> {
    seq * HISTORY_KEYS..(seq + 1) * HISTORY_KEYS
}

pub(super) fn seq_of_history(id: u64) -> Seq {
    id / HISTORY_KEYS
}

/// A queue in the catalog, as JSON.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) settings: Settings,
}

impl Entry {
    pub(super) fn put(&self, id: QueueId, batch: &mut Batch) {
        batch.put(Key { space: CATALOG, id: id.0 }, |out| {
            serde_json::to_writer(out, self).expect("settings are JSON")
        });
    }
}

pub(super) fn read_catalog(log: &Log) -> Result<BTreeMap<QueueId, Entry>, Error> {
    let mut entries = Vec::new();
    log.scan(CATALOG, ALL, |id, bytes| {
        entries.push(
            serde_json::from_slice(bytes)
                .map(|entry| (QueueId(id), entry))
                .map_err(|_| unreadable("a queue", CATALOG, id)),
        );
    })?;
    entries.into_iter().collect()
}
