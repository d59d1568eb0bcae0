//! How long a message stays after it has ended.

use super::Queue;
use crate::table::{Kept, Slot};
use crate::{End, Id, Seq};

impl Queue {
    /// Keeps a message from being deleted when it ends, until [`Queue::unwatch`]. Only an erase deletes it meanwhile.
    /// Returns its number, unless there is no such message. Watches are not stored.
    pub fn watch(&mut self, id: Id) -> Option<Seq> {
        let seq = self.get(id)?.seq;
        self.watches.add(seq);
        self.derive_retention(seq);
        Some(seq)
    }

    /// Ends one watch. Call [`Queue::advance`] next, which deletes the message if nothing else keeps it.
    pub fn unwatch(&mut self, seq: Seq) {
        self.watches.remove(seq);
        self.derive_retention(seq);
    }

    /// The watched messages that have ended since the last call.
    pub fn take_ended_watched(&mut self) -> Vec<Seq> {
        std::mem::take(&mut self.watches.ended)
    }

    /// Deletes up to so many of the messages that only `keep_done` keeps, before their time.
    pub fn forget_oldest_finished(&mut self, count: usize) {
        for _ in 0..count {
            let Some((_, seq)) = self.finished.first() else { return };
            self.delete(seq);
        }
    }

    fn derive_retention(&mut self, seq: Seq) {
        if self.table.get(seq).is_some_and(|slot| slot.end().is_some()) {
            self.refresh(seq);
        }
    }

    pub(super) fn kept(&self, seq: Seq, slot: Slot<'_>) -> Kept {
        let Some(ending) = slot.progress().and_then(|progress| progress.ending) else {
            return Kept::AsUsual;
        };
        if self.watches.has(seq) {
            Kept::ForWatcher
        } else if self.is_dead_letter(slot) {
            Kept::ForMove
        } else if slot.result_bytes() > 0 && ending.at + self.policy.keep_result > self.now {
            Kept::ForResult
        } else {
            Kept::AsUsual
        }
    }

    pub(super) fn keeps_too_many_done(&self) -> bool {
        self.policy.keep_done_count.is_some_and(|most| self.finished.len() > most)
    }

    /// Whether a message that has just ended so is kept for any time at all.
    pub(super) fn keeps(&self, seq: Seq, end: End) -> bool {
        let keeps_as_usual = match end {
            End::Done | End::Cancelled => self.policy.keeps_done(),
            End::Dead(_) => self.policy.keep_dead.is_none_or(|keep| !keep.is_zero()),
            End::Erased => return false,
        };
        keeps_as_usual || self.kept(seq, self.slot(seq)) != Kept::AsUsual
    }
}
