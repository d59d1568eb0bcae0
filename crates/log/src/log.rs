//! The log as its user sees it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::block::Block;
use crate::compact::{Compactor, LogParts};
use crate::erase::Erase;
use crate::format::VERSION;
use crate::plan::plan;
use crate::read::{Reader, Wait};
use crate::recover::{self, TornTail};
use crate::shared::Shared;
use crate::writer::Writer;
use crate::{Batch, BlockSummary, Damage, Disk, Error, Key, Options, WriteKind, format_file};

/// An open log. Any number of threads may read, commit and maintain it at once.
///
/// Its locks are taken in the order erasing, compactor, writer, allocator, index.
#[derive(Debug)]
pub struct Log {
    shared: Shared,
    writer: Mutex<Writer>,
    pub(crate) compactor: Mutex<Compactor>,
    erasing: Mutex<()>,
    reader: Reader,
    torn: Vec<TornTail>,
}

impl Log {
    /// Opens the log on `disk`, or begins one. If it finds a loss, a wrong key or a newer format, it
    /// changes nothing.
    pub fn open(disk: Arc<dyn Disk>, options: Options) -> Result<Self, Error> {
        let mut found = recover::recover(&*disk, &options, &mut |_, _| {})?;
        if let Some(loss) = found.losses.first() {
            return Err(loss.error.clone());
        }
        disk.lock_for_writing()?;
        let tail = found.make_durable(&*disk)?;

        let shared = Shared::new(disk.clone(), options, found.index)?;
        // This new block is the whole upgrade of an older log: its header keeps older releases out.
        let writer = Writer::open(&shared, tail)?;
        if found.format_version != Some(VERSION) {
            format_file::write(&*disk)?;
        }
        let log = Self {
            shared,
            writer: Mutex::new(writer),
            compactor: Mutex::default(),
            erasing: Mutex::default(),
            reader: Reader::new(disk),
            torn: found.torn,
        };
        // Nothing may grow before the reserve is whole, or the log could fill the disk with no way back.
        log.replenish()?;
        Ok(log)
    }

    /// Tells compaction where to ask for the value of a record that can't be read. Where `lookup` gives
    /// none, compaction writes a marker in the record's place, which reads as damaged.
    pub fn restore_damaged_from(
        &self,
        lookup: impl Fn(Key) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) {
        self.compactor.lock().restore_damaged_from(Box::new(lookup));
    }

    /// What opening the log cut off.
    pub fn torn_tails(&self) -> &[TornTail] {
        &self.torn
    }

    /// Makes the batches last, in order, with one sync. After [`Error::Failed`] all or none of them will
    /// have taken effect, and nothing more is written. After any other error none has.
    pub fn commit<'a>(
        &self,
        batches: impl IntoIterator<Item = &'a Batch> + Clone,
    ) -> Result<(), Error> {
        let kind = batches.clone().into_iter().map(Batch::kind).min().unwrap_or(WriteKind::Growth);
        let mut writer = self.writer.lock();
        self.shared.check_not_stopped()?;
        let edit = plan(&self.shared.index.read(), batches, &mut writer.packer)?;
        writer.append(&self.shared, &edit, kind)
    }

    /// Visits, in order, those of `keys` that exist, each with its position among them. A damaged record
    /// is no error: the visitor is given its [`Damage`], and [`Log::maintain`] then rewrites its block.
    pub fn read(
        &self,
        keys: &[Key],
        wait: Wait,
        visit: impl FnMut(usize, Result<&[u8], Damage>),
    ) -> Result<(), Error> {
        self.reader.read_keys(&self.shared.index, keys, wait, visit)
    }

    /// Visits the records of a space among `ids`, in order, as [`Log::read`] does.
    pub fn scan(
        &self,
        space: u64,
        ids: Range<u64>,
        visit: impl FnMut(u64, Result<&[u8], Damage>),
    ) -> Result<(), Error> {
        self.reader.scan(&self.shared.index, space, ids, visit)
    }

    /// The ids of a space's records among `ids`.
    pub fn ids(&self, space: u64, ids: Range<u64>) -> Vec<u64> {
        self.shared.index.read().range(space, ids).map(|(key, _)| key.id).collect()
    }

    /// The id that has so many of a space's records before it, among `ids`.
    pub fn nth_id(&self, space: u64, ids: Range<u64>, before: usize) -> Option<u64> {
        self.shared.index.read().range(space, ids).nth(before).map(|(key, _)| key.id)
    }

    /// The highest id of a space's records.
    pub fn last_id(&self, space: u64) -> Option<u64> {
        self.shared.index.read().last_id(space)
    }

    /// The spaces that have a record.
    pub fn spaces(&self) -> Vec<u64> {
        self.shared.index.read().spaces().collect()
    }

    /// The highest space of which a file holds a record, even a deleted one.
    pub fn last_space(&self) -> Option<u64> {
        self.shared.index.read().last_space()
    }

    /// Does one bounded step of background work, and says whether to call again without waiting for a commit.
    pub fn maintain(&self) -> Result<bool, Error> {
        let _stop_on_panic = self.shared.stop_on_panic();
        let stepped = self.compactor.lock().step(self.parts());
        let was_full = self.is_full();
        self.replenish()?;
        match stepped {
            Ok(did_work) => Ok(did_work || was_full != self.is_full()),
            Err(Error::Full) => Ok(!self.is_full()),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn parts(&self) -> LogParts<'_> {
        LogParts { shared: &self.shared, writer: &self.writer, reader: &self.reader }
    }

    /// Makes the reserve and the spare whole, as far as the disk has room.
    fn replenish(&self) -> Result<(), Error> {
        match self.shared.allocator.replenish() {
            Err(Error::Full) => Ok(()),
            result => result,
        }
    }

    /// Returns once no file holds a record that was deleted or replaced in the `wanted` spaces. The first
    /// sync records which blocks have any. After a later crash, [`Log::maintain`] finishes the work.
    pub fn erase(&self, wanted: impl Fn(u64) -> bool) -> Result<(), Error> {
        let _stop_on_panic = self.shared.stop_on_panic();
        let doomed = {
            let _turn = self.erasing.lock();
            Erase { log: self.parts(), compactor: &self.compactor, is_wanted: &wanted }.run()?
        };
        loop {
            let mut compactor = self.compactor.lock();
            let any_left = self.has_block(|block| doomed.contains(block.id()));
            if !any_left && !compactor.has_files_to_remove() {
                return Ok(());
            }
            compactor.step(self.parts())?;
            drop(compactor);
            self.replenish()?;
        }
    }

    fn has_block(&self, wanted: impl Fn(&Block) -> bool) -> bool {
        self.shared.index.read().blocks.iter().any(wanted)
    }

    /// Compacts one block now, whatever it holds, and no other.
    #[cfg(feature = "simulation")]
    pub fn rewrite_block(&self, id: u64) -> Result<(), Error> {
        self.compactor.lock().rewrite(self.parts(), id)
    }

    /// Whether [`Log::take_new_damage`] has anything to give.
    pub fn has_new_damage(&self) -> bool {
        !self.shared.index.read().unreported_damage.is_empty()
    }

    /// The damage that was found since the last call, by opening, reading or compaction: the first of each block.
    pub fn take_new_damage(&self) -> Vec<Damage> {
        if !self.has_new_damage() {
            return Vec::new();
        }
        std::mem::take(&mut self.shared.index.write().unreported_damage)
    }

    /// Whether the disk is full, so that batches of [`WriteKind::Growth`] are refused.
    pub fn is_full(&self) -> bool {
        self.shared.allocator.is_full()
    }

    /// Why a batch of this kind would be refused now. This takes no lock.
    pub fn refusal(&self, kind: WriteKind) -> Option<Error> {
        if let Err(error) = self.shared.check_not_stopped() {
            return Some(error);
        }
        (!self.shared.allocator.admits(kind)).then_some(Error::Full)
    }

    /// When the oldest write or sync that is still under way began. This takes no lock.
    pub fn busy_since(&self) -> Option<Instant> {
        self.shared.watch.busy_since()
    }

    /// Has [`Log::busy_since`] count the caller's work as a write, until the guard is dropped.
    pub fn watch(&self) -> impl Drop {
        self.shared.watch.begin()
    }

    /// Has the log refuse all writes if this thread panics before the guard is dropped.
    pub fn stop_on_panic(&self) -> impl Drop {
        self.shared.stop_on_panic()
    }

    /// Whether blocks are waiting to be rewritten, for an erase or for a new cipher or key.
    pub fn is_rewriting(&self) -> bool {
        self.has_block(|block| block.doomed)
    }

    /// The summed length of its files, the reserve included. This takes no lock.
    pub fn bytes(&self) -> u64 {
        self.shared.bytes()
    }

    /// Its blocks, oldest first.
    pub fn blocks(&self) -> Vec<BlockSummary> {
        self.shared.index.read().blocks.iter().map(Into::into).collect()
    }

    /// Marks a clean shutdown, after which nothing more can be written. Blocks that are known to be
    /// damaged are rewritten first, since the next opening might refuse them.
    pub fn close(&self) -> Result<(), Error> {
        let mut compactor = self.compactor.lock();
        let mut rewritten = Ok(());
        while rewritten.is_ok() && self.has_block(|block| block.damaged) {
            rewritten = compactor.step(self.parts()).map(drop);
        }
        self.writer.lock().close(&self.shared)?;
        rewritten
    }
}
