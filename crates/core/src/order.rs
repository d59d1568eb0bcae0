//! Order keys: which one of the messages that share a key may go.

use doggedly_dense::SortedSet;

use crate::{KeyHash, Seq};

/// Sorts the messages that have not begun behind the one that has.
const NOT_BEGUN: u64 = 1 << 63;

/// The messages that have an order key and still stand in the way of later ones.
#[derive(Debug, Default)]
pub(crate) struct Order(SortedSet<(KeyHash, u64)>);

impl Order {
    pub(crate) fn set(&mut self, key: KeyHash, seq: Seq, begun: bool, present: bool) {
        self.0.set((key, if begun { seq } else { seq | NOT_BEGUN }), present);
    }

    /// The message that has begun, or else the earliest sent. So a replayed message waits for one that
    /// is under way, and goes before all others.
    pub(crate) fn holder(&self, key: KeyHash) -> Option<Seq> {
        self.0
            .first_from((key, 0))
            .filter(|(found, _)| *found == key)
            .map(|(_, entry)| entry & !NOT_BEGUN)
    }
}
