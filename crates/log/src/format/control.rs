//! What a frame says beside its records.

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
}

impl Control {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for ranges in [&self.tombstones, &self.roster, &self.retired, &self.doomed] {
            varint::put(&mut out, ranges.len() as u64);
            let mut position = 0;
            for range in ranges.iter() {
                varint::put(&mut out, range.start - position);
                varint::put(&mut out, range.end - range.start);
                position = range.end;
            }
        }
        out
    }

    /// Adds what `bytes` say to this.
    pub(crate) fn absorb(&mut self, mut bytes: &[u8]) -> Option<()> {
        for ranges in [&mut self.tombstones, &mut self.roster, &mut self.retired, &mut self.doomed]
        {
            let mut position = 0u64;
            for _ in 0..varint::take(&mut bytes)? {
                let start = position.checked_add(varint::take(&mut bytes)?)?;
                position = start.checked_add(varint::take(&mut bytes)?)?;
                ranges.insert(start..position);
            }
        }
        bytes.is_empty().then_some(())
    }
}
