//! Looks at a log that is not open, damaged or not, and changes nothing in it.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::index::Index;
use crate::loss::{Doubt, LogPlace, Loss};
use crate::read::Reader;
use crate::recover::{self, TornTail};
use crate::{Batch, BlockSummary, Damage, Disk, Error, Key, Log, Options, WriteKind};

/// All that can be read of a log.
#[derive(Debug)]
pub struct Survey {
    /// What can't be read. A log with any of these doesn't open.
    pub losses: Vec<Loss>,
    /// What the next opening will cut off.
    pub torn_tails: Vec<TornTail>,
    /// The first damage in each block that lies in deleted records, and so loses nothing.
    pub harmless_damage: Vec<Damage>,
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
        let mut found = recover::recover(&*disk, &options, progress)?;
        if found.index.blocks.is_empty() && found.losses.is_empty() {
            return Err(Error::NoLog { folder: disk.path("") });
        }
        Ok(Self {
            losses: found.losses,
            torn_tails: found.torn,
            harmless_damage: std::mem::take(&mut found.index.unreported_damage),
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
    pub fn scan(
        &self,
        space: u64,
        visit: impl FnMut(u64, Result<&[u8], Damage>),
    ) -> Result<(), Error> {
        self.reader.scan(&self.index, space, 0..u64::MAX, visit)
    }

    /// Whether a live record may have been deleted or replaced by something that is lost. Only what was
    /// written after the record can have done that.
    pub fn doubt(&self, key: Key) -> Doubt {
        let index = self.index.read();
        let Some(number) = index.number(key) else { return Doubt::None };
        let (block, extent) = index.locate(number);
        let place = LogPlace { block: block.id(), offset: extent.offset.into() };
        let later_losses = self.losses.iter().filter(|loss| loss.place > place);
        later_losses.map(Loss::doubt).max().unwrap_or(Doubt::None)
    }

    /// Writes every live record into a new log on `disk`. `progress` is told how many are done, and of how many.
    pub fn salvage(
        &self,
        disk: Arc<dyn Disk>,
        options: Options,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<Log, Error> {
        if !disk.block_ids()?.is_empty() {
            return Err(Error::NotEmpty { folder: disk.path("") });
        }
        let batch_bytes = options.block_size / 4;
        let copy = Log::open(disk, options)?;
        let total = self.blocks().iter().map(|block| block.live_records).sum();
        let mut batch = Batch::new(WriteKind::Growth);
        let mut done = 0;
        let mut written = Ok(());
        for space in self.spaces() {
            self.scan(space, |id, value| {
                if written.is_err() {
                    return;
                }
                let key = Key { space, id };
                match value {
                    Ok(value) => batch.put(key, |out| out.extend_from_slice(value)),
                    Err(damage) => batch.put_damage_marker(key, &damage),
                }
                done += 1;
                if batch.bytes() as u64 >= batch_bytes {
                    written = copy.commit([&batch]);
                    batch = Batch::new(WriteKind::Growth);
                    progress(done, total);
                }
            })?;
            written.clone()?;
        }
        copy.commit([&batch])?;
        Ok(copy)
    }
}
