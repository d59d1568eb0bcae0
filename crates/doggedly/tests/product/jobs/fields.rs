//! A message's `type`, `priority` and `max_failures`.

use serde_json::json;

use super::{copy_of, is_refused};
use crate::harness::*;

#[tokio::test]
async fn each_holds_through_a_restart_and_an_export() {
    let mut server = Server::with("").await;
    let messages = json!([
        { "body": "low", "priority": -10, "max_failures": "Unlimited" },
        { "body": "plain", "type": "" },
        { "body": "high", "priority": 10, "type": "mot.de.passe.oublié", "max_failures": 1 },
    ]);
    let ids = server.send("q", messages).await;
    server.start().await;
    for server in [&copy_of(&server).await, &server] {
        assert_eq!(server.record("q", &ids[0]).await["waiting"]["higher_priority"], 2);
        let claimed = server.claim("q", json!({ "max": 3 })).await;
        assert_eq!(column(&claimed, "body"), json!(["high", "plain", "low"]));
        assert_eq!(column(&claimed, "priority"), json!([10, null, -10]));
        assert_eq!(column(&claimed, "type"), json!(["mot.de.passe.oublié", null, null]));
        assert_eq!(column(&claimed, "max_failures"), json!([1, null, "unlimited"]));
        let settled = server.settle("q", list(&claimed), "failed").await;
        assert_eq!(column(&settled, "state"), json!(["dead", "retrying", "retrying"]));
    }
}

#[tokio::test]
async fn a_bad_field_is_named_and_harms_no_other_entry() {
    let server = Server::with("").await;
    let bad = [
        (json!({ "priority": 11 }), "priority: 11 is not between -10 and 10"),
        (
            json!({ "priority": "high" }),
            "priority: invalid type: string \"high\", expected a whole number",
        ),
        (json!({ "type": "x".repeat(257) }), "type: 257 bytes"),
        (json!({ "type": "a\r\nb" }), "control character"),
        (
            json!({ "max_failures": 0 }),
            "max_failures: \"0\" is not a whole number above 0, or \"unlimited\"",
        ),
        (json!({ "on_duplicate": "replace" }), "on_duplicate: replace needs a dedup_key"),
        (json!({ "on_duplicate": "replace", "dedup_key": "" }), "needs a dedup_key"),
        (
            json!({ "on_duplicate": "merge", "dedup_key": "k" }),
            "on_duplicate: \"merge\" is not one of: keep, replace",
        ),
    ];
    for (mut message, words) in bad {
        message["body"] = "bad".into();
        let reply =
            server.post("q/messages", json!({ "messages": [message, { "body": "good" }] })).await;
        is_refused(&reply["results"][0], "invalid", words);
        assert_eq!(server.drain("q").await, ["good"]);
    }
}

#[tokio::test]
async fn selectors_match_the_type() {
    let server = Server::with("").await;
    server
        .send(
            "q",
            json!([{ "body": "1", "type": "a" }, { "body": "2", "type": "b" }, { "body": "3" }]),
        )
        .await;
    assert_eq!(column(&server.get("q/messages?type=b").await["messages"], "body"), json!(["2"]));
    assert_eq!(server.post("q/cancel", json!({ "type": "a" })).await["count"], 1);
    assert_eq!(server.drain("q").await, ["2", "3"]);
}

#[tokio::test]
async fn the_http_sink_sends_the_type_and_goes_by_priority() {
    let (server, receiver) = tokio::join!(Server::with(""), Receiver::accepting());
    let forged = json!({ "doggedly-type": "forged" });
    server.send("q", json!([{ "body": "later" }, { "body": "first", "priority": 1, "type": "order.paid", "headers": forged }])).await;
    server.put("q", json!({ "sink": { "url": receiver.url, "concurrency": 1 } })).await;
    let seen = receiver.gets(2).await;
    assert_eq!(
        (seen[0].text(), seen[0].headers["doggedly-type"].to_str().unwrap()),
        ("first", "order.paid")
    );
    assert!(!seen[1].headers.contains_key("doggedly-type"));
}
