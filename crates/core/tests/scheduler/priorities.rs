//! Priorities, the spare turn and shares, by example. `simulation/overload.rs` has them under random loads.

use doggedly_core::{Granted, Id};
use doggedly_wire::{Outcome, State, WaitReason};
use serde_json::json;

use crate::fixture::*;

/// For each lease, the letter of the list that has its message.
fn letters(granted: &[Granted], lists: &[&[Id]]) -> String {
    let list_of = |id| lists.iter().position(|list| list.contains(&id)).unwrap();
    ids(granted).into_iter().map(|id| char::from(b'a' + list_of(id) as u8)).collect()
}

#[test]
fn a_reset_passes_a_mailing_in_fifty_lanes_and_the_mailing_gets_one_turn_in_ten() {
    let mut fixture = Fixture::new(json!({}));
    let mailing: Vec<Id> =
        (0..100).map(|number| fixture.send(lane(&(number % 50).to_string()))).collect();
    let resets = fixture.send_many(27, both(lane("resets"), priority(5)));
    assert_eq!(fixture.view(mailing[0]).waiting.unwrap().higher_priority, Some(27));
    assert_eq!(fixture.view(resets[0]).waiting.unwrap().higher_priority, None);

    let granted = fixture.claim(32);
    assert_eq!(letters(&granted, &[&mailing, &resets]), "bbbbbbbbbabbbbbbbbbabbbbbbbbbaaa");
    assert_eq!([granted[9], granted[19]].map(|granted| granted.receipt.id), mailing[..2]);
}

#[test]
fn priority_lets_nothing_go_early_or_past_a_limit_or_before_its_order_key() {
    let mut fixture = Fixture::new(json!({ "lanes": { "full": { "in_flight": 1 } } }));
    let filler = fixture.send(lane("full"));
    fixture.claim_only(filler);
    let first_of_key = fixture.send(both(order_key("k"), priority(-10)));
    let later = fixture.queue.now() + span("1m");
    let behind_key = fixture.send(both(order_key("k"), priority(10)));
    let not_due = fixture.send(both(priority(10), |metadata| metadata.run_at = Some(later)));
    let limited = fixture.send(both(lane("full"), priority(10)));

    fixture.claim_only(first_of_key);
    let reasons = [behind_key, not_due, limited].map(|id| fixture.reason(id));
    assert_eq!(reasons, [WaitReason::Order, WaitReason::NotDue, WaitReason::LaneLimit]);
}

#[test]
fn a_priority_outlasts_a_retry_and_a_restart() {
    let mut fixture = Fixture::new(json!({}));
    let urgent = fixture.send(priority(1));
    let granted = fixture.claim_only(urgent);
    let other = fixture.send(plain);
    fixture.settle_after(&granted, Outcome::Failed, "1s");
    fixture.pass("1s");
    fixture.restart();
    assert_eq!(ids(&fixture.claim(2)), [urgent, other]);
}

#[test]
fn a_large_share_is_spread_through_the_round_and_follows_a_change_of_policy() {
    let mut fixture = Fixture::new(json!({ "lanes": { "big": { "share": 4 } } }));
    let big = fixture.send_many(30, lane("big"));
    let small: Vec<Id> =
        (0..40).map(|number| fixture.send(lane(&(number % 4).to_string()))).collect();
    assert_eq!(letters(&fixture.claim(16), &[&big, &small]), "ab".repeat(8));

    fixture.set_policy(&json!({ "lane_limits": { "share": 1000 } }));
    assert_eq!(letters(&fixture.claim(10), &[&big, &small]).matches('a').count(), 2);
}

#[test]
fn a_message_has_its_own_max_failures_in_either_direction() {
    let mut fixture = Fixture::new(json!({ "max_failures": 2 }));
    for (own, expected) in [(1, 1), (0, 2), (4, 4)] {
        let id = fixture.send(|metadata| metadata.max_failures = std::num::NonZeroU32::new(own));
        while fixture.state(id) != State::Dead {
            fixture.delay_after(id, Outcome::Failed);
            fixture.restart();
        }
        assert_eq!(fixture.view(id).progress.failures, expected);
    }
}
