use doggedly_core::Id;
use doggedly_wire::{Outcome, State, WaitReason};
use serde_json::json;

use crate::fixture::*;

/// Makes one request, if the sink may, and answers it at once.
fn push(f: &mut Fixture, answer: impl Fn(Id) -> Outcome) -> Option<Id> {
    let (ticket, granted) = f.queue.begin_push(&up_to(1))?;
    let receipt = granted[0].receipt;
    f.queue.end_push(ticket, &[(receipt, answer(receipt.id).into())]);
    Some(receipt.id)
}

#[test]
fn an_outage_stops_the_sink_and_uses_up_no_failures() {
    let mut f = Fixture::new(json!({ "max_failures": 1, "retry": { "jitter": 0 } }));
    let sent = f.send_many(100, plain);
    let mut requests = Vec::new();
    for second in 0..200 {
        requests
            .extend(std::iter::from_fn(|| push(&mut f, |_| Outcome::Unavailable)).map(|_| second));
        f.pass("1s");
    }
    assert_eq!(requests, [0, 0, 0, 0, 0, 1, 3, 7, 15, 31, 63, 123, 183]);
    assert_eq!((f.queue.figures().counts.dead, f.reason(sent[99])), (0, WaitReason::SinkDown));
    f.queue.end_rests(None, false);
    assert_eq!(std::iter::from_fn(|| push(&mut f, |_| Outcome::Done)).count(), 100);
}

#[test]
fn only_one_probe_is_under_way_at_a_time() {
    let mut f = Fixture::new(json!({}));
    f.send_many(100, plain);
    while push(&mut f, |_| Outcome::Unavailable).is_some() {}
    f.pass("1m");
    assert_eq!(f.queue.begin_push(&up_to(50)).unwrap().1.len(), 1);
    assert!(f.queue.begin_push(&up_to(50)).is_none());
}

#[test]
fn a_few_bad_messages_do_not_pass_for_an_outage() {
    let mut f = Fixture::new(json!({}));
    f.send_many(20, plain);
    for _ in 0..30 {
        while push(&mut f, |_| Outcome::Unavailable).is_some() {}
        f.pass("1m");
    }
    let good = f.send(plain);
    assert_eq!(
        push(&mut f, |id| if id == good { Outcome::Done } else { Outcome::Unavailable }),
        Some(good)
    );
    assert!(f.queue.sink_is_up());
}

#[test]
fn unavailable_is_a_failure_only_if_another_message_got_through_meanwhile() {
    let mut f = Fixture::new(json!({ "max_failures": 1 }));
    let sent = f.send_many(3, plain);
    let (ticket, slow) = f.queue.begin_push(&up_to(1)).unwrap();
    push(&mut f, |_| Outcome::Done);
    push(&mut f, |_| Outcome::Unavailable);
    f.queue.end_push(ticket, &[(slow[0].receipt, Outcome::Unavailable.into())]);
    assert_eq!([0, 2].map(|index| f.state(sent[index])), [State::Dead, State::Retrying]);
}

#[test]
fn a_request_that_hangs_into_an_outage_is_no_failure_though_another_got_through() {
    let mut f = Fixture::new(json!({ "max_failures": 1 }));
    let sent = f.send_many(20, plain);
    let (ticket, slow) = f.queue.begin_push(&up_to(1)).unwrap();
    push(&mut f, |_| Outcome::Done);
    while push(&mut f, |_| Outcome::Unavailable).is_some() {}
    f.queue.end_push(ticket, &[(slow[0].receipt, Outcome::Unavailable.into())]);
    assert_eq!(f.state(sent[0]), State::Retrying);
}

/// A broker stops between two acknowledgements, so the last requests before its outage have seen others get through.
#[test]
fn what_a_sink_knows_to_be_an_outage_is_no_failure_though_another_got_through() {
    let mut f = Fixture::new(json!({ "max_failures": 1 }));
    let sent = f.send_many(2, plain);
    let (ticket, slow) = f.queue.begin_push(&up_to(1)).unwrap();
    push(&mut f, |_| Outcome::Done);
    let outage = doggedly_core::Verdict { is_outage: true, ..Outcome::Unavailable.into() };
    f.queue.end_push(ticket, &[(slow[0].receipt, outage)]);
    assert_eq!(f.state(sent[0]), State::Retrying);
}
