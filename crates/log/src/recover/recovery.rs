//! A recovery that is under way: what the blocks read so far have shown.

use super::recovered::Recovered;
use crate::format::Fault;
use crate::loss::LogPlace;
use crate::ranges::Ranges;
use crate::{Disk, Error, Loss, Options, block};

/// What was in a piece of the log that can't be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TombstoneLoss {
    NoTombstones,
    PerhapsTombstones,
}

pub(super) struct Recovery<'a> {
    pub(super) disk: &'a dyn Disk,
    pub(super) options: &'a Options,
    /// Until all blocks are read, `found.index.blocks` is newest first.
    pub(super) found: Recovered,
    /// The numbers that the tombstones read so far cover.
    pub(super) dead: Ranges,
    /// The blocks that the newest one says must be rewritten.
    pub(super) doomed: Ranges,
    /// The tombstones of each block in `found.index.blocks`.
    pub(super) tombstones: Vec<Ranges>,
}

impl Recovery<'_> {
    pub(super) fn path_of(&self, block: u64) -> String {
        self.disk.path(&block::file_name(block))
    }

    pub(super) fn lose(&mut self, error: Error, place: LogPlace, lost: TombstoneLoss) {
        self.found.losses.push(Loss {
            error,
            place,
            tombstones: lost == TombstoneLoss::PerhapsTombstones,
        });
    }

    pub(super) fn report_damaged(&mut self, block: u64, fault: Fault, lost: TombstoneLoss) {
        let offset = fault.offset as u64;
        let error = Error::Damaged { file: self.path_of(block), offset, cause: fault.cause };
        self.lose(error, LogPlace { block, offset }, lost);
    }

    pub(super) fn report_missing(&mut self, block: u64) {
        let error = Error::Missing { file: self.path_of(block) };
        self.lose(error, LogPlace { block, offset: 0 }, TombstoneLoss::PerhapsTombstones);
    }
}
