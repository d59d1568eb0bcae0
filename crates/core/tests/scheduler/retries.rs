use doggedly_core::{Action, End};
use doggedly_wire::{DeadReason, Outcome, State, WaitReason};
use serde_json::json;

use crate::fixture::*;

#[test]
fn each_outcome_has_its_own_delay_and_only_some_count_as_failures() {
    let mut f = Fixture::new(json!({ "retry": { "jitter": 0, "busy": { "base": "5s" } } }));
    let id = f.send(plain);
    let steps = [
        (Outcome::Failed, "2s", 1),
        (Outcome::NotReady, "1s", 1),
        (Outcome::NotReady, "2s", 1),
        (Outcome::Busy, "5s", 1),
        (Outcome::NotReady, "1s", 1),
        (Outcome::Contended, "1m", 2),
        (Outcome::Failed, "8s", 3),
    ];
    for (outcome, delay, failures) in steps {
        assert_eq!(
            (f.delay_after(id, outcome), f.view(id).progress.failures),
            (span(delay), failures),
            "{outcome}"
        );
        assert_eq!((f.state(id), f.reason(id)), (State::Retrying, WaitReason::Backoff));
    }
}

#[test]
fn two_thousand_failures_stay_within_their_bounds() {
    let mut f = Fixture::new(
        json!({ "max_failures": "unlimited", "retry": { "failed": { "base": "10ms", "max": "1s" } } }),
    );
    let id = f.send(plain);
    for failure in 0..2000 {
        let plain = (10 << failure.min(20)).min(1000);
        let delay = f.delay_after(id, Outcome::Failed).millis();
        assert!(
            (plain..=(plain * 12 / 10).min(1000)).contains(&delay),
            "failure {failure} waits {delay} ms"
        );
    }
    assert_eq!(f.view(id).progress.failures, 2000);
}

#[test]
fn retry_after_replaces_the_delay_up_to_its_cap_and_zero_hands_back_untouched() {
    let mut f = Fixture::new(json!({}));
    let sent = f.send_many(3, plain);
    f.pass("1s");
    let granted = f.claim(2);
    f.settle_after(&granted[0], Outcome::NotReady, "0s");
    f.settle_after(&granted[1], Outcome::Failed, "30d");
    assert_eq!(f.view(sent[1]).progress.due.since(f.queue.now()), span("1d"));
    assert_eq!(ids(&f.claim(9)), [sent[0], sent[2]]);
}

#[test]
fn the_failure_that_reaches_the_limit_kills_with_that_very_count() {
    let mut f = Fixture::new(json!({ "max_failures": 3 }));
    let id = f.send(plain);
    for _ in 0..3 {
        f.delay_after(id, Outcome::Failed);
    }
    let progress = f.view(id).progress;
    assert_eq!((progress.end(), progress.failures), (Some(End::Dead(DeadReason::MaxFailures)), 3));
}

#[test]
fn age_counts_from_first_due_through_pauses_and_spares_a_leased_message() {
    let mut f = Fixture::new(json!({ "max_age": "1m", "lease": "1h" }));
    let now = f.queue.now();
    let leased = f.send(plain);
    let granted = f.claim_only(leased);
    let waiting = f.send(plain);
    let later = f.send(|metadata| metadata.run_at = Some(now + span("10m")));
    let own = f.send(|metadata| metadata.expires_at = Some(now + span("5m")));
    f.queue.set_paused(true);
    f.pass("1m");
    assert_eq!(
        [leased, waiting, later, own].map(|id| f.state(id)),
        [State::Leased, State::Dead, State::Scheduled, State::Ready]
    );
    assert_eq!(
        (f.queue.age(f.queue.figures().oldest_due_at), f.reason(own)),
        (span("1m"), WaitReason::Paused)
    );
    assert_eq!(f.settle(&granted, Outcome::NotReady), State::Dead);
    f.pass("9m");
    assert_eq!(
        (f.state(later), f.view(own).progress.end()),
        (State::Ready, Some(End::Dead(DeadReason::Expired)))
    );
    assert_eq!(f.queue.figures().oldest_due_at, Some(f.queue.now()));

    f.act_on(Action::Replay, own);
    assert_eq!(f.state(own), State::Ready);
}

#[test]
fn busy_rests_its_lane_for_longer_each_time_until_a_success() {
    let mut f = Fixture::new(json!({ "retry": { "jitter": 0 } }));
    let sent = f.send_many(9, lane("a"));
    for rest in ["1s", "2s", "4s"] {
        // Two replies to requests that were under way together make one rest.
        for granted in &f.claim(2) {
            f.settle(granted, Outcome::Busy);
        }
        let waiting = f.view(sent[8]).waiting.unwrap();
        assert_eq!(
            (waiting.reason, waiting.until),
            (WaitReason::LaneBusy, Some((f.queue.now() + span(rest)).timestamp()))
        );
        let other = f.send(lane("b"));
        let granted = f.claim_only(other);
        f.settle(&granted, Outcome::Done);
        f.pass(rest);
    }
    let granted = f.claim(3);
    f.settle(&granted[0], Outcome::Done);
    f.settle(&granted[1], Outcome::Busy);
    assert_eq!(
        f.queue.lanes(&doggedly_core::LaneListing { limit: 1, ..Default::default() })[0]
            .resting_until,
        Some((f.queue.now() + span("1s")).timestamp())
    );
    f.settle_after(&granted[2], Outcome::Busy, "1h");
    assert_eq!(
        f.queue.lanes(&doggedly_core::LaneListing { limit: 1, ..Default::default() })[0]
            .resting_until,
        Some((f.queue.now() + span("1h")).timestamp())
    );
}
