//! Following a step of the wall clock, so that the step itself ends no wait and no message.

use super::Queue;
use crate::clock_step::ClockStep;
use crate::table::Slot;
use crate::{Change, End, Policy, Progress, Seq, Time};

impl Queue {
    /// Says that the wall clock has stepped: the moment that was `from` is now called `to`, earlier or later.
    /// Call [`Queue::advance`] next. This visits every message.
    ///
    /// `run_at` and `expires_at` stay as they are. Everything that runs for a length of time keeps at least the
    /// time that it had left. What changes for a message is among the next changes. The notes of dedup keys can
    /// be millions, so [`Queue::advance`] rewrites those a part at a time.
    pub fn follow_clock(&mut self, from: Time, to: Time) {
        let step = ClockStep { from, to };
        self.lift_all();
        self.now = to;
        self.for_each_message(|queue, seq| queue.move_times_of(seq, step));
        self.place_all();

        self.absence.follow_clock(step);
        self.breaker.follow_clock(step);
        self.dedup.follow_clock(step);
        self.holds.move_ends(|until| step.shift(until), &mut self.changes);
        self.lanes.follow_clock(step, &mut self.changes);
        self.notices.follow_clock(step);
        self.outgoing.follow_clock(step);
        let history = &mut self.sink.history;
        history.failing_since = history.failing_since.map(|since| step.moment(since));
        self.rates.follow_clock(step, &self.policy, &mut self.changes);
        self.reservation.follow_clock(step);
        self.schedules.set_clock_to(to);
        if let Some(holder) = self.reservation.holder()
            && self.slot(holder).open_to() == 0
        {
            self.reservation.release(holder);
        }
    }

    /// Moves the times of a message that is in no index. A message gets a progress only if it needs one.
    fn move_times_of(&mut self, seq: Seq, step: ClockStep) {
        if let Some(first_due) =
            self.slot(seq).progress().and_then(|past| past.first_due_unreplaced)
        {
            let progress = self.table.progress_mut(seq);
            progress.first_due_unreplaced = Some(step.shift(first_due));
            self.changes.push(Change::Progress(seq, progress.clone()));
        }
        let slot = self.slot(seq);
        if let Some(began) = slot.running_delay_began(step.from) {
            let due = step.end_of_wait(began, slot.due());
            if due != slot.due() {
                let tracked = self.table.tracked_mut(seq);
                tracked.move_delay(due, step.moment(began));
                self.changes.push(Change::Progress(seq, tracked.progress.clone()));
            }
            return;
        }
        let turns_from_before = slot.turns_from();
        self.table.move_origin(seq, step);

        let slot = self.slot(seq);
        let before = slot.progress_or_initial();
        let mut after = before.clone();
        if let Some(lease) = &mut after.lease {
            lease.granted_at = step.moment(lease.granted_at);
            lease.expires_at = step.end_of_wait(slot.lease_set_at(), lease.expires_at);
        }
        if let Some(ending) = &mut after.ending {
            let is_kept_forever =
                matches!(ending.end, End::Dead(_)) && self.policy.keep_dead.is_none();
            if step.is_backward() || !is_kept_forever {
                ending.at = step.moment(ending.at);
            }
        } else if step.is_backward() {
            if self.policy.has_pool() {
                after.turns_from = turns_from_before;
            }
            step_back(&mut after, slot, step);
        } else {
            step_forward(&mut after, slot, step, &self.policy);
        }
        // These two end no wait, so a forward step writes no progress for their sake alone.
        if step.is_backward() || after != before {
            after.started_at = after.started_at.map(|at| step.moment(at));
            after.accepted_at = after.accepted_at.map(|at| step.moment(at));
        }

        self.table.move_set_times(seq, step);
        if after != before {
            *self.table.progress_mut(seq) = after.clone();
            self.changes.push(Change::Progress(seq, after));
        }
    }
}

/// Moves the end of a delay that is still running. A pool's turns that begin with that end move too.
fn move_running_delay(progress: &mut Progress, slot: Slot<'_>, step: ClockStep) {
    let due = step.end_of_wait(slot.due_set_at(), progress.due);
    if progress.turns_from == progress.due {
        progress.turns_from = due;
    }
    progress.due = due;
}

fn step_back(progress: &mut Progress, slot: Slot<'_>, step: ClockStep) {
    // A message that was retried by hand is due before its `run_at`, and doesn't wait for that again.
    if let Some(run_at) = slot.run_at()
        && !slot.is_delayed()
        && run_at > step.to
        && progress.deliveries == 0
        && !progress.replayed
        && progress.due >= run_at
    {
        progress.due = run_at;
        progress.first_due = run_at;
        progress.turns_from = run_at;
        return;
    }

    if progress.turns_from <= step.from {
        progress.turns_from = step.moment(progress.turns_from);
    }
    if progress.due > step.from {
        move_running_delay(progress, slot, step);
    } else {
        // A shift would put this message before older ones, which don't move.
        progress.due = progress.due.min(step.to);
    }
    progress.first_due = progress.first_due.min(step.to);
}

fn step_forward(progress: &mut Progress, slot: Slot<'_>, step: ClockStep, policy: &Policy) {
    let turns_are_running = policy.pool.as_ref().is_some_and(|pool| {
        progress.turns_from <= step.from
            && pool.turns_come(progress.turns_from, step.from) < pool.size()
    });
    // A message that was never delivered can only be waiting for its `run_at`.
    if progress.due > step.from && progress.deliveries > 0 {
        move_running_delay(progress, slot, step);
    }
    if turns_are_running {
        progress.turns_from = step.shift(progress.turns_from);
    }

    if let Some(max_age) = policy.max_age
        && progress.accepted_at.is_none()
        && slot.expires_at().is_none()
    {
        let dies_at = progress.first_due + max_age;
        if progress.first_due > step.from {
            if dies_at <= step.to {
                progress.first_due = step.to;
            }
        } else if 2 * dies_at.since(step.to).millis() < dies_at.since(step.from).millis() {
            // The step would take all of the time that the message has left, or most of it. A smaller loss
            // is let be, since mending that would write a progress for every message of the backlog.
            progress.first_due = step.shift(progress.first_due);
        }
    }
}
