//! Finds the messages with a given key or tag without looking at the others.

use doggedly_dense::SortedSet;

use crate::{KeyHash, Keys, Seq};

/// Holds a prefix of each hash, whether of a key or a tag. So a caller must check each message that it finds.
#[derive(Debug, Default)]
pub(crate) struct Labels {
    entries: SortedSet<(u64, Seq)>,
}

impl Labels {
    pub(crate) fn insert(&mut self, keys: &Keys, seq: Seq) {
        for key in keys.each().into_iter().flatten() {
            self.entries.insert((key.prefix(), seq));
        }
    }

    pub(crate) fn remove(&mut self, keys: &Keys, seq: Seq) {
        for key in keys.each().into_iter().flatten() {
            self.entries.remove((key.prefix(), seq));
        }
    }

    /// The messages from `start` on that may have `key`, in the order sent.
    pub(crate) fn find(&self, key: KeyHash, start: Seq) -> impl Iterator<Item = Seq> {
        let entries = self.entries.iter_from((key.prefix(), start));
        entries.take_while(move |&(prefix, _)| prefix == key.prefix()).map(|(_, seq)| seq)
    }
}
