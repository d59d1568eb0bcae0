//! Decides which blocks compaction rewrites next.

use crate::block::{Block, PAGE};
use crate::shared::Shared;

/// The most blocks that one step takes on.
const STEP_BLOCKS: usize = 64;
/// A round of compaction begins when garbage exceeds half of what is alive by this many blocks. It then
/// goes on down to one block, so that long-lived survivors are copied together and stay together.
const SLACK_BLOCKS: u64 = 4;

/// Why a block should go. Earlier variants go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    /// Nothing in it needs to be copied.
    Empty,
    Damaged,
    Doomed,
    /// It holds enough garbage to pay for the copying.
    Garbage,
}

#[derive(Debug, Default)]
pub(super) struct Chooser {
    is_in_round: bool,
}

impl Chooser {
    /// The ids of the sealed blocks that should go, the most urgent first.
    pub(super) fn choose(&mut self, shared: &Shared) -> Vec<u64> {
        let index = shared.index.read();
        let sealed = &index.blocks[..index.blocks.len() - 1];
        let garbage: u64 = sealed.iter().map(Block::garbage).sum();
        let alive: u64 = sealed.iter().map(Block::cost).sum();
        let slack_blocks = if self.is_in_round { 1 } else { SLACK_BLOCKS };
        self.is_in_round = garbage > alive / 2 + slack_blocks * shared.options.block_size;

        let mut chosen: Vec<(Reason, &Block)> =
            sealed.iter().filter_map(|block| Some((self.reason(shared, block)?, block))).collect();
        chosen.sort_by_key(|&(reason, block)| {
            let cost_of_gain = block.cost() * 1024 / (block.garbage() + 1);
            (reason, cost_of_gain)
        });
        chosen.truncate(STEP_BLOCKS);
        // Empty blocks go by themselves. The tombstones that point into them then need no copying either.
        if let Some((Reason::Empty, _)) = chosen.first() {
            chosen.retain(|&(reason, _)| reason == Reason::Empty);
        }
        chosen.into_iter().map(|(_, block)| block.id()).collect()
    }

    fn reason(&self, shared: &Shared, block: &Block) -> Option<Reason> {
        if block.cost() == 0 {
            Some(Reason::Empty)
        } else if block.damaged {
            Some(Reason::Damaged)
        } else if block.doomed {
            Some(Reason::Doomed)
        } else {
            self.is_worth_copying(shared, block).then_some(Reason::Garbage)
        }
    }

    fn is_worth_copying(&self, shared: &Shared, block: &Block) -> bool {
        if shared.allocator.is_full() {
            // A block that is copied only in part would use up the reserve, and give nothing back.
            let fits_in_reserve = block.cost() + PAGE <= shared.allocator.reserved();
            fits_in_reserve && block.dead_bytes() * 8 > block.cost()
        } else {
            self.is_in_round && block.garbage() * 2 > block.cost()
        }
    }
}
