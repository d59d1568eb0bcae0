//! Gets the files for new blocks. It keeps a spare file for the next one, and a reserve for when the disk is full.
//!
//! Blocks are filled with zeros before use. A write into one can then not run out of space, and its sync
//! has no change of length to record, which halves its time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use crate::block::PAGE;
use crate::watch::Watch;
use crate::{Disk, Error, File, WriteKind};

pub(crate) const SPARE: &str = "spare";
const RESERVE: &str = "reserve";
/// The size of the blocks that are cut from the reserve: small, so that they soon die and come back.
const PIECE: u64 = 256 << 10;

#[derive(Debug)]
pub(crate) struct Allocator {
    disk: Arc<dyn Disk>,
    block_size: u64,
    watch: Arc<Watch>,
    /// Held while anything is allocated, so that what the reserve gives up goes to whoever asked for it.
    spare: Mutex<Option<Arc<dyn File>>>,
    reserve: Arc<dyn File>,
    /// The length of the reserve's file.
    reserved: AtomicU64,
    full: AtomicBool,
    /// Whether `spare` has a file. This can be read while a hanging sync holds the lock.
    has_spare: AtomicBool,
}

impl Allocator {
    pub(crate) fn open(
        disk: Arc<dyn Disk>,
        block_size: u64,
        watch: Arc<Watch>,
    ) -> Result<Self, Error> {
        // A spare from before may have been cut short, or have had a header written to it.
        disk.remove_if_there(SPARE)?;
        let reserve = disk.on(RESERVE, || disk.open_or_create(RESERVE))?;
        let size = disk.on(RESERVE, || reserve.size())? / PAGE * PAGE;
        let allocator = Self {
            disk,
            block_size: block_size.next_multiple_of(PAGE),
            watch,
            spare: Mutex::new(None),
            reserve,
            reserved: AtomicU64::new(0),
            full: AtomicBool::new(false),
            has_spare: AtomicBool::new(false),
        };
        allocator.shrink_reserve(size.min(allocator.floor(WriteKind::Growth)))?;
        Ok(allocator)
    }

    /// How much of the reserve a write must leave alone. Compaction's share takes one block's survivors.
    fn floor(&self, kind: WriteKind) -> u64 {
        let share = (2 * self.block_size).min(2 << 20);
        match kind {
            WriteKind::Growth => self.block_size + 2 * share,
            WriteKind::Update => self.block_size + share,
            WriteKind::Release => self.block_size,
            WriteKind::Compaction => 0,
        }
    }

    /// Whether the disk has run out, and the reserve and the spare have not been made whole since.
    pub(crate) fn is_full(&self) -> bool {
        self.full.load(Relaxed)
    }

    pub(crate) fn reserved(&self) -> u64 {
        self.reserved.load(Relaxed)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.reserved() + u64::from(self.has_spare.load(Relaxed)) * self.block_size
    }

    /// Whether a write may use what is left of the current block.
    pub(crate) fn admits(&self, kind: WriteKind) -> bool {
        match kind {
            WriteKind::Growth => !self.is_full(),
            WriteKind::Update => !self.is_full() || self.reserved() >= self.floor(kind),
            WriteKind::Release | WriteKind::Compaction => true,
        }
    }

    /// Gives `install` a zero-filled file of at least `bytes`, and the file's length. The file is named
    /// [`SPARE`], and `install` must rename it.
    pub(crate) fn take<T>(
        &self,
        bytes: u64,
        kind: WriteKind,
        install: impl FnOnce(Arc<dyn File>, u64) -> T,
    ) -> Result<T, Error> {
        let mut spare = self.spare.lock();
        let bytes = bytes.next_multiple_of(PAGE);
        let ready = spare.take();
        self.has_spare.store(false, Relaxed);
        if !self.is_full() {
            let length = bytes.max(self.block_size);
            match self.allocate(ready, length) {
                Err(Error::Full) => {}
                file => return Ok(install(file?, length)),
            }
        }
        if kind == WriteKind::Growth {
            return Err(Error::Full);
        }
        // The disk is full. Give up the reserve piece by piece, until a small block fits.
        let length = bytes.max(PIECE.min(self.block_size));
        loop {
            match self.allocate(None, length) {
                Err(Error::Full) if self.reserved() > self.floor(kind) => {
                    self.shrink_reserve(
                        self.reserved().saturating_sub(length).max(self.floor(kind)),
                    )?;
                }
                file => return Ok(install(file?, length)),
            }
        }
    }

    /// Makes the reserve whole and then a spare, as far as there is space.
    pub(crate) fn replenish(&self) -> Result<(), Error> {
        let mut spare = self.spare.lock();
        self.fill_reserve()?;
        if spare.is_none() {
            *spare = Some(self.allocate(None, self.block_size)?);
            self.has_spare.store(true, Relaxed);
        }
        self.full.store(false, Relaxed);
        Ok(())
    }

    fn fill_reserve(&self) -> Result<(), Error> {
        let whole = self.floor(WriteKind::Growth);
        while self.reserved() < whole {
            let end = (self.reserved() + PIECE.min(self.block_size)).min(whole);
            if let Err(error) =
                self.noting_full(RESERVE, || fill(&*self.reserve, self.reserved(), end))
            {
                self.shrink_reserve(self.reserved())?;
                return Err(error);
            }
            self.reserved.store(end, Relaxed);
        }
        Ok(())
    }

    fn shrink_reserve(&self, length: u64) -> Result<(), Error> {
        self.reserved.store(length, Relaxed);
        self.disk.on(RESERVE, || self.reserve.truncate(length))
    }

    /// Grows `ready`, or else a new spare, to `length`. On failure no spare is left.
    fn allocate(&self, ready: Option<Arc<dyn File>>, length: u64) -> Result<Arc<dyn File>, Error> {
        let made = self.noting_full(SPARE, || {
            let (file, filled) = match ready {
                Some(file) => (file, self.block_size),
                None => (self.disk.create(SPARE)?, 0),
            };
            if filled < length {
                fill(&*file, filled, length)?;
                let _watched = self.watch.begin();
                file.sync()?;
            }
            Ok(file)
        });
        if made.is_err() {
            self.disk.remove_if_there(SPARE)?;
        }
        made
    }

    /// Runs `work` on a file, and remembers if it finds the disk full.
    fn noting_full<T>(&self, name: &str, work: impl FnOnce() -> io::Result<T>) -> Result<T, Error> {
        let result = self.disk.on(name, work);
        if let Err(Error::Full) = result {
            self.full.store(true, Relaxed);
        }
        result
    }
}

/// Writes zeros from `start` to `end`.
fn fill(file: &dyn File, start: u64, end: u64) -> io::Result<()> {
    // Larger writes get larger pages in the kernel's cache, and each later sync would write one whole.
    static ZEROS: [u8; 16 << 10] = [0; _];
    for offset in (start..end).step_by(ZEROS.len()) {
        let length = ZEROS.len().min((end - offset) as usize);
        file.write_at(&ZEROS[..length], offset)?;
    }
    Ok(())
}
