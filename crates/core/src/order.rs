//! Order keys: which one of the messages that share a key may go.

use doggedly_dense::SortedSet;

use crate::{KeyHash, Seq};

const SEQ_BITS: u32 = 62;

/// How strong a message's right to its key is, strongest first. Among equals the earliest sent wins.
#[derive(Clone, Copy, Debug)]
pub(crate) enum KeyPriority {
    UnderWay,
    DiedHoldingKey,
    Waiting,
}

/// The messages that have an order key and still stand in the way of later messages.
#[derive(Debug, Default)]
pub(crate) struct Order {
    /// Each key, with a number that has the priority in its top two bits and the message in the rest.
    entries: SortedSet<(KeyHash, u64)>,
}

impl Order {
    pub(crate) fn set(&mut self, key: KeyHash, seq: Seq, priority: KeyPriority, present: bool) {
        self.entries.set((key, ((priority as u64) << SEQ_BITS) | seq), present);
    }

    /// The message with the strongest right to the key. So a replayed message waits for a message that has had
    /// the key, and goes before all others.
    pub(crate) fn holder(&self, key: KeyHash) -> Option<Seq> {
        let (found, entry) = self.entries.first_from((key, 0))?;
        (found == key).then_some(entry % (1 << SEQ_BITS))
    }
}
