//! Which record each key has, and where it is. Recovery rebuilds all of this from the blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use doggedly_dense::DenseMap;

use crate::Key;
use crate::block::{Block, Extent};
use crate::ranges::Ranges;

#[derive(Debug, Default)]
pub(crate) struct Index {
    /// The number of each live record, by space and id.
    spaces: BTreeMap<u64, DenseMap<u64>>,
    /// Oldest first. The last one is being written.
    pub(crate) blocks: Vec<Block>,
}

impl Index {
    pub(crate) fn number(&self, key: Key) -> Option<u64> {
        self.spaces.get(&key.space)?.get(key.id).copied()
    }

    pub(crate) fn spaces(&self) -> impl Iterator<Item = u64> {
        self.spaces.keys().copied()
    }

    /// The live records of a space among `ids`, each with its number.
    pub(crate) fn range(&self, space: u64, ids: Range<u64>) -> impl Iterator<Item = (Key, u64)> {
        let entries =
            self.spaces.get(&space).into_iter().flat_map(move |map| map.iter_from(ids.start));
        entries
            .take_while(move |(id, _)| *id < ids.end)
            .map(move |(id, &number)| (Key { space, id }, number))
    }

    pub(crate) fn set(&mut self, key: Key, number: u64) {
        self.spaces.entry(key.space).or_default().insert(key.id, number);
    }

    /// Marks the record of this key as dead.
    pub(crate) fn kill(&mut self, key: Key) {
        let Some(map) = self.spaces.get_mut(&key.space) else { return };
        let Some(number) = map.remove(key.id) else { return };
        if map.is_empty() {
            self.spaces.remove(&key.space);
        }
        let position = self.position_of(number);
        let block = &mut self.blocks[position];
        let extent =
            std::mem::take(&mut block.records[(number - block.header.first_record) as usize]);
        block.live_bytes -= u64::from(extent.length);
        block.dead_spaces.insert(key.space);
    }

    /// The position of the first block that has `number` or any later one.
    fn position_of(&self, number: u64) -> usize {
        self.blocks.partition_point(|block| block.numbers().end <= number)
    }

    /// Where a live record is.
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
        self.blocks.binary_search_by_key(&id, Block::id).ok().map(|position| &self.blocks[position])
    }

    pub(crate) fn active(&self) -> &Block {
        self.blocks.last().expect("an open log has a block")
    }

    pub(crate) fn active_mut(&mut self) -> &mut Block {
        self.blocks.last_mut().expect("an open log has a block")
    }

    /// Records that the block at `position` holds these tombstones, as far as other blocks need them.
    pub(crate) fn hold_tombstones(&mut self, position: usize, tombstones: &Ranges) {
        let own_start = self.blocks[position].numbers().start;
        let earlier = tombstones
            .iter()
            .map(|range| range.start..range.end.min(own_start))
            .filter(|range| !range.is_empty());
        let needed: Vec<_> = earlier
            .flat_map(|range| self.overlapping(&range).map(move |block| block.clip(&range)))
            .collect();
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

    /// Forgets blocks with nothing alive in them, and with them the need for their tombstones.
    pub(crate) fn retire(&mut self, ids: &Ranges) {
        let mut gone = Ranges::default();
        for block in self.blocks.extract_if(.., |block| ids.contains(block.id())) {
            assert_eq!(block.live_bytes, 0, "block {} is retired with live records", block.id());
            gone.insert(block.numbers());
        }
        for block in self.blocks.iter_mut().filter(|block| !block.tombstones.is_empty()) {
            gone.iter().for_each(|numbers| block.tombstones.remove(numbers));
        }
    }

    /// The ids of the blocks for which `wanted` holds.
    pub(crate) fn block_ids(&self, wanted: impl Fn(&Block) -> bool) -> Ranges {
        Ranges::of_sorted(self.blocks.iter().filter(|block| wanted(block)).map(Block::id))
    }
}
