//! Gives space back: copies the survivors out of mostly dead blocks, and retires those blocks.
//!
//! Survivors are read while commits go on. They are written as one more commit, of bounded size, which
//! skips any record that was replaced or deleted in between, so nothing comes back by being copied.

mod choose;

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use self::choose::Chooser;
use crate::batch::Write;
use crate::block::{self, Block, PAGE};
use crate::format::Control;
use crate::index::Index;
use crate::plan::plan;
use crate::read::{Found, Reader};
use crate::shared::Shared;
use crate::writer::Writer;
use crate::{Batch, Damage, Error, Key, Wait, WriteKind};

/// How much one step copies, and so how long it can hold up a commit.
const STEP_BYTES: u64 = 512 << 10;
/// That is by what is stored. A step also ends once it holds this much uncompressed, which it checks after so many records.
const STEP_MEMORY: usize = 8 << 20;
const RECORDS_PER_READ: usize = 64;
/// How many keys a search of the index looks at before it lets a commit have the lock.
const KEYS_PER_SEARCH_STEP: usize = 1 << 16;

type Lookup = Box<dyn Fn(Key) -> Option<Vec<u8>> + Send + Sync>;

/// The parts of an open log that compaction works on.
#[derive(Clone, Copy)]
pub(crate) struct LogParts<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) writer: &'a Mutex<Writer>,
    pub(crate) reader: &'a Reader,
}

#[derive(Default)]
pub(crate) struct Compactor {
    chooser: Chooser,
    /// Retired blocks whose files are not yet known to be gone.
    unremoved: BTreeSet<u64>,
    /// Gives the values that the log's user has in memory.
    lookup: Option<Lookup>,
}

impl std::fmt::Debug for Compactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Compactor").field("unremoved", &self.unremoved).finish_non_exhaustive()
    }
}

/// What one step has read, and will write.
#[derive(Debug)]
struct Step {
    /// The blocks that the survivors are from.
    blocks: Vec<u64>,
    survivors: Batch,
    /// The number that each survivor had when it was read.
    numbers: Vec<u64>,
}

impl Compactor {
    pub(crate) fn restore_damaged_from(&mut self, lookup: Lookup) {
        self.lookup = Some(lookup);
    }

    pub(crate) fn has_files_to_remove(&self) -> bool {
        !self.unremoved.is_empty()
    }

    /// Does one bounded step, and says whether there was anything to do.
    pub(crate) fn step(&mut self, log: LogParts<'_>) -> Result<bool, Error> {
        self.remove_files(log)?;
        roll_if_needed(log)?;
        let candidates = self.chooser.choose(log.shared);
        if candidates.is_empty() {
            return Ok(false);
        }
        let step = self.gather(log, &candidates)?;
        self.relocate(log, step)?;
        self.remove_files(log)?;
        Ok(true)
    }

    /// Reads as many survivors of `candidates` as make one step.
    fn gather(&self, log: LogParts<'_>, candidates: &[u64]) -> Result<Step, Error> {
        let mut step = Step {
            blocks: Vec::new(),
            survivors: Batch::new(WriteKind::Compaction),
            numbers: Vec::new(),
        };
        let survivors = select_survivors(log, candidates, &mut step.blocks);
        let mut unreadable = BTreeMap::new();
        for wanted in survivors.chunks(RECORDS_PER_READ) {
            if step.survivors.bytes() >= STEP_MEMORY {
                break;
            }
            read_survivors(log, wanted, &mut step, &mut unreadable)?;
        }
        self.replace_unreadable(log, unreadable, &mut step);
        Ok(step)
    }

    /// Adds a stand-in to `step` for each record that can't be read, given by its number. A record's key
    /// is lost with its bytes, so the whole index is searched for the numbers.
    fn replace_unreadable(
        &self,
        log: LogParts<'_>,
        mut unreadable: BTreeMap<u64, Damage>,
        step: &mut Step,
    ) {
        let mut next_key = Some(Key { space: 0, id: 0 });
        while let Some(start) = next_key
            && !unreadable.is_empty()
        {
            let mut matches = Vec::new();
            {
                let index = log.shared.index.read();
                let mut records = index.iter_from(start);
                for (key, number) in records.by_ref().take(KEYS_PER_SEARCH_STEP) {
                    if let Some(damage) = unreadable.remove(&number) {
                        matches.push((key, number, damage));
                    }
                }
                next_key = records.next().map(|(key, _)| key);
            }
            for (key, number, damage) in matches {
                match self.lookup.as_ref().and_then(|lookup| lookup(key)) {
                    Some(value) => step.survivors.put(key, |out| out.extend_from_slice(&value)),
                    None => step.survivors.put_damage_marker(key, &damage),
                }
                step.numbers.push(number);
            }
        }
    }

    /// Writes the survivors that are still alive, and retires the blocks that this leaves empty.
    fn relocate(&mut self, log: LogParts<'_>, mut step: Step) -> Result<(), Error> {
        let mut writer = log.writer.lock();
        let index = log.shared.index.read();
        let mut numbers_when_read = step.numbers.iter().copied();
        step.survivors.writes.retain(|write| match write {
            Write::Put { key, .. } => index.number(*key) == numbers_when_read.next(),
            Write::Delete { .. } => unreachable!("a step only puts records"),
        });
        let mut edit = plan(&index, [&step.survivors], &mut writer.packer)?;
        retire_emptied(&index, &step.blocks, &mut edit.control);
        drop(index);

        writer.append(log.shared, &edit, WriteKind::Compaction)?;
        self.unremoved.extend(edit.control.retired.iter().flatten());
        Ok(())
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn rewrite(&mut self, log: LogParts<'_>, id: u64) -> Result<(), Error> {
        while log.shared.index.read().block(id).is_some() {
            let step = self.gather(log, &[id])?;
            self.relocate(log, step)?;
        }
        self.remove_files(log)
    }

    fn remove_files(&mut self, log: LogParts<'_>) -> Result<(), Error> {
        if self.unremoved.is_empty() {
            return Ok(());
        }
        let disk = &log.shared.disk;
        for &id in &self.unremoved {
            log.reader.forget(id);
            disk.remove_if_there(&block::file_name(id))?;
        }
        let _watched = log.shared.watch.begin();
        disk.sync_names()?;
        self.unremoved.clear();
        Ok(())
    }
}

/// Adds those of the `wanted` records that are still alive to `step`, or else to `unreadable`.
fn read_survivors(
    log: LogParts<'_>,
    wanted: &[u64],
    step: &mut Step,
    unreadable: &mut BTreeMap<u64, Damage>,
) -> Result<(), Error> {
    // Only compaction retires blocks, so each number still has its block.
    let if_still_alive = |index: &Index, &number: &u64| {
        let (_, extent) = index.locate(number);
        extent.is_alive().then_some(number)
    };
    let visit = |position: usize, found: Found<'_>| match found {
        Found::Value(key, value) => {
            step.survivors.put(key, |out| out.extend_from_slice(&value));
            step.numbers.push(wanted[position]);
        }
        Found::DamageMarker(key, damage) => {
            step.survivors.put_damage_marker(key, &damage);
            step.numbers.push(wanted[position]);
        }
        Found::Unreadable(damage) => {
            unreadable.insert(wanted[position], damage);
        }
    };
    log.reader.read(&log.shared.index, wanted, Wait::ForDisk, if_still_alive, visit)
}

/// Only sealed blocks are compacted. So this seals the active block if it must be rewritten, or if it
/// was made larger than usual for one large commit.
fn roll_if_needed(log: LogParts<'_>) -> Result<(), Error> {
    let needs_roll = || {
        let index = log.shared.index.read();
        let block = index.active();
        let is_oversized = block.file_bytes > log.shared.options.block_size.next_multiple_of(PAGE);
        // Don't roll an empty block for its size: its list of blocks alone is over the limit, and the
        // next block's would be too.
        block.must_be_rewritten() || (is_oversized && !block.records.is_empty())
    };
    if needs_roll() {
        let mut writer = log.writer.lock();
        // A commit may have rolled while this waited for the lock.
        if needs_roll() {
            writer.roll(log.shared, 0, WriteKind::Compaction)?;
        }
    }
    Ok(())
}

/// The numbers of as many live records of `candidates` as fit in one step. Adds their blocks to `blocks`.
fn select_survivors(log: LogParts<'_>, candidates: &[u64], blocks: &mut Vec<u64>) -> Vec<u64> {
    // On a full disk a step must fit in the reserve. Otherwise it spans some pages even where blocks
    // are tiny, so that the copies waste less of their last page than the originals did.
    let least = if log.shared.allocator.is_full() { 0 } else { 4 * PAGE };
    let mut budget = (log.shared.options.block_size / 2).clamp(least, STEP_BYTES);
    let mut numbers = Vec::new();
    let index = log.shared.index.read();
    for block in candidates.iter().filter_map(|&id| index.block(id)) {
        if !blocks.is_empty() && block.cost() > budget {
            break;
        }
        blocks.push(block.id());
        for number in block.alive(&block.numbers()) {
            if budget == 0 {
                break;
            }
            numbers.push(number);
            budget = budget.saturating_sub(block.extent(number).length().into());
        }
        let tombstone_bytes = block.cost() - block.live_bytes;
        budget = budget.saturating_sub(tombstone_bytes);
    }
    numbers
}

/// Has `control` retire those of `blocks` whose last live records its tombstones cover.
fn retire_emptied(index: &Index, blocks: &[u64], control: &mut Control) {
    let emptied: Vec<&Block> = blocks
        .iter()
        .filter_map(|&id| index.block(id))
        .filter(|block| {
            block.alive(&block.numbers()).all(|number| control.tombstones.contains(number))
        })
        .collect();
    // The frame that retires a block takes over every tombstone that another block still needs.
    for block in &emptied {
        control.tombstones.extend(block.tombstones.iter());
    }
    for block in &emptied {
        control.tombstones.remove(block.numbers());
        control.retired.insert(block.id()..block.id() + 1);
    }
    index.collapse(&mut control.tombstones);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::{Batch, Compression, Key, Log, Options, SimulatedDisk, WriteKind};

    #[test]
    fn a_step_holds_little_however_well_its_records_compress() {
        let disk = Arc::new(SimulatedDisk::new(1));
        let options = Options { compression: Compression::Zstd, ..Options::default() };
        let mut batch = Batch::new(WriteKind::Growth);
        for id in 0..500 {
            batch.put(Key { space: 0, id }, |out| out.resize(out.len() + (100 << 10), 0));
        }
        Log::open(disk.clone(), options.clone()).unwrap().commit([&batch]).unwrap();

        let log = Log::open(disk, options).unwrap();
        let step = log.compactor.lock().gather(log.parts(), &[1]).unwrap();
        assert!(step.survivors.bytes() < 2 * super::STEP_MEMORY, "{}", step.survivors.bytes());
    }

    /// A record that is settled between being read and being copied must stay as it was settled.
    #[test]
    fn a_record_changed_while_it_is_copied_does_not_come_back() {
        let disk = SimulatedDisk::new(1);
        let open = |disk| {
            Log::open(Arc::new(disk), Options { block_size: 4096, ..Options::default() }).unwrap()
        };
        let commit = |log: &Log, write: &dyn Fn(&mut Batch)| {
            let mut batch = Batch::new(WriteKind::Growth);
            write(&mut batch);
            log.commit([&batch]).unwrap();
        };
        let log = open(disk.clone());
        commit(&log, &|batch| {
            for id in 0..3 {
                batch.put(Key { space: 0, id }, |out| out.push(1));
            }
        });
        drop(log);
        let log = open(disk.clone());

        let mut compactor = log.compactor.lock();
        let step = compactor.gather(log.parts(), &[1]).unwrap();
        assert_eq!(step.numbers, [0, 1, 2]);
        commit(&log, &|batch| batch.delete(0, 0..1));
        commit(&log, &|batch| batch.put(Key { space: 0, id: 1 }, |out| out.push(2)));
        compactor.relocate(log.parts(), step).unwrap();

        for log in [&log, &open(disk.crash())] {
            let mut found = Vec::new();
            log.scan(0, 0..u64::MAX, |id, value| found.push((id, value.unwrap()[0]))).unwrap();
            assert_eq!(found, [(1, 2), (2, 1)]);
            assert!(log.blocks().iter().all(|block| block.id != 1));
        }
    }
}
