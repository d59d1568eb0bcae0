//! A queue's stored record, and whether the next commit has to write it.

use doggedly_core::Seq;
use doggedly_store::{QueueRecord, Settings};

/// Sequence numbers are reserved so many at a time, so that few commits write the record.
const RESERVED_SEQS: Seq = 1 << 16;

#[derive(Debug)]
pub(super) struct Record {
    record: QueueRecord,
    has_changed: bool,
}

impl Record {
    pub(super) fn new(record: QueueRecord) -> Self {
        Self { record, has_changed: false }
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.record.settings
    }

    pub(super) fn settings_mut(&mut self) -> &mut Settings {
        self.has_changed = true;
        &mut self.record.settings
    }

    pub(super) fn next_seq(&self) -> Seq {
        self.record.next_seq
    }

    pub(super) fn has_changed(&self) -> bool {
        self.has_changed
    }

    /// What a commit has to write, whose messages are all below `horizon`.
    pub(super) fn take_change(&mut self, horizon: Seq) -> Option<QueueRecord> {
        if horizon > self.record.next_seq {
            self.record.next_seq = horizon.next_multiple_of(RESERVED_SEQS);
            self.has_changed = true;
        }
        std::mem::take(&mut self.has_changed).then(|| self.record.clone())
    }
}
