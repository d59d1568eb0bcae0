//! What the passing of time does to a queue.

use doggedly_wire::{HoldPurpose, Outcome, limits};

use super::Queue;
use super::index::expiry;
use crate::absence::LeaseExpiry;
use crate::id::LaneId;
use crate::retry::Blame;
use crate::time::earlier;
use crate::{KeyHash, Meter, Seq, Time};

/// How many timers one call of [`Queue::advance`] fires.
const TIMERS_PER_STEP: usize = 2000;
/// A schedule's timer counts as so many. It may have to search for missed ticks, and adds up to 64 KiB to the commit.
const COST_OF_SCHEDULE: usize = 40;

#[derive(Clone, Copy, Debug)]
enum Timer {
    Message(Seq),
    Retention(Seq),
    EndOfKeepResult(Seq),
    Schedule,
    Rest(LaneId),
    Rate,
    DedupKey(KeyHash),
    DedupNotes,
    LinkRest,
    Hold,
    KeptTransfers,
    GatheredDeaths,
}

impl Timer {
    /// How many of [`TIMERS_PER_STEP`] it counts as.
    fn cost(self) -> usize {
        match self {
            Self::Schedule => COST_OF_SCHEDULE,
            Self::KeptTransfers => limits::ENTRIES,
            _ => 1,
        }
    }
}

impl Queue {
    /// Moves the time on to `now`, and does a bounded part of what is due by then. Returns whether
    /// that was all. Until it returns true, call this again, and call no command.
    #[must_use]
    pub fn advance(&mut self, now: Time) -> bool {
        self.now = self.now.max(now);
        self.reservation.advance(self.now);
        let mut cost = 0;
        while cost < TIMERS_PER_STEP {
            match self.next_timer() {
                Some((at, timer)) if at <= self.now => {
                    cost += timer.cost();
                    self.fire(timer);
                }
                _ => return true,
            }
        }
        false
    }

    /// Says that until `now`, no holder could be heard. The leases from before are given time to be extended
    /// or settled, and cost no failure if they are not. Schedules have missed their ticks. Call it before advancing to `now`.
    /// `holder_is_gone` is for a sink's leases, whose pushes ended with the server. Saying it again
    /// changes nothing.
    pub fn resume_after_absence(&mut self, now: Time, holder_is_gone: bool) {
        if now > self.absence.ended_at {
            self.absence.end_at(now, self.policy.lease, holder_is_gone);
            self.schedules.count_as_missed_until(now);
        }
    }

    /// When time next changes anything, such as what a claim would get. An idle queue has no deadline.
    pub fn deadline(&self) -> Option<Time> {
        let probe = self.breaker.next_probe().filter(|&at| at > self.now);
        let timer = self.next_timer().map(|(at, _)| at);
        earlier(earlier(timer, probe), self.reservation.lapses_at())
    }

    /// The earliest timer. Of two with the same time, the one that is offered first here goes first.
    fn next_timer(&self) -> Option<(Time, Timer)> {
        let policy = &self.policy;
        let mut next: Option<(Time, Timer)> = None;
        let mut offer = |at: Time, timer: Timer| {
            if next.is_none_or(|(earliest, _)| at < earliest) {
                next = Some((at, timer));
            }
        };
        if let Some((at, seq)) = self.timers.first() {
            offer(at, Timer::Message(seq));
        }
        if let Some(max_age) = policy.max_age
            && let Some((first_due, seq)) = self.ages.under_max_age.first()
        {
            offer(first_due + max_age, Timer::Message(seq));
        }
        if let Some((ended_at, seq)) = self.finished.first() {
            let at =
                if self.keeps_too_many_done() { ended_at } else { ended_at + policy.keep_done };
            offer(at, Timer::Retention(seq));
        }
        if let Some(keep_dead) = policy.keep_dead
            && let Some((died_at, seq)) = self.dead.first()
        {
            offer(died_at + keep_dead, Timer::Retention(seq));
        }
        if let Some((ended_at, seq)) = self.with_result.first() {
            offer(ended_at + policy.keep_result, Timer::EndOfKeepResult(seq));
        }
        if let Some((at, lane)) = self.lanes.next_rest_end() {
            offer(at, Timer::Rest(lane));
        }
        if let Some(at) = self.rates.next_expiry() {
            offer(at, Timer::Rate);
        }
        if let Some((ended_at, key)) = self.dedup.oldest() {
            offer(ended_at + policy.dedup_window, Timer::DedupKey(key));
        }
        if let Some(at) = self.dedup.next_rewrite() {
            offer(at, Timer::DedupNotes);
        }
        if let Some(at) = self.schedules.next_wake() {
            offer(at, Timer::Schedule);
        }
        if let Some(at) = self.outgoing.next_rest_end() {
            offer(at, Timer::LinkRest);
        }
        if let Some(at) = self.holds.next_end() {
            offer(at, Timer::Hold);
        }
        if self.outgoing.keeps_any() && !self.holds.has(HoldPurpose::Export) {
            offer(self.now, Timer::KeptTransfers);
        }
        if let Some(at) = self.notices.period_end() {
            offer(at, Timer::GatheredDeaths);
        }
        next
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::Message(seq) => self.wake_message(seq),
            Timer::Retention(seq) => self.delete(seq),
            Timer::EndOfKeepResult(seq) => self.refresh(seq),
            Timer::Schedule => self.wake_schedule(),
            Timer::Rest(lane) => self.end_rest(lane),
            Timer::DedupKey(key) => self.dedup.forget(key, &mut self.changes),
            Timer::DedupNotes => self.dedup.rewrite_notes(self.now, &mut self.changes),
            Timer::LinkRest => self.outgoing.end_next_rest(),
            Timer::Hold => self.holds.end_until(self.now, &mut self.changes),
            Timer::KeptTransfers => {
                self.outgoing.release_some_kept(limits::ENTRIES, &mut self.changes)
            }
            Timer::GatheredDeaths => self.notices.end_period(self.now, &mut self.changes),
            Timer::Rate => {
                if let Some(Meter::Lane(name)) =
                    self.rates.expire_next(&self.policy, &mut self.changes)
                    && let Some(lane) = self.lanes.find(&name)
                {
                    self.ready.wake(lane);
                }
            }
        }
    }

    fn wake_message(&mut self, seq: Seq) {
        let slot = self.slot(seq);
        if let Some(lease) = slot.lease() {
            let expires_at = lease.expires_at;
            let blame = match self.absence.judge(lease) {
                LeaseExpiry::Prolonged(until) => return self.move_lease_end(seq, until),
                LeaseExpiry::Excused => Blame::Server,
                LeaseExpiry::Failure => Blame::Usual,
            };
            self.end_lease(seq, &Outcome::LeaseExpired.into(), expires_at, blame);
        } else if self.is_expired(seq) {
            self.expire(seq);
        } else {
            self.refresh(seq);
        }
    }

    pub(super) fn is_expired(&self, seq: Seq) -> bool {
        expiry(self.slot(seq), &self.policy).is_some_and(|at| at <= self.now)
    }

    /// Every update ends a message that is past its time, so an update that changes nothing is enough.
    pub(super) fn expire(&mut self, seq: Seq) -> doggedly_wire::State {
        self.update(seq, |_, _, _| {})
    }

    pub(super) fn end_rest(&mut self, lane: LaneId) {
        self.ready.wake(lane);
        self.lanes.end_rest(lane, &mut self.changes);
        self.free_memory_if_empty();
    }
}
