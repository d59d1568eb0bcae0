//! The client and the commands against a mock of a later server, whose replies have words, codes and fields that
//! this release doesn't know.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::response::Response;
use doggedly_client::{Client, Error, Message, Verdict, Worker};
use serde_json::{Value, json};

use crate::harness::*;

const TIME: &str = "2200-01-01T00:00:00Z";

/// Adds an unknown field to each object, at any depth.
fn add_unknown_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_unknown_fields),
        Value::Object(fields) => {
            fields.values_mut().for_each(add_unknown_fields);
            fields.insert("added_later".into(), json!(7));
        }
        _ => {}
    }
}

fn later_reply(status: u16, mut body: Value) -> Response {
    add_unknown_fields(&mut body);
    reply(status, &[], body.to_string())
}

fn refusal(code: &str) -> Value {
    json!({ "error": { "code": code, "message": "not now" } })
}

fn counts() -> Value {
    json!({
        "scheduled": 0, "blocked": 0, "ready": 0, "leased": 0, "retrying": 0, "accepted": 0,
        "done": 0, "cancelled": 0, "dead": 1, "parked": 1,
    })
}

fn queue_info() -> Value {
    json!({
        "name": "q", "policy": {}, "effective_policy": {}, "from_config": false, "paused": false,
        "counts": counts(), "in_flight": 0, "in_flight_bytes": 0, "oldest_age_seconds": 0,
        "oldest_accepted_seconds": 0, "resend_lag_seconds": 0, "outcomes": { "deferred": 1 },
        "retry_span_seconds": null, "sink": { "up": true, "last_error": null },
    })
}

/// The message `1` has an unknown state, `2` an unknown dead reason, and `3` an unknown reason to wait.
fn record(id: &str) -> Value {
    let mut record = json!({
        "id": id, "state": "parked", "body": "x", "deliveries": 1, "failures": 0, "created_at": TIME, "due_at": TIME,
        "history": [{ "delivery": 1, "at": TIME, "ended_at": TIME, "outcome": "deferred" }],
    });
    if id == "2" {
        record["state"] = json!("dead");
        record["dead_reason"] = json!("looping");
    } else if id == "3" {
        record["state"] = json!("ready");
        record["waiting"] = json!({ "reason": "priority" });
    }
    record
}

fn delivery(id: &str) -> Value {
    json!({ "id": id, "receipt": id, "body": id, "deliveries": 1, "failures": 0, "lease_expires_at": TIME })
}

/// Answers each route of the queue `q`. The queue `refusing` refuses all requests, and `picky` all entries.
fn answer(request: &Seen) -> Response {
    let path: Vec<&str> = request.path.split('/').skip(2).collect();
    let body = match path[..] {
        ["nodes"] => {
            json!({ "nodes": [{ "address": "node-a", "leaving": false, "queues": ["q"] }] })
        }
        ["queues"] => json!({ "queues": [queue_info()] }),
        ["queues", "refusing", ..] => return later_reply(409, refusal("frozen")),
        ["queues", "picky", _] => json!({ "results": [refusal("frozen")] }),
        ["queues", "q"] => queue_info(),
        ["queues", "q", "messages"] if request.body.is_empty() => {
            json!({ "messages": [record("1"), record("2")] })
        }
        ["queues", "q", "messages"] => {
            json!({ "results": [{ "id": "1", "state": "parked", "duplicate": true }] })
        }
        ["queues", "q", "messages", id] => record(id),
        ["queues", "q", "transfers"] => json!({ "outgoing": [], "incoming": [] }),
        ["queues", "q", "lanes"] => json!({ "lanes": [{
            "lane": "", "counts": counts(), "in_flight": 0, "in_flight_bytes": 0, "oldest_age_seconds": 0,
            "resting_until": null,
        }] }),
        ["queues", "q", "settle" | "confirm"] => json!({ "results": [{ "state": "parked" }] }),
        ["queues", "q", "extend"] => json!({ "results": [{ "lease_expires_at": TIME }] }),
        ["extend"] => {
            let results =
                vec![json!({ "lease_expires_at": TIME }); list(&json_of(request)["leases"]).len()];
            json!({ "results": results })
        }
        ["queues", "q", "cancel"] => json!({ "count": 1 }),
        ["queues", "q", "pause" | "hold"] => json!({}),
        ["queues", "q", "export"] => json!({ "items": [{ "message": record("1") }] }),
        _ => panic!("the mock has no route {}", request.path),
    };
    later_reply(200, body)
}

async fn later_server() -> Receiver {
    Receiver::start(async |request| answer(&request)).await
}

/// A later server that hands out the messages `1` and `2`. It turns the claim between them away with an unknown code
/// and `status`. That claim carries the first report.
async fn later_server_that_refuses_with(status: u16) -> Receiver {
    let claims = Arc::new(AtomicUsize::new(0));
    Receiver::start(move |request| {
        let results = vec![json!({ "state": "parked" }); reported_receipts(&request).len()];
        let response = if request.path.ends_with("/claim") {
            match claims.fetch_add(1, Ordering::Relaxed) {
                0 => later_reply(200, json!({ "messages": [delivery("1")] })),
                1 => later_reply(status, refusal("throttled")),
                2 => later_reply(200, json!({ "messages": [delivery("2")], "results": results })),
                _ => later_reply(200, json!({ "messages": [], "results": results })),
            }
        } else if request.path == "/v1/settle" {
            later_reply(200, json!({ "results": results }))
        } else {
            answer(&request)
        };
        std::future::ready(response)
    })
    .await
}

/// The receipts that a claim or a settle reports on.
fn reported_receipts(request: &Seen) -> Vec<String> {
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let reports =
        [&body["settle"], &body["results"]].into_iter().filter_map(Value::as_array).flatten();
    reports.map(|report| text(&report["receipt"]).to_string()).collect()
}

/// The receipts of all reports, in their order.
fn settled_receipts(mock: &Receiver) -> Vec<String> {
    mock.seen().iter().flat_map(reported_receipts).collect()
}

/// Runs a command against a mock. Its arguments are separated by spaces.
async fn cli(mock: &Receiver, arguments: &str) -> Ran {
    let mut never_started = Server::new("");
    never_started.url = mock.url.clone();
    never_started.cli(&Vec::from_iter(arguments.split(' '))).await
}

#[tokio::test]
async fn the_client_passes_unknown_words_and_codes_on_as_text() {
    let mock = later_server().await;
    let client = Client::new(&mock.url).unwrap();
    let queue = client.queue("q");

    let parked = queue.message("1").await.unwrap();
    assert_eq!(parked.state.as_str(), "parked");
    assert!(parked.state.is_live());
    assert_eq!(parked.history[0].outcome.as_str(), "deferred");
    assert_eq!(queue.message("2").await.unwrap().dead_reason.unwrap().as_str(), "looping");
    assert_eq!(queue.message("3").await.unwrap().waiting.unwrap().reason.as_str(), "priority");
    assert_eq!(queue.send_one(Message::new("x")).await.unwrap().state, parked.state);
    assert_eq!(queue.info().await.unwrap().outcomes["deferred"], 1);
    assert!(queue.extend(&["1"], None).await.unwrap()[0].is_ok());

    for name in ["refusing", "picky"] {
        let error = client.queue(name).send_one(Message::new("x")).await.unwrap_err();
        assert!(matches!(&error, Error::Refused(refusal) if refusal.code == "frozen"), "{error:?}");
        assert!(!error.is_passing());
    }
}

#[tokio::test]
async fn a_worker_goes_on_after_an_unknown_code_whose_status_says_to_try_again() {
    for status in [429, 503] {
        let mock = later_server_that_refuses_with(status).await;
        let troubles = Arc::new(Mutex::new(Vec::new()));
        let noted = troubles.clone();
        let worker = Worker::new(Client::new(&mock.url).unwrap().queue("q"))
            .drain(true)
            .on_trouble(move |error| noted.lock().unwrap().push(error.to_string()));
        worker.run(std::future::pending(), async |_| Verdict::done()).await.unwrap();
        assert_eq!(settled_receipts(&mock), ["1", "1", "2"]);
        assert_eq!(*troubles.lock().unwrap(), ["not now (throttled)"]);
    }
}

#[tokio::test]
async fn work_goes_on_after_such_a_code_and_ends_on_one_with_another_status() {
    let mock = later_server_that_refuses_with(503).await;
    let ran = cli(&mock, "work q --drain -- cat").await;
    assert!(ran.err.contains("q: 2 done"), "{ran:?}");
    assert_eq!(ran.ok(), "12");

    let mock = later_server_that_refuses_with(403).await;
    cli(&mock, "work q --drain -- cat").await.fails(1, "not now (throttled)");
    assert_eq!(settled_receipts(&mock), ["1", "1"]);
}

#[tokio::test]
async fn the_commands_print_unknown_words_as_they_are() {
    let mock = later_server().await;
    let cases = [
        ("list q", "parked"),
        ("list q --json", r#""outcome":"deferred""#),
        ("show q 1", "parked"),
        ("show q 1", "deferred"),
        ("show q 2", "dead (looping)"),
        ("show q 3", "priority"),
        ("show q 3 --json", r#""reason":"priority""#),
        ("why q 1", "1 is parked.\n  This command doesn't know that state."),
        ("why q 2", "(looping)"),
        ("why q 3", "It waits for priority."),
        ("why q", "(looping)"),
        ("send q x --json", r#""state":"parked""#),
        ("confirm q 1", "parked"),
        ("cancel q 1", "cancelled 1 message"),
        ("queues", "pushing"),
        ("queue show q", "1 dead"),
        ("queue pause q", "paused q"),
        ("nodes", "node-a"),
        ("export", r#""state":"parked""#),
        ("export", r#""added_later":7"#),
    ];
    for (arguments, words) in cases {
        let printed = cli(&mock, arguments).await.ok();
        assert!(printed.contains(words), "{arguments}: expected {words:?} in {printed}");
    }
}

#[tokio::test]
async fn the_commands_name_an_unknown_code_of_a_request_or_an_entry() {
    let mock = later_server().await;
    cli(&mock, "list refusing").await.fails(1, "not now (frozen)");
    cli(&mock, "send picky x").await.fails(1, "not now (frozen)");

    let confirmed = cli(&mock, "confirm picky 1").await;
    assert!(confirmed.out.contains("not now (frozen)"), "{confirmed:?}");
    confirmed.fails(1, "1 confirmation refused");

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "x\n").unwrap();
    let send_lines = format!("send picky --lines {}", file.path().display());
    cli(&mock, &send_lines).await.fails(1, "line 1: not now (frozen)");
}
