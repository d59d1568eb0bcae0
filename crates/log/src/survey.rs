//! Looks at a log that is not open, damaged or not, and changes nothing in it.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::index::Index;
use crate::read::Reader;
use crate::recover::{self, TornTail};
use crate::{Batch, BlockSummary, Disk, Error, Key, Log, Need, Options};

/// A piece of the log that can't be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    /// Where it is, and what is wrong.
    pub error: Error,
    /// The block's id, and the offset in it.
    pub(crate) place: (u64, u64),
    /// Whether tombstones may have been in it, so that deleted records may look alive.
    pub tombstones: bool,
}

impl std::fmt::Display for Loss {
    /// The place and the cause, without the error's advice.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.error {
            Error::Damaged { file, offset, cause } => {
                write!(f, "{file} at offset {offset}: {cause}")
            }
            Error::Missing { file } => write!(f, "{file}: the file is missing"),
            error => error.fmt(f),
        }
    }
}

/// What a [`Loss`] may have done to a record that looks alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// Nothing.
    None,
    /// A later record is lost, which may have had its key.
    MayBeReplaced,
    /// Later tombstones may be lost.
    MayBeDeleted,
}

/// All that can be read of a log.
#[derive(Debug)]
pub struct Survey {
    /// What can't be read. A log with any of these doesn't open.
    pub losses: Vec<Loss>,
    /// What the next opening will cut off.
    pub torn_tails: Vec<TornTail>,
    index: RwLock<Index>,
    reader: Reader,
}

impl Survey {
    /// Reads and checks every byte. `progress` is told how many blocks are done, and of how many.
    pub fn take(
        disk: Arc<dyn Disk>,
        options: Options,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<Self, Error> {
        let found = recover::recover(&*disk, &options, progress)?;
        if found.index.blocks.is_empty() && found.losses.is_empty() {
            return Err(Error::NoLog { folder: disk.path("") });
        }
        Ok(Self {
            losses: found.losses,
            torn_tails: found.torn,
            index: RwLock::new(found.index),
            reader: Reader::new(disk),
        })
    }

    /// Its blocks, oldest first.
    pub fn blocks(&self) -> Vec<BlockSummary> {
        self.index.read().blocks.iter().map(Into::into).collect()
    }

    /// The spaces that have live records.
    pub fn spaces(&self) -> Vec<u64> {
        self.index.read().spaces().collect()
    }

    /// How many live records a space has.
    pub fn count(&self, space: u64) -> usize {
        self.index.read().range(space, 0..u64::MAX).count()
    }

    /// Visits the live records of a space, by id.
    pub fn scan(&self, space: u64, visit: impl FnMut(u64, &[u8])) -> Result<(), Error> {
        self.reader.scan(&self.index, space, 0..u64::MAX, visit)
    }

    /// Whether a live record may have been deleted or replaced by something that is lost. Only what was
    /// written after it can have done that.
    pub fn doubt(&self, key: Key) -> Doubt {
        let index = self.index.read();
        let Some((block, extent)) = index.number(key).map(|number| index.locate(number)) else {
            return Doubt::None;
        };
        let later =
            self.losses.iter().filter(|loss| loss.place > (block.id(), extent.offset.into()));
        let doubt =
            |loss: &Loss| if loss.tombstones { Doubt::MayBeDeleted } else { Doubt::MayBeReplaced };
        later.map(doubt).max().unwrap_or(Doubt::None)
    }

    /// Writes every live record into a new log on `disk`. `progress` is told how many are done, and of how many.
    pub fn salvage(
        &self,
        disk: Arc<dyn Disk>,
        options: Options,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<Log, Error> {
        if disk.on("", || disk.list())?.iter().any(|name| crate::block::id_of(name).is_some()) {
            return Err(Error::NotEmpty { folder: disk.path("") });
        }
        let (batch_bytes, copy) = (options.block_size / 4, Log::open(disk, options)?);
        let total = self.blocks().iter().map(|block| block.live_records).sum();
        let (mut batch, mut done, mut written) = (Batch::new(Need::Growth), 0, Ok(()));
        for space in self.spaces() {
            self.scan(space, |id, value| {
                batch.put(Key { space, id }, |out| out.extend_from_slice(value));
                done += 1;
                if batch.bytes() as u64 >= batch_bytes {
                    let full = std::mem::replace(&mut batch, Batch::new(Need::Growth));
                    written = written.clone().and_then(|()| copy.commit([&full]));
                    progress(done, total);
                }
            })?;
        }
        written.and_then(|()| copy.commit([&batch])).map(|()| copy)
    }
}
