use doggedly_core::Action;
use doggedly_wire::{Outcome, State};
use serde_json::json;

use crate::fixture::*;

#[test]
fn a_head_that_backs_off_holds_up_its_own_key_and_no_other() {
    let mut f = Fixture::new(json!({}));
    let sent = f.send_many(50_001, order_key("slow"));
    let head = f.claim_only(sent[0]);
    f.settle_after(&head, Outcome::Failed, "1h");
    let other = f.send(order_key("other"));
    f.claim_only(other);
    assert_eq!(f.view(sent[50_000]).waiting.unwrap().behind, Some(sent[0].to_string()));
}

#[test]
fn order_holds_through_retries_and_a_restart_whatever_the_lanes() {
    let mut f = Fixture::new(json!({}));
    let a1 = f.send(order_key("a"));
    let a2 = f.send(both(order_key("a"), lane("other")));
    let b1 = f.send(order_key("b"));
    let granted = f.claim(9);
    assert_eq!(ids(&granted), [a1, b1]);
    f.settle(&granted[1], Outcome::Done);
    f.settle(&granted[0], Outcome::Failed);
    f.restart();
    f.delay_after(a1, Outcome::Failed);
    f.delay_after(a1, Outcome::Done);
    f.claim_only(a2);
}

#[test]
fn a_dead_head_blocks_until_it_is_replayed_and_ends_or_is_removed() {
    let mut f = Fixture::new(json!({}));
    let sent = f.send_many(3, order_key("k"));
    f.delay_after(sent[0], Outcome::Rejected);
    f.restart();
    assert_eq!((f.claim(9).len(), f.state(sent[1])), (0, State::Blocked));
    f.act_on(Action::Replay, sent[0]);
    f.delay_after(sent[0], Outcome::Done);
    f.delay_after(sent[1], Outcome::Rejected);
    f.act_on(Action::Cancel, sent[1]);
    f.claim_only(sent[2]);
}

#[test]
fn a_replayed_message_waits_for_the_holder_and_goes_before_later_ones() {
    let mut f = Fixture::new(json!({ "on_dead": "continue" }));
    let sent = f.send_many(3, order_key("k"));
    f.delay_after(sent[0], Outcome::Rejected);
    f.delay_after(sent[1], Outcome::Failed);
    f.act_on(Action::Replay, sent[0]);
    f.restart();
    assert_eq!(f.state(sent[0]), State::Blocked);
    for next in [1, 0, 2] {
        f.delay_after(sent[next], Outcome::Done);
    }
}

#[test]
fn a_cancelled_message_keeps_its_key_until_its_lease_ends() {
    let mut f = Fixture::new(json!({}));
    let sent = f.send_many(2, order_key("k"));
    f.claim_only(sent[0]);
    f.act_on(Action::Cancel, sent[0]);
    assert_eq!([f.state(sent[0]), f.state(sent[1])], [State::Cancelled, State::Blocked]);
    f.pass("30s");
    f.claim_only(sent[1]);
}

#[test]
fn scheduled_wins_over_blocked() {
    let mut f = Fixture::new(json!({}));
    let soon = f.queue.now() + span("1s");
    f.send(order_key("k"));
    let second = f.send(both(order_key("k"), |metadata| metadata.run_at = Some(soon)));
    assert_eq!(f.state(second), State::Scheduled);
    f.pass("1s");
    assert_eq!(f.state(second), State::Blocked);
}

#[test]
fn a_replayed_message_waits_for_a_later_one_that_died_holding_the_key() {
    let mut f = Fixture::new(json!({}));
    let sent = f.send_many(2, order_key("k"));
    f.delay_after(sent[0], Outcome::Done);
    f.delay_after(sent[1], Outcome::Rejected);
    f.act_on(Action::Replay, sent[0]);
    assert_eq!(f.view(sent[0]).waiting.unwrap().behind, Some(sent[1].to_string()));
}
