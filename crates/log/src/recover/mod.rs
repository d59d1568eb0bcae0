//! Rebuilds the index from the blocks alone, without changing them.
//!
//! Blocks are read newest first. A tombstone is never older than its record, so by the time that a
//! record is read it is known whether it is alive, and dead records take no memory.

mod one_block;

use std::collections::BTreeSet;

use self::one_block::Position;
use crate::format::{Control, Fault, FrameKind};
use crate::index::Index;
use crate::ranges::Ranges;
use crate::survey::LogPlace;
use crate::tail::{Tail, UnprovenTail};
use crate::{Cipher, Disk, Error, Loss, Options, block, format_file};

/// The remains of a write that a crash interrupted, and that was therefore never acknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    /// The block's file.
    pub file: String,
    /// Where the remains begin.
    pub offset: u64,
    /// How long they are.
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Recovered {
    pub(crate) index: Index,
    pub(crate) losses: Vec<Loss>,
    pub(crate) torn: Vec<TornTail>,
    /// The version that the file `format` names.
    pub(crate) format_version: Option<u32>,
    newest_tail: Option<UnprovenTail>,
    /// The tail of the block before the newest, if a crash may have interrupted the roll between them.
    previous_tail: Option<UnprovenTail>,
    /// Blocks that were retired, and whose files are still there.
    leftovers: Vec<u64>,
}

impl Recovered {
    /// Finishes what a crash has interrupted, and makes sure that all that was read will last. Returns
    /// the newest block's tail.
    pub(crate) fn make_durable(&mut self, disk: &dyn Disk) -> Result<Option<Tail>, Error> {
        // The names that were just read may not have been synced, any more than the last frames.
        disk.sync_names()?;
        let mut unsealed = None;
        if let Some(previous) = self.previous_tail.take() {
            unsealed = previous.make_durable(disk)?;
        }
        let mut tail = None;
        if let Some(newest) = self.newest_tail.take() {
            tail = newest.make_durable(disk)?;
        }
        // The seal says that the newest block exists, so that block had to be made durable first.
        if let Some(mut previous) = unsealed {
            disk.on(&block::file_name(previous.block), || previous.seal(FrameKind::Continued))?;
            if let Some(block) = self.index.block_mut(previous.block) {
                block.file_bytes = previous.file_bytes;
            }
        }
        for &id in &self.leftovers {
            disk.remove_if_there(&block::file_name(id))?;
        }
        Ok(tail)
    }
}

/// What was in a piece of the log that can't be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lost {
    NoTombstones,
    PerhapsTombstones,
}

struct Recovery<'a> {
    disk: &'a dyn Disk,
    options: &'a Options,
    /// Until all blocks are read, `found.index.blocks` is newest first.
    found: Recovered,
    /// The numbers that the tombstones read so far cover.
    dead: Ranges,
    /// The tombstones of each block in `found.index.blocks`.
    tombstones: Vec<Ranges>,
}

/// Reads every block. Damage is collected in `losses`; only what stops all reading is an error.
pub(crate) fn recover(
    disk: &dyn Disk,
    options: &Options,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<Recovered, Error> {
    let mut recovery = Recovery {
        disk,
        options,
        found: Recovered { format_version: format_file::read(disk)?, ..Recovered::default() },
        dead: Ranges::default(),
        tombstones: Vec::new(),
    };
    let mut unread = disk.block_ids()?;
    if recovery.found.format_version.is_some() && unread.is_empty() {
        let error = Error::Missing { file: disk.path("*.block") };
        recovery.lose(error, LogPlace::default(), Lost::PerhapsTombstones);
    }

    let total = unread.len() as u64;
    let newest = unread.last().copied();
    let mut before_empty_newest = None;
    let mut doomed = Ranges::default();
    while let Some(id) = unread.pop_last() {
        let position = if Some(id) == newest {
            Position::Newest
        } else if Some(id) == before_empty_newest {
            Position::BeforeEmptyNewest
        } else {
            Position::Sealed
        };
        let is_first_readable = recovery.found.index.blocks.is_empty();
        if let Some(read) = recovery.read_block(id, position)?
            && is_first_readable
        {
            if position == Position::Newest && read.has_only_its_first_frame {
                before_empty_newest = id.checked_sub(1);
            }
            recovery.compare_with_roster(&read.control, &mut unread);
            doomed = read.control.doomed;
        }
        progress(total - unread.len() as u64, total);
    }
    Ok(recovery.finish(&doomed))
}

impl Recovery<'_> {
    fn path_of(&self, block: u64) -> String {
        self.disk.path(&block::file_name(block))
    }

    fn lose(&mut self, error: Error, place: LogPlace, lost: Lost) {
        self.found.losses.push(Loss { error, place, tombstones: lost == Lost::PerhapsTombstones });
    }

    fn report_damaged(&mut self, block: u64, fault: Fault, lost: Lost) {
        let offset = fault.offset as u64;
        let error = Error::Damaged { file: self.path_of(block), offset, cause: fault.cause };
        self.lose(error, LogPlace { block, offset }, lost);
    }

    fn report_missing(&mut self, block: u64) {
        let error = Error::Missing { file: self.path_of(block) };
        self.lose(error, LogPlace { block, offset: 0 }, Lost::PerhapsTombstones);
    }

    /// Compares the earlier blocks' files with what the newest block says should exist. Takes the
    /// retired ones out of `files`, and reports the missing ones.
    fn compare_with_roster(&mut self, newest: &Control, files: &mut BTreeSet<u64>) {
        if self.found.losses.iter().any(|loss| loss.tombstones) {
            // The roster may be incomplete. Reading a retired block does less harm than skipping a live one.
            files.retain(|&id| !newest.retired.contains(id));
            return;
        }
        let should_exist = |id: u64| newest.roster.contains(id) && !newest.retired.contains(id);
        self.found.leftovers = files.extract_if(.., |&id| !should_exist(id)).collect();
        for id in newest.roster.iter().flatten() {
            if should_exist(id) && !files.contains(&id) {
                self.report_missing(id);
            }
        }
    }

    /// Puts the blocks in order, and marks those that must be rewritten.
    fn finish(self, doomed: &Ranges) -> Recovered {
        let mut found = self.found;
        found.index.blocks.reverse();
        for (position, tombstones) in self.tombstones.iter().rev().enumerate() {
            found.index.hold_tombstones(position, tombstones);
        }
        let (cipher, fingerprint) = match self.options.encryption() {
            Some((cipher, key)) => (cipher, key.fingerprint()),
            None => (Cipher::None, 0),
        };
        for block in &mut found.index.blocks {
            block.doomed = doomed.contains(block.id())
                || block.header.cipher != cipher
                || block.header.fingerprint != fingerprint;
        }
        found
    }
}
