//! What is known in memory of one block.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::Cipher;
use crate::format::{Codec, Header};
use crate::ranges::Ranges;

/// The unit in which a block's file takes up space on the disk.
pub(crate) const PAGE: u64 = 4096;
/// What one range of tombstones is taken to cost on disk. The estimate is high, so that compaction never
/// mistakes copying tombstones for a gain.
const TOMBSTONE_BYTES: u64 = 12;

pub(crate) fn file_name(block: u64) -> String {
    format!("{block:012}.block")
}

pub(crate) fn id_of(file_name: &str) -> Option<u64> {
    let id = file_name.strip_suffix(".block")?.parse().ok()?;
    (self::file_name(id) == file_name).then_some(id)
}

/// Where a record is in its block. The default is for a record of which nothing is left to read, such as a blank.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    pub(crate) offset: u32,
    /// The length, with the bit [`Extent::ALIVE`]. No record is so long that it needs that bit.
    length_and_life: u32,
}

impl Extent {
    const ALIVE: u32 = 1 << 31;

    pub(crate) fn alive(offset: u32, length: u32) -> Self {
        Self { offset, length_and_life: length | Self::ALIVE }
    }

    /// The same place, once its record is dead.
    pub(crate) fn killed(self) -> Self {
        Self { offset: self.offset, length_and_life: self.length() }
    }

    pub(crate) fn is_alive(self) -> bool {
        self.length_and_life & Self::ALIVE != 0
    }

    pub(crate) fn length(self) -> u32 {
        self.length_and_life & !Self::ALIVE
    }

    pub(crate) fn end(self) -> u32 {
        self.offset + self.length()
    }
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
    /// The spaces of its dead records, but for the blanks.
    pub(crate) dead_spaces: BTreeSet<u64>,
    /// Whether an erase, or a new cipher or key, needs the block rewritten.
    pub(crate) doomed: bool,
    /// Whether the start found it doomed, and with blanks. Those may be in the page cache only.
    pub(crate) may_have_unsynced_blanks: bool,
    /// Whether an erase is overwriting dead records in it. On disk, that counts as doomed.
    pub(crate) is_being_erased: bool,
    /// Whether a record in the block was found to be unreadable.
    pub(crate) damaged: bool,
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
            may_have_unsynced_blanks: false,
            is_being_erased: false,
            damaged: false,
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

    pub(crate) fn extent_mut(&mut self, number: u64) -> &mut Extent {
        &mut self.records[(number - self.header.first_record) as usize]
    }

    /// The numbers of its dead records that can still be read.
    pub(crate) fn dead(&self) -> impl Iterator<Item = u64> {
        let records = self.numbers().zip(&self.records);
        let dead = records.filter(|(_, extent)| !extent.is_alive() && extent.length() > 0);
        dead.map(|(number, _)| number)
    }

    /// The numbers of its live records among `numbers`.
    pub(crate) fn alive(&self, numbers: &Range<u64>) -> impl Iterator<Item = u64> + use<'_> {
        self.clip(numbers).filter(|&number| self.extent(number).is_alive())
    }

    /// Whether compaction must rewrite the block, however much of it is alive.
    pub(crate) fn must_be_rewritten(&self) -> bool {
        self.doomed || self.damaged
    }

    /// How many bytes must be written elsewhere before the block can be removed.
    pub(crate) fn cost(&self) -> u64 {
        self.live_bytes + self.tombstones.len() as u64 * TOMBSTONE_BYTES
    }

    /// How many of the block's bytes are no longer needed. The overhead doesn't count: the copies would
    /// need as much again, so compaction would never rest.
    pub(crate) fn dead_bytes(&self) -> u64 {
        self.file_bytes.saturating_sub(self.cost() + self.overhead)
    }

    /// How much removing the block would gain: its dead bytes, and the unused rest of its last page.
    pub(crate) fn garbage(&self) -> u64 {
        self.dead_bytes() + self.file_bytes.next_multiple_of(PAGE) - self.file_bytes
    }
}

/// What one block holds.
#[derive(Clone, Debug, serde::Serialize)]
pub struct BlockSummary {
    /// Its number.
    pub id: u64,
    /// Its file's name.
    pub file: String,
    /// Its file's length.
    pub bytes: u64,
    /// How many records it has, dead ones included.
    pub records: u64,
    /// How many of them are alive.
    pub live_records: u64,
    /// Their summed length.
    pub live_bytes: u64,
    /// The numbers of the dead records in other blocks whose tombstones it holds.
    #[serde(skip)]
    pub tombstones: Vec<Range<u64>>,
    /// How it is encrypted.
    pub cipher: Cipher,
    /// The fingerprint of its master key.
    pub key: Option<String>,
}

impl From<&Block> for BlockSummary {
    fn from(block: &Block) -> Self {
        Self {
            id: block.id(),
            file: file_name(block.id()),
            bytes: block.file_bytes,
            records: block.records.len() as u64,
            live_records: block.alive(&block.numbers()).count() as u64,
            live_bytes: block.live_bytes,
            tombstones: block.tombstones.iter().collect(),
            cipher: block.header.cipher,
            key: (block.header.cipher != Cipher::None)
                .then(|| format!("{:016x}", block.header.fingerprint)),
        }
    }
}
