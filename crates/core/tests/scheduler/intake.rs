use doggedly_core::{Change, Event, Intake, Loader, Policy, Stored, Time};
use doggedly_wire::{Outcome, State};
use serde_json::json;

use crate::fixture::*;

#[test]
fn what_is_sent_during_a_load_is_stored_once_and_goes_behind_the_backlog() {
    let mut f = Fixture::new(json!({}));
    let old = f.send(order_key("k"));
    f.restart();
    let now = f.queue.now();
    let mut intake = f.intake();
    let blocked = intake.send(f.message(order_key("k")), now);
    assert_eq!((intake.has_changes(), intake.pending_bytes()), (true, 1));
    f.store(intake.take_changes());
    assert_eq!((intake.has_changes(), intake.pending_bytes()), (false, 0));
    let ready = intake.send(f.message(plain), now);
    let later = intake.send(f.message(|metadata| metadata.run_at = Some(now + span("1h"))), now);
    assert_eq!(intake.horizon(), 4);

    f.queue.take_over(intake);
    assert_eq!(f.queue.take_events(), [Event::Sent; 3]);
    assert_eq!((f.queue.pending_changes(), f.queue.horizon()), (2, 4));
    let states = [State::Blocked, State::Ready, State::Scheduled];
    assert_eq!([blocked, ready, later].map(|sent| sent.state), states);
    assert_eq!([blocked, ready, later].map(|sent| f.state(sent.id)), states);

    f.restart();
    let granted = f.claim(9);
    assert_eq!(ids(&granted), [old, ready.id]);
    f.settle(&granted[0], Outcome::Done);
    f.claim_only(blocked.id);
}

#[test]
fn in_a_queue_that_has_never_had_a_message_the_first_with_an_order_key_is_ready() {
    let f = Fixture::new(json!({}));
    let mut intake = f.intake();
    let states =
        ["a", "b", "a"].map(|key| intake.send(f.message(order_key(key)), f.queue.now()).state);
    assert_eq!(states, [State::Ready, State::Ready, State::Blocked]);
}

#[test]
fn a_send_whose_result_depends_on_the_backlog_or_is_a_death_is_not_taken() {
    let f = Fixture::new(json!({ "max_age": "1h" }));
    let now = f.queue.now();
    let intake = f.intake();
    assert!(intake.takes(&f.message(plain), now));
    assert!(!intake.takes(&f.message(dedup_key("k")), now));
    assert!(!intake.takes(&f.message(|metadata| metadata.expires_at = Some(now)), now));
    assert!(!intake.takes(&f.message(plain), now + span("1h")));
    let limited = Fixture::new(json!({ "limits": { "messages": 1000 } }));
    assert!(!limited.intake().takes(&f.message(plain), now));
}

#[test]
fn an_intake_holds_100_000_messages_even_once_they_are_stored() {
    let f = Fixture::new(json!({}));
    let mut intake = f.intake();
    while intake.takes(&f.message(plain), f.queue.now()) && intake.horizon() < 200_000 {
        intake.send(f.message(plain), f.queue.now());
        intake.take_changes();
    }
    assert_eq!(intake.horizon(), 100_000);
}

#[test]
fn a_message_that_the_load_has_read_too_is_not_doubled() {
    let f = Fixture::new(json!({}));
    let policy = Policy::new(&json!({})).unwrap();
    let now = Time::from_millis(START);
    let mut loader = Loader::new(policy.clone(), now, 7);
    let mut intake = Intake::new(&policy, 7, 10);
    let sent = [(); 2].map(|()| intake.send(f.message(plain), now).id);
    let Change::Insert(seq, message) = intake.take_changes().remove(0) else { panic!() };
    loader.add(&Stored::Message(seq, message.metadata, None));

    let mut queue = loader.finish();
    queue.take_over(intake);
    assert_eq!(ids(&queue.claim(&up_to(9)).unwrap()), sent);
    assert_eq!(queue.horizon(), 12);
}

#[test]
fn a_load_continues_above_deleted_messages_and_never_below_stored_ones() {
    let f = Fixture::new(json!({}));
    for (stored_next_seq, expected) in [(9, 9), (0, 5)] {
        let mut loader = Loader::new(Policy::new(&json!({})).unwrap(), f.queue.now(), 7);
        loader.add(&Stored::Message(4, f.message(plain).metadata, None));
        loader.continue_at(stored_next_seq);
        let mut queue = loader.finish();
        queue.send(f.message(plain)).unwrap();
        assert!(matches!(queue.take_changes()[..], [Change::Insert(seq, _)] if seq == expected));
    }
}
