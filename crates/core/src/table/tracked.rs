//! A message's progress, with what a step of the clock needs to know of it.

use crate::{Progress, Time};

/// A progress, and when its two waits were set. A step of the clock goes by those times to tell which clock
/// timed a wait. They are not stored, so a load takes the start of the last delivery for both.
#[derive(Debug)]
pub(crate) struct TrackedProgress {
    pub(crate) progress: Progress,
    pub(super) due_set_at: Time,
    pub(super) lease_set_at: Time,
}

impl TrackedProgress {
    #[inline]
    pub(super) fn new(progress: Progress) -> Box<Self> {
        let due_set_at = progress.started_at.map_or(progress.due, |at| at.min(progress.due));
        let lease_set_at = progress.lease.as_ref().map_or(due_set_at, |lease| lease.granted_at);
        Box::new(Self { progress, due_set_at, lease_set_at })
    }

    /// Changes the progress, and notes which waits the change has set.
    #[inline]
    pub(crate) fn change(&mut self, now: Time, change: impl FnOnce(&mut Progress)) {
        let progress = &mut self.progress;
        let old_due = progress.due;
        let old_turns_from = progress.turns_from;
        let old_lease_end = progress.lease.as_ref().map(|lease| lease.expires_at);
        change(progress);
        // A due time that was only brought forward to the start of the turns was not read from the clock.
        if progress.due != old_due && progress.due != old_turns_from {
            self.due_set_at = now;
        }
        if progress.lease.as_ref().map(|lease| lease.expires_at) != old_lease_end {
            self.lease_set_at = now;
        }
    }

    /// Gives a running `delay` another end.
    pub(crate) fn move_delay(&mut self, due: Time, began: Time) {
        self.progress.due = due;
        self.progress.first_due = due;
        self.progress.turns_from = due;
        self.due_set_at = began;
    }
}
