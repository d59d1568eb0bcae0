//! Sends that replace the message with their dedup key.

use doggedly_core::{Action, Admitted, KeyHash, Metadata, Refused};
use doggedly_wire::{Outcome, Selection, State};
use serde_json::json;

use crate::fixture::*;

fn replace(fixture: &mut Fixture, shape: impl Fn(&mut Metadata)) -> Result<Admitted, Refused> {
    fixture
        .try_send(both(both(dedup_key("k"), shape), |metadata| metadata.replaces_duplicate = true))
}

fn debounce(fixture: &mut Fixture, delay: &str) -> Admitted {
    let run_at = fixture.queue.now() + span(delay);
    replace(fixture, |metadata| metadata.run_at = Some(run_at)).unwrap()
}

#[test]
fn a_key_that_is_sent_without_end_still_goes_after_replace_max_also_through_restarts() {
    let mut fixture = Fixture::new(json!({ "replace_max": "1m" }));
    let began = fixture.queue.now();
    let id = debounce(&mut fixture, "10s").id;
    while fixture.claim(1).is_empty() {
        fixture.pass("5s");
        assert_eq!(debounce(&mut fixture, "10s").id, id);
        fixture.restart();
    }
    assert_eq!(fixture.queue.now().since(began), span("70s"));
}

#[test]
fn new_content_does_not_die_of_the_age_of_what_it_replaced() {
    let mut fixture = Fixture::new(json!({ "max_age": "1d" }));
    let id = debounce(&mut fixture, "0s").id;
    fixture.pass("23h");
    debounce(&mut fixture, "0s");
    fixture.pass("23h");
    fixture.claim_only(id);
}

#[test]
fn it_keeps_its_lane_and_its_place_under_its_order_key_and_takes_the_new_tag() {
    let mut fixture = Fixture::new(json!({}));
    let tag = |text: &'static str| {
        move |metadata: &mut Metadata| metadata.keys.tag = Some(KeyHash::of(text))
    };
    let first =
        replace(&mut fixture, both(both(lane("a"), order_key("o")), tag("old"))).unwrap().id;
    let second = fixture.send(order_key("o"));
    replace(&mut fixture, both(lane("b"), tag("new"))).unwrap();
    assert_eq!(Vec::from_iter(fixture.queue.take_lacking_order_key()), [0]);

    let tagged = |tag: &str| Selection { tag: Some(tag.into()), ..Selection::default() };
    assert_eq!(fixture.act(Action::Cancel, tagged("old")), 0);
    assert_eq!(fixture.state(second), State::Blocked);
    assert_eq!(ids(&fixture.claim_lane("a")), [first]);
    assert_eq!(fixture.act(Action::Cancel, tagged("new")), 1);
}

#[test]
fn a_full_queue_takes_a_replacement_but_no_second_message() {
    let mut fixture = Fixture::new(json!({ "limits": { "messages": 1 } }));
    let id = replace(&mut fixture, plain).unwrap().id;
    assert!(replace(&mut fixture, plain).unwrap().replaced);
    let granted = fixture.claim_only(id);
    assert_eq!(replace(&mut fixture, plain), Err(Refused::QueueFull(1)));

    fixture.settle(&granted, Outcome::Failed);
    assert!(replace(&mut fixture, plain).unwrap().replaced);
    assert_eq!(fixture.state(id), State::Cancelled);
}

#[test]
fn a_message_whose_key_was_taken_over_leaves_no_key_behind() {
    let mut fixture = Fixture::new(json!({}));
    let old = replace(&mut fixture, plain).unwrap().id;
    let granted = fixture.claim_only(old);
    let new = replace(&mut fixture, plain).unwrap().id;
    fixture.settle(&granted, Outcome::Done);
    assert_eq!(fixture.send(dedup_key("k")), new);
    fixture.act_on(Action::Cancel, new);
    assert!(!fixture.try_send(dedup_key("k")).unwrap().duplicate);
}
