use doggedly_core::Action;
use doggedly_wire::{Outcome, State};
use serde_json::json;

use crate::fixture::*;

#[test]
fn a_key_stays_taken_for_the_window_even_once_its_message_is_deleted() {
    for (outcome, state) in [(Outcome::Done, State::Done), (Outcome::Rejected, State::Dead)] {
        let mut f = Fixture::new(json!({ "keep_done_count": 0, "keep_dead": 0 }));
        let id = f.send(dedup_key("k"));
        f.pass("1h");
        assert_eq!(f.send(dedup_key("k")), id);
        let granted = f.claim_only(id);
        f.settle(&granted, outcome);
        f.pass("599s");
        f.restart();
        let again = f.try_send(dedup_key("k")).unwrap();
        assert_eq!(
            (again.id, again.state, again.duplicate, f.state(id)),
            (id, state, true, State::Gone)
        );
        f.pass("1s");
        assert_ne!(f.send(dedup_key("k")), id);
    }
}

#[test]
fn cancel_and_erase_free_a_key_at_once() {
    for (outcome, action) in [
        (Outcome::Failed, Action::Cancel),
        (Outcome::Rejected, Action::Cancel),
        (Outcome::Done, Action::Erase),
    ] {
        let mut f = Fixture::new(json!({}));
        let id = f.send(dedup_key("k"));
        f.delay_after(id, outcome);
        f.act_on(action, id);
        f.restart();
        assert!(!f.try_send(dedup_key("k")).unwrap().duplicate, "{outcome}, then {action:?}");
    }
}

#[test]
fn a_replay_goes_ahead_whoever_has_its_key_by_now() {
    let mut f = Fixture::new(json!({}));
    let first = f.send(dedup_key("k"));
    f.delay_after(first, Outcome::Rejected);
    f.pass("10m");
    let second = f.send(dedup_key("k"));
    f.act_on(Action::Replay, first);
    assert_eq!((f.claim(9).len(), f.send(dedup_key("k"))), (2, second));
}

#[test]
fn at_the_bound_a_new_key_is_refused_and_no_key_is_forgotten_early() {
    let mut f = Fixture::new(json!({}));
    f.queue.set_max_dedup_keys(2);
    let mut sent = Vec::new();
    for key in ["a", "b"] {
        let id = f.send(dedup_key(key));
        f.delay_after(id, Outcome::Done);
        f.pass("1m");
        sent.push(id);
    }
    let refused = f.try_send(dedup_key("c")).unwrap_err();
    assert_eq!(refused, doggedly_core::Refused::TooManyDedupKeys(2));
    assert!(refused.to_string().contains("dedup_window"));
    assert_eq!([f.send(dedup_key("a")), f.send(dedup_key("b"))], sent[..]);
    assert!(f.try_send(plain).is_ok());
    f.pass("8m");
    assert!(!f.try_send(dedup_key("c")).unwrap().duplicate);
}

/// The model is a time for each key. What becomes of the messages must make no difference.
#[test]
fn a_window_from_the_send_is_the_same_whatever_becomes_of_the_message() {
    let seed = std::env::var("SIMULATION_SEED").map_or(1, |text| text.parse().unwrap());
    println!("SIMULATION_SEED={seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let mut f =
        Fixture::new(json!({ "dedup_from": "send", "dedup_window": "5m", "keep_done_count": 2 }));
    let mut taken = std::collections::BTreeMap::new();
    let mut duplicates = 0;
    for _ in 0..5000 {
        let key = random.u8(..8).to_string();
        let now = f.queue.now();
        taken.retain(|_, (_, until)| *until > now);
        match random.u8(..10) {
            0..4 => {
                let sent = f.try_send(dedup_key(&key)).unwrap();
                assert_eq!(sent.duplicate, taken.contains_key(&key));
                let (id, _) = *taken.entry(key).or_insert((sent.id, now + span("5m")));
                assert_eq!((sent.id, sent.state), (id, f.state(id)));
                duplicates += u32::from(sent.duplicate);
            }
            4 => {
                for granted in f.claim(2) {
                    f.settle(
                        &granted,
                        random.choice([Outcome::Done, Outcome::Rejected, Outcome::Failed]).unwrap(),
                    );
                }
            }
            5 => {
                if let Some(&(id, _)) = taken.get(&key) {
                    f.act_on(Action::Cancel, id);
                }
            }
            6 => f.restart(),
            _ => f.pass(random.choice(["1ms", "20s", "1m"]).unwrap()),
        }
    }
    assert!((200..1800).contains(&duplicates), "{duplicates}");
}

#[test]
fn a_window_from_the_send_holds_for_messages_from_before_the_setting_and_ends_no_debounce() {
    let mut f = Fixture::new(json!({}));
    let id = f.send(dedup_key("k"));
    f.pass("1m");
    f.set_policy(&json!({ "dedup_from": "send", "dedup_window": "5m" }));
    assert_eq!(f.send(dedup_key("k")), id);
    f.delay_after(id, Outcome::Done);
    f.pass("239s");
    assert_eq!(f.send(dedup_key("k")), id);
    f.pass("1s");
    let next = f.send(dedup_key("k"));
    assert_ne!(next, id);

    f.pass("10m");
    assert_eq!(f.send(both(dedup_key("k"), |metadata| metadata.replaces_duplicate = true)), next);
}
