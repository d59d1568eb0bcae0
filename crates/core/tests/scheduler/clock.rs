use doggedly_core::{Action, Time};
use doggedly_wire::{Outcome, State, WaitReason};
use serde_json::{Value, json};

use crate::fixture::*;

const DAY: u64 = 86_400_000;
const RIGHT: u64 = START;
const IN_1970: u64 = 5000;
const FAR_AHEAD: u64 = START + 20_000 * DAY;

fn at(millis: u64) -> Time {
    Time::from_millis(millis)
}

/// Starts a wait of 10 s. Lets 4 s pass under a wrong clock, of either kind, and corrects the clock. Then
/// `is_over` must turn true after just 6 s more, and after a restart too if the wait is stored.
fn check_wait(
    policy: Value,
    is_stored: bool,
    begin: fn(&mut Fixture),
    is_over: fn(&mut Fixture) -> bool,
) {
    for wrong in [IN_1970, FAR_AHEAD] {
        for restarts in [false, is_stored] {
            let mut f = Fixture::new(policy.clone());
            f.restart_at(at(wrong));
            begin(&mut f);
            f.pass("4s");
            f.step_clock_to(at(RIGHT));
            if restarts {
                f.restart();
            }
            f.pass("5999ms");
            assert!(!is_over(&mut f), "cut short from {wrong}, restart: {restarts}");
            f.pass("1ms");
            assert!(is_over(&mut f), "stretched from {wrong}, restart: {restarts}");
        }
    }
}

#[test]
fn a_delay_keeps_its_length_and_one_that_is_over_does_not_begin_again() {
    fn send_delayed(f: &mut Fixture) {
        let run_at = Some(f.queue.now() + span("10s"));
        f.send(|metadata| (metadata.run_at, metadata.is_delayed) = (run_at, true));
    }
    check_wait(json!({}), true, send_delayed, |f| f.queue.figures().counts.ready == 1);

    let mut f = Fixture::new(json!({}));
    send_delayed(&mut f);
    f.pass("10s");
    f.step_clock_to(at(RIGHT - DAY));
    f.restart();
    assert_eq!(f.queue.figures().counts.ready, 1);
}

fn deliver_one(f: &mut Fixture, outcome: Outcome) {
    let id = f.send(dedup_key("k"));
    f.delay_after(id, outcome);
}

fn claim_gets_one(f: &mut Fixture) -> bool {
    f.claim(1).len() == 1
}

fn ten_second_backoffs() -> Value {
    let backoff = json!({ "base": "10s", "max": "10s" });
    json!({ "retry": { "failed": backoff, "busy": backoff }, "resend": { "interval": "10s" } })
}

#[test]
fn a_lease_keeps_its_time() {
    let begin = |f: &mut Fixture| {
        f.send(plain);
        f.claim(1);
    };
    check_wait(json!({ "lease": "10s" }), true, begin, claim_gets_one);
}

#[test]
fn a_backoff_and_a_resend_interval_keep_their_time() {
    check_wait(ten_second_backoffs(), true, |f| deliver_one(f, Outcome::Failed), claim_gets_one);
    check_wait(ten_second_backoffs(), true, |f| deliver_one(f, Outcome::Accepted), claim_gets_one);
}

#[test]
fn a_lane_rest_keeps_its_time() {
    let begin = |f: &mut Fixture| {
        deliver_one(f, Outcome::Busy);
        f.act_on(Action::Cancel, f.listing()[0].id);
        f.send(plain);
    };
    check_wait(ten_second_backoffs(), false, begin, claim_gets_one);
}

#[test]
fn a_probe_keeps_its_time() {
    let begin = |f: &mut Fixture| {
        f.send_many(9, plain);
        while let Some((ticket, granted)) = f.queue.begin_push(&up_to(1)) {
            f.queue.end_push(ticket, &[(granted[0].receipt, Outcome::Unavailable.into())]);
        }
    };
    check_wait(ten_second_backoffs(), false, begin, |f| f.queue.begin_push(&up_to(1)).is_some());
}

#[test]
fn a_rate_window_keeps_its_time() {
    let begin = |f: &mut Fixture| {
        f.send_many(2, plain);
        f.claim(2);
    };
    check_wait(json!({ "limits": { "rate": "1/10s" } }), true, begin, claim_gets_one);
}

#[test]
fn a_dedup_window_keeps_its_time() {
    let is_free = |f: &mut Fixture| !f.try_send(dedup_key("k")).unwrap().duplicate;
    check_wait(json!({ "dedup_window": "10s" }), true, |f| deliver_one(f, Outcome::Done), is_free);
}

#[test]
fn retention_keeps_its_time() {
    let policy = json!({ "keep_done": "10s", "keep_dead": "10s" });
    let is_empty = |f: &mut Fixture| f.listing().is_empty();
    check_wait(policy.clone(), true, |f| deliver_one(f, Outcome::Done), is_empty);
    check_wait(policy, true, |f| deliver_one(f, Outcome::Rejected), is_empty);
}

#[test]
fn a_pool_turn_keeps_its_time() {
    let policy = json!({ "pool": { "members": ["a", "b"], "interval": "10s" } });
    let is_open_to_all = |f: &mut Fixture| f.reason(f.listing()[0].id) == WaitReason::Worker;
    check_wait(policy, true, |f| _ = f.send(plain), is_open_to_all);
}

#[test]
fn what_was_stored_before_a_boot_in_1970_stays_and_is_not_written_again() {
    let mut f = Fixture::new(json!({ "lease": "1h", "retry": { "failed": { "base": "1h" } } }));
    f.send_many(1000, plain);
    let granted = f.claim(3);
    f.settle(&granted[0], Outcome::Failed);
    f.settle(&granted[1], Outcome::Done);
    let before = f.listing();
    f.restart_at(at(IN_1970));
    f.pass("1m");
    f.step_clock_to(at(RIGHT + 120_000));
    assert_eq!(f.queue.pending_changes(), 0);
    assert_eq!(f.listing(), before);
}

#[test]
fn a_lease_from_before_a_wrong_boot_is_timed_by_the_clock_that_extended_or_settled_it() {
    for wrong in [IN_1970, FAR_AHEAD] {
        let mut f = Fixture::new(ten_second_backoffs());
        let sent = f.send_many(2, |metadata| metadata.expires_at = Some(at(FAR_AHEAD + DAY)));
        let granted = f.claim(2);
        if wrong < RIGHT {
            f.restart_at(at(wrong));
        } else {
            f.restart();
        }
        f.queue.resume_after_absence(at(wrong), false);
        f.pass_to(at(wrong));
        f.queue.extend(granted[0].receipt, Some(span("10s")), None).unwrap();
        f.settle(&granted[1], Outcome::Failed);
        f.step_clock_to(at(RIGHT + 60_000));
        f.pass("9999ms");
        assert!(f.claim(9).is_empty(), "from {wrong}");
        f.pass("1ms");
        assert_eq!(ids(&f.claim(9)), sent, "from {wrong}");
    }
}

#[test]
fn absolute_times_stay() {
    let mut f = Fixture::new(json!({}));
    let due = f.send(|metadata| metadata.run_at = Some(at(RIGHT + DAY)));
    let later = f.send(|metadata| metadata.run_at = Some(at(RIGHT + 3 * DAY)));
    let expired = f.send(|metadata| metadata.expires_at = Some(at(RIGHT + DAY)));
    f.step_clock_to(at(RIGHT + 2 * DAY));
    let states = [due, later, expired].map(|id| f.state(id));
    assert_eq!(states, [State::Ready, State::Scheduled, State::Dead]);
    assert_eq!(f.view(later).progress.due, at(RIGHT + 3 * DAY));
}

#[test]
fn a_run_at_that_only_the_wrong_clock_had_passed_waits_again_unless_it_was_delivered() {
    let mut f = Fixture::new(json!({}));
    f.restart_at(at(RIGHT + 2 * DAY));
    let sent = f.send_many(2, |metadata| metadata.run_at = Some(at(RIGHT + DAY)));
    let due = f.send(plain);
    let granted = f.claim(1)[0];
    f.settle_after(&granted, Outcome::NotReady, "0s");
    f.step_clock_to(at(RIGHT));
    assert_eq!(ids(&f.claim(9)), [sent[0], due]);
    assert_eq!(f.view(sent[1]).progress.due, at(RIGHT + DAY));
}

/// A step back once made a `run_at` look like a delay that had begun, which the next step then moved.
#[test]
fn a_run_at_stays_through_a_step_back_and_a_step_forward() {
    let mut f = Fixture::new(json!({ "max_age": "1d" }));
    let id = f.send(|metadata| metadata.run_at = Some(at(RIGHT + DAY)));
    for to in [RIGHT + 9 * DAY, RIGHT, RIGHT + DAY / 2] {
        f.step_clock_to(at(to));
    }
    assert_eq!(f.view(id).progress.due, at(RIGHT + DAY));
}

#[test]
fn a_small_step_back_keeps_the_order_of_a_lane() {
    let mut f = Fixture::new(json!({}));
    let mut sent = Vec::new();
    for _ in 0..10 {
        sent.push(f.send(plain));
        f.pass("1s");
    }
    f.step_clock_to(at(RIGHT + 5000));
    assert_eq!(ids(&f.claim(99)), sent);
}

#[test]
fn only_the_messages_that_a_step_would_age_to_death_are_written() {
    let mut f = Fixture::new(json!({ "max_age": "7d" }));
    let old = f.send(plain);
    f.pass("6d");
    f.send_many(1000, plain);
    f.commit();
    f.step_clock_to(at(RIGHT + 8 * DAY));
    assert_eq!(f.queue.pending_changes(), 1);
    f.restart();
    f.pass("23h");
    assert_eq!(f.state(old), State::Ready);
    f.pass("1h");
    assert_eq!(f.state(old), State::Dead);
}

#[test]
fn the_notes_of_many_dedup_keys_are_rewritten_a_part_at_a_time() {
    let mut f = Fixture::new(json!({ "keep_done_count": 0 }));
    for number in 0..5000 {
        let id = f.send(dedup_key(&number.to_string()));
        let granted = f.claim_only(id);
        f.settle(&granted, Outcome::Done);
    }
    f.commit();
    f.step_clock_to(at(RIGHT + DAY));
    assert!(f.queue.pending_changes() <= 2000);
    for _ in 0..4 {
        f.pass_to(f.queue.deadline().unwrap());
    }
    f.restart();
    assert_eq!(f.queue.ended_keys(None, usize::MAX).len(), 5000);
}
