//! How long a message with a result is kept, and one for whose end someone waits.

use doggedly_core::{Action, Id, Verdict};
use doggedly_wire::{Outcome, State};
use serde_json::json;

use crate::fixture::*;

fn settle_with_result(fixture: &mut Fixture, id: Id, outcome: Outcome) {
    let receipt = fixture.claim_only(id).receipt;
    let verdict =
        Verdict { result: Some("42".into()), retry_after: Some(span("0s")), ..outcome.into() };
    fixture.queue.settle(receipt, &verdict).unwrap();
}

#[test]
fn a_result_is_kept_for_keep_result_whatever_the_count_and_then_as_any_other() {
    for (count, state_after) in [(0, State::Gone), (2, State::Gone), (10, State::Done)] {
        let mut fixture = Fixture::new(json!({ "keep_done_count": count }));
        let id = fixture.send(plain);
        settle_with_result(&mut fixture, id, Outcome::Done);
        fixture.send_many(5, plain);
        for granted in fixture.claim(5) {
            fixture.settle(&granted, Outcome::Done);
        }
        fixture.pass("599s");
        fixture.restart();
        assert_eq!(fixture.view(id).progress.result_bytes, 2);
        fixture.pass("1s");
        assert_eq!(fixture.state(id), state_after);
        fixture.pass("1h");
        assert_eq!((fixture.stored(), fixture.queue.deadline()), (0, None));
    }
}

#[test]
fn neither_a_failed_delivery_nor_a_life_before_a_replay_gives_the_result() {
    let mut fixture = Fixture::new(json!({}));
    let id = fixture.send(plain);
    settle_with_result(&mut fixture, id, Outcome::Failed);
    let granted = fixture.claim_only(id);
    fixture.settle(&granted, Outcome::Done);
    assert_eq!(fixture.view(id).progress.result_bytes, 0);

    fixture.act_on(Action::Replay, id);
    settle_with_result(&mut fixture, id, Outcome::Done);
    fixture.act_on(Action::Replay, id);
    assert_eq!(fixture.view(id).progress.result_bytes, 0);
}

#[test]
fn work_that_died_resumes_from_its_checkpoint_and_work_that_was_done_does_not() {
    let mut fixture = Fixture::new(json!({}));
    let id = fixture.send(plain);
    let granted = fixture.claim_only(id);
    fixture.queue.extend(granted.receipt, None, Some("7".into())).unwrap();
    fixture.settle(&granted, Outcome::Rejected);
    for resumes in [true, false] {
        fixture.act_on(Action::Replay, id);
        let granted = fixture.claim_only(id);
        assert_eq!(granted.has_checkpoint, resumes);
        fixture.settle(&granted, Outcome::Done);
    }
}

#[test]
fn a_watched_message_stays_until_its_last_watcher_has_gone_or_the_server_has() {
    for restarts in [false, true] {
        let mut fixture = Fixture::new(json!({ "keep_done_count": 0 }));
        let id = fixture.send(plain);
        let seq = fixture.queue.watch(id).unwrap();
        fixture.queue.watch(id);
        let granted = fixture.claim_only(id);
        assert!(fixture.queue.take_ended_watched().is_empty());
        fixture.settle(&granted, Outcome::Done);
        assert_eq!(fixture.queue.take_ended_watched(), [seq]);

        fixture.queue.unwatch(seq);
        fixture.pass("1d");
        assert_eq!(fixture.state(id), State::Done);
        if restarts {
            fixture.restart()
        } else {
            fixture.queue.unwatch(seq)
        }
        fixture.pass("0s");
        assert_eq!(fixture.stored(), 0);
    }
}

#[test]
fn a_longer_keep_result_holds_for_the_results_that_are_still_there() {
    let mut queue = Fixture::new(json!({ "keep_done": "1h" }));
    let id = queue.send(plain);
    let granted = queue.claim_only(id);
    let verdict = Verdict { result: Some("1".into()), ..Outcome::Done.into() };
    queue.queue.settle(granted.receipt, &verdict).unwrap();
    queue.pass("30m");
    queue.set_policy(&json!({ "keep_done": "1h", "keep_result": "7d" }));
    queue.pass("6d");
    assert_eq!(queue.state(id), State::Done);
}
