//! What the machine does to a queue: restarts, damaged records, and steps of the clock.

use doggedly_core::{Intake, Time, View};
use doggedly_wire::State;

use super::ledger::{Entry, Life};
use super::polls::Polls;
use super::rules::TURN;
use super::world::{HORIZON, World};

/// The moment that was `from` is now called `to`.
#[derive(Clone, Copy, Debug)]
struct Step {
    from: u64,
    to: u64,
}

impl Step {
    fn shift(self, time: u64) -> u64 {
        time + self.to - self.from
    }

    /// Whether a wait that began then must keep exactly the time that it had left. Other waits may grow.
    fn keeps_exactly(self, began: u64) -> bool {
        if self.to < self.from { began > self.to } else { began <= self.from }
    }

    fn moment(self, at: u64) -> u64 {
        if self.keeps_exactly(at) { self.shift(at) } else { at }
    }

    #[track_caller]
    fn check_wait(self, began: u64, old_end: Time, new_end: Time, entry: &Entry) {
        let left_before = old_end.millis().saturating_sub(self.from);
        let left_after = new_end.millis().saturating_sub(self.to);
        assert!(left_after >= left_before, "{self:?} cut a wait short: {entry:?}");
        let may_grow = !self.keeps_exactly(began) && left_before > 0;
        assert!(left_after == left_before || may_grow, "{self:?} stretched a wait: {entry:?}");
    }
}

/// Where the manual leaves the scheduler a choice of times, the ledger takes over what it chose.
fn take_times_from(view: &View, entry: &mut Entry) {
    let progress = &view.progress;
    entry.set_due(progress.due.millis());
    entry.first_due = progress.first_due.millis();
    entry.turns_from = progress.turns_from.millis();
    entry.first_due_unreplaced = progress.first_due_unreplaced.map(Time::millis);
}

impl World {
    pub(super) fn damage(&mut self) {
        let Some((position, id)) = self.some_entry() else { return };
        let metadata = self.fixture.queue.end_as_damaged(id, "a flipped bit");
        let entry = &mut self.ledger.entries[position];
        if entry.life == Life::Live {
            assert_eq!(metadata.unwrap().run_at, entry.run_at.map(Time::from_millis));
            entry.end(Life::Dead);
        }
    }

    pub(super) fn reload(&mut self) {
        let before = self.fixture.listing();
        self.fixture.restart();
        let after = self.fixture.listing();
        assert_eq!(after.len(), before.len());
        for (before, after) in before.into_iter().zip(after) {
            // A creation that a step of the clock has left in the future counts from each load.
            if let Some(position) = self.ledger.position(&before.id.to_string())
                && let entry = &mut self.ledger.entries[position]
                && entry.created_at > entry.first_due
                && !before.has_progress
            {
                assert_eq!(after.state, before.state);
                take_times_from(&after, entry);
                continue;
            }
            // What a message waits for may differ, since reservations and the next probe are not stored.
            assert_eq!(View { waiting: None, ..after }, View { waiting: None, ..before });
        }
        self.forget_what_is_not_stored();

        // The server may have been away for three times the longest lease, while its workers went on.
        self.ledger.now += [0, 100, 3 * HORIZON][self.random.usize(..3)];
        let mut intake = self.fixture.intake();
        self.send_at_random_to(&mut intake);
        self.fixture.store(intake.take_changes());
        self.send_at_random_to(&mut intake);
        self.fixture.queue.take_over(intake);

        self.ledger.back_at = self.ledger.now;
        self.ledger.holder_is_gone = self.sink.is_some();
        let now = Time::from_millis(self.ledger.now);
        self.fixture.queue.resume_after_absence(now, self.ledger.holder_is_gone);
    }

    fn send_at_random_to(&mut self, intake: &mut Intake) {
        for _ in 0..self.random.usize(..3) {
            self.send_during_load(intake);
        }
    }

    fn forget_what_is_not_stored(&mut self) {
        self.fairness.forget_turns();
        self.polls = Polls::default();
        if let Some(sink) = &mut self.sink {
            sink.restart(self.ledger.now);
        }
        for entry in &mut self.ledger.entries {
            // Of a delay, only the start of the delivery before it is stored.
            entry.delay_began = 0;
            if let Some(held) = &mut entry.held {
                held.set_at = held.since;
            }
        }
    }

    pub(super) fn step_clock(&mut self) {
        let from = self.ledger.now;
        let longest = [300, 3000, 40_000][self.random.usize(..3)];
        let length = self.random.u64(..longest);
        let to = if self.random.bool() { from + length } else { from - length };
        let step = Step { from, to };

        let before = self.fixture.listing();
        self.fixture.queue.follow_clock(Time::from_millis(from), Time::from_millis(to));
        assert_eq!(self.fixture.queue.now().millis(), to);
        for before in before {
            let after = self.fixture.view(before.id);
            let Some(position) = self.ledger.position(&before.id.to_string()) else { continue };
            self.check_step(step, position, &before, &after);
            take_times_from(&after, &mut self.ledger.entries[position]);
        }
        self.move_ledger(step);
        self.count("step of the clock");
    }

    fn check_step(&self, step: Step, position: usize, before: &View, after: &View) {
        let entry = &self.ledger.entries[position];
        let rules = &self.ledger.rules;
        let old = &before.progress;
        let new = &after.progress;
        if let (Some(held), Some(old), Some(new)) = (entry.held, &old.lease, &new.lease) {
            step.check_wait(held.set_at, old.expires_at, new.expires_at, entry);
        }
        if entry.life != Life::Live {
            return;
        }
        if let Some(max_age) = rules.max_age
            && entry.expires_at.is_none()
            && !entry.accepted
            && entry.first_due + max_age > step.from
        {
            assert!(new.first_due.millis() + max_age > step.to, "{step:?} aged {entry:?} to death");
        }

        let goes_by_run_at = entry.deliveries == 0
            && !old.replayed
            && entry.run_at.is_some_and(|run_at| {
                run_at > step.from.min(step.to) && old.due.millis() >= run_at
            });
        if goes_by_run_at {
            let left = new.due.millis().saturating_sub(step.to);
            let expected = entry.run_at.unwrap().saturating_sub(step.to);
            assert_eq!(left, expected, "{step:?} moved a run_at: {entry:?}");
            assert_eq!(after.state == State::Scheduled, new.due.millis() > step.to);
            return;
        }
        // A `run_at` that `replace_max` has brought forward follows the clock as any other does.
        let is_held_to_replace_max = entry.deliveries == 0 && entry.first_due_unreplaced.is_some();
        if is_held_to_replace_max {
            return;
        }
        step.check_wait(entry.delay_began, old.due, new.due, entry);
        // A creation in the old clock's future was dated by a correct clock, and the turns count from it.
        let began_by_another_clock = !before.has_progress && entry.created_at > step.from;
        if rules.members > 1 && !began_by_another_clock {
            let last_turn = |turns_from: Time| {
                Time::from_millis(turns_from.millis() + (rules.members as u64 - 1) * TURN)
            };
            let left_before = last_turn(old.turns_from).millis().saturating_sub(step.from);
            let left_after = last_turn(new.turns_from).millis().saturating_sub(step.to);
            assert!(left_after >= left_before, "{step:?} cut a turn short: {entry:?}");
        }
    }

    fn move_ledger(&mut self, step: Step) {
        let ledger = &mut self.ledger;
        ledger.now = step.to;
        if ledger.back_at > 0 {
            ledger.back_at = step.moment(ledger.back_at);
        }
        for entry in &mut ledger.entries {
            // An `expires_at` that only the wrong clock had passed holds again.
            if entry.life == Life::Live && entry.expiry_set_aside.is_some_and(|at| at > step.to) {
                entry.expires_at = entry.expiry_set_aside.take();
            }
            if entry.delay_began > 0 {
                entry.delay_began = step.moment(entry.delay_began);
            }
            if let Some(held) = &mut entry.held {
                if step.keeps_exactly(held.set_at) {
                    held.until = step.shift(held.until);
                }
                held.since = step.moment(held.since);
                held.set_at = step.moment(held.set_at);
            }
        }
        for delivery in &mut ledger.deliveries {
            if delivery.earliest > 0 {
                delivery.earliest = step.shift(delivery.earliest);
            }
            delivery.latest = step.moment(delivery.latest);
        }
        for rested_by in &mut ledger.rested_by {
            *rested_by = step.shift((*rested_by).max(step.from));
        }
        for ended in ledger.dedup_keys.ended.values_mut() {
            ended.at = step.moment(ended.at);
        }
        if let Some(sink) = &mut self.sink {
            sink.move_next_probe(|at| step.shift(at));
        }
    }
}
