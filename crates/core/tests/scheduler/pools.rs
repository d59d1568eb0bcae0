use doggedly_core::{Claim, Granted, Refused, Time};
use doggedly_wire::{Outcome, WaitReason};
use serde_json::json;

use crate::fixture::*;

fn pool() -> Fixture {
    Fixture::new(
        json!({ "lease": "10s", "retry": { "jitter": 0 }, "pool": { "members": ["c", "a", "b"], "interval": "1m" } }),
    )
}

fn claim_as(f: &mut Fixture, worker: &str) -> Option<Granted> {
    f.queue.claim(&Claim { worker: Some(worker.into()), ..up_to(1) }).unwrap().pop()
}

/// Who may claim the one message now. Each hands it back untouched.
fn open_to(f: &mut Fixture) -> String {
    let may = |worker: &&str| {
        claim_as(f, worker)
            .inspect(|granted| f.settle_after(granted, Outcome::NotReady, "0s"))
            .is_some()
    };
    ["a", "b", "c"].into_iter().filter(may).collect()
}

/// The SHA-256 of "abc" begins with ba7816bf8f01cfea, which is 0 modulo 3.
const KEY: &str = "abc";

#[test]
fn each_member_may_claim_from_its_own_turn_on() {
    let mut f = pool();
    let id = f.send(dedup_key(KEY));
    assert_eq!(f.reason(id), WaitReason::Turn);
    for (wait, open) in [("0s", "a"), ("59999ms", "a"), ("1ms", "ab"), ("1m", "abc")] {
        f.pass(wait);
        assert_eq!(open_to(&mut f), open);
    }
    assert_eq!(f.reason(id), WaitReason::Worker);
    assert!(matches!(f.queue.claim(&up_to(1)), Err(Refused::NotAMember(_))));
}

#[test]
fn turns_count_from_a_run_at_in_the_past() {
    let mut f = pool();
    f.send(both(dedup_key(KEY), |metadata| {
        metadata.run_at = Some(Time::from_millis(START - 61_000))
    }));
    assert_eq!(open_to(&mut f), "ab");
}

#[test]
fn not_ready_costs_only_the_short_backoff() {
    let mut f = pool();
    f.send(dedup_key(KEY));
    let granted = claim_as(&mut f, "a").unwrap();
    f.settle(&granted, Outcome::NotReady);
    f.pass("1s");
    assert_eq!(open_to(&mut f), "a");
}

#[test]
fn after_a_possible_send_nobody_claims_for_a_turn_and_the_next_member_is_first() {
    for reported in [true, false] {
        let mut f = pool();
        f.send(dedup_key(KEY));
        f.pass("5m");
        let granted = claim_as(&mut f, "b").unwrap();
        if reported {
            _ = f.settle(&granted, Outcome::Contended)
        } else {
            f.pass("10s")
        }
        f.restart();
        for (wait, open) in [("59s", ""), ("1s", "c"), ("1m", "ac"), ("1m", "abc")] {
            f.pass(wait);
            assert_eq!(open_to(&mut f), open);
        }
    }
}

#[test]
fn first_turns_spread_evenly() {
    let mut f = pool();
    f.send_many(3000, plain);
    for worker in ["a", "b", "c"] {
        let share =
            f.queue.claim(&Claim { worker: Some(worker.into()), ..up_to(3000) }).unwrap().len();
        assert!((900..1100).contains(&share), "{worker} has {share}");
    }
}
