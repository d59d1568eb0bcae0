//! The messages for whose end someone waits.

use std::collections::BTreeMap;

use crate::Seq;

#[derive(Debug, Default)]
pub(crate) struct Watches {
    /// How many watch each message.
    counts: BTreeMap<Seq, u32>,
    /// The watched messages that have ended since this was last taken.
    pub(crate) ended: Vec<Seq>,
}

impl Watches {
    pub(crate) fn has(&self, seq: Seq) -> bool {
        self.counts.contains_key(&seq)
    }

    pub(crate) fn add(&mut self, seq: Seq) {
        *self.counts.entry(seq).or_default() += 1;
    }

    pub(crate) fn remove(&mut self, seq: Seq) {
        match self.counts.get_mut(&seq) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.counts.remove(&seq)),
        }
    }
}
