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
        let spaces: Vec<u64> = self.index.read().spaces().collect();
        for space in spaces {
            self.reader.scan(&self.index, space, 0..u64::MAX, |id, value| {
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
