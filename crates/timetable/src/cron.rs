//! A cron expression in a time zone.
//!
//! `croner` finds the dates and times of day that match, and `jiff` knows the zones. What a clock change does to a
//! match is decided here. `croner` has rules of its own for that, which differ from ours: it fires `30 1,2 * * *` twice
//! in an hour that repeats, and drops `30 23 30 * *` where a gap ends at midnight.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::error::Error;

const ONE_SECOND: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug)]
pub(crate) struct ZonedCron {
    cron: Cron,
    zone: TimeZone,
    has_wildcard_hour: bool,
}

impl ZonedCron {
    pub(crate) fn new(expression: &str, zone: &str) -> Result<Self, Error> {
        let parser = CronParser::builder()
            .seconds(Seconds::Optional)
            .year(Year::Disallowed)
            .sloppy_ranges(true) // Takes `0/15`, as Quartz and AWS write it.
            .build();
        let cron = parser.parse(expression).map_err(|error| Error::Malformed {
            expression: expression.into(),
            cause: error.to_string().trim_end_matches('.').into(),
        })?;
        check_steps(expression)?;
        let zone = match TimeZone::get(zone) {
            Ok(found) if !found.is_unknown() => found,
            _ => return Err(Error::UnknownZone(zone.into())),
        };

        // The hour is the fourth field from the end, with or without seconds. `@hourly` has no fields.
        let hour_field = expression.split_whitespace().rev().nth(3).unwrap_or_default();
        let has_every_hour = (0..24).all(|hour| cron.pattern.hour_match(hour).unwrap_or(false));
        let has_wildcard_hour = has_every_hour || hour_field.starts_with('*');

        let zoned = Self { cron, zone, has_wildcard_hour };
        // An expression has no year, so one that has fired once goes on firing.
        if zoned.match_after(DateTime::constant(2000, 1, 1, 0, 0, 0, 0)).is_none() {
            return Err(Error::NeverFires(expression.into()));
        }
        Ok(zoned)
    }

    pub(crate) fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let time = Timestamp::from_second(time.as_second()).ok()?;
        if self.has_wildcard_hour { self.next_reading(time) } else { self.next_time_of_day(time) }
    }

    /// The next date and time of day that matches, in no zone.
    fn match_after(&self, time: DateTime) -> Option<DateTime> {
        self.cron.find_next_occurrence(&time, false).ok()
    }

    /// The next moment at which the zone's clocks show a match. So an hour that repeats has its ticks twice, and one
    /// that is skipped has none.
    fn next_reading(&self, mut after: Timestamp) -> Option<Timestamp> {
        loop {
            let first_candidate = after.checked_add(ONE_SECOND).ok()?;
            let offset = self.zone.to_offset(first_candidate);
            let tick = offset.to_timestamp(self.match_after(offset.to_datetime(after))?).ok()?;
            match self.zone.following(first_candidate).next() {
                // The offset ends before that, so the search goes on under the next one.
                Some(change) if change.timestamp() <= tick => {
                    after = change.timestamp() - ONE_SECOND
                }
                _ => return Some(tick),
            }
        }
    }

    /// The next moment at which a matching time of day is first reached or passed.
    fn next_time_of_day(&self, after: Timestamp) -> Option<Timestamp> {
        let mut time_of_day = self.zone.to_datetime(after);
        loop {
            time_of_day = self.match_after(time_of_day)?;
            let tick = self.first_reached_at(time_of_day)?;
            // While an hour repeats, the matches in it have had their ticks.
            if tick > after {
                return Some(tick);
            }
        }
    }

    fn first_reached_at(&self, time: DateTime) -> Option<Timestamp> {
        let candidates = self.zone.to_ambiguous_timestamp(time);
        let is_skipped = matches!(candidates.offset(), AmbiguousOffset::Gap { .. });
        let earlier = candidates.earlier().ok()?;
        if is_skipped {
            // `earlier` is before the gap, and the next change is the gap itself.
            return Some(self.zone.following(earlier).next()?.timestamp());
        }
        Some(earlier)
    }
}

/// A step counts from the start of its field each time. So `*/90` among the minutes would fire every hour.
fn check_steps(expression: &str) -> Result<(), Error> {
    // From the last field on: weekdays, months, days, hours, minutes and seconds.
    let field_sizes = [7, 12, 31, 24, 60, 60];
    for (field, size) in expression.split_whitespace().rev().zip(field_sizes) {
        for part in field.split(',') {
            let step = part.split_once('/').and_then(|(_, step)| step.parse::<u32>().ok());
            if step.is_some_and(|step| step > size) {
                return Err(Error::StepTooLarge(part.into()));
            }
        }
    }
    Ok(())
}
