use doggedly_core::{Action, Change, End, Id, KeyHash, Metadata, Stored};
use doggedly_wire::{DeadReason, Outcome, State};
use serde_json::json;

use crate::fixture::*;

const DAMAGED: Option<End> = Some(End::Dead(DeadReason::Damaged));

/// Restarts from a store that can't read its first message.
fn restart_with_first_damaged(f: &mut Fixture, knows_metadata: bool) {
    f.restart_reading(f.queue.now(), |stored| match stored {
        Stored::Message(0, metadata, _) => Stored::Damaged {
            seq: 0,
            metadata: knows_metadata.then_some(metadata),
            cause: "torn".into(),
        },
        other => other,
    });
}

#[test]
fn a_damaged_message_is_dead_says_why_and_keeps_its_metadata() {
    let mut f = Fixture::new(json!({}));
    let past = doggedly_core::Time::from_millis(START - 1000);
    let message = f.message(|metadata| {
        metadata.lane = "a".into();
        metadata.weight = 3;
        metadata.run_at = Some(past);
        metadata.keys.tag = Some(KeyHash::of("t"));
    });
    let id = f.queue.send(message.clone()).unwrap().id;
    let other = f.send(lane("a"));
    f.commit();

    let metadata = Metadata { id, ..message.metadata };
    assert_eq!(f.queue.end_as_damaged(id, "torn"), Some(metadata.clone()));
    assert_eq!(f.view(id).progress.end(), DAMAGED);
    let expected = [
        Change::Damaged(0, Box::new(metadata.clone())),
        Change::Error(0, "torn".into()),
        Change::Progress(0, f.view(id).progress),
    ];
    assert_eq!(f.queue.take_changes(), expected);

    assert_eq!(f.queue.end_as_damaged(id, "torn"), Some(metadata));
    assert_eq!(f.queue.pending_changes(), 0);
    f.claim_only(other);
}

#[test]
fn a_damaged_message_holds_its_quota_until_its_lease_ends() {
    let mut f = Fixture::new(json!({ "limits": { "in_flight": 1 } }));
    let sent = f.send_many(2, plain);
    let granted = f.claim_only(sent[0]);
    f.queue.end_as_damaged(sent[0], "torn");
    assert!(f.claim(9).is_empty());
    assert_eq!(f.settle(&granted, Outcome::NotReady), State::Dead);
    f.claim_only(sent[1]);
}

#[test]
fn damage_changes_no_earlier_end_and_finds_nothing_that_is_gone() {
    let mut f = Fixture::new(json!({}));
    let sent = f.send_many(2, plain);
    let granted = f.claim(2);
    f.settle(&granted[0], Outcome::Done);
    f.act_on(Action::Erase, sent[1]);
    assert!(f.queue.end_as_damaged(sent[0], "torn").is_some());
    assert_eq!(f.state(sent[0]), State::Done);
    assert_eq!(f.queue.end_as_damaged(sent[1], "torn"), None);
    assert_eq!(f.queue.end_as_damaged(Id::default(), "torn"), None);
}

#[test]
fn a_message_that_loads_damaged_keeps_its_id_and_keys_if_the_store_knows_them() {
    let mut f = Fixture::new(json!({}));
    let damaged = f.send(both(order_key("k"), dedup_key("d")));
    let behind = f.send(order_key("k"));
    let other = f.send(plain);
    restart_with_first_damaged(&mut f, true);
    assert_eq!(f.view(damaged).progress.end(), DAMAGED);
    assert_eq!((f.send(dedup_key("d")), f.state(behind)), (damaged, State::Blocked));
    f.claim_only(other);
    f.act_on(Action::Erase, damaged);
    f.claim_only(behind);
}

#[test]
fn a_message_whose_metadata_are_lost_gets_a_new_id_that_lasts() {
    let mut f = Fixture::new(json!({}));
    let sent = f.send_many(2, plain);
    restart_with_first_damaged(&mut f, false);
    let new_id = f.listing()[0].id;
    let later = f.send(plain);
    assert!(![sent[0], sent[1], later].contains(&new_id));
    f.restart();
    assert_eq!(f.view(new_id).progress.end(), DAMAGED);
    assert_eq!(ids(&f.claim(9)), [sent[1], later]);
    assert_eq!((f.act_on(Action::Erase, new_id), f.stored()), (1, 2));
}
