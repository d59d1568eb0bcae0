//! What is known in memory of one block.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::format::{Codec, Header};
use crate::ranges::Ranges;
use crate::room::PAGE;

/// No less than one range of tombstones takes on disk, so that carrying tombstones is never mistaken
/// for a gain.
const TOMBSTONE_BYTES: u64 = 12;

pub(crate) fn file_name(block: u64) -> String {
    format!("{block:012}.block")
}

pub(crate) fn id_of(file_name: &str) -> Option<u64> {
    let id = file_name.strip_suffix(".block")?.parse().ok()?;
    (self::file_name(id) == file_name).then_some(id)
}

/// Where a record is in its block.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    pub(crate) offset: u32,
    /// Zero for a record that is dead.
    pub(crate) length: u32,
}

#[derive(Debug)]
pub(crate) struct Block {
    pub(crate) header: Header,
    pub(crate) codec: Arc<Codec>,
    /// Its records, by number from `header.first_record`.
    pub(crate) records: Vec<Extent>,
    pub(crate) live_bytes: u64,
    /// Its tombstones that point into other blocks that still exist.
    pub(crate) tombstones: Ranges,
    /// The spaces of its dead records.
    pub(crate) dead_spaces: BTreeSet<u64>,
    /// Whether it must be rewritten, however much of it is alive.
    pub(crate) doomed: bool,
    /// The end of its first frame: what any block spends before its first record.
    pub(crate) overhead: u64,
    pub(crate) file_bytes: u64,
}

impl Block {
    pub(crate) fn new(header: Header, codec: Arc<Codec>, overhead: u64, file_bytes: u64) -> Self {
        Self {
            header,
            codec,
            records: Vec::new(),
            live_bytes: 0,
            tombstones: Ranges::default(),
            dead_spaces: BTreeSet::new(),
            doomed: false,
            overhead,
            file_bytes,
        }
    }

    pub(crate) fn id(&self) -> u64 {
        self.header.block
    }

    pub(crate) fn numbers(&self) -> Range<u64> {
        self.header.first_record..self.header.first_record + self.records.len() as u64
    }

    /// Those of `numbers` that are in this block.
    pub(crate) fn clip(&self, numbers: &Range<u64>) -> Range<u64> {
        numbers.start.max(self.numbers().start)..numbers.end.min(self.numbers().end)
    }

    pub(crate) fn extent(&self, number: u64) -> Extent {
        self.records[(number - self.header.first_record) as usize]
    }

    /// The numbers of its live records among `numbers`.
    pub(crate) fn alive(&self, numbers: &Range<u64>) -> impl Iterator<Item = u64> + use<'_> {
        self.clip(numbers).filter(|&number| self.extent(number).length > 0)
    }

    /// What must be written elsewhere before it can go.
    pub(crate) fn cost(&self) -> u64 {
        self.live_bytes + self.tombstones.len() as u64 * TOMBSTONE_BYTES
    }

    /// What is written in it and no longer needed. Its overhead doesn't count, since the copies would
    /// need as much, and compaction would never rest.
    pub(crate) fn dead_bytes(&self) -> u64 {
        self.file_bytes.saturating_sub(self.cost() + self.overhead)
    }

    /// What its going would gain: its dead bytes, and the unused rest of its last page.
    pub(crate) fn garbage(&self) -> u64 {
        self.dead_bytes() + self.file_bytes.next_multiple_of(PAGE) - self.file_bytes
    }
}
