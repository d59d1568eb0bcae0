//! `on_duplicate = "replace"`.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::copy_of;
use crate::harness::*;

fn replacing(body: &str, mut more: Value) -> Value {
    more["body"] = body.into();
    more["dedup_key"] = "k".into();
    more["on_duplicate"] = "replace".into();
    more
}

async fn send(server: &Server, messages: Value) -> Value {
    server.post("q/messages", json!({ "messages": messages })).await["results"].take()
}

#[tokio::test]
async fn what_a_send_does_follows_from_the_state_of_the_keys_message() {
    let server = Server::with("").await;
    let first = send(&server, json!([replacing("1", json!({ "delay": "30m" }))])).await[0].take();
    let second = send(&server, json!([replacing("2", json!({}))])).await[0].take();
    assert_eq!(
        second,
        json!({ "id": first["id"], "state": "ready", "duplicate": true, "replaced": true })
    );

    let claimed = server.claim("q", json!({})).await;
    assert_eq!((&claimed[0]["id"], text(&claimed[0]["body"])), (&first["id"], "2"));
    server.settle("q", list(&claimed), "failed").await;
    let third = send(&server, json!([replacing("3", json!({}))])).await[0].take();
    assert!(
        third["id"] != first["id"] && third["replaced"] == true && third["duplicate"] == false,
        "{third}"
    );
    assert_eq!(server.record("q", text(&first["id"])).await["state"], "cancelled");

    let leased = server.claim("q", json!({})).await;
    let fourth = send(&server, json!([replacing("4", json!({}))])).await[0].take();
    assert!(
        fourth["id"] != third["id"] && fourth["replaced"].is_null() && fourth["duplicate"] == false,
        "{fourth}"
    );
    server.settle("q", list(&leased), "done").await;
    assert_eq!(server.drain("q").await, ["4"]);
    send(&server, json!([replacing("5", json!({}))])).await;
    assert_eq!(server.drain("q").await, ["5"]);
    assert_eq!(server.metric("replaced_total{queue=\"q\"}").await, Some(2.0));
}

/// The scheduler has only a hash of the order key, so its text must be carried from record to record.
#[tokio::test]
async fn it_keeps_its_lane_and_order_key_within_a_batch_under_racing_sends_and_through_a_restart() {
    let mut server = Server::with("").await;
    let first = replacing(
        "1",
        json!({ "lane": "a", "order_key": "own", "tag": "old", "headers": { "x-old": "1" } }),
    );
    send(&server, json!([first, replacing("2", json!({ "order_key": "other" }))])).await;
    let racing = (0..30).map(|number| {
        send(
            &server,
            Value::from(vec![replacing("3", json!({ "order_key": number.to_string() })); 40]),
        )
    });
    join_all(racing).await;
    send(&server, json!([replacing("last", json!({ "lane": "b", "type": "new", "priority": 2 }))]))
        .await;
    server.start().await;
    for server in [&copy_of(&server).await, &server] {
        let claimed = server.claim("q", json!({ "max": 9 })).await;
        let [delivery] = list(&claimed) else { panic!("{claimed}") };
        let fields = ["body", "lane", "order_key", "type", "priority", "tag", "headers"]
            .map(|field| &delivery[field]);
        assert_eq!(json!(fields), json!(["last", "a", "own", "new", 2, null, null]));
    }
}

#[tokio::test]
async fn erase_reaches_replaced_bodies_results_and_progress() {
    let server = Server::with("").await;
    let secrets = ["replaced-secret", "progress-secret", "result-secret", "type-secret"];
    send(&server, json!([replacing(secrets[0], json!({}))])).await;
    send(&server, json!([replacing("harmless", json!({ "type": secrets[3] }))])).await;
    let claimed = server.claim("q", json!({})).await[0].take();
    server
        .post("q/extend", json!({ "receipts": [claimed["receipt"]], "progress": [secrets[1]] }))
        .await;
    let report = json!({ "receipt": claimed["receipt"], "outcome": "done", "result": secrets[2] });
    server.post("q/settle", json!({ "results": [report] })).await;

    let is_embedded = server.path("data").join("format").exists();
    let remains = async || {
        let export = server.cli(&["export"]).await.ok();
        secrets.map(
            |secret| if is_embedded { server.on_disk(secret) } else { export.contains(secret) },
        )
    };
    assert_eq!(remains().await, [is_embedded, true, true, true]);
    assert_eq!(server.post("q/erase", json!({ "ids": [claimed["id"]] })).await["count"], 1);
    assert_eq!(remains().await, [false; 4]);
}
