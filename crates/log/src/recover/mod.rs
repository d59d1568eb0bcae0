//! Rebuilds the index from the blocks alone, without changing them.
//!
//! Blocks are read newest first. A tombstone is never older than its record, so by the time that a
//! record is read it is known whether it is alive, and dead records take no memory.

mod one_block;
mod recovered;
mod recovery;
mod scanned;

use std::collections::BTreeSet;

use self::one_block::Position;
use self::recovered::Recovered;
pub use self::recovered::TornTail;
use self::recovery::{Recovery, TombstoneLoss};
use crate::format::Control;
use crate::loss::LogPlace;
use crate::ranges::Ranges;
use crate::{Cipher, Disk, Error, Options, format_file};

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
        doomed: Ranges::default(),
        tombstones: Vec::new(),
    };
    let mut unread = disk.block_ids()?;
    if recovery.found.format_version.is_some() && unread.is_empty() {
        let error = Error::Missing { file: disk.path("*.block") };
        recovery.lose(error, LogPlace::default(), TombstoneLoss::PerhapsTombstones);
    }

    let total = unread.len() as u64;
    let newest = unread.last().copied();
    let mut before_empty_newest = None;
    let mut buffers = scanned::buffers(options);
    while !unread.is_empty() {
        // The first block that can be read says which of the others count, so until then they are read one by one.
        let is_first_readable = recovery.found.index.blocks.is_empty();
        let at_once = if is_first_readable { 1 } else { buffers.len() };
        let ids: Vec<u64> = std::iter::from_fn(|| unread.pop_last()).take(at_once).collect();
        scanned::scan_each(disk, &ids, &mut buffers, |block| {
            let id = block.id;
            let position = if Some(id) == newest {
                Position::Newest
            } else if Some(id) == before_empty_newest {
                Position::BeforeEmptyNewest
            } else {
                Position::Sealed
            };
            if let Some(read) = recovery.read_block(block, position)?
                && is_first_readable
            {
                if position == Position::Newest && read.has_only_its_first_frame {
                    before_empty_newest = id.checked_sub(1);
                }
                recovery.compare_with_roster(&read.control, &mut unread);
            }
            Ok(())
        })?;
        progress(total - unread.len() as u64, total);
    }
    Ok(recovery.finish())
}

impl Recovery<'_> {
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
    fn finish(self) -> Recovered {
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
            block.doomed = self.doomed.contains(block.id())
                || block.header.cipher != cipher
                || block.header.fingerprint != fingerprint;
        }
        found
    }
}
