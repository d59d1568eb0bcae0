use doggedly_core::{KeyHash, Refused, Target};
use doggedly_wire::{Outcome, State, WaitReason};
use serde_json::json;

use crate::fixture::*;

#[test]
fn a_backlog_ten_times_the_budget_is_covered_before_any_of_it_is_resent_again() {
    let mut f = Fixture::new(json!({ "resend": { "interval": "1s", "rate": "20/30s" } }));
    let sent = f.send_many(200, plain);
    for granted in &f.claim(200) {
        f.settle(granted, Outcome::Accepted);
    }
    let mut resent = Vec::new();
    for _ in 0..20 {
        f.pass("30s");
        let granted = f.claim(999);
        assert_eq!(granted.len(), 20);
        for granted in &granted {
            f.settle(granted, Outcome::Accepted);
        }
        resent.extend(ids(&granted));
        // Re-sends that wait for their rate hold up nothing else.
        let fresh = f.send(plain);
        f.delay_after(fresh, Outcome::Done);
    }
    assert_eq!(resent, sent.repeat(2));
    assert_eq!(
        (
            f.reason(sent[0]),
            f.queue.age(f.queue.figures().oldest_resend_at),
            f.queue.age(f.queue.figures().oldest_accepted_at)
        ),
        (WaitReason::QueueLimit, span("269s"), span("10m"))
    );
}

#[test]
fn an_accepted_message_stays_accepted_and_outlives_max_failures_and_max_age() {
    let mut f = Fixture::new(json!({ "max_failures": 1, "max_age": "1m" }));
    let id = f.send(plain);
    assert_eq!(
        (f.delay_after(id, Outcome::Accepted), f.reason(id)),
        (span("1h"), WaitReason::Confirmation)
    );
    for outcome in [Outcome::Failed, Outcome::Contended, Outcome::NotReady, Outcome::Busy] {
        assert_eq!((f.delay_after(id, outcome), f.state(id)), (span("1m"), State::Accepted));
    }
    f.delay_after(id, Outcome::Rejected);
    assert_eq!(f.state(id), State::Dead);
}

#[test]
fn with_hold_quota_an_accepted_message_keeps_its_slot_and_can_still_be_resent() {
    let mut f =
        Fixture::new(json!({ "limits": { "in_flight": 1 }, "resend": { "hold_quota": true } }));
    let sent = f.send_many(2, plain);
    f.delay_after(sent[0], Outcome::Accepted);
    f.delay_after(sent[0], Outcome::Accepted);
    assert!(f.claim(9).is_empty());
    f.queue.confirm(Target::Id(sent[0]), &Outcome::Done.into()).unwrap();
    f.claim_only(sent[1]);
}

#[test]
fn a_confirmation_of_success_wins_in_any_state_and_others_need_an_accepted_message() {
    let mut f = Fixture::new(json!({}));
    let id = f.send(dedup_key("k"));
    let key = Target::DedupKey(KeyHash::of("k"));
    assert_eq!(f.queue.confirm(key, &Outcome::Failed.into()), Err(Refused::NotAccepted));
    f.delay_after(id, Outcome::Accepted);
    assert_eq!(f.queue.confirm(key, &Outcome::Failed.into()), Ok(State::Accepted));
    assert_eq!(f.view(id).progress.due.since(f.queue.now()), span("1m"));
    assert_eq!(f.queue.confirm(key, &Outcome::Rejected.into()), Ok(State::Dead));
    f.pass("1d");
    assert_eq!(f.queue.confirm(key, &Outcome::Done.into()), Ok(State::Done));
    assert_eq!(f.queue.confirm(key, &Outcome::Rejected.into()), Ok(State::Done));
    f.pass("1h");
    assert_eq!(f.queue.confirm(key, &Outcome::Done.into()), Ok(State::Gone));
}
