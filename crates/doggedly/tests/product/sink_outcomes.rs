//! What a receiver's reply does to a message.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::harness::*;

/// Answers as each body says: `[status, header, value]`.
async fn obedient() -> Receiver {
    Receiver::start(async |seen| {
        let (status, name, value): (u16, String, String) =
            serde_json::from_slice(&seen.body).unwrap();
        reply(status, &[(&name, &value)], &b"no\0\xff good"[..])
    })
    .await
}

/// Each answer's record after its first delivery. Each has a queue of its own, so that none affects another.
async fn records(settings: Value, answers: &[(u16, &str, &str)]) -> Vec<Value> {
    let receiver = obedient().await;
    let server = Server::with("[defaults.'*'.retry]\njitter = 0\nfailed.base = '9m'\nbusy = { base = '7m', max = '7m' }\nnot_ready.base = '1m'").await;
    let (mut sink, mut records) = (settings, Vec::new());
    sink["url"] = json!(receiver.url);
    for (number, answer) in answers.iter().enumerate() {
        let queue = number.to_string();
        server.put(&queue, json!({ "sink": sink })).await;
        records.push(
            server
                .after_deliveries(
                    &queue,
                    &server.send(&queue, json!([{ "body": answer }])).await[0],
                    1,
                )
                .await,
        );
    }
    records
}

fn outcomes(records: Vec<Value>) -> String {
    records
        .iter()
        .map(|record| text(&record["history"][0]["outcome"]))
        .collect::<Vec<_>>()
        .join(" ")
}

#[tokio::test]
async fn a_status_is_an_outcome_by_the_table_and_no_redirect_is_followed() {
    let answers = [200, 201, 410, 425, 429, 503, 502, 504, 500, 404, 307]
        .map(|status| (status, "location", "/elsewhere"));
    let records = records(json!({}), &answers).await;
    assert_eq!(records[8]["last_error"], "HTTP 500: no\u{fffd}\u{fffd} good");
    assert_eq!(
        outcomes(records),
        "done done rejected not_ready busy busy unavailable unavailable failed failed failed"
    );
}

#[tokio::test]
async fn statuses_override_the_table_and_the_outcome_header_overrides_both() {
    let answers = [
        (200, "x", ""),
        (409, "x", ""),
        (409, "doggedly-outcome", "done"),
        (200, "doggedly-outcome", "dunno"),
    ];
    let settings = |header| json!({ "confirm": true, "statuses": { "409": "contended" }, "outcome_header": header });
    assert_eq!(outcomes(records(settings(true), &answers).await), "accepted contended done failed");
    assert_eq!(
        outcomes(records(settings(false), &answers).await),
        "accepted contended contended accepted"
    );
}

#[tokio::test]
async fn retry_after_is_obeyed_if_valid_capped_if_huge_and_ignored_if_not() {
    let date = |time| httpdate::fmt_http_date(time);
    let (future, past) = (
        date(SystemTime::now() + Duration::from_secs(7200)),
        date(SystemTime::now() - Duration::from_secs(60)),
    );
    let values = ["5", &future, &past, "-1", "in a while", "99999999999", "9999999999999999999999"];
    let delays: Vec<f64> = records(json!({}), &values.map(|value| (429, "retry-after", value)))
        .await
        .iter()
        .map(delay)
        .collect();
    assert!((7000.0..=7200.1).contains(&delays[1]), "{delays:?}");
    assert_eq!(
        [&delays[..1], &delays[2..]].concat(),
        [5.0, 420.0, 420.0, 420.0, 86_400.0, 86_400.0]
    );
}

#[tokio::test]
async fn an_outcome_from_the_preflight_ends_the_delivery() {
    let (preflight, receiver, server) =
        (obedient().await, Receiver::accepting().await, Server::with("").await);
    server.put("q", json!({ "retry": { "not_ready": { "base": "1m" } }, "sink": { "url": receiver.url, "preflight_url": preflight.url } })).await;
    let mut records = Vec::new();
    for answer in [(200, "x", ""), (200, "doggedly-outcome", "done"), (425, "x", "")] {
        records.push(
            server
                .after_deliveries("q", &server.send("q", json!([{ "body": answer }])).await[0], 1)
                .await,
        );
    }
    assert_eq!((outcomes(records), receiver.seen().len()), ("done done not_ready".into(), 1));
}

#[tokio::test]
async fn each_message_of_a_batch_has_its_own_result_or_else_takes_the_status() {
    let receiver = Receiver::start(async |seen| {
        let ids = column(&serde_json::from_slice::<Value>(&seen.body).unwrap()["messages"], "id");
        let results = json!([{ "id": ids[0], "outcome": "failed", "error": "no", "retry_after": 600 }, { "id": ids[2], "outcome": "dunno" }, { "id": "x" }]);
        reply(200, &[], json!({ "results": results }).to_string())
    })
    .await;
    let server = Server::with("").await;
    server.put("q", json!({ "retry": { "failed": { "base": "1h" } }, "sink": { "url": receiver.url, "batch": 10 } })).await;
    let ids = server.send_bodies("q", ["a", "b", "c"]).await;
    server.has("q", 2, "retrying").await;
    let first = server.record("q", &ids[0]).await;
    assert_eq!(
        (
            text(&first["last_error"]),
            delay(&first),
            server.record("q", &ids[1]).await["state"].take()
        ),
        ("no", 600.0, json!("done"))
    );
    let request = receiver.seen().remove(0);
    assert!(
        !request.text().contains("receipt")
            && !ids.iter().any(|id| request.headers["webhook-id"] == id)
    );
}
