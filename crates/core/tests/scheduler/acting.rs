use doggedly_core::{Action, KeyHash};
use doggedly_wire::{Outcome, Selection, State};
use serde_json::json;

use crate::fixture::*;

#[test]
fn all_parts_of_a_selector_must_match() {
    let mut f = Fixture::new(json!({}));
    let mut sent = Vec::new();
    for (name, tag) in [("a", "x"), ("a", "y"), ("b", "x"), ("a", "x"), ("a", "x")] {
        sent.push(f.send(|metadata| {
            (metadata.lane, metadata.keys.tag) = (name.into(), Some(KeyHash::of(tag)))
        }));
        f.pass("1s");
    }
    let at =
        |second: u64| Some(doggedly_core::Time::from_millis(START + second * 1000).timestamp());
    let selection = Selection {
        lane: Some("a".into()),
        tag: Some("x".into()),
        after: at(0),
        before: at(4),
        ..Selection::default()
    };
    assert_eq!((f.act(Action::Cancel, selection), f.state(sent[3])), (1, State::Cancelled));
}

#[test]
fn cancelling_what_is_ready_spares_what_only_became_ready_by_that() {
    let mut f = Fixture::new(json!({}));
    f.send_many(30_000, order_key("k"));
    assert_eq!(
        f.act(Action::Cancel, Selection { state: Some(State::Ready), ..Selection::default() }),
        1
    );
}

#[test]
fn retry_makes_waiting_messages_due_and_ends_their_lanes_rest() {
    let mut f = Fixture::new(json!({}));
    let later = f.queue.now() + span("1d");
    f.send(|metadata| metadata.run_at = Some(later));
    f.send_many(2, plain);
    let granted = f.claim(2);
    f.settle(&granted[0], Outcome::Accepted);
    f.settle(&granted[1], Outcome::Busy);
    assert_eq!((f.act(Action::Retry, Selection::default()), f.claim(9).len()), (3, 3));
}

#[test]
fn replay_takes_done_messages_only_by_id_and_resets_failures_but_not_deliveries() {
    let mut f = Fixture::new(json!({}));
    let id = f.send(plain);
    f.delay_after(id, Outcome::Failed);
    f.delay_after(id, Outcome::Done);
    assert_eq!((f.act(Action::Replay, Selection::default()), f.act_on(Action::Replay, id)), (0, 1));
    let granted = f.claim_only(id);
    assert_eq!((granted.deliveries, granted.failures), (3, 0));
}

#[test]
fn only_the_latest_done_messages_are_kept_and_only_for_a_while() {
    let mut f = Fixture::new(json!({ "keep_done_count": 2, "keep_dead": "2h" }));
    let sent = f.send_many(4, plain);
    for (granted, outcome) in
        f.claim(4).iter().zip([Outcome::Rejected, Outcome::Done, Outcome::Done, Outcome::Done])
    {
        f.settle(granted, outcome);
    }
    assert_eq!(
        sent.iter().map(|&id| f.state(id)).collect::<Vec<_>>(),
        [State::Dead, State::Gone, State::Done, State::Done]
    );
    for stored in [1, 0] {
        f.pass("1h");
        assert_eq!(f.stored(), stored);
    }
}

#[test]
fn before_goes_by_the_clock_that_dated_each_message() {
    let mut f = Fixture::new(json!({}));
    let at = |second: u64| doggedly_core::Time::from_millis(START + second * 1000).timestamp();
    for is_dated_by_source in [false, true] {
        for second in [1, 3, 5] {
            f.send(|metadata| {
                metadata.created_at = at(second);
                metadata.is_dated_by_source = is_dated_by_source;
            });
        }
    }
    f.restart();
    let selection = Selection { before: Some(at(4)), ..Selection::default() };
    let selector = doggedly_core::Selector::new(&selection);
    assert_eq!(f.select(&selector), [0, 1, 3, 4]);
    assert_eq!(f.select(&selector.clone().before_at_source(at(3))), [0, 1, 3]);
    assert_eq!(f.select(&selector.before_at_source(at(6))), [0, 1, 3, 4, 5]);
}
