//! Schedules under a clock that the tests move.

use std::collections::BTreeMap;

use doggedly_core::{Note, Refused, Schedule, Stored, Time};
use doggedly_wire::{Outcome, Timestamp};
use serde_json::{Value, json};

use crate::fixture::*;

fn time(text: &str) -> Time {
    Time::floor(text.parse::<Timestamp>().unwrap())
}

fn schedule(written: &Value) -> Schedule {
    serde_json::from_value(written.clone()).unwrap()
}

/// A queue that was given one schedule at this time.
fn scheduled_at(now: &str, written: Value) -> Fixture {
    let mut fixture = Fixture::new(json!({ "max_age": "forever" }));
    fixture.restart_at(time(now));
    fixture.queue.set_schedule("s", schedule(&written)).unwrap();
    fixture
}

#[track_caller]
fn has_sent(fixture: &mut Fixture, ticks: &[&str]) {
    let sent: Vec<_> = fixture.stored_run_ats().into_iter().map(Time::timestamp).collect();
    assert_eq!(sent, ticks.iter().map(|tick| time(tick).timestamp()).collect::<Vec<_>>());
}

#[test]
fn a_nightly_job_runs_once_a_night_through_the_clock_changes_of_three_zones() {
    let cases = [
        (
            "Europe/Berlin",
            "30 2 * * *",
            "2027-03-27T12:00Z",
            ["2027-03-28T03:00+02", "2027-03-29T02:30+02"],
        ),
        (
            "Europe/Berlin",
            "30 2 * * *",
            "2027-10-30T12:00Z",
            ["2027-10-31T02:30+02", "2027-11-01T02:30+01"],
        ),
        (
            "America/New_York",
            "30 2 * * *",
            "2027-03-13T12:00Z",
            ["2027-03-14T03:00-04", "2027-03-15T02:30-04"],
        ),
        (
            "America/New_York",
            "30 1 * * *",
            "2027-11-06T12:00Z",
            ["2027-11-07T01:30-04", "2027-11-08T01:30-05"],
        ),
        (
            "Australia/Lord_Howe",
            "15 2 * * *",
            "2027-10-02T00:00Z",
            ["2027-10-03T02:30+11", "2027-10-04T02:15+11"],
        ),
        (
            "Australia/Lord_Howe",
            "45 1 * * *",
            "2027-04-03T00:00Z",
            ["2027-04-04T01:45+11", "2027-04-05T01:45+10:30"],
        ),
    ];
    for (zone, cron, start, expected) in cases {
        let mut fixture = scheduled_at(start, json!({ "cron": cron, "time_zone": zone }));
        // The restarts also fall inside the hour that repeats.
        for _ in 0..48 * 6 {
            fixture.pass("10m");
            fixture.restart();
        }
        has_sent(&mut fixture, &expected);
    }
}

#[test]
fn after_downtime_it_sends_the_latest_or_all_or_none() {
    let all = ["2027-06-01T01:00Z", "2027-06-01T02:00Z", "2027-06-01T03:00Z", "2027-06-01T04:00Z"];
    for (missed, expected) in [("latest", &all[2..]), ("all", &all[..]), ("skip", &all[3..])] {
        for is_asleep in [false, true] {
            let mut fixture =
                scheduled_at("2027-06-01T00:30Z", json!({ "cron": "@hourly", "missed": missed }));
            let back_at = time("2027-06-01T03:30Z");
            if is_asleep {
                fixture.step_clock_to(back_at)
            } else {
                fixture.restart_at(back_at)
            }
            fixture.pass("1h");
            has_sent(&mut fixture, expected);
        }
    }
}

#[test]
fn of_a_year_of_missed_seconds_the_last_thousand_are_sent() {
    let mut fixture =
        scheduled_at("2027-06-01T00:00Z", json!({ "cron": "* * * * * *", "missed": "all" }));
    fixture.restart_at(time("2028-06-01T00:16:40Z"));
    let sent = fixture.stored_run_ats();
    assert_eq!((sent.len(), sent[0]), (1000, time("2028-06-01T00:00:01Z")));
}

#[test]
fn a_clock_that_was_years_ahead_or_behind_neither_silences_it_nor_repeats_a_tick() {
    let mut fixture =
        scheduled_at("2027-06-01T12:00Z", json!({ "cron": "@daily", "missed": "all" }));
    fixture.pass("1d");
    fixture.restart_at(time("2001-01-01T00:01Z"));
    fixture.step_clock_to(time("2027-06-03T12:00Z"));
    has_sent(&mut fixture, &["2027-06-02T00:00Z", "2027-06-03T00:00Z"]);

    let mut fixture = scheduled_at("2027-06-01T12:00Z", json!({ "cron": "@daily" }));
    fixture.step_clock_to(time("2099-01-01T12:00Z"));
    fixture.step_clock_to(time("2027-06-01T12:01Z"));
    fixture.restart();
    fixture.pass("1d");
    has_sent(&mut fixture, &["2099-01-01T00:00Z", "2027-06-02T00:00Z"]);
}

#[test]
fn a_new_message_keeps_the_position_and_a_pause_owes_nothing() {
    let mut fixture = scheduled_at("2027-06-01T00:30Z", json!({ "every": "1h", "missed": "all" }));
    fixture.commit();
    fixture.queue.set_schedule("s", schedule(&json!({ "every": 3600, "missed": "ALL" }))).unwrap();
    assert_eq!(fixture.queue.pending_changes(), 0);

    fixture.queue.set_store_is_full(true);
    fixture.pass("1h");
    let mut written = json!({ "every": "1h", "missed": "all", "message": { "body": "new" } });
    fixture.queue.set_schedule("s", schedule(&written)).unwrap();
    fixture.restart();
    assert_eq!(Vec::from_iter(fixture.claim(9).iter().map(|granted| granted.seq)), [0]);
    fixture.commit();
    assert_eq!(fixture.bodies[&0], b"new");

    for paused in [true, false] {
        written["paused"] = paused.into();
        fixture.queue.set_schedule("s", schedule(&written)).unwrap();
        fixture.restart_at(fixture.queue.now() + span(if paused { "5h" } else { "1h" }));
    }
    has_sent(&mut fixture, &["2027-06-01T01:00Z", "2027-06-01T07:00Z"]);
}

#[test]
fn overlap_skip_leaves_ticks_out_while_the_last_one_or_a_run_by_hand_is_live() {
    let mut fixture =
        scheduled_at("2027-06-01T00:30Z", json!({ "every": "1h", "overlap": "skip" }));
    let finish_all = |fixture: &mut Fixture| {
        for granted in fixture.claim(9) {
            fixture.settle(&granted, Outcome::Done);
        }
    };
    fixture.pass("1h");
    fixture.restart();
    fixture.pass("1h");
    has_sent(&mut fixture, &["2027-06-01T01:00Z"]);
    finish_all(&mut fixture);
    fixture.queue.run_schedule("s").unwrap();
    fixture.pass("1h");
    has_sent(&mut fixture, &["2027-06-01T02:30Z"]);
    finish_all(&mut fixture);
    fixture.pass("1h");
    has_sent(&mut fixture, &["2027-06-01T04:00Z"]);
}

#[test]
fn a_tick_waits_for_room_in_a_full_queue() {
    let mut fixture = scheduled_at("2027-06-01T00:30Z", json!({ "every": "1h" }));
    fixture.set_policy(&json!({ "limits": { "messages": 1 }, "keep_done_count": 0 }));
    fixture.pass("3h");
    assert_eq!(fixture.queue.schedule("s", None).unwrap().waits_for_room, Some(true));
    assert_eq!(fixture.queue.run_schedule("s"), Err(Refused::QueueFull(1)));
    let granted = fixture.claim(9)[0];
    fixture.settle(&granted, Outcome::Done);
    fixture.pass("1s");
    has_sent(&mut fixture, &["2027-06-01T03:00Z"]);
}

#[test]
fn ten_thousand_idle_schedules_need_no_wake_before_the_first_tick_and_leave_nothing_behind() {
    let mut fixture = scheduled_at("2027-06-01T00:30Z", json!({ "cron": "@daily" }));
    fixture.queue.delete_schedule("s").unwrap();
    let daily = schedule(&json!({ "cron": "@daily" }));
    fixture.queue.set_config_schedules(
        &(0..10_000).map(|number| (number.to_string(), daily.clone())).collect(),
    );
    assert_eq!(fixture.queue.deadline(), Some(time("2027-06-02T00:00Z")));
    assert_eq!(fixture.queue.delete_schedule("7"), Err(Refused::ScheduleIsFromConfig("7".into())));
    fixture.queue.set_config_schedules(&BTreeMap::new());
    assert_eq!((fixture.stored(), fixture.queue.deadline()), (0, None));
}

#[test]
fn a_stored_schedule_that_makes_no_sense_is_named_and_kept_until_it_is_deleted() {
    let policy = doggedly_core::Policy::new(&json!({})).unwrap();
    let mut loader = doggedly_core::Loader::new(policy, Time::from_millis(START), 1);
    let definition = json!({ "cron": "@daily", "time_zone": "Mars/Olympus" }).to_string();
    loader
        .add(&Stored::Note(4, Note::Schedule { name: "s".into(), definition, from_config: false }));
    let mut queue = loader.finish();
    assert!(
        queue.unreadable_schedules().any(|(name, cause)| name == "s" && cause.contains("Mars"))
    );
    assert_eq!(queue.pending_changes(), 0);
    queue.delete_schedule("s").unwrap();
    assert_eq!(queue.take_changes(), [doggedly_core::Change::DropNote(4)]);
}

/// As when a backup is restored into a server whose config file has the schedule too.
#[test]
fn an_import_into_the_same_schedule_makes_up_for_the_ticks_between_the_two_servers() {
    let cases: [(&str, &str, &[&str]); 4] = [
        ("all", "1h", &["05:00", "02:00", "03:00", "04:00", "06:00"]),
        ("latest", "1m", &["04:00", "05:00"]),
        ("latest", "1h", &["05:00", "06:00"]),
        ("skip", "1m", &["05:00"]),
    ];
    for (missed, runs_before_the_import, ticks) in cases {
        let written = json!({ "every": "1h", "missed": missed });
        let mut old = scheduled_at("2030-01-01T00:30:00Z", written.clone());
        old.pass("1h");
        let (name, definition, position) = old.queue.export_schedules(None).next().unwrap();

        let mut new = scheduled_at("2030-01-01T04:30:00Z", written);
        new.pass(runs_before_the_import);
        for _repeat in 0..2 {
            new.queue.adopt_schedule(name, definition.clone(), position.clone()).unwrap();
            new.pass("30m");
        }
        let ticks: Vec<String> =
            ticks.iter().map(|tick| format!("2030-01-01T{tick}:00Z")).collect();
        has_sent(&mut new, &ticks.iter().map(String::as_str).collect::<Vec<_>>());
    }
}
