//! Destroys dead records on demand, at a cost that follows those records and not the live ones around them.
//!
//! A dead record is overwritten where it lies, with a *blank* of the same length. A block that is mostly dead is rewritten
//! instead, which copies less than that and gives its space back.
//!
//! All these blocks are first recorded as doomed, and a block is taken off that list only once its blanks are synced. So after a
//! crash compaction rewrites each block in which an overwrite may be missing or torn.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::block::{self, Block, Extent};
use crate::compact::{Compactor, LogParts};
use crate::format::{Control, put_blank};
use crate::ranges::Ranges;
use crate::read::Found;
use crate::writer::Edit;
use crate::{Error, Wait, WriteKind};

/// One erase. Only one may be under way.
pub(crate) struct Erase<'a> {
    pub(crate) log: LogParts<'a>,
    pub(crate) compactor: &'a Mutex<Compactor>,
    pub(crate) is_wanted: &'a dyn Fn(u64) -> bool,
}

/// Blanks that follow each other in a block.
struct Overwrite {
    offset: u64,
    bytes: Vec<u8>,
}

impl Erase<'_> {
    /// Overwrites what it can, and returns the ids of the blocks that compaction has yet to rewrite.
    pub(crate) fn run(&self) -> Result<Ranges, Error> {
        let affected = self.doom()?;
        let overwritten = affected.iter().flatten().try_for_each(|id| self.overwrite_in(id));

        let mut writer = self.log.writer.lock();
        let mut index = self.log.shared.index.write();
        let mut spared = Ranges::default();
        for block in index.blocks.iter_mut().filter(|block| block.is_being_erased) {
            block.is_being_erased = false;
            block.doomed |= overwritten.is_err() || block.damaged;
            if !block.doomed {
                spared.insert(block.id()..block.id() + 1);
            }
        }
        let left = index.block_ids(|block| block.doomed && affected.contains(block.id()));
        drop(index);
        overwritten?;
        if !spared.is_empty() {
            let edit =
                Edit { control: Control { spared, ..Control::default() }, ..Edit::default() };
            writer.append(self.log.shared, &edit, WriteKind::Release)?;
        }
        Ok(left)
    }

    /// Records on disk which blocks have something to destroy, decides for each how, and returns their ids.
    fn doom(&self) -> Result<Ranges, Error> {
        let shared = self.log.shared;
        let mut writer = self.log.writer.lock();
        // A damaged record may be a dead one of a wanted space. So may what lies on the disk beneath an unsynced blank.
        let doomed = shared.index.read().block_ids(|block| {
            block.damaged
                || block.may_have_unsynced_blanks
                || block.dead_spaces.iter().any(|&space| (self.is_wanted)(space))
        });
        let edit = Edit { control: Control { doomed, ..Control::default() }, ..Edit::default() };
        writer.append(shared, &edit, WriteKind::Release)?;
        let doomed = edit.control.doomed;

        let mut index = shared.index.write();
        let active = index.active().id();
        for block in index.blocks.iter_mut().filter(|block| doomed.contains(block.id())) {
            let is_mostly_dead = block.id() != active && block.cost() < block.dead_bytes();
            block.doomed |= block.damaged || is_mostly_dead;
            block.is_being_erased = !block.doomed;
        }
        Ok(doomed)
    }

    /// Overwrites the wanted dead records of one block, unless that is to be rewritten or is gone.
    fn overwrite_in(&self, id: u64) -> Result<(), Error> {
        // This keeps the block from being retired. Between two blocks, compaction has its turn.
        let _compactor = self.compactor.lock();
        let (spaces, dead) = {
            let mut index = self.log.shared.index.write();
            let Some(block) = index.block_mut(id).filter(|block| block.is_being_erased) else {
                return Ok(());
            };
            // A record that dies from now on puts its space back.
            let spaces = block.dead_spaces.extract_if(.., |&space| (self.is_wanted)(space));
            (BTreeSet::from_iter(spaces), Vec::from_iter(block.dead()))
        };
        let overwritten = self.of_spaces(&spaces, &dead).and_then(|numbers| {
            self.write_blanks(id, &numbers)?;
            Ok(numbers)
        });

        let mut index = self.log.shared.index.write();
        let block = index.block_mut(id).expect("only compaction retires a block");
        match overwritten {
            Ok(numbers) => {
                for number in numbers {
                    *block.extent_mut(number) = Extent::default();
                }
                Ok(())
            }
            Err(error) => {
                block.dead_spaces.extend(spaces);
                Err(error)
            }
        }
    }

    /// Those of these dead records that are of `spaces`. One that can't be read has its block marked as damaged.
    fn of_spaces(&self, spaces: &BTreeSet<u64>, dead: &[u64]) -> Result<Vec<u64>, Error> {
        let mut numbers = Vec::new();
        let visit = |position: usize, found: Found<'_>| match found {
            Found::Value(key, _) | Found::DamageMarker(key, _) if spaces.contains(&key.space) => {
                numbers.push(dead[position]);
            }
            _ => {}
        };
        let index = &self.log.shared.index;
        self.log.reader.read(index, dead, Wait::ForDisk, |_, &number| Some(number), visit)?;
        Ok(numbers)
    }

    fn write_blanks(&self, id: u64, numbers: &[u64]) -> Result<(), Error> {
        let shared = self.log.shared;
        let (overwrites, is_active) = {
            let index = shared.index.read();
            let block = index.block(id).expect("only compaction retires a block");
            (blanks_for(block, numbers), index.active().id() == id)
        };
        let name = block::file_name(id);
        let file = shared.disk.on(&name, || shared.disk.open(&name))?;
        // If a commit went to the same file meanwhile, this sync might be the only one to hear of that commit's failure.
        let _writer = is_active.then(|| self.log.writer.lock());
        shared.check_not_stopped()?;
        let _watched = shared.watch.begin();
        let written = overwrites
            .iter()
            .try_for_each(|overwrite| file.write_at(&overwrite.bytes, overwrite.offset))
            .and_then(|()| file.sync());
        written.map_err(|error| shared.stop_after_failure(id, &error))
    }
}

/// The writes that turn these records of a block into blanks.
fn blanks_for(block: &Block, numbers: &[u64]) -> Vec<Overwrite> {
    let mut overwrites: Vec<Overwrite> = Vec::new();
    for &number in numbers {
        let extent = block.extent(number);
        let offset = u64::from(extent.offset);
        if overwrites.last().is_none_or(|last| last.offset + last.bytes.len() as u64 != offset) {
            overwrites.push(Overwrite { offset, bytes: Vec::new() });
        }
        let last = overwrites.last_mut().expect("one was just added");
        put_blank(block.codec.salt, number, extent.length() as usize, &mut last.bytes);
    }
    overwrites
}
