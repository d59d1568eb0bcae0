use std::time::Duration;

use jiff::Timestamp;

use crate::cron::ZonedCron;
use crate::error::Error;

/// A series of ticks, which depends on nothing but its definition. So every node, and every restart, has the same.
#[derive(Clone, Debug)]
pub struct Timetable(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Cron(Box<ZonedCron>),
    Every { millis: i64 },
}

impl Timetable {
    /// The ticks of a cron expression, read in the zone of this name.
    pub fn cron(expression: &str, zone: &str) -> Result<Self, Error> {
        Ok(Self(Kind::Cron(Box::new(ZonedCron::new(expression, zone)?))))
    }

    /// A tick at each multiple of `interval` since 1970.
    pub fn every(interval: Duration) -> Result<Self, Error> {
        if interval < Duration::from_secs(1) {
            return Err(Error::TooOften);
        }
        Ok(Self(Kind::Every { millis: interval.as_millis().try_into().unwrap_or(i64::MAX) }))
    }

    /// The first tick that is later than `time`. `None` only where the calendar ends.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        match &self.0 {
            Kind::Cron(cron) => cron.next_after(time),
            Kind::Every { millis } => {
                let number = time.as_millisecond().div_euclid(*millis) + 1;
                Timestamp::from_millisecond(number.checked_mul(*millis)?).ok()
            }
        }
    }

    /// The ticks that are later than `time`, in order.
    pub fn ticks_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_after(time), |&tick| self.next_after(tick))
    }

    /// The earliest time from `after` on that leaves at most `count` ticks up to `until`.
    ///
    /// It searches by halves, so a year of missed seconds takes no longer than a few thousand ticks do.
    pub fn time_before_last(&self, count: usize, after: Timestamp, until: Timestamp) -> Timestamp {
        let leaves_too_many = |time: Timestamp| {
            self.ticks_after(time).take_while(|&tick| tick <= until).nth(count).is_some()
        };
        if !leaves_too_many(after) {
            return after;
        }
        let mut too_early = after.as_millisecond();
        let mut late_enough = until.as_millisecond();
        let at = |millis| Timestamp::from_millisecond(millis).expect("it is between two times");
        while too_early + 1 < late_enough {
            let middle = too_early.midpoint(late_enough);
            if leaves_too_many(at(middle)) {
                too_early = middle;
            } else {
                late_enough = middle;
            }
        }
        at(late_enough)
    }
}
