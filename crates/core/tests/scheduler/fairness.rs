use doggedly_wire::Outcome;
use serde_json::json;

use crate::fixture::*;

#[test]
fn one_message_in_a_small_lane_is_not_stuck_behind_a_large_one() {
    let mut f = Fixture::new(json!({}));
    f.send_many(100_000, lane("a"));
    assert_eq!(f.claim(1000).len(), 1000);
    let small = f.send(lane("b"));
    assert!(ids(&[f.claim(1), f.claim(1)].concat()).contains(&small));
    assert_eq!(f.claim(1000).len(), 1000);
}

#[test]
fn lanes_take_turns_and_each_gives_its_earliest_due() {
    let mut f = Fixture::new(json!({}));
    let soon = f.queue.now() + span("1s");
    let late = f.send(|metadata| (metadata.lane, metadata.run_at) = ("a".into(), Some(soon)));
    let a = f.send_many(2, lane("a"));
    let b = f.send_many(3, lane("b"));
    let c = f.send(lane("c"));
    f.pass("1s");
    assert_eq!(ids(&f.claim(9)), [a[0], b[0], c, a[1], b[1], late, b[2]]);
}

#[test]
fn a_claim_for_named_lanes_takes_turns_among_those_alone() {
    let mut f = Fixture::new(json!({}));
    let [_, b, c] = ["a", "b", "c"].map(|name| f.send_many(2, lane(name)));
    let claim = doggedly_core::Claim {
        lanes: Some(vec!["c".into(), "b".into(), "unknown".into()]),
        ..up_to(9)
    };
    assert_eq!(ids(&f.queue.claim(&claim).unwrap()), [b[0], c[0], b[1], c[1]]);
}

#[test]
fn a_lane_that_is_busy_with_first_sends_still_gets_its_share_of_scarce_resends() {
    let mut f = Fixture::new(json!({ "resend": { "interval": "1s", "rate": "1/s" } }));
    let accepted = ["busy", "quiet"].map(|name| f.send_many(10, lane(name)));
    for granted in &f.claim(20) {
        f.settle(granted, Outcome::Accepted);
    }
    let mut resent = Vec::new();
    for _ in 0..10 {
        f.pass("1s");
        f.send_many(3, lane("busy"));
        let granted = f.claim(100);
        assert_eq!(granted.len(), 4);
        for granted in &granted {
            f.settle(granted, Outcome::Done);
        }
        resent.extend(ids(&granted));
    }
    assert_eq!(accepted.map(|lane| lane.iter().filter(|id| resent.contains(id)).count()), [5, 5]);
}
