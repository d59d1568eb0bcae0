use doggedly_core::{Action, Refused, Target};
use doggedly_wire::{Outcome, WaitReason};
use serde_json::json;

use crate::fixture::*;

#[test]
fn every_way_that_a_lease_can_end_frees_its_quota() {
    let mut f = Fixture::new(json!({ "limits": { "in_flight": 2 }, "max_failures": 1 }));
    f.send_many(40, plain);
    let reported = Outcome::ALL.iter().filter(|outcome| outcome.is_reportable());
    for &outcome in reported {
        let granted = f.claim(9);
        assert_eq!(granted.len(), 2, "before {outcome}");
        f.restart();
        assert!(f.claim(9).is_empty());
        for granted in &granted {
            f.settle(granted, outcome);
        }
        f.queue.end_rests(None, true);
    }
    // A cancelled or erased message's worker may still be running.
    let granted = f.claim(9);
    f.act_on(Action::Cancel, granted[0].receipt.id);
    f.act_on(Action::Erase, granted[1].receipt.id);
    f.restart();
    assert!(f.claim(9).is_empty());
    assert_eq!(f.queue.extend(granted[1].receipt, None, None), Err(Refused::Cancelled));
    f.settle(&granted[0], Outcome::Done);
    let confirmed = f.claim(9);
    f.queue.confirm(Target::Id(confirmed[0].receipt.id), &Outcome::Done.into()).unwrap();
    assert_eq!(f.queue.figures().in_flight, 1);
    f.pass("30s");
    assert_eq!(
        (f.queue.figures().in_flight, f.queue.figures().in_flight_bytes, f.claim(9).len()),
        (0, 0, 2)
    );
}

#[test]
fn a_full_lane_holds_up_no_other_and_a_lane_can_have_limits_of_its_own() {
    let mut f = Fixture::new(
        json!({ "lane_limits": { "in_flight": 1, "in_flight_bytes": 100 }, "lanes": { "big": { "in_flight": 5 } } }),
    );
    let small = f.send_many(3, lane("small"));
    let big = f.send_many(9, |metadata| (metadata.lane, metadata.size) = ("big".into(), 30));
    assert_eq!(ids(&f.claim(99)), [small[0], big[0], big[1], big[2]]);
    assert_eq!([f.reason(small[2]), f.reason(big[3])], [WaitReason::LaneLimit; 2]);
}

#[test]
fn one_heavier_than_the_whole_limit_goes_alone() {
    let mut f = Fixture::new(json!({ "limits": { "in_flight": 4 } }));
    let light = f.send(lane("a"));
    let heavy = f.send(|metadata| (metadata.lane, metadata.weight) = ("b".into(), 9));
    let last = f.send(lane("a"));
    for id in [light, heavy, last] {
        let granted = f.claim_only(id);
        f.settle(&granted, Outcome::Done);
    }
}

#[test]
fn light_ones_do_not_overtake_a_heavy_one_forever_even_if_its_worker_asks_rarely() {
    let mut f = Fixture::new(json!({ "limits": { "in_flight": 4 } }));
    f.send_many(10_000, lane("light"));
    let heavy = f.send(|metadata| (metadata.lane, metadata.weight) = ("heavy".into(), 4));
    let mut held = std::collections::VecDeque::new();
    let went = (1..1000).any(|second| {
        f.pass("1s");
        if second % 3 == 0
            && let Some(granted) = held.pop_front()
        {
            f.settle(&granted, Outcome::Done);
        }
        held.extend(f.claim_lane("light"));
        second % 20 == 0 && ids(&f.claim_lane("heavy")) == [heavy]
    });
    assert!(went);
}

#[test]
fn room_is_not_kept_for_a_heavy_one_that_nobody_asks_for_any_more() {
    let mut f = Fixture::new(json!({ "limits": { "in_flight": 4 } }));
    let light = f.send_many(3, lane("light"));
    f.send(|metadata| (metadata.lane, metadata.weight) = ("heavy".into(), 4));
    f.claim_lane("light");
    assert!(f.claim_lane("heavy").is_empty() && f.claim_lane("light").is_empty());
    assert_eq!(f.reason(light[1]), WaitReason::QueueLimit);
    f.pass_to(f.queue.deadline().unwrap());
    assert_eq!(
        (ids(&f.claim_lane("light")), f.queue.now().millis() - START),
        (vec![light[1]], 2000)
    );
}

#[test]
fn a_rate_holds_in_any_window_and_through_a_restart() {
    let mut f =
        Fixture::new(json!({ "limits": { "rate": "5/10s" }, "lane_limits": { "rate": "2/s" } }));
    let sent = f.send_many(20, plain);
    let mut went = Vec::new();
    for _ in 0..13 {
        went.push(f.claim(99).len());
        f.restart();
        f.pass("1s");
    }
    assert_eq!(went, [2, 2, 1, 0, 0, 0, 0, 0, 0, 0, 2, 2, 1]);
    assert_eq!(
        f.view(sent[19]).waiting.unwrap().until,
        Some((f.queue.now() + span("7s")).timestamp())
    );
}

#[test]
fn a_full_backlog_refuses_sends_but_not_duplicates() {
    let mut f = Fixture::new(json!({ "limits": { "messages": 1 } }));
    let id = f.send(dedup_key("k"));
    assert_eq!((f.try_send(plain), f.send(dedup_key("k"))), (Err(Refused::QueueFull(1)), id));
    f.act_on(Action::Cancel, id);
    assert!(f.try_send(plain).is_ok());
}

/// A worker that reserved room for its next message with each claim once kept every other lane out.
#[test]
fn a_lane_that_always_wants_room_kept_does_not_starve_another() {
    for weight in [1, 2, 4] {
        let mut f = Fixture::new(json!({ "limits": { "in_flight": 4 } }));
        f.send_many(50, |metadata| (metadata.lane, metadata.weight) = ("a".into(), 2));
        f.send(|metadata| (metadata.lane, metadata.weight) = ("b".into(), weight));
        let mut held = Vec::new();
        let went = (0..5).any(|_| {
            if let Some(granted) = held.pop() {
                f.settle(&granted, Outcome::Done);
            }
            held.extend(std::iter::from_fn(|| f.claim_lane("a").pop()));
            !f.claim_lane("b").is_empty()
        });
        assert!(went, "weight {weight}");
    }
}

/// A claim for all lanes once looked only at the message for which room was kept. So a worker that kept
/// room for its own lane's next message with each claim starved every other lane.
#[test]
fn a_lane_that_always_has_room_kept_does_not_starve_a_claim_for_all_lanes() {
    let mut f = Fixture::new(json!({ "limits": { "in_flight": 2 } }));
    f.send_many(50, |metadata| (metadata.lane, metadata.weight) = ("heavy".into(), 2));
    let light = f.send(lane("light"));
    let heavy = f.claim_lane("heavy")[0];
    assert!(f.claim_lane("heavy").is_empty());
    assert!(f.claim(9).is_empty());
    f.settle(&heavy, Outcome::Done);
    assert!(f.claim_lane("heavy").is_empty());
    f.claim_only(light);
}

/// Such a claim once took the reservation over and still came back empty, though its message fitted by then.
#[test]
fn a_lane_that_has_waited_longer_takes_the_room_that_was_kept_at_once() {
    let mut f = Fixture::new(json!({ "limits": { "in_flight": 4 } }));
    let light = f.send(lane("light"));
    f.send(lane("other"));
    f.send(|metadata| (metadata.lane, metadata.weight) = ("heavy".into(), 4));
    f.claim_lane("other");
    assert!(f.claim_lane("heavy").is_empty());
    assert_eq!(ids(&f.claim_lane("light")), [light]);
}
