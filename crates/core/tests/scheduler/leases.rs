use doggedly_core::{Refused, Time};
use doggedly_wire::{Outcome, State};
use serde_json::json;

use crate::fixture::*;

#[test]
fn an_extended_lease_is_never_doubled_while_an_abandoned_one_returns_from_behind_many() {
    let mut f = Fixture::new(json!({ "lease": "10s" }));
    f.send_many(10_002, plain);
    let mut live = f.claim(10_002);
    let abandoned = live.pop().unwrap();
    let mut returned = Vec::new();
    for _ in 0..5 {
        f.pass("5s");
        live.iter().for_each(|granted| _ = f.queue.extend(granted.receipt, None).unwrap());
        returned.push(f.claim(10));
        live.extend(returned.last().unwrap());
    }
    assert_eq!(returned.iter().map(Vec::len).collect::<Vec<_>>(), [0, 1, 0, 0, 0]);
    assert_eq!((returned[1][0].receipt.id, returned[1][0].deliveries), (abandoned.receipt.id, 2));
}

#[test]
fn around_the_end_of_a_lease_a_done_is_either_final_or_refused_and_delivered_again() {
    let mut f = Fixture::new(json!({ "lease": "50ms" }));
    f.send_many(100, plain);
    let mut refused = Vec::new();
    for granted in f.claim(100) {
        f.pass("1ms");
        match f.queue.settle(granted.receipt, &Outcome::Done.into()) {
            Ok(settled) => assert_eq!(settled.state, State::Done),
            Err(_) => refused.push(granted.receipt.id),
        }
    }
    assert_eq!(refused.len(), 51);
    assert_eq!(ids(&f.claim(100)), refused);
}

#[test]
fn an_old_receipt_cannot_touch_a_newer_lease() {
    let mut f = Fixture::new(json!({ "limits": { "in_flight": 1 } }));
    let id = f.send_many(2, plain)[0];
    let old = f.claim_only(id);
    f.pass("30s");
    let other = f.claim(1)[0];
    f.settle(&other, Outcome::Done);
    let new = f.claim_only(id);
    assert_eq!(
        f.queue.settle(old.receipt, &Outcome::Done.into()).unwrap_err(),
        Refused::StaleReceipt
    );
    assert_eq!(f.queue.extend(old.receipt, None), Err(Refused::StaleReceipt));
    assert_eq!(
        (f.queue.figures().in_flight, f.view(id).progress.lease.unwrap().expires_at),
        (1, new.expires_at)
    );
    assert_eq!(f.settle(&new, Outcome::Done), State::Done);
    assert_eq!(f.settle(&old, Outcome::Failed), State::Done);
}

#[test]
fn a_lease_that_expires_is_due_at_once_and_from_the_second_in_a_row_backs_off() {
    let mut f = Fixture::new(json!({ "retry": { "jitter": 0 } }));
    let id = f.send(plain);
    f.claim_only(id);
    f.pass("30s");
    assert_eq!(f.claim_only(id).failures, 1);
    f.pass("30s");
    assert_eq!(f.view(id).progress.due.since(f.queue.now()), span("4s"));
}

#[test]
fn a_restart_under_a_clock_that_went_back_holds_up_nothing_that_was_due() {
    let mut f = Fixture::new(json!({}));
    let id = f.send(plain);
    f.restart_at(Time::from_millis(START - 3_600_000));
    f.claim_only(id);
}

#[test]
fn an_idle_queue_has_no_deadline_and_stores_nothing() {
    let mut f = Fixture::new(json!({ "limits": { "rate": "5/s" } }));
    let id = f.send(dedup_key("k"));
    let granted = f.claim_only(id);
    f.settle(&granted, Outcome::Done);
    f.pass("1h");
    assert_eq!((f.queue.deadline(), f.stored()), (None, 0));
}
