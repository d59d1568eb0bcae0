//! Sends that take the place of the message that has their dedup key. With a delay, that is a debounce.

use std::collections::BTreeSet;

use doggedly_wire::limits::LABEL_BYTES;

use super::{Admitted, Event, Queue, Refused};
use crate::{Change, End, KeyHash, Message, Metadata, Progress, Seq};

impl Queue {
    /// Sends a message whose key is taken, so that its content is what gets delivered.
    pub(super) fn replace(&mut self, key: KeyHash, message: Message) -> Result<Admitted, Refused> {
        let waiting = self.keys.live_with_dedup_key(key, &self.table).filter(|&seq| {
            let slot = self.slot(seq);
            slot.lease().is_none() && slot.accepted_at().is_none()
        });
        let Some(seq) = waiting else {
            self.check_backlog()?;
            self.dedup.forget(key, &mut self.changes);
            return Ok(self.add(message));
        };
        self.events.push(Event::Replaced);
        if self.slot(seq).deliveries() == 0 {
            return Ok(self.replace_in_place(seq, message));
        }
        // A receiver drops an id that it has seen, so the new content needs a new one.
        self.finish(seq, End::Cancelled);
        self.dedup.forget(key, &mut self.changes);
        Ok(Admitted { replaced: true, ..self.add(message) })
    }

    /// Gives a message that nobody has seen the content and the due time of a new one.
    fn replace_in_place(&mut self, seq: Seq, mut message: Message) -> Admitted {
        let lifted = self.lift(seq);
        self.reservation.release(seq);
        self.keep_identity(seq, &mut message);
        let progress = self.replace_in_table(seq, &message.metadata);
        self.largest_reply_bytes = self.largest_reply_bytes.max(message.metadata.reply_bytes);

        // The old record is deleted as any other is, so an erase destroys it too.
        let id = message.metadata.id;
        self.changes.push(Change::Delete(seq));
        self.changes.push(Change::Insert(seq, Box::new(message)));
        self.changes.push(Change::Progress(seq, progress));
        // Its right to its order key is the same as before, so no other message is blocked or freed.
        let state = self.place(seq, lifted);
        let state = if self.is_expired(seq) { self.expire(seq) } else { state };
        Admitted { id, state, duplicate: true, replaced: true }
    }

    /// Gives `message` the id, the lane and the order key of the message at `seq`.
    fn keep_identity(&mut self, seq: Seq, message: &mut Message) {
        let slot = self.slot(seq);
        let order_key = slot.order_key();
        let metadata = &mut message.metadata;
        metadata.id = self.ids.id(seq);
        metadata.lane = self.lanes[slot.lane()].name.clone();
        // Escapes can double a text.
        metadata.reply_bytes += 2 * metadata.lane.len() as u32;
        if metadata.keys.order != order_key {
            metadata.keys.order = order_key;
            message.content.order_key = None;
            if order_key.is_some() {
                metadata.reply_bytes += 2 * LABEL_BYTES as u32;
                self.changes.lacking_order_key.insert(seq);
            }
        }
    }

    /// Puts a message in the place of the one at `seq`, and returns its progress. It is due no later than `replace_max` allows.
    fn replace_in_table(&mut self, seq: Seq, metadata: &Metadata) -> Progress {
        let old = self.slot(seq);
        let lane = old.lane();
        let unreplaced = old.progress().and_then(|progress| progress.first_due_unreplaced);
        let old_first_due = unreplaced.unwrap_or(old.first_due());
        self.table.remove(seq);
        self.table.insert(seq, metadata, lane, None, self.now);

        let tracked = self.table.tracked_mut(seq);
        tracked.change(self.now, |progress| {
            let first_due = old_first_due.min(progress.due);
            progress.first_due_unreplaced = Some(first_due);
            if let Some(max) = self.policy.replace_max {
                let latest = first_due + max;
                progress.due = progress.due.min(latest);
                progress.turns_from = progress.turns_from.min(latest);
                // The new content must not die of the old one's age.
                progress.first_due = progress.first_due.min(latest.max(self.now));
            }
        });
        tracked.progress.clone()
    }

    /// Whether [`Queue::take_lacking_order_key`] has anything.
    pub fn changes_lack_order_keys(&self) -> bool {
        !self.changes.lacking_order_key.is_empty()
    }

    /// The messages that the pending changes insert again without the text of their order key. A replaced message keeps
    /// its key, of which the scheduler has only the hash. So the driver must copy the text from the record before.
    pub fn take_lacking_order_key(&mut self) -> BTreeSet<Seq> {
        std::mem::take(&mut self.changes.lacking_order_key)
    }
}
