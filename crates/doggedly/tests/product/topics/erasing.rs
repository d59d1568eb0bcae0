//! An erase reaches copies, and messages that are on their way.

use serde_json::{Value, json};

use crate::harness::*;

fn is_on_log() -> bool {
    std::env::var("TEST_STORE").is_err()
}

#[tokio::test]
async fn on_a_topic_it_reaches_every_copy_wherever_that_is_and_nothing_else() {
    let mut server = Server::with("[queues.full]\nlimits.messages = 1").await;
    for (topic, queue) in [("t", "full"), ("t", "former"), ("t", "middle"), ("middle", "far")] {
        server.subscribe(topic, queue, json!({})).await;
    }
    let messages = json!([{ "body": "stays" }, { "body": "by-tag", "tag": "u7" }, { "body": "by-id" }, { "body": "by-key", "dedup_key": "k" }]);
    let ids = server.send("t", messages).await;
    server.has("far", 4, "ready").await;
    server.has_left_to_move("t", 3).await;
    server.has_left_to_move("middle", 0).await;
    server.call("DELETE", "t/subscriptions/former", Value::Null).await;
    server.send("far", json!([{ "body": "its own", "tag": "u7" }])).await;
    server.start().await;

    // The original, a transfer, and three copies.
    assert_eq!(server.post("t/erase", json!({ "tag": "u7", "dry_run": true })).await["count"], 5);
    for selection in
        [json!({ "tag": "u7" }), json!({ "ids": [ids[2]] }), json!({ "dedup_key": "k" })]
    {
        assert_eq!(server.post("t/erase", selection).await["count"], 5);
    }
    assert!(!is_on_log() || !["by-tag", "by-id", "by-key"].iter().any(|body| server.on_disk(body)));
    server.start().await;
    server.has_left_to_move("t", 0).await;
    for queue in ["t", "full", "former", "middle"] {
        assert_eq!(server.bodies(queue).await, json!(["stays"]), "{queue}");
    }
    assert_eq!(server.bodies("far").await, json!(["stays", "its own"]));
}

#[tokio::test]
async fn on_a_subscriber_it_reaches_what_waits_to_enter_and_other_subscribers_still_get_that() {
    let mut server = Server::with("").await;
    for queue in ["hook-a", "other"] {
        server.put(queue, json!({ "limits": { "messages": 1 } })).await;
        server.subscribe("t", queue, json!({})).await;
    }
    server.send("t", json!([{ "body": "1" }, { "body": "2" }, { "body": "3", "tag": "u7" }, { "body": "4" }])).await;
    server.has_left_to_move("t", 6).await;
    assert_eq!(server.cli(&["erase", "hook-*", "--tag", "u7"]).await.ok(), "erased 1 message\n");
    server.cli(&["erase", "hoko-*", "--all"]).await.fails(4, "no queue matches");
    server.start().await;
    for queue in ["hook-a", "other"] {
        server.put(queue, json!({})).await;
    }
    server.has_left_to_move("t", 0).await;
    assert_eq!(server.bodies("hook-a").await, json!(["1", "2", "4"]));
    assert_eq!(server.bodies("other").await, json!(["1", "2", "3", "4"]));
}

#[tokio::test]
async fn a_follow_up_is_erased_on_its_way_and_leaves_no_remains_in_its_source_once_it_has_arrived()
{
    let server = Server::with("[queues.full]\nlimits.messages = 0").await;
    server.send_bodies("q", ["parent"]).await;
    let delivery = server.claim("q", json!({})).await[0].take();
    let then = json!([{ "queue": "full", "body": "waiting-one", "tag": "a" }, { "queue": "next", "body": "arrived-one", "tag": "b" }]);
    server.settle_then("q", &delivery, then).await;
    server.has_left_to_move("q", 1).await;
    assert_eq!(server.post("next/erase", json!({ "tag": "b" })).await["count"], 1);
    assert!(!is_on_log() || (server.on_disk("waiting-one") && !server.on_disk("arrived-one")));
    assert_eq!(server.post("q/erase", json!({ "tag": "a" })).await["count"], 1);
    assert!(!is_on_log() || !server.on_disk("waiting-one"));
    assert_eq!(server.get("q/transfers").await, json!({ "outgoing": [], "incoming": [] }));
}

#[tokio::test]
async fn a_follow_up_on_its_way_outlives_its_parent_and_keeps_its_source_from_being_deleted() {
    let server = Server::with("").await;
    server.put("full", json!({ "limits": { "messages": 0 } })).await;
    let parent = server.send_bodies("q", ["parent"]).await;
    let delivery = server.claim("q", json!({})).await[0].take();
    server.settle_then("q", &delivery, json!([{ "queue": "full", "body": "child" }])).await;
    assert_eq!(server.post("q/erase", json!({ "ids": parent })).await["count"], 1);
    server.refuses("DELETE", "q", "", 409, "on their way to queue").await;

    server.put("full", json!({})).await;
    server.has_left_to_move("q", 0).await;
    server.call("DELETE", "q", Value::Null).await;
    assert_eq!(server.bodies("full").await, json!(["child"]));
}

#[tokio::test]
async fn a_cancel_reaches_what_waits_to_enter() {
    let server = Server::with("").await;
    server.put("full", json!({ "limits": { "messages": 1 } })).await;
    server.subscribe("t", "full", json!({})).await;
    server
        .send(
            "t",
            json!([{ "body": "1", "tag": "x" }, { "body": "2", "tag": "x" }, { "body": "3" }]),
        )
        .await;
    server.has_left_to_move("t", 2).await;
    assert_eq!(server.post("full/cancel", json!({ "tag": "x" })).await["count"], 2);
    server.has_left_to_move("t", 0).await;
    assert_eq!(server.drain("full").await, ["3"]);
}

#[tokio::test]
async fn it_reaches_the_reply_that_a_sinks_last_error_quotes() {
    let receiver =
        Receiver::start(async |seen| reply(422, &[], format!("no such {}", seen.text()))).await;
    let server =
        Server::with(&format!("[queues.q]\nmax_failures = 1\nsink.url = '{}'", receiver.url)).await;
    server.send_bodies("q", ["ada@example.com"]).await;
    server.has("q", 1, "dead").await;
    assert_eq!(server.get("q").await["sink"]["last_error"], "HTTP 422: no such ada@example.com");
    server.post("q/erase", json!({ "all": true })).await;
    assert_eq!(server.get("q").await["sink"]["last_error"], "HTTP 422");
}
