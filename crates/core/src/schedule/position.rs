//! How far a schedule has come.
//!
//! One time would do if clocks only went forward. But a clock that is corrected backward must repeat no tick, and one that
//! was a year ahead for a minute must not silence the schedule for that year. So a position has the time from which it goes
//! on, which follows the clock, and the stretches whose ticks are behind it, which don't.

use doggedly_timetable::Timetable;
use doggedly_wire::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Id, Time};

/// Beyond this, the two stretches that are closest are joined. That can only leave ticks out, and never repeat one.
const MAX_STRETCHES: usize = 4;

/// How far a schedule has come. Its JSON is stored, and is part of the export format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchedulePosition {
    /// The next tick is the first after this time that is in no stretch.
    after: Time,
    /// In order, and apart from each other.
    handled: Vec<Stretch>,
    /// The latest tick that made a message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) last_tick: Option<Time>,
    /// That tick's message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) last_id: Option<Id>,
    /// The message that was last sent by hand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) last_run_id: Option<Id>,
}

/// The times that are later than `after`, up to and including `until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Stretch {
    after: Time,
    until: Time,
}

impl SchedulePosition {
    /// Goes on from `now`, with no tick owed from before.
    pub(crate) fn begin_at(&mut self, now: Time) {
        self.after = now;
        self.handle(now);
    }

    pub(crate) fn next_tick(&self, timetable: &Timetable) -> Option<Time> {
        self.tick_after(timetable, self.after)
    }

    fn tick_after(&self, timetable: &Timetable, mut after: Time) -> Option<Time> {
        loop {
            let tick = Time::floor(timetable.next_after(after.timestamp())?);
            if tick <= after {
                return None; // The time line has ended.
            }
            match self.handled.iter().find(|stretch| stretch.after < tick && tick <= stretch.until)
            {
                Some(stretch) => after = stretch.until,
                None => return Some(tick),
            }
        }
    }

    /// The first `count` ticks that are later than `now` and yet to be sent.
    pub(crate) fn next_ticks(
        &self,
        timetable: &Timetable,
        now: Time,
        count: usize,
    ) -> Vec<Timestamp> {
        let ticks = std::iter::successors(self.tick_after(timetable, now), |&tick| {
            self.tick_after(timetable, tick)
        });
        ticks.take(count).map(Time::timestamp).collect()
    }

    /// Notes that a tick was sent, or left out for good.
    pub(crate) fn handle(&mut self, tick: Time) {
        let mut new = Stretch { after: self.after, until: tick };
        self.handled.retain(|other| {
            let is_apart = other.until < new.after || new.until < other.after;
            if !is_apart {
                new = Stretch {
                    after: new.after.min(other.after),
                    until: new.until.max(other.until),
                };
            }
            is_apart
        });
        self.handled.push(new);
        self.handled.sort_unstable();
        if self.handled.len() > MAX_STRETCHES {
            self.join_closest_stretches();
        }
        self.after = tick;
    }

    fn join_closest_stretches(&mut self) {
        let gap_before =
            |&index: &usize| self.handled[index].after.since(self.handled[index - 1].until);
        if let Some(later) = (1..self.handled.len()).min_by_key(gap_before) {
            self.handled[later - 1].until = self.handled.remove(later).until;
        }
    }

    /// Goes past the ticks up to `until`, but for the last `kept` of them.
    pub(crate) fn pass_over(&mut self, timetable: &Timetable, until: Time, kept: usize) {
        // After a spell of a clock that was behind, only the ticks since the schedule last ran were missed.
        for stretch in &self.handled {
            if stretch.after < until {
                self.after = self.after.max(stretch.until.min(until));
            }
        }
        self.after = Time::floor(timetable.time_before_last(
            kept,
            self.after.timestamp(),
            until.timestamp(),
        ));
    }

    /// Goes back to where an earlier run of the same schedule has stopped, if there is a gap between that and this run's
    /// beginning. Returns the end of the gap.
    pub(crate) fn continue_from(&mut self, earlier: &Self) -> Option<Time> {
        let began = self.handled.first()?.after;
        if began <= earlier.after {
            return None;
        }
        self.after = earlier.after;
        Some(began)
    }

    /// The position without the latest ticks, as far as those came after `time`. They are owed again.
    pub fn as_of(&self, time: Time) -> Self {
        let mut earlier = self.clone();
        if let Some(latest) = earlier.handled.iter_mut().find(|stretch| stretch.until == self.after)
        {
            latest.until = time.clamp(latest.after.min(latest.until), latest.until);
            earlier.after = latest.until;
        }
        earlier
    }

    /// Follows a clock that may be behind the position.
    pub(crate) fn go_back_to(&mut self, now: Time) {
        self.after = self.after.min(now);
    }
}
