//! A wall clock that is wrong, steps, or differs from the database's.

use std::fs;
use std::time::Duration;

use doggedly_client::Timestamp;
use serde_json::json;

use crate::harness::*;

/// Sets the server's wall clock off by so much, whether it runs already or is yet to be started.
fn set_clock(server: &mut Server, offset: &str) {
    let file = server.path("offset");
    let variables = [
        ("LD_PRELOAD", faketime_library()),
        ("FAKETIME_TIMESTAMP_FILE", file.display().to_string()),
        ("FAKETIME_NO_CACHE", "1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
    ];
    server.variables = variables.map(|(name, value)| (name.into(), value)).into();
    fs::write(server.path("next"), offset).unwrap();
    fs::rename(server.path("next"), file).unwrap();
}

#[tokio::test]
async fn a_step_of_the_wall_clock_changes_no_lease_and_no_backoff() {
    let receiver = Receiver::accepting().await;
    let mut server = Server::new(&format!(
        "[queues.q]\nretry.failed.base = '30m'\n[queues.clock.sink]\nurl = '{}'\nsecrets = ['whsec_eA==']",
        receiver.url
    ));
    set_clock(&mut server, "+0");
    server.start().await;
    server.send_bodies("q", ["leased", "retrying"]).await;
    server
        .settle(
            "q",
            &list(&server.claim("q", json!({ "max": 2, "lease": "30m" })).await)[1..],
            "failed",
        )
        .await;

    for (step, hours) in [(1, "+1h"), (2, "-1h")] {
        server.send("short", json!([{ "body": hours, "delay": "100ms" }])).await;
        set_clock(&mut server, hours);
        let steps_seen = || server.log().matches("the clock has stepped").count();
        eventually("the server to see the step", async || steps_seen() == step).await;
        assert_eq!(
            server.claim("short", json!({ "wait": 60, "lease": "1h" })).await[0]["body"],
            hours
        );
        assert_eq!(
            column(&server.get("q/messages").await["messages"], "state"),
            json!(["leased", "retrying"])
        );
        // A signature's time shows that the server's wall clock did step.
        server.send_bodies("clock", ["x"]).await;
        let signed: i64 = receiver.gets(step).await[step - 1].headers["webhook-timestamp"]
            .to_str()
            .unwrap()
            .parse()
            .unwrap();
        assert!(signed.abs_diff(Timestamp::now().as_second()) > 3000);
    }
}

#[tokio::test]
async fn a_clock_that_was_wrong_at_boot_is_followed_once_it_is_corrected() {
    let mut server = Server::new("[queues.q]\nretry.failed.base = '30m'");
    set_clock(&mut server, "-30d");
    server.start().await;
    server.send_bodies("q", ["leased", "retrying"]).await;
    let held = server.claim("q", json!({ "max": 2, "lease": "30m" })).await;
    server.settle("q", &list(&held)[1..], "failed").await;
    let now = Timestamp::now();
    let later = now + Duration::from_secs(3600);
    server.send("q", json!([{ "body": "due", "run_at": now }, { "body": "later", "run_at": later }, { "body": "delayed", "delay": "1h" }])).await;
    server.send_bodies("waiting", ["thirty days old by the clock, and not by max_age"]).await;
    assert_eq!(server.claim("q", json!({})).await, json!([]));

    set_clock(&mut server, "+0");
    assert_eq!(
        column(&server.claim("q", json!({ "wait": 60, "max": 9, "lease": "1h" })).await, "body"),
        json!(["due"])
    );
    for _ in 0..2 {
        let records = server.get("q/messages").await["messages"].take();
        assert_eq!(
            column(&records, "state"),
            json!(["leased", "retrying", "leased", "scheduled", "scheduled"])
        );
        assert_eq!(server.get("waiting").await["counts"]["ready"], 1);
        server.start().await;
    }
}

#[tokio::test]
async fn an_outboxs_cancel_takes_what_came_before_it_whichever_clock_is_ahead() {
    for offset in ["+1h", "-1h"] {
        let postgres = Postgres::start().await;
        let database = connect(&postgres.url()).await;
        let mut server = Server::new(&format!("[[outboxes]]\nurl = '{}'", postgres.url()));
        set_clock(&mut server, offset);
        server.start().await;
        let send_both_ways = async |server: &Server, when: &str| {
            server.send("q", json!([{ "body": format!("sent {when}"), "tag": "t" }])).await;
            sql(
                &database,
                &format!(
                    "INSERT INTO doggedly.outbox (queue, body, tag) VALUES ('q', 'row {when}', 't')"
                ),
            )
            .await;
            rows(&database, "doggedly.outbox", 0).await;
        };
        send_both_ways(&server, "before").await;
        // The cancel is made now, and committed only after more messages have come and the server has restarted.
        let late = connect(&postgres.url()).await;
        sql(&late, "BEGIN; SELECT doggedly.cancel('q', 't')").await;
        server.start().await;
        send_both_ways(&server, "after").await;
        server.start().await;
        sql(&late, "COMMIT").await;
        rows(&database, "doggedly.outbox_cancels", 0).await;
        let mut spared = server.drain("q").await;
        spared.sort();
        assert_eq!(spared, ["row after", "sent after"], "{offset}");
    }
}

#[tokio::test]
async fn sends_keep_their_order_and_their_delays_through_nodes_whose_clocks_differ() {
    let postgres = Postgres::start().await;
    let mut nodes = [(); 2].map(|()| node(&postgres.url(), "1h", ""));
    // It falls behind by up to a second, before it is set by the database's clock again.
    nodes[1].variables =
        vec![("LD_PRELOAD".into(), faketime_library()), ("FAKETIME".into(), "+0 x0.8".into())];
    for node in &mut nodes {
        node.start().await;
    }
    for queue in (0..10).map(|number| format!("q{number}")) {
        for (body, node) in ["a", "b", "c", "d"].into_iter().zip(nodes.iter().cycle()) {
            node.send_bodies(&queue, [body]).await;
        }
        assert_eq!(nodes[0].drain(&queue).await, ["a", "b", "c", "d"], "{queue}");

        for node in &nodes {
            node.send(&queue, json!([{ "body": "later", "delay": "1h" }])).await;
        }
        let due = column(&nodes[0].get(&format!("{queue}/messages")).await["messages"], "due_at");
        let [first, second] = [0, 1].map(|place| text(&due[place]).parse::<Timestamp>().unwrap());
        assert!(first <= second, "{queue}: {due}");
    }
}

#[tokio::test]
async fn a_message_is_due_in_the_millisecond_that_it_is_dated_in() {
    let server = Server::with("").await;
    // It takes many sends for the clock to pass into the next millisecond in the middle of one.
    for queue in ["a", "b", "c", "d", "e", "f"] {
        for number in 0..500 {
            server.send_bodies(queue, [number]).await;
        }
        let page = server.get(&format!("{queue}/messages?limit=500")).await;
        let messages = page["messages"].as_array().unwrap();
        assert_eq!(messages.len(), 500);
        for message in messages {
            let [due, created] = ["due_at", "created_at"]
                .map(|field| text(&message[field]).parse::<Timestamp>().unwrap());
            assert_eq!(due.as_millisecond(), created.as_millisecond(), "{message}");
        }
    }
}

#[tokio::test]
async fn a_topic_whose_copies_have_long_been_kept_out_needs_a_look() {
    let mut server = Server::with("[queues.full]\nlimits.messages = 1").await;
    server.subscribe("t", "full", json!({})).await;
    server.send_bodies("t", ["enters", "waits"]).await;
    server.has("t", 2, "done").await;
    assert_eq!(server.get("t").await["trouble"], json!(null));
    set_clock(&mut server, "+1h");
    server.start().await;
    assert_eq!(server.get("t").await["trouble"], "transfers_held");
}
