//! Words that a later server has added are taken in a reply, and refused in a request.

use doggedly_wire::{Record, Report, Selection, State};
use serde_json::{from_value, json};

#[test]
fn a_reply_keeps_words_that_a_later_server_has_added() {
    let time = "2030-01-01T00:00:00Z";
    let reply = json!({
        "id": "1", "state": "parked", "deliveries": 1, "failures": 0, "created_at": time, "due_at": time,
        "history": [{ "delivery": 1, "at": time, "ended_at": time, "outcome": "deferred" }],
        "dead_reason": "loop", "waiting": { "reason": "priority" },
    });
    let record: Record = from_value(reply.clone()).unwrap();
    assert!(matches!(record.state, State::Other(word) if word.as_str() == "parked"));
    assert!(record.state.is_live());
    assert_eq!(json!(record), reply);
}

#[test]
fn a_request_takes_known_words_only() {
    assert!(from_value::<Report>(json!({ "receipt": "r", "outcome": "deferred" })).is_err());
    assert!(from_value::<Selection>(json!({ "state": "parked" })).is_err());
}
