//! The one way in which a message's progress changes, with all that follows from its end.

use doggedly_wire::{DeadReason, State};

use super::index::{Lifted, expiry};
use super::{Event, Queue};
use crate::policy::DedupFrom;
use crate::{Change, End, Policy, Progress, Seq, Time};

impl Queue {
    /// Changes a message's progress, with all that follows from that, and returns its new state.
    pub(super) fn update(
        &mut self,
        seq: Seq,
        change: impl FnOnce(&mut Progress, &Policy, &mut fastrand::Rng),
    ) -> State {
        let lifted = self.lift(seq);
        self.reservation.release(seq);

        let tracked = self.table.tracked_mut(seq);
        let ended_before = tracked.progress.end();
        tracked.change(self.now, |progress| change(progress, &self.policy, &mut self.random));
        self.take_up_progress(seq, lifted, ended_before)
    }

    /// The rest of [`Queue::update`], which is the same for every change.
    fn take_up_progress(&mut self, seq: Seq, lifted: Lifted, ended_before: Option<End>) -> State {
        let slot = self.slot(seq);
        let leased = slot.lease().is_some();
        let mut end = slot.end();
        if expiry(slot, &self.policy).is_some_and(|at| at <= self.now) {
            let expired = End::Dead(DeadReason::Expired);
            self.table.progress_mut(seq).finish(expired, self.now);
            end = Some(expired);
        }
        if end != ended_before
            && let Some(end) = end
        {
            self.record_end(seq, end);
        }

        let state = match end {
            Some(end) if !leased && !self.keeps(seq, end) => {
                self.discard(seq, lifted);
                end.state()
            }
            _ => {
                let progress = self.table.progress_mut(seq).clone();
                self.changes.push(Change::Progress(seq, progress));
                self.place(seq, lifted)
            }
        };
        if self.keeps_too_many_done()
            && let Some((_, oldest)) = self.finished.first()
        {
            self.delete(oldest);
        }
        state
    }

    /// Counts a message's end, and keeps or frees its dedup key.
    fn record_end(&mut self, seq: Seq, end: End) {
        match end {
            End::Done => self.events.push(Event::Done(self.now.since(self.slot(seq).first_due()))),
            End::Dead(reason) => {
                self.events.push(Event::Died(reason));
                if self.policy.notify.is_some() && !self.slot(seq).is_notice() {
                    self.notices.add_death(self.ids.id(seq), reason, self.now);
                }
            }
            End::Cancelled | End::Erased => {}
        }
        if self.watches.has(seq) {
            self.watches.ended.push(seq);
        }
        let Some(key) = self.slot(seq).dedup_key() else { return };
        let id = self.ids.id(seq);
        if self.policy.dedup_from == DedupFrom::Send && end != End::Erased {
            let sent_at = Time::floor(self.slot(seq).created_at()).min(self.now);
            if self.dedup.ended(key).is_none() && sent_at + self.policy.dedup_window > self.now {
                self.dedup.remember(key, id, State::Gone, sent_at, &mut self.changes);
            }
            return;
        }
        let is_taken_over =
            self.keys.live_with_dedup_key(key, &self.table).is_some_and(|holder| holder > seq);
        match end {
            End::Done | End::Dead(_) if !is_taken_over && !self.policy.dedup_window.is_zero() => {
                self.dedup.remember(key, id, end.state(), self.now, &mut self.changes);
            }
            _ => self.dedup.free(key, id, &mut self.changes),
        }
    }
}
