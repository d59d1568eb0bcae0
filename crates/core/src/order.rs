//! Order keys: which one of the messages that share a key may go.

use doggedly_dense::SortedSet;

use crate::{KeyHash, Seq};

const SEQ_BITS: u32 = 62;

/// A message's claim to its key, strongest first. Among equals the earliest sent wins.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Standing {
    UnderWay,
    DiedHoldingIt,
    InLine,
}

/// The messages that have an order key and still stand in the way of later ones.
#[derive(Debug, Default)]
pub(crate) struct Order(SortedSet<(KeyHash, u64)>);

impl Order {
    pub(crate) fn set(&mut self, key: KeyHash, seq: Seq, standing: Standing, present: bool) {
        self.0.set((key, (standing as u64) << SEQ_BITS | seq), present);
    }

    /// The message with the strongest claim. So a replayed message waits for one that has had the key,
    /// and goes before all others.
    pub(crate) fn holder(&self, key: KeyHash) -> Option<Seq> {
        self.0
            .first_from((key, 0))
            .filter(|(found, _)| *found == key)
            .map(|(_, entry)| entry % (1 << SEQ_BITS))
    }
}
