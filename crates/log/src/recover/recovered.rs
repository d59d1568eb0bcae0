//! What reading a log has found, and the writes that make it safe to go on from there.

use crate::format::FrameKind;
use crate::index::Index;
use crate::tail::{Tail, UnprovenTail};
use crate::{Disk, Error, Loss, block};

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
    pub(super) newest_tail: Option<UnprovenTail>,
    /// The tail of the block before the newest, if a crash may have interrupted the roll between them.
    pub(super) previous_tail: Option<UnprovenTail>,
    /// Blocks that were retired, and whose files are still there.
    pub(super) leftovers: Vec<u64>,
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
