//! Gives space back: copies the survivors out of mostly dead blocks, and retires those blocks.
//!
//! Survivors are read while commits go on. They are written as one more commit, of bounded size, which
//! skips any record that was replaced or deleted in between, so nothing comes back by being copied.

use std::collections::BTreeSet;

use crate::batch::Write;
use crate::block::{self, Block};
use crate::format::Control;
use crate::index::Index;
use crate::ranges::Ranges;
use crate::room::PAGE;
use crate::{Batch, Error, Log, Need, Wait};

/// How much one step copies, and so how long it can hold up a commit.
const STEP_BYTES: u64 = 512 << 10;
const STEP_BLOCKS: usize = 64;
/// Compaction begins when garbage exceeds half of what is alive by this many blocks. It then goes on down
/// to one block, so that long-lived survivors are copied together and stay together.
const SLACK_BLOCKS: u64 = 4;

#[derive(Debug, Default)]
pub(crate) struct Compactor {
    running: bool,
    /// Retired blocks whose files are not yet known to be gone.
    pub(crate) unremoved: BTreeSet<u64>,
}

/// What one step has read, and will write.
#[derive(Debug)]
struct Step {
    victims: Vec<u64>,
    survivors: Batch,
    /// The number that each survivor had when it was read.
    numbers: Vec<u64>,
}

impl Compactor {
    /// Does one bounded step, and says whether there was anything to do.
    pub(crate) fn step(&mut self, log: &Log) -> Result<bool, Error> {
        self.remove_files(log)?;
        let shared = &log.shared;
        let must_end = |block: &Block| {
            block.doomed || block.file_bytes > shared.options.block_size.next_multiple_of(PAGE)
        };
        if must_end(shared.index.read().active()) {
            let mut writer = log.writer.lock();
            // A block that is only large for the sake of its list of blocks would be followed by its like.
            let holds_anything = |block: &Block| block.doomed || !block.records.is_empty();
            if holds_anything(shared.index.read().active()) {
                writer.0.roll(shared, 0, Need::Compaction)?;
            }
        }
        let victims = self.victims(log);
        if victims.is_empty() {
            return Ok(false);
        }
        self.relocate(log, Self::gather(log, &victims)?)?;
        self.remove_files(log).map(|()| true)
    }

    /// The blocks that should go, the most urgent first.
    fn victims(&mut self, log: &Log) -> Vec<u64> {
        let index = log.shared.index.read();
        let (room, block_size) = (&log.shared.room, log.shared.options.block_size);
        let sealed = &index.blocks[..index.blocks.len() - 1];
        let excess = sealed
            .iter()
            .map(Block::garbage)
            .sum::<u64>()
            .saturating_sub(sealed.iter().map(Block::cost).sum::<u64>() / 2);
        self.running = excess > if self.running { block_size } else { SLACK_BLOCKS * block_size };

        let worthwhile = |block: &Block| match room.is_full() {
            // Half-copied, a block would have used up the reserve and given nothing back.
            true => block.dead_bytes() * 8 > block.cost() && block.cost() + PAGE <= room.reserved(),
            false => self.running && block.garbage() * 2 > block.cost(),
        };
        let mut victims: Vec<_> = sealed
            .iter()
            .filter(|block| block.cost() == 0 || block.doomed || worthwhile(block))
            .collect();
        victims.sort_by_key(|block| {
            (block.cost() > 0, !block.doomed, block.cost() * 1024 / (block.garbage() + 1))
        });
        victims.truncate(STEP_BLOCKS);
        if victims.first().is_some_and(|block| block.cost() == 0) {
            victims.retain(|block| block.cost() == 0); // Their going may free others of their tombstones.
        }
        victims.into_iter().map(Block::id).collect()
    }

    /// Reads as many survivors of `candidates` as make one step.
    fn gather(log: &Log, candidates: &[u64]) -> Result<Step, Error> {
        let (mut victims, mut wanted) = (Vec::new(), Vec::new());
        // On a full disk a step must fit in the reserve. Otherwise it spans some pages even where blocks
        // are tiny, so that the copies waste less of their last page than the originals did.
        let least = if log.is_full() { 0 } else { 4 * PAGE };
        let mut budget = (log.shared.options.block_size / 2).clamp(least, STEP_BYTES);
        let index = log.shared.index.read();
        for block in candidates.iter().filter_map(|&id| index.block(id)) {
            if !victims.is_empty() && block.cost() > budget {
                break;
            }
            victims.push(block.id());
            for number in block.alive(&block.numbers()) {
                if budget == 0 {
                    break;
                }
                wanted.push(number);
                budget = budget.saturating_sub(block.extent(number).length.into());
            }
            budget = budget.saturating_sub(block.cost() - block.live_bytes);
        }
        drop(index);
        let (mut survivors, mut numbers) = (Batch::new(Need::Compaction), Vec::new());
        // Only a compaction retires blocks, so each number still has its block.
        let still_alive =
            |index: &Index, &number: &u64| (index.locate(number).1.length > 0).then_some(number);
        log.reader.read(
            &log.shared.index,
            &wanted,
            Wait::ForDisk,
            still_alive,
            |position, key, value| {
                survivors.put(key, |out| out.extend_from_slice(value));
                numbers.push(wanted[position]);
            },
        )?;
        Ok(Step { victims, survivors, numbers })
    }

    fn relocate(&mut self, log: &Log, mut step: Step) -> Result<(), Error> {
        let (writer, packer) = &mut *log.writer.lock();
        let index = log.shared.index.read();
        let mut numbers = step.numbers.iter();
        step.survivors.writes.retain(|write| matches!(write, Write::Put(key, _) if index.number(*key) == numbers.next().copied()));
        let mut edit = crate::plan::plan(&index, [&step.survivors], packer)?;

        let Control { tombstones, retired, .. } = &mut edit.control;
        let victims = step.victims.iter().filter_map(|&id| index.block(id));
        let emptied: Vec<&Block> = victims
            .filter(|block| block.alive(&block.numbers()).all(|number| tombstones.contains(number)))
            .collect();
        // The frame that retires a block takes over every tombstone that another block still needs.
        emptied.iter().for_each(|block| tombstones.extend(block.tombstones.iter()));
        emptied.iter().for_each(|block| tombstones.remove(block.numbers()));
        index.collapse(tombstones);
        retired.extend(emptied.iter().map(|block| block.id()..block.id() + 1));
        drop(index);

        writer.append(&log.shared, &edit, Need::Compaction)?;
        self.unremoved.extend(Ranges::iter(&edit.control.retired).flatten());
        Ok(())
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn rewrite(&mut self, log: &Log, id: u64) -> Result<(), Error> {
        while log.shared.index.read().block(id).is_some() {
            let step = Self::gather(log, &[id])?;
            self.relocate(log, step)?;
        }
        self.remove_files(log)
    }

    fn remove_files(&mut self, log: &Log) -> Result<(), Error> {
        if self.unremoved.is_empty() {
            return Ok(());
        }
        let disk = &log.shared.disk;
        for &id in &self.unremoved {
            log.reader.forget(id);
            disk.remove_if_there(&block::file_name(id))?;
        }
        disk.on("", || disk.sync())?;
        self.unremoved.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::{Batch, Key, Log, Need, Options, SimulatedDisk};

    /// A record that is settled between being read and being copied must stay as it was settled.
    #[test]
    fn a_record_changed_while_it_is_copied_does_not_come_back() {
        let disk = SimulatedDisk::new(1);
        let open = |disk| {
            Log::open(Arc::new(disk), Options { block_size: 4096, ..Options::default() }).unwrap()
        };
        let commit = |log: &Log, write: &dyn Fn(&mut Batch)| {
            let mut batch = Batch::new(Need::Growth);
            write(&mut batch);
            log.commit([&batch]).unwrap();
        };
        let log = open(disk.clone());
        commit(&log, &|batch| {
            (0..3).for_each(|id| batch.put(Key { space: 0, id }, |out| out.push(1)))
        });
        drop(log);
        let log = open(disk.clone());

        let mut compactor = log.compactor.lock();
        let step = super::Compactor::gather(&log, &[1]).unwrap();
        assert_eq!(step.numbers, [0, 1, 2]);
        commit(&log, &|batch| batch.delete(0, 0..1));
        commit(&log, &|batch| batch.put(Key { space: 0, id: 1 }, |out| out.push(2)));
        compactor.relocate(&log, step).unwrap();

        for log in [&log, &open(disk.crash())] {
            let mut found = Vec::new();
            log.scan(0, 0..u64::MAX, |id, value| found.push((id, value[0]))).unwrap();
            assert_eq!(found, [(1, 2), (2, 1)]);
            assert!(log.blocks().iter().all(|block| block.id != 1));
        }
    }
}
