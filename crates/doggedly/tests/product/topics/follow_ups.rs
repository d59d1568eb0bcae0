//! Messages that are sent if and only if a settle ends another.

use doggedly_client::{Client, Message, Verdict, Worker};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn they_are_sent_by_the_settle_that_ends_the_message_and_by_no_other() {
    let mut server = Server::with("[queues.q]\nretry.failed.base = 0").await;
    let id = server.send_bodies("q", ["first"]).await.remove(0);
    let stale = server.claim("q", json!({})).await;
    server.settle("q", list(&stale), "failed").await;
    let delivery = server.claim("q", json!({ "wait": 60 })).await[0].take();

    let then = json!([{ "body": "same" }, { "queue": "other", "body": { "a": 1 }, "delay": "1h" }]);
    let refused = server.settle_then("q", &stale[0], then.clone()).await;
    assert_eq!(refused["error"]["code"], "stale_receipt");
    for _ in 0..2 {
        assert_eq!(server.settle_then("q", &delivery, then.clone()).await["state"], "done");
        server.start().await;
    }
    server.has("other", 1, "scheduled").await;
    server.has("q", 1, "ready").await;
    assert_eq!(server.bodies("q").await, json!(["first", "same"]));
    let records = server.get("other/messages").await["messages"].take();
    assert_eq!(column(&records, "source"), json!([{ "queue": "q", "id": id }]));
}

#[tokio::test]
async fn one_that_is_wrong_refuses_its_entry_alone_and_leaves_the_lease() {
    let config = "auto_create = false\n[queues.q]\n[queues.next]\n[queues.secret]
        [[tokens]]\ntoken = 'only-works-0123456789'\nscopes = ['work']
        [[tokens]]\ntoken = 'also-sends-0123456789'\nscopes = ['work', 'send', 'read']\nqueues = ['q', 'next', 'missing']";
    let mut server = Server::with(config).await;
    server.token = Some("also-sends-0123456789".into());
    server.send_bodies("q", ["a", "b"]).await;
    let deliveries = server.claim("q", json!({ "max": 2 })).await;
    let sound = json!({ "queue": "next", "body": "sound" });
    for (wrong, code, words) in [
        (json!({ "body": "x", "priority": 11 }), "invalid", "then[1].priority"),
        (json!({ "queue": "next" }), "invalid", "then[1].body"),
        (json!({ "body": "x", "colour": 1 }), "invalid", "then[1].colour"),
        (json!({ "body": "x".repeat(2 << 20) }), "too_large", "max_body"),
        (json!({ "body": "x", "queue": "secret" }), "forbidden", "not for queue \"secret\""),
        (json!({ "body": "x", "queue": "missing" }), "not_found", "then[1].queue"),
    ] {
        let error =
            server.settle_then("q", &deliveries[0], json!([sound, wrong])).await["error"].take();
        assert!(error["code"] == code && text(&error["message"]).contains(words), "{error}");
    }
    let too_many = server.settle_then("q", &deliveries[0], json!(vec![&sound; 1001])).await;
    assert_eq!(too_many["error"]["code"], "too_large");
    server.token = Some("only-works-0123456789".into());
    assert_eq!(
        server.settle_then("q", &deliveries[0], json!([sound])).await["error"]["code"],
        "forbidden"
    );

    server.token = Some("also-sends-0123456789".into());
    let report = |place: usize, outcome| json!({ "queue": "q", "receipt": deliveries[place]["receipt"], "outcome": outcome, "then": [sound] });
    let claim = json!({ "queues": ["next"], "wait": 60, "settle": [report(0, "failed"), report(1, "done")] });
    let reply = server.post("/v1/claim", claim).await;
    assert_eq!(column(&reply["results"], "error/code"), json!(["invalid", null]));
    assert_eq!(server.record("q", text(&deliveries[0]["id"])).await["state"], "leased");
    eventually("the one follow-up", async || server.bodies("next").await == json!(["sound"])).await;
}

#[tokio::test]
async fn a_thousand_keep_their_order_and_their_dedup_keys_count() {
    let server = Server::with("").await;
    server.send_bodies("q", ["parent"]).await;
    let delivery = server.claim("q", json!({})).await[0].take();
    let follow_up = |number: usize| json!({ "queue": "next", "body": number.to_string(), "dedup_key": (number % 900).to_string() });
    server.settle_then("q", &delivery, (0..1000).map(follow_up).collect()).await;
    server.has_left_to_move("q", 0).await;
    assert_eq!(
        server.drain("next").await,
        (0..900).map(|number| number.to_string()).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn the_rust_worker_sends_a_chain_of_them() {
    let server = Server::with("").await;
    server.send_bodies("q", ["x"]).await;
    let queue = Client::new(&server.url).unwrap().queue("q");
    let is_long_enough = server.has("q", 5, "done");
    let work = Worker::new(queue).run(is_long_enough, async |delivery| match delivery.bytes() {
        b"xxxxx" => Verdict::done(),
        body => Verdict::done().then("q", Message::new([body, b"x"].concat())),
    });
    work.await.unwrap();
    assert_eq!(server.bodies("q").await, json!(["x", "xx", "xxx", "xxxx", "xxxxx"]));
}
