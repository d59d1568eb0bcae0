//! A *dead letter* is a message that has died of its failures or of a rejection, in a queue that has a `dead_queue`.
//!
//! It stays dead until the driver has read it from the store. Then one commit cancels it, and stores a transfer of it.

use std::sync::Arc;

use doggedly_wire::DeadReason;
use doggedly_wire::limits::{ENTRIES, TOPIC_MOVES};

use super::Queue;
use crate::table::{Kept, Slot};
use crate::{Descent, End, Id, Message, Seq};

/// A message that the driver is to read, and to give to [`Queue::move_dead_letter`].
#[derive(Clone, Copy, Debug)]
pub struct DeadLetter {
    /// The key under which the store has it.
    pub seq: Seq,
    /// Its id.
    pub id: Id,
}

impl Queue {
    /// A message that has moved very often stays where it is, or two queues could pass it to and fro for ever.
    pub(super) fn is_dead_letter(&self, slot: Slot<'_>) -> bool {
        self.policy.dead_queue.is_some()
            && matches!(slot.end(), Some(End::Dead(DeadReason::MaxFailures | DeadReason::Rejected)))
            && slot.provenance().is_none_or(|provenance| provenance.originals().len() < TOPIC_MOVES)
    }

    /// Whether [`Queue::dead_letters`] has any.
    pub fn has_dead_letters(&self) -> bool {
        self.dead_letters.len() > 0 && !self.is_held_for_import()
    }

    /// The dead letters that have waited longest, up to about `max_bytes`.
    pub fn dead_letters(&self, max_bytes: usize) -> Vec<DeadLetter> {
        let mut letters = Vec::new();
        let mut bytes = 0;
        for (_, seq) in self.dead_letters.iter().take(ENTRIES) {
            if bytes >= max_bytes {
                break;
            }
            bytes += self.slot(seq).reply_bytes() as usize;
            letters.push(DeadLetter { seq, id: self.ids.id(seq) });
        }
        letters
    }

    /// Sends a message on to the `dead_queue`, if it is a dead letter still. `message` is what the store has of it.
    pub fn move_dead_letter(&mut self, mut message: Message) {
        let Some(seq) = self.find(message.metadata.id) else { return };
        let slot = self.slot(seq);
        let is_ready = slot.standing().kept == Kept::ForMove && slot.lease().is_none();
        let Some(destination) = self.policy.dead_queue.clone().filter(|_| is_ready) else { return };

        let mut provenance = self.provenance_of_copy(seq);
        if provenance.kind == Descent::Copy {
            provenance.kind = Descent::DeadLetter;
        }
        self.cancel_for_copy(seq);
        // An erase looks for copies in every queue that has ever subscribed.
        if self.subscriptions.get(&destination).is_none() {
            self.subscriptions.set(&destination, None, false, &mut self.changes);
        }

        message.clear_for_copy(self.now);
        message.metadata.max_failures = None;
        message.metadata.expires_at = None;
        message.set_provenance(Arc::new(provenance));
        self.add_transfer(message, vec![destination]);
    }
}
