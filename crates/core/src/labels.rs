//! Finds the messages with a given key or tag without looking at the others.

use doggedly_dense::SortedSet;

use crate::{KeyHash, Keys, Seq};

/// Holds a prefix of each hash, whatever its kind, so a caller checks what it finds.
#[derive(Debug, Default)]
pub(crate) struct Labels(SortedSet<(u64, Seq)>);

impl Labels {
    pub(crate) fn insert(&mut self, keys: &Keys, seq: Seq) {
        for key in keys.each().into_iter().flatten() {
            self.0.insert((key.prefix(), seq));
        }
    }

    pub(crate) fn remove(&mut self, keys: &Keys, seq: Seq) {
        for key in keys.each().into_iter().flatten() {
            self.0.remove((key.prefix(), seq));
        }
    }

    /// The messages from `start` on that may have `key`, in the order sent.
    pub(crate) fn find(&self, key: KeyHash, start: Seq) -> impl Iterator<Item = Seq> {
        let entries = self.0.iter_from((key.prefix(), start));
        entries.take_while(move |&(prefix, _)| prefix == key.prefix()).map(|(_, seq)| seq)
    }
}
