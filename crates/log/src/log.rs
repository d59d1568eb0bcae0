//! The log as its user sees it.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::block::{self, Block};
use crate::compact::Compactor;
use crate::format::{Control, FrameKind, Packer};
use crate::plan::plan;
use crate::read::{Reader, Wait};
use crate::recover::{self, TornTail};
use crate::room::Room;
use crate::writer::{Edit, Shared, Writer};
use crate::{Batch, Cipher, Compression, Disk, Error, Key, MasterKey, Need};

/// How a log is written. All of it can change from one opening to the next.
#[derive(Clone, Debug)]
pub struct Options {
    /// The size of a block. A larger commit gets a larger block.
    pub block_size: u64,
    /// How new records are compressed.
    pub compression: Compression,
    /// How blocks are encrypted, given `key`. Blocks under another cipher or key are rewritten.
    pub cipher: Cipher,
    /// The master key.
    pub key: Option<MasterKey>,
    /// Earlier master keys, for blocks that are yet to be rewritten.
    pub old_keys: Vec<MasterKey>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            block_size: 8 << 20,
            compression: Compression::None,
            cipher: Cipher::None,
            key: None,
            old_keys: Vec::new(),
        }
    }
}

impl Options {
    pub(crate) fn encryption(&self) -> Option<(Cipher, &MasterKey)> {
        (self.cipher != Cipher::None)
            .then(|| (self.cipher, self.key.as_ref().expect("a cipher comes with a key")))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &MasterKey> {
        self.key.iter().chain(&self.old_keys)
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
            file: block::file_name(block.id()),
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

/// An open log. Any number of threads may read, commit and maintain it at once.
///
/// Its locks are taken in the order compactor, writer, room, index.
#[derive(Debug)]
pub struct Log {
    pub(crate) shared: Shared,
    pub(crate) writer: Mutex<(Writer, Packer)>,
    pub(crate) compactor: Mutex<Compactor>,
    pub(crate) reader: Reader,
    torn: Vec<TornTail>,
}

impl Log {
    /// Opens the log on `disk`, or begins one. If it finds damage, a wrong key or a newer format, it
    /// changes nothing.
    pub fn open(disk: Arc<dyn Disk>, options: Options) -> Result<Self, Error> {
        let mut found = recover::recover(&*disk, &options, &mut |_, _| {})?;
        if let Some(loss) = found.losses.into_iter().next() {
            return Err(loss.error);
        }
        // The names that were just read may not have been synced, any more than the last frames.
        disk.on("", || disk.sync())?;
        let mut tail = None;
        for block in found.unproven {
            if let Some(mut earlier) = std::mem::replace(&mut tail, block.settle(&*disk)?) {
                disk.on(&block::file_name(earlier.block), || earlier.seal(FrameKind::Continued))?;
                found
                    .index
                    .blocks
                    .iter_mut()
                    .filter(|block| block.id() == earlier.block)
                    .for_each(|block| block.file_bytes = earlier.capacity);
            }
        }
        found.leftovers.iter().try_for_each(|&id| disk.remove_if_there(&block::file_name(id)))?;

        let (room, packer) =
            (Room::open(disk.clone(), options.block_size)?, Packer::new(options.compression));
        let shared = Shared {
            disk: disk.clone(),
            options,
            index: RwLock::new(found.index),
            room,
            stopped: Default::default(),
        };
        let writer = Writer::open(&shared, tail)?;
        if !found.marked {
            recover::mark(&*disk)?;
        }
        let log = Self {
            shared,
            writer: Mutex::new((writer, packer)),
            compactor: Mutex::default(),
            reader: Reader::new(disk),
            torn: found.torn,
        };
        // Nothing may grow before the reserve is whole, or the log could fill the disk with no way back.
        log.replenish().map(|()| log)
    }

    /// What opening it cut off.
    pub fn torn_tails(&self) -> &[TornTail] {
        &self.torn
    }

    /// Makes the batches last, in order, with one sync. After [`Error::Full`] or [`Error::TooLarge`] none
    /// has taken effect. After [`Error::Failed`] all or none will have, and nothing more is written.
    pub fn commit<'a>(
        &self,
        batches: impl IntoIterator<Item = &'a Batch> + Clone,
    ) -> Result<(), Error> {
        let need = batches.clone().into_iter().map(Batch::need).min().unwrap_or(Need::Growth);
        let (writer, packer) = &mut *self.writer.lock();
        let edit = plan(&self.shared.index.read(), batches, packer)?;
        writer.append(&self.shared, &edit, need)
    }

    /// Visits, in order, those of `keys` that exist, each with its position among them.
    pub fn read(
        &self,
        keys: &[Key],
        wait: Wait,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Result<(), Error> {
        self.reader.read(
            &self.shared.index,
            keys,
            wait,
            |index, &key| index.number(key),
            |position, _, value| visit(position, value),
        )
    }

    /// Visits the records of a space among `ids`, in order.
    pub fn scan(
        &self,
        space: u64,
        ids: Range<u64>,
        visit: impl FnMut(u64, &[u8]),
    ) -> Result<(), Error> {
        self.reader.scan(&self.shared.index, space, ids, visit)
    }

    /// The ids of a space's records among `ids`.
    pub fn ids(&self, space: u64, ids: Range<u64>) -> Vec<u64> {
        self.shared.index.read().range(space, ids).map(|(key, _)| key.id).collect()
    }

    /// The spaces that have a record.
    pub fn spaces(&self) -> Vec<u64> {
        self.shared.index.read().spaces().collect()
    }

    /// Does one bounded step of background work, and says whether to call again without waiting for a commit.
    pub fn maintain(&self) -> Result<bool, Error> {
        let stepped = self.compactor.lock().step(self);
        let was_full = self.is_full();
        self.replenish()?;
        match stepped {
            Err(Error::Full) => Ok(!self.is_full()),
            stepped => Ok(stepped? || was_full != self.is_full()),
        }
    }

    fn replenish(&self) -> Result<(), Error> {
        self.shared
            .room
            .replenish()
            .or_else(|error| if error == Error::Full { Ok(()) } else { Err(error) })
    }

    /// Returns once no file holds a record that was deleted or replaced in the `wanted` spaces. From its
    /// first sync on, a crash only hands the work to [`Log::maintain`] after the next opening.
    pub fn erase(&self, wanted: impl Fn(u64) -> bool) -> Result<(), Error> {
        let doomed = {
            let (writer, _) = &mut *self.writer.lock();
            let doomed = self
                .shared
                .index
                .read()
                .block_ids(|block| block.dead_spaces.iter().any(|&space| wanted(space)));
            let edit =
                Edit { control: Control { doomed, ..Control::default() }, ..Edit::default() };
            writer.append(&self.shared, &edit, Need::Release)?;
            edit.control.doomed
        };
        loop {
            let mut compactor = self.compactor.lock();
            let remaining =
                self.shared.index.read().blocks.iter().any(|block| doomed.contains(block.id()));
            if !remaining && compactor.unremoved.is_empty() {
                return Ok(());
            }
            compactor.step(self)?;
            drop(compactor);
            self.replenish()?;
        }
    }

    /// Compacts one block now, whatever it holds, and no other.
    #[cfg(feature = "simulation")]
    pub fn rewrite_block(&self, id: u64) -> Result<(), Error> {
        self.compactor.lock().rewrite(self, id)
    }

    /// Whether the disk is full, so that batches of [`Need::Growth`] are refused.
    pub fn is_full(&self) -> bool {
        self.shared.room.is_full()
    }

    /// Why a batch of this need would be refused now.
    pub fn refusal(&self, need: Need) -> Option<Error> {
        self.shared
            .stopped
            .get()
            .cloned()
            .or((!self.shared.room.admits(need)).then_some(Error::Full))
    }

    /// Whether blocks are waiting to be rewritten, for an erase or for a new cipher or key.
    pub fn is_rewriting(&self) -> bool {
        self.shared.index.read().blocks.iter().any(|block| block.doomed)
    }

    /// The summed length of its files, the reserve included.
    pub fn bytes(&self) -> u64 {
        self.shared.room.bytes()
            + self.shared.index.read().blocks.iter().map(|block| block.file_bytes).sum::<u64>()
    }

    /// Its blocks, oldest first.
    pub fn blocks(&self) -> Vec<BlockSummary> {
        self.shared.index.read().blocks.iter().map(Into::into).collect()
    }

    /// Marks a clean shutdown, after which nothing more can be written.
    pub fn close(&self) -> Result<(), Error> {
        let _no_step_under_way = self.compactor.lock();
        self.writer.lock().0.close(&self.shared)
    }
}
