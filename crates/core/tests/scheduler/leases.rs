use doggedly_core::Claim;
use doggedly_core::{Receipt, Refused, Time};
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
        for granted in &live {
            f.queue.extend(granted.receipt, None, None).unwrap();
        }
        returned.push(f.claim(10));
        live.extend(returned.last().unwrap());
    }
    assert_eq!(returned.iter().map(Vec::len).collect::<Vec<_>>(), [0, 1, 0, 0, 0]);
    assert_eq!((returned[1][0].receipt.id, returned[1][0].deliveries), (abandoned.receipt.id, 2));
}

#[test]
fn a_late_done_is_taken_until_the_message_is_delivered_again_and_no_other_late_outcome_is() {
    let mut f = Fixture::new(json!({ "lease": "1s" }));
    f.send_many(3, plain);
    let first = f.claim(3);
    f.pass("1s");
    let again = f.claim(1)[0];
    assert_eq!(again.receipt.id, first[0].receipt.id);
    let mistyped = Receipt { token: first[2].receipt.token ^ (1 << 40), ..first[2].receipt };
    for (receipt, outcome) in [
        (first[0].receipt, Outcome::Done),
        (first[1].receipt, Outcome::Failed),
        (mistyped, Outcome::Done),
    ] {
        assert_eq!(f.queue.settle(receipt, &outcome.into()).unwrap_err(), Refused::StaleReceipt);
    }
    f.pass("1s");
    assert!(f.queue.settle(first[0].receipt, &Outcome::Done.into()).is_err());
    for granted in [again, first[1], first[2]] {
        assert_eq!(f.settle(&granted, Outcome::Done), State::Done);
    }
}

#[test]
fn a_late_done_mends_a_message_that_died_of_its_lease() {
    let mut f = Fixture::new(json!({ "max_failures": 1 }));
    let id = f.send(plain);
    let granted = f.claim_only(id);
    f.pass("1m");
    f.restart();
    assert_eq!(f.state(id), State::Dead);
    assert_eq!(f.settle(&granted, Outcome::Done), State::Done);
}

#[test]
fn a_stop_of_three_leases_costs_no_failure_and_doubles_nothing() {
    let mut f = Fixture::new(json!({ "lease": "10s", "max_failures": 1 }));
    f.send_many(4, plain);
    let [finished, busy, vanished, crashes_later] = f.claim(4)[..] else { panic!() };
    f.restart();
    let back = f.queue.now() + span("30s");
    f.queue.resume_after_absence(back, false);
    f.pass_to(back);
    assert!(f.claim(4).is_empty());

    f.pass("2s");
    assert_eq!(f.settle(&finished, Outcome::Done), State::Done);
    f.queue.extend(busy.receipt, None, None).unwrap();
    f.queue.extend(crashes_later.receipt, None, None).unwrap();
    f.pass("3s");
    assert_eq!(f.claim_only(vanished.receipt.id).failures, 0);
    assert_eq!(f.settle(&busy, Outcome::Done), State::Done);
    f.pass("7s");
    assert_eq!(f.state(crashes_later.receipt.id), State::Dead);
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
    assert_eq!(f.queue.extend(old.receipt, None, None), Err(Refused::StaleReceipt));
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

/// A freeze soon after a restart made the scheduler forget that the pushes from before the restart were cut off.
#[test]
fn a_push_that_ended_with_the_server_costs_no_failure_after_a_second_absence() {
    let mut f = Fixture::new(json!({ "max_failures": 1, "lease": "30s" }));
    f.send(|_| {});
    f.queue.claim(&Claim { max: 1, ..Claim::default() }).unwrap();
    for holder_is_gone in [true, false] {
        f.pass("1s");
        f.queue.resume_after_absence(f.queue.now(), holder_is_gone);
    }
    f.pass("30s");
    assert_eq!(f.queue.figures().counts.ready, 1);
}
