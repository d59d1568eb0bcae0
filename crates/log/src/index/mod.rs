//! Which record each key has, and where it is. Recovery rebuilds all of this from the blocks.

mod space;

use std::collections::BTreeMap;
use std::ops::Range;

use self::space::Space;
use crate::block::{Block, Extent};
use crate::ranges::Ranges;
use crate::{Damage, Key};

#[derive(Debug, Default)]
pub(crate) struct Index {
    /// The number of each live record, by space and id.
    spaces: BTreeMap<u64, Space>,
    /// Oldest first. The last one is being written.
    pub(crate) blocks: Vec<Block>,
    /// How many records have died. While this stays the same, a number that was looked up is still its key's.
    pub(crate) deaths: u64,
    /// The first damage that was found in each block, until the log's user asks for it.
    pub(crate) unreported_damage: Vec<Damage>,
}

impl Index {
    pub(crate) fn number(&self, key: Key) -> Option<u64> {
        self.spaces.get(&key.space)?.get(key.id)
    }

    pub(crate) fn spaces(&self) -> impl Iterator<Item = u64> {
        self.spaces.keys().copied()
    }

    /// The live records of a space among `ids`, each with its number.
    pub(crate) fn range(&self, space: u64, ids: Range<u64>) -> impl Iterator<Item = (Key, u64)> {
        let records = self.spaces.get(&space).into_iter();
        records
            .flat_map(move |records| records.iter_from(ids.start))
            .take_while(move |(id, _)| *id < ids.end)
            .map(move |(id, number)| (Key { space, id }, number))
    }

    /// The live records of all spaces from `start` on, each with its number.
    pub(crate) fn iter_from(&self, start: Key) -> impl Iterator<Item = (Key, u64)> {
        self.spaces.range(start.space..).flat_map(move |(&space, records)| {
            let first_id = if space == start.space { start.id } else { 0 };
            records.iter_from(first_id).map(move |(id, number)| (Key { space, id }, number))
        })
    }

    /// The highest id of a live record in a space.
    pub(crate) fn last_id(&self, space: u64) -> Option<u64> {
        self.spaces.get(&space)?.last_id()
    }

    /// The highest space of any record that a block holds, dead or alive.
    pub(crate) fn last_space(&self) -> Option<u64> {
        let dead = self.blocks.iter().filter_map(|block| block.dead_spaces.last());
        dead.chain(self.spaces.keys().next_back()).max().copied()
    }

    pub(crate) fn set(&mut self, key: Key, number: u64) {
        self.spaces.entry(key.space).or_default().insert(key.id, number);
    }

    /// Marks the record of this key as dead.
    pub(crate) fn kill(&mut self, key: Key) {
        let Some(records) = self.spaces.get_mut(&key.space) else { return };
        let Some(number) = records.remove(key.id) else { return };
        if records.is_empty() {
            self.spaces.remove(&key.space);
        }
        self.deaths += 1;
        let position = self.position_of(number);
        let block = &mut self.blocks[position];
        let extent = block.extent(number).killed();
        *block.extent_mut(number) = extent;
        block.live_bytes -= u64::from(extent.length());
        block.dead_spaces.insert(key.space);
    }

    /// The position of the first block that has `number` or any later one.
    fn position_of(&self, number: u64) -> usize {
        self.blocks.partition_point(|block| block.numbers().end <= number)
    }

    /// Where a record is, whose block exists.
    pub(crate) fn locate(&self, number: u64) -> (&Block, Extent) {
        let block = &self.blocks[self.position_of(number)];
        (block, block.extent(number))
    }

    fn overlapping(&self, numbers: &Range<u64>) -> impl Iterator<Item = &Block> + use<'_> {
        let end = numbers.end;
        self.blocks[self.position_of(numbers.start)..]
            .iter()
            .take_while(move |block| block.numbers().start < end)
    }

    pub(crate) fn block(&self, id: u64) -> Option<&Block> {
        let position = self.blocks.binary_search_by_key(&id, Block::id).ok()?;
        Some(&self.blocks[position])
    }

    pub(crate) fn block_mut(&mut self, id: u64) -> Option<&mut Block> {
        let position = self.blocks.binary_search_by_key(&id, Block::id).ok()?;
        Some(&mut self.blocks[position])
    }

    /// Has compaction rewrite a block in which a record can't be read, unless the block is retired by now.
    pub(crate) fn note_damage(&mut self, block_id: u64, damage: &Damage) {
        if let Some(block) = self.block_mut(block_id)
            && !block.damaged
        {
            block.damaged = true;
            self.unreported_damage.push(damage.clone());
        }
    }

    /// The summed length of the blocks' files.
    pub(crate) fn file_bytes(&self) -> u64 {
        self.blocks.iter().map(|block| block.file_bytes).sum()
    }

    /// The block that is being written.
    pub(crate) fn active(&self) -> &Block {
        self.blocks.last().expect("an open log has a block")
    }

    pub(crate) fn active_mut(&mut self) -> &mut Block {
        self.blocks.last_mut().expect("an open log has a block")
    }

    /// Records that the block at `position` holds these tombstones, as far as other blocks need them.
    pub(crate) fn hold_tombstones(&mut self, position: usize, tombstones: &Ranges) {
        let own_start = self.blocks[position].numbers().start;
        let mut needed = Vec::new();
        for range in tombstones.iter().take_while(|range| range.start < own_start) {
            let earlier = range.start..range.end.min(own_start);
            needed.extend(self.overlapping(&earlier).map(|block| block.clip(&earlier)));
        }
        self.blocks[position].tombstones.extend(needed);
    }

    /// Joins neighbouring ranges wherever no live record lies between them.
    pub(crate) fn collapse(&self, tombstones: &mut Ranges) {
        let gaps = tombstones
            .iter()
            .zip(tombstones.iter().skip(1))
            .map(|(before, after)| before.end..after.start);
        let lifeless: Vec<_> = gaps
            .filter(|gap| self.overlapping(gap).all(|block| block.alive(gap).next().is_none()))
            .collect();
        tombstones.extend(lifeless);
    }

    /// Forgets blocks with nothing alive in them, and the tombstones that point into those blocks.
    pub(crate) fn retire(&mut self, ids: &Ranges) {
        let mut gone = Ranges::default();
        for block in self.blocks.extract_if(.., |block| ids.contains(block.id())) {
            assert_eq!(block.live_bytes, 0, "block {} is retired with live records", block.id());
            gone.insert(block.numbers());
        }
        for block in self.blocks.iter_mut().filter(|block| !block.tombstones.is_empty()) {
            for numbers in gone.iter() {
                block.tombstones.remove(numbers);
            }
        }
    }

    /// The ids of the blocks for which `wanted` holds.
    pub(crate) fn block_ids(&self, wanted: impl Fn(&Block) -> bool) -> Ranges {
        Ranges::of_sorted(self.blocks.iter().filter(|block| wanted(block)).map(Block::id))
    }
}
