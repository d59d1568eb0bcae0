//! Subscriptions, and the copies that they get.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn a_copy_has_its_originals_fields_and_its_own_life() {
    let mut server = Server::with("").await;
    let made = server.subscribe("orders", "mail", json!({ "types": ["order.*"] })).await;
    assert_eq!(made, json!({ "queue": "mail", "from_config": false, "types": ["order.*"] }));
    server.subscribe("orders", "search", json!({ "lanes": ["acme"] })).await;
    server.start().await;

    let shared = json!({
        "body": { "paid": 7 }, "headers": { "x-a": "b" }, "type": "order.paid", "lane": "acme", "order_key": "o",
        "tag": "t", "priority": 3, "weight": 2, "size": 99, "expires_at": "2100-01-01T00:00:00Z",
    });
    let mut original = shared.clone();
    original["dedup_key"] = "d".into();
    original["max_failures"] = 1.into();
    let ids = server.send("orders", json!([original, original, { "body": "for nobody" }])).await;
    for queue in ["mail", "search"] {
        let copy = server.claim(queue, json!({ "wait": 60, "max": 9 })).await[0].take();
        for (field, value) in shared.as_object().unwrap() {
            assert_eq!(&copy[field], value, "{field}");
        }
        assert_eq!(copy["source"], json!({ "queue": "orders", "id": ids[0] }));
        assert!(
            copy["id"] != ids[0] && copy["dedup_key"].is_null() && copy["max_failures"].is_null()
        );
    }
    server.has_left_to_move("orders", 0).await;
    assert_eq!(server.get("orders").await["counts"]["done"], 2);
    assert_eq!(server.metric("unrouted_total{queue=\"orders\"}").await, Some(1.0));
    server.refuses("POST", "orders/claim", "{}", 409, "is a topic").await;
}

#[tokio::test]
async fn what_is_sent_after_a_subscription_reaches_it_and_what_is_sent_after_its_end_does_not() {
    let server = Server::with("").await;
    for round in 0..20 {
        server.subscribe("t", "q", json!({})).await;
        server.send_bodies("t", [round]).await;
        server.has("q", round + 1, "ready").await;
        server.call("DELETE", "t/subscriptions/q", Value::Null).await;
        server.send_bodies("t", ["late"]).await;
        server.has_left_to_move("t", 0).await;
    }
    assert_eq!(server.drain("q").await, (0..20).map(|round| round.to_string()).collect::<Vec<_>>());
    server.refuses("GET", "t/subscriptions/q", "", 404, "no subscription").await;
    assert_eq!(server.get("t/subscriptions").await, json!({ "subscriptions": [] }));
}

#[tokio::test]
async fn a_full_subscriber_holds_up_no_other_says_so_and_gets_all_in_order_once_it_has_room() {
    let mut server = Server::with("[queues.small]\nlimits.messages = 2").await;
    for queue in ["small", "wide"] {
        server.subscribe("t", queue, json!({})).await;
    }
    server.send_bodies("t", 0..50).await;
    server.has("wide", 50, "ready").await;
    server.has_left_to_move("t", 48).await;
    server.start().await;
    for queue in ["t", "small"] {
        let told = async || server.cli(&["why", queue]).await.ok();
        eventually("why", async || told().await.contains("can't go on: the queue is full")).await;
        assert!(told().await.contains("48 messages to move from t to small"));
    }
    assert_eq!(server.metric("transfers_waiting{queue=\"t\"}").await, Some(48.0));

    let mut bodies = Vec::new();
    eventually("all copies", async || {
        bodies.extend(server.drain("small").await);
        bodies.len() >= 50
    })
    .await;
    assert_eq!(bodies, (0..50).map(|number| number.to_string()).collect::<Vec<_>>());
    assert_eq!(server.drain("wide").await, bodies);
}

#[tokio::test]
async fn what_has_waited_for_its_topics_max_age_is_dead_in_the_full_queue_and_can_be_replayed() {
    let server = Server::with("[queues.small]\nlimits.messages = 1").await;
    server.subscribe("t", "small", json!({})).await;
    server.send_bodies("t", ["first", "second"]).await;
    server.has_left_to_move("t", 1).await;
    server.call("PATCH", "t", json!({ "max_age": "1ms" })).await;
    server.has("small", 1, "dead").await;
    assert_eq!(
        server.get("small/messages?state=dead").await["messages"][0]["dead_reason"],
        "queue_full"
    );
    server.post("small/replay", json!({ "all": true })).await;
    assert_eq!(server.drain("small").await, ["first", "second"]);
}

#[tokio::test]
async fn a_circle_of_topics_ends_in_one_dead_message() {
    let server = Server::with("").await;
    server.subscribe("a", "b", json!({})).await;
    server.subscribe("b", "a", json!({})).await;
    server.send_bodies("a", ["x"]).await;
    server.has("a", 1, "dead").await;
    assert_eq!(server.get("a/messages").await["messages"][0]["dead_reason"], "loop");
    assert!(server.cli(&["why", "a"]).await.ok().contains("circle of subscriptions"));
}

#[tokio::test]
async fn deleting_a_queue_ends_its_subscription_and_drops_what_was_on_its_way() {
    let mut server = Server::with("").await;
    server.put("gone", json!({ "limits": { "messages": 1 } })).await;
    server.put("stays", json!({ "limits": { "messages": 1 } })).await;
    for queue in ["gone", "stays"] {
        server.subscribe("t", queue, json!({})).await;
    }
    server.send_bodies("t", 0..3).await;
    server.has_left_to_move("t", 4).await;
    server.call("DELETE", "gone", Value::Null).await;
    server.start().await;
    server.send_bodies("t", [3]).await;
    server.put("stays", json!({})).await;
    server.has("stays", 4, "ready").await;
    server.has_left_to_move("t", 0).await;
    assert_eq!(
        column(&server.get("t/subscriptions").await["subscriptions"], "queue"),
        json!(["stays"])
    );
    server.refuses("GET", "gone", "", 404, "no queue").await;

    // A topic that is made again counts from the start, and its copies are not taken for repeats.
    server.call("DELETE", "t", Value::Null).await;
    server.subscribe("t", "stays", json!({})).await;
    server.send_bodies("t", [4]).await;
    server.has("stays", 5, "ready").await;
}

#[tokio::test]
async fn the_config_file_sets_subscriptions_that_the_api_may_add_to_and_not_change() {
    let topic = "[defaults.'*'.sink]\ntimeout = '3s'\n[queues.t.sink]\ntype = 'Topic'\n";
    let server = Server::with(&format!(
        "{topic}[queues.t.subscriptions.a]\n[queues.t.subscriptions.b]\ntags = ['x']"
    ))
    .await;
    assert_eq!(server.get("a").await["counts"]["ready"], 0);
    server.subscribe("t", "c", json!({})).await;
    for (method, path) in
        [("PUT", "t/subscriptions/a"), ("DELETE", "t/subscriptions/a"), ("DELETE", "a")]
    {
        server.refuses(method, path, "", 409, "config file").await;
    }
    let page = server.get("t/subscriptions?limit=2").await;
    assert_eq!(
        (column(&page["subscriptions"], "from_config"), &page["cursor"]),
        (json!([true, true]), &json!("b"))
    );

    server.configure(&format!("{topic}[queues.t.subscriptions.b]"));
    server.signal(Signal::HUP);
    server.logs("reloaded").await;
    server.send_bodies("t", ["x"]).await;
    server.has_left_to_move("t", 0).await;
    for (queue, bodies) in [("a", json!([])), ("b", json!(["x"])), ("c", json!(["x"]))] {
        assert_eq!(server.bodies(queue).await, bodies);
    }
}

#[tokio::test]
async fn a_wrong_subscription_is_refused_with_its_cause_and_creates_nothing() {
    let server =
        Server::with("[defaults.'hook-*'.sink]\nurl = 'http://127.0.0.1:9'\n[queues.fixed]").await;
    for (path, filter, status, words) in [
        ("t/subscriptions/q", r#"{"types": "order.*"}"#, 400, "types: "),
        ("t/subscriptions/q", r#"{"types": []}"#, 400, "types: give at least one"),
        ("t/subscriptions/q", r#"{"type": ["a"]}"#, 400, "unknown field `type`"),
        (
            "t/subscriptions/q",
            r#"{"headers": {"a b": "c"}}"#,
            400,
            "not the name of an HTTP header",
        ),
        ("t/subscriptions/t", "{}", 400, "itself"),
        ("t/subscriptions/a%20b", "{}", 400, "not a queue name"),
        ("hook-1/subscriptions/q", "{}", 409, "another sink"),
        ("fixed/subscriptions/q", "{}", 409, "config file"),
        (
            "t",
            r#"{"sink": {"type": "topic", "url": "http://127.0.0.1:9"}}"#,
            400,
            "sink.url: a topic's sink has no",
        ),
        ("t", r#"{"subscriptions": {"q": {}}}"#, 400, "no part of a policy"),
    ] {
        server.refuses("PUT", path, filter, status, words).await;
    }
    assert_eq!(column(&server.get("/v1/queues").await["queues"], "name"), json!(["fixed"]));

    server.subscribe("t", "q", json!({})).await;
    server.refuses("PUT", "t", r#"{"max_age": "1d"}"#, 409, "topic with subscriptions").await;
    server.put("t", server.get("t").await["effective_policy"].take()).await;

    for (config, words) in [
        ("[queues.t.subscriptions.q]", "queues.t.subscriptions: only a topic"),
        (
            "[queues.t]\nsink.type = 'topic'\nsubscriptions.q.lanes = 'a'",
            "queues.t.subscriptions.q.lanes",
        ),
        ("[queues.t]\nsink.type = 'topic'\nsubscriptions = ['q']", "each is a table of its own"),
    ] {
        Server::new(config).cli(&["check", "--config", "doggedly.toml"]).await.fails(1, words);
    }
}

#[tokio::test]
async fn one_command_sets_an_endpoint_up() {
    let (server, receiver) = tokio::join!(Server::with(""), Receiver::accepting());
    let subscribe = [
        "subscribe",
        "orders",
        "hook-acme",
        "--lanes",
        "acme",
        "--types",
        "order.*,refund",
        "--http",
        &receiver.url,
    ];
    let said = server.cli(&subscribe).await.ok();
    assert_eq!(said, "hook-acme gets from orders: type order.* or refund, and lane acme\n");
    server.cli(&["send", "orders", "no", "--lane", "other", "--type", "refund"]).await.ok();
    server.cli(&["send", "orders", "yes", "--lane", "acme", "--type", "refund"]).await.ok();
    assert_eq!(receiver.gets(1).await[0].text(), "yes");
    assert!(server.cli(&["subscriptions", "orders"]).await.ok().contains("hook-acme"));
    assert!(server.cli(&["queues"]).await.ok().contains("topic"));
    server.cli(&["unsubscribe", "orders", "hook-acme"]).await.ok();
    server.cli(&["unsubscribe", "orders", "hook-acme"]).await.fails(4, "no subscription");
}

#[tokio::test]
async fn the_command_widens_no_filter_unasked_and_a_refusal_leaves_all_as_it_was() {
    let server = Server::with("").await;
    let subscribe = async |words: &str| server.cli(&Vec::from_iter(words.split('|'))).await;
    subscribe("subscribe|t|hook|--lanes|a, b").await.ok();
    let narrow = "hook gets from t: lane a or b\n";
    assert_eq!(subscribe("subscribe|t|hook|--http|http://127.0.0.1:9/old").await.ok(), narrow);
    subscribe("subscribe|t|hook|--all|--http|ftp://127.0.0.1").await.fails(1, "sink");
    subscribe("subscribe|t|other|--http|ftp://127.0.0.1").await.fails(1, "sink");
    assert_eq!(
        column(&server.get("t/subscriptions").await["subscriptions"], "lanes"),
        json!([["a", "b"]])
    );

    // A queue of jobs doesn't become a topic, which would end them.
    server.send_bodies("jobs", ["work"]).await;
    subscribe("subscribe|jobs|hook|--http|http://127.0.0.1:9/new")
        .await
        .fails(1, "has live messages");
    assert_eq!(server.drain("jobs").await, ["work"]);
    assert_eq!(server.get("hook").await["policy"]["sink"]["url"], "http://127.0.0.1:9/old");
    assert_eq!(subscribe("subscribe|t|hook|--all").await.ok(), "hook gets from t: everything\n");
}

#[tokio::test]
async fn the_backlog_of_a_topic_still_reaches_a_subscriber_that_leaves() {
    let server = Server::with("").await;
    server.subscribe("t", "leaves", json!({})).await;
    // With one order key, each takes a commit of its own.
    server.send("t", vec![json!({ "body": "x", "order_key": "k" }); 50].into()).await;
    server.call("DELETE", "t/subscriptions/leaves", Value::Null).await;
    server.has("t", 50, "done").await;
    server.has_left_to_move("t", 0).await;
    assert_eq!(server.get("leaves").await["counts"]["blocked"], 49);
}

#[tokio::test]
async fn a_topic_that_was_killed_while_it_copied_waits_for_no_lease() {
    let mut server = Server::with("").await;
    server.subscribe("t", "q", json!({})).await;
    server.send("t", vec![json!({ "body": "x", "order_key": "k" }); 300].into()).await;
    server.start().await;
    server.has("t", 300, "done").await;
    let outcomes = server.get("t").await["outcomes"].take();
    assert_eq!(outcomes["lease_expired"].as_u64().unwrap_or(0), 0, "{outcomes}");
}
