use doggedly_core::{Action, Descent, End, Id};
use doggedly_wire::limits::TOPIC_MOVES;
use doggedly_wire::{DeadReason, Outcome, State};
use serde_json::json;

use crate::fixture::*;

fn waiting(f: &Fixture) -> Vec<Id> {
    f.queue.dead_letters(usize::MAX).iter().map(|letter| letter.id).collect()
}

fn move_all(f: &mut Fixture) {
    f.commit();
    for letter in f.queue.dead_letters(usize::MAX) {
        let message = f.stored_message(letter.seq);
        f.queue.move_dead_letter(message.clone());
        f.queue.move_dead_letter(message);
    }
    f.commit();
}

#[test]
fn what_fails_or_is_rejected_waits_through_a_restart_and_moves_once_and_what_expires_stays() {
    let mut f = Fixture::new(
        json!({ "dead_queue": "spoiled", "max_failures": 1, "keep_dead": 0, "max_age": "1h" }),
    );
    let failed = f.send(both(order_key("a"), dedup_key("k")));
    f.delay_after(failed, Outcome::Failed);
    let rejected = f.send(plain);
    f.delay_after(rejected, Outcome::Rejected);
    let behind = f.send(order_key("a"));
    f.restart();
    assert_eq!((waiting(&f), f.state(behind)), (vec![failed, rejected], State::Blocked));

    move_all(&mut f);
    f.restart();
    assert_eq!([f.state(failed), f.state(behind)], [State::Cancelled, State::Ready]);
    assert!(f.try_send(dedup_key("k")).unwrap().duplicate);
    assert_eq!(Vec::from_iter(f.queue.subscribers(None).map(|(name, _)| name)), ["spoiled"]);
    f.pass("2h");
    assert_eq!((waiting(&f), f.queue.transfers(0).count()), (vec![], 2));

    let shipment = f.queue.begin_shipment().unwrap();
    let provenance = f.cargo_of(&shipment)[0].message.metadata.provenance.clone().unwrap();
    assert_eq!((provenance.kind, provenance.ancestors[0].id), (Descent::DeadLetter, failed));
}

#[test]
fn a_message_that_is_replayed_cancelled_or_erased_while_it_is_read_does_not_move() {
    for action in [Action::Replay, Action::Cancel, Action::Erase] {
        let mut f = Fixture::new(json!({ "dead_queue": "spoiled" }));
        let id = f.send(plain);
        f.delay_after(id, Outcome::Rejected);
        f.commit();
        let message = f.stored_message(f.view(id).seq);
        f.act_on(action, id);
        f.queue.move_dead_letter(message);
        assert_eq!(f.queue.transfers(0).count(), 0, "{action:?}");
    }
}

#[test]
fn the_dead_follow_a_change_of_the_setting_and_one_that_cannot_be_read_stays() {
    let mut f = Fixture::new(json!({}));
    let id = f.send(plain);
    f.delay_after(id, Outcome::Rejected);
    for (policy, expected) in [(json!({ "dead_queue": "spoiled" }), vec![id]), (json!({}), vec![])]
    {
        f.set_policy(&policy);
        assert_eq!(waiting(&f), expected);
    }
    f.set_policy(&json!({ "dead_queue": "spoiled" }));
    f.queue.end_as_damaged(id, "a flipped bit");
    assert_eq!(
        (waiting(&f), f.view(id).progress.end()),
        (vec![], Some(End::Dead(DeadReason::Damaged)))
    );
}

#[test]
fn two_queues_that_name_each_other_pass_a_message_on_only_so_often() {
    let mut queues = [("a", "b", 1), ("b", "a", 2)].map(|(name, other, seed)| {
        let mut f = Fixture::seeded(json!({ "dead_queue": other }), seed);
        f.set_name(name);
        (name, f)
    });
    queues[0].1.send(plain);
    let mut moves = 0;
    while moves <= TOPIC_MOVES {
        let [(name, source), (_, destination)] = &mut queues;
        let granted = source.claim(1)[0];
        source.settle(&granted, Outcome::Rejected);
        move_all(source);
        let Some(shipment) = source.queue.begin_shipment() else { break };
        let received = destination.queue.receive(name, source.cargo_of(&shipment));
        source.queue.end_shipment(&shipment, Ok(received));
        moves += 1;
        queues.reverse();
    }
    assert_eq!((moves, queues[0].1.queue.figures().counts.dead), (TOPIC_MOVES, 1));
}
