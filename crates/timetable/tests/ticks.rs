#![allow(clippy::unwrap_used, missing_docs, reason = "a test fails by panicking")]

use std::time::Duration;

use doggedly_timetable::{Error, Timetable};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

#[track_caller]
fn check(cron: &str, zone: &str, after: &str, expected: &[&str]) {
    let timetable = Timetable::cron(cron, zone).unwrap();
    let ticks: Vec<_> = timetable.ticks_after(time(after)).take(expected.len()).collect();
    assert_eq!(ticks, expected.iter().map(|text| time(text)).collect::<Vec<_>>());
}

#[test]
fn expressions_are_read_as_cron_reads_them() {
    let start = "2027-01-01T00:00Z"; // A Friday.
    check(
        "*/20 * * * * *",
        "UTC",
        "2027-01-01T00:00:19.999Z",
        &["2027-01-01T00:00:20Z", "2027-01-01T00:00:40Z"],
    );
    check("0/30 9 * * *", "utc", start, &["2027-01-01T09:00Z", "2027-01-01T09:30Z"]);
    check(" 0 9 * feb mon-Tue ", "UTC", start, &["2027-02-01T09:00Z", "2027-02-02T09:00Z"]);
    check("@daily", "asia/kolkata", start, &["2027-01-02T00:00+05:30"]);
    check("@weekly", "UTC", start, &["2027-01-03T00:00Z"]);
    check("0 0 L 2 *", "UTC", start, &["2027-02-28T00:00Z", "2028-02-29T00:00Z"]);
    check("0 0 29 2 *", "Europe/Berlin", start, &["2028-02-29T00:00+01", "2032-02-29T00:00+01"]);
    for sunday in ["0 0 * * 0", "0 0 * * 7", "0 0 ? * SUN"] {
        check(sunday, "UTC", start, &["2027-01-03T00:00Z", "2027-01-10T00:00Z"]);
    }
    // With both day fields set, either matches.
    check(
        "0 0 5 * MON",
        "UTC",
        start,
        &["2027-01-04T00:00Z", "2027-01-05T00:00Z", "2027-01-11T00:00Z"],
    );
}

#[test]
fn a_time_of_day_that_is_skipped_fires_at_the_end_of_the_gap() {
    check(
        "30 2 * * *",
        "Europe/Berlin",
        "2027-03-27T12:00Z",
        &["2027-03-28T03:00+02", "2027-03-29T02:30+02"],
    );
    check(
        "30 2 * * *",
        "America/New_York",
        "2027-03-13T12:00Z",
        &["2027-03-14T03:00-04", "2027-03-15T02:30-04"],
    );
    check(
        "15 2 * * *",
        "Australia/Lord_Howe",
        "2027-10-02T00:00Z",
        &["2027-10-03T02:30+11", "2027-10-04T02:15+11"],
    );
    // Several that are skipped make one tick.
    check(
        "0,30 2,3 * * *",
        "Europe/Berlin",
        "2027-03-27T12:00Z",
        &["2027-03-28T03:00+02", "2027-03-28T03:30+02"],
    );
    // This gap ends on a day that the expression doesn't name.
    check("30 23 30 * *", "America/Nuuk", "2024-03-29T00:00Z", &["2024-03-31T00:00-01"]);
}

#[test]
fn a_time_of_day_that_occurs_twice_fires_once() {
    check(
        "30 2 * * *",
        "Europe/Berlin",
        "2027-10-30T12:00Z",
        &["2027-10-31T02:30+02", "2027-11-01T02:30+01"],
    );
    check(
        "30 1,2 * * *",
        "America/New_York",
        "2027-11-06T12:00Z",
        &["2027-11-07T01:30-04", "2027-11-07T02:30-05"],
    );
    check(
        "45 1 * * *",
        "Australia/Lord_Howe",
        "2027-04-03T00:00Z",
        &["2027-04-04T01:45+11", "2027-04-05T01:45+10:30"],
    );
    // Asked during the repeat.
    check("30 2 * * *", "Europe/Berlin", "2027-10-31T02:10+01", &["2027-11-01T02:30+01"]);
}

#[test]
fn a_wildcard_hour_follows_elapsed_time() {
    check(
        "30 * * * *",
        "Europe/Berlin",
        "2027-03-28T01:00+01",
        &["2027-03-28T01:30+01", "2027-03-28T03:30+02"],
    );
    let through_the_repeat = ["2027-11-07T01:00-04", "2027-11-07T01:00-05", "2027-11-07T02:00-05"];
    check("@hourly", "America/New_York", "2027-11-07T00:30-04", &through_the_repeat);
    let quarters = ["2027-04-04T01:45+11", "2027-04-04T01:30+10:30", "2027-04-04T01:45+10:30"];
    check("*/15 * * * *", "Australia/Lord_Howe", "2027-04-04T01:30+11", &quarters);
}

/// Watches a zone's clock minute by minute for a year, and applies the two rules as they are worded.
#[test]
fn a_whole_year_agrees_with_watching_the_clock() {
    let minute = SignedDuration::from_mins(1);
    let start = time("2027-01-01T00:00Z");
    let end = time("2028-01-01T00:00Z");
    for name in ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago"] {
        let zone = TimeZone::get(name).unwrap();
        let mut by_time_of_day = Vec::new();
        let mut by_reading = Vec::new();
        let mut furthest = zone.to_datetime(start);
        let mut now = start;
        while now < end {
            now += minute;
            let shown = zone.to_datetime(now);
            if shown.minute() % 20 == 0 {
                by_reading.push(now);
            }
            let mut has_passed_a_match = false;
            while furthest < shown {
                furthest += minute;
                has_passed_a_match |=
                    furthest.minute() % 20 == 0 && matches!(furthest.hour(), 0..=2 | 23);
            }
            if has_passed_a_match {
                by_time_of_day.push(now);
            }
        }
        for (cron, expected) in
            [("*/20 0-2,23 * * *", by_time_of_day), ("*/20 * * * *", by_reading)]
        {
            let timetable = Timetable::cron(cron, name).unwrap();
            let ticks = timetable.ticks_after(start).take_while(|&tick| tick <= end);
            assert!(ticks.eq(expected), "{cron} in {name}");
        }
    }
}

#[test]
fn an_interval_ticks_at_its_multiples() {
    let timetable = Timetable::every(Duration::from_secs(90)).unwrap();
    let ticks: Vec<_> = timetable.ticks_after(time("2027-01-01T00:00Z")).take(2).collect();
    assert_eq!(ticks, [time("2027-01-01T00:01:30Z"), time("2027-01-01T00:03Z")]);
}

#[test]
fn the_last_ticks_of_a_long_time_are_found() {
    let after = time("2027-01-01T00:00Z");
    let until = time("2037-06-01T12:00Z");
    let timetable = Timetable::cron("* * * * 1 *", "UTC").unwrap();
    let first_of_last =
        |count| timetable.next_after(timetable.time_before_last(count, after, until));
    assert_eq!(first_of_last(1), Some(time("2037-01-31T23:59:59Z")));
    assert_eq!(first_of_last(1000), Some(time("2037-01-31T23:43:20Z")));
    assert_eq!(first_of_last(0), Some(time("2038-01-01T00:00Z")));
    assert_eq!(timetable.time_before_last(5, after, time("2027-01-01T00:00:05Z")), after);
}

#[test]
fn what_is_no_timetable_is_refused_with_its_cause() {
    for cron in [
        "",
        "* * * *",
        "0 0 0 * * * 2030",
        "61 * * * *",
        "*/0 * * * *",
        "@reboot",
        "@often",
        "täglich * * * *",
    ] {
        assert!(matches!(Timetable::cron(cron, "UTC"), Err(Error::Malformed { .. })), "{cron}");
    }
    for cron in ["0 0 30 2 *", "0 0 31 4,6 *"] {
        assert_eq!(Timetable::cron(cron, "UTC").unwrap_err(), Error::NeverFires(cron.into()));
    }
    for (cron, part) in [("*/90 * * * *", "*/90"), ("0 0 1,0/36 * * *", "0/36")] {
        assert_eq!(Timetable::cron(cron, "UTC").unwrap_err(), Error::StepTooLarge(part.into()));
    }
    assert!(Timetable::cron("*/60 */24 * * *", "UTC").is_ok());
    for zone in ["Europe/Berlyn", "", "../../etc/passwd", "Etc/Unknown"] {
        assert_eq!(Timetable::cron("@daily", zone).unwrap_err(), Error::UnknownZone(zone.into()));
    }
    assert_eq!(Timetable::every(Duration::from_millis(999)).unwrap_err(), Error::TooOften);
}
