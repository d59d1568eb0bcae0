//! What a frame says beside its records.

use std::ops::Range;

use super::varint;
use crate::ranges::Ranges;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Control {
    /// Numbers of records that are dead.
    pub(crate) tombstones: Ranges,
    /// In a block's first frame: the earlier blocks that exist.
    pub(crate) roster: Ranges,
    /// Blocks that no longer exist, whether or not their files do.
    pub(crate) retired: Ranges,
    /// Blocks that must be rewritten, for an erase or for a new cipher or key.
    pub(crate) doomed: Ranges,
    /// Blocks that were doomed by an erase, which has since overwritten what it had to. Most frames leave this set out.
    pub(crate) spared: Ranges,
}

impl Control {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for ranges in [&self.tombstones, &self.roster, &self.retired, &self.doomed] {
            put_ranges(ranges, &mut out);
        }
        if !self.spared.is_empty() {
            put_ranges(&self.spared, &mut out);
        }
        out
    }

    /// Adds what `bytes` say to this. A block that they spare is no longer doomed.
    pub(crate) fn absorb(&mut self, mut bytes: &[u8]) -> Option<()> {
        for ranges in [&mut self.tombstones, &mut self.roster, &mut self.retired, &mut self.doomed]
        {
            take_ranges(&mut bytes, |range| ranges.insert(range))?;
        }
        if !bytes.is_empty() {
            take_ranges(&mut bytes, |range| self.doomed.remove(range))?;
        }
        bytes.is_empty().then_some(())
    }
}

fn put_ranges(ranges: &Ranges, out: &mut Vec<u8>) {
    varint::put(out, ranges.len() as u64);
    let mut position = 0;
    for range in ranges.iter() {
        varint::put(out, range.start - position);
        varint::put(out, range.end - range.start);
        position = range.end;
    }
}

fn take_ranges(bytes: &mut &[u8], mut visit: impl FnMut(Range<u64>)) -> Option<()> {
    let mut position = 0u64;
    for _ in 0..varint::take(bytes)? {
        let start = position.checked_add(varint::take(bytes)?)?;
        position = start.checked_add(varint::take(bytes)?)?;
        visit(start..position);
    }
    Some(())
}
