//! Messages whose stored records can't be read. Such a message is dead, and harms no other message.

use doggedly_wire::{DeadReason, State};

use super::Queue;
use crate::message::FIXED_REPLY_BYTES;
use crate::{Change, End, Id, Metadata, Seq};

impl Queue {
    /// Makes a live message dead, because its record can't be read. Its lease, if any, lasts until it is settled.
    ///
    /// Returns the message's metadata, which is all that is still known; or `None` if the message is gone.
    pub fn end_as_damaged(&mut self, id: Id, cause: &str) -> Option<Metadata> {
        let seq = self.find(id).filter(|&seq| self.slot(seq).state() != State::Gone)?;
        let slot = self.slot(seq);
        let metadata =
            Metadata { id, lane: self.lanes[slot.lane()].name.clone(), ..slot.metadata() };
        if slot.end() == Some(End::Dead(DeadReason::Damaged)) {
            return Some(metadata);
        }
        // A dead letter that can't be read can't move.
        let changes_its_end = slot.end().is_none() || self.is_dead_letter(slot);
        self.changes.push(Change::Damaged(seq, Box::new(metadata.clone())));
        self.changes.push(Change::Error(seq, cause.into()));
        let now = self.now;
        self.update(seq, |progress, _, _| {
            if changes_its_end {
                progress.finish(End::Dead(DeadReason::Damaged), now);
            }
        });
        Some(metadata)
    }

    /// Stands in for metadata that is lost. The id is new, and no other message has it.
    pub(super) fn placeholder_metadata(&self, seq: Seq) -> Metadata {
        Metadata {
            id: Id { epoch: self.epoch, counter: seq },
            created_at: self.now.timestamp(),
            weight: 1,
            reply_bytes: FIXED_REPLY_BYTES as u32,
            ..Metadata::default()
        }
    }
}
