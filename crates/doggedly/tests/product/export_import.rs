//! Export and import.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

const JSON: &str = r#"{"n":9007199254740993,"p":1.10,"z":1,"a":2,
"a":3}"#;
const STATES: [&str; 9] = [
    "leased",
    "retrying",
    "accepted",
    "dead",
    "done",
    "cancelled",
    "scheduled",
    "blocked",
    "ready",
];

/// A message in each state, and a dedup key whose message is gone. Nothing in it ends for a century.
async fn fill(server: &Server) {
    let century = "36500d";
    let backoff = json!({ "base": century, "max": century });
    server.put("q", json!({ "max_age": "forever", "keep_done": century, "keep_done_count": 2, "dedup_window": century, "retry": { "failed": backoff }, "resend": { "interval": century } })).await;
    server.send("q", json!([{ "body": "gone", "dedup_key": "gone" }])).await;
    server.drain("q").await;
    server
        .raw(
            "POST",
            "q/messages",
            format!(r#"{{"messages": [{{"body": {JSON}, "order_key": "o"}}]}}"#),
        )
        .await;
    let rest = json!([
        { "body_base64": "AP8=", "headers": { "x-a": "1" }, "lane": "l", "weight": 2, "size": 9 }, { "body": "accepted\0" }, { "body": "dead" },
        { "body": "done" }, { "body": "cancelled", "tag": "t", "delay": century }, { "body": "scheduled", "delay": century }, { "body": "blocked", "order_key": "o" },
    ]);
    server.send("q", rest).await;
    let claimed = server.claim("q", json!({ "max": 5, "worker": "w", "lease": "12h" })).await;
    for delivery in list(&claimed).iter().filter(|delivery| delivery["order_key"].is_null()) {
        let outcomes = [("accepted\0", "accepted"), ("dead", "rejected"), ("done", "done")];
        let outcome = outcomes
            .into_iter()
            .find(|(body, _)| delivery["body"] == *body)
            .map_or("failed", |(_, outcome)| outcome);
        server.post("q/settle", json!({ "results": [{ "receipt": delivery["receipt"], "outcome": outcome, "error": "why" }] })).await;
    }
    server.post("q/cancel", json!({ "tag": "t" })).await;
    server.send_bodies("q", ["ready"]).await;
    server
        .put(
            "pushed",
            json!({ "sink": { "url": "http://127.0.0.1:1/", "secrets": ["whsec_eA=="] } }),
        )
        .await;
    server.post("pushed/pause", json!({})).await;
}

/// As text, since reading JSON would change a body's digits.
async fn contents(server: &Server) -> Vec<String> {
    let queues = server.get("/v1/queues").await["queues"].take();
    let mut found = ["name", "policy", "paused", "counts", "in_flight"]
        .map(|field| column(&queues, field).to_string())
        .to_vec();
    for state in STATES {
        found.push(server.raw("GET", &format!("q/messages?state={state}"), "").await.1);
    }
    found
}

async fn import(server: &Server, export: &str) -> Ran {
    fs::write(server.path("export"), export).unwrap();
    server.cli(&["import", "export"]).await
}

#[tokio::test]
async fn everything_moves_from_the_log_to_postgresql_and_back() {
    let (first, cluster, last) =
        tokio::join!(Server::with(""), Nodes::start(2, "10s", ""), Server::with(""));
    fill(&first).await;
    let before = contents(&first).await;
    assert!(
        STATES.iter().all(|state| before[3].contains(&format!("\"{state}\":1"))),
        "{}",
        before[3]
    );
    for (from, to) in [(&first, &cluster.nodes[0]), (&cluster.nodes[1], &last)] {
        let export = from.cli(&["export"]).await.ok();
        assert!(export.contains("whsec_eA=="));
        assert_eq!(import(to, &export).await.ok(), "added 9 messages\n");
        assert_eq!(contents(to).await, before);
    }
    assert!(before.concat().contains(JSON));
    let again =
        last.post("q/messages", json!({ "messages": [{ "body": "", "dedup_key": "gone" }] })).await;
    assert_eq!(again["results"][0]["duplicate"], true);
}

#[tokio::test]
async fn a_resumed_or_repeated_import_doubles_nothing_and_brings_nothing_back() {
    let (from, to) = tokio::join!(Server::with(""), Server::with(""));
    from.put("q", json!({ "keep_done_count": 0 })).await;
    for thousand in 0..3 {
        from.send_bodies("q", thousand * 1000..(thousand + 1) * 1000).await;
    }
    let export = from.cli(&["export"]).await.ok();
    let lines: Vec<_> = export.lines().collect();
    import(&to, &lines[..1502].join("\n")).await.fails(1, "cut off after line 1502");
    assert_eq!(to.drain("q").await.len(), 1500);
    assert_eq!(
        import(&to, &format!("\u{feff}{}\r\n\r\n", lines.join("\r\n"))).await.ok(),
        "added 1500 messages\n"
    );
    assert_eq!(import(&to, &export).await.ok(), "added 0 messages\n");
    assert_eq!(
        to.drain("q").await,
        (1500..3000).map(|number| number.to_string()).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_damaged_export_is_reported_with_its_line() {
    let (from, to) = tokio::join!(Server::with(""), Server::with(""));
    from.send_bodies("q", ["first", "second", "third"]).await;
    let export = from.cli(&["export"]).await.ok();
    let without_a_line: Vec<_> = export.lines().filter(|line| !line.contains("second")).collect();
    for (damaged, words) in [
        (export.replace("second", "sec0nd"), "line 4 is damaged"),
        (export[..export.find("second").unwrap()].into(), "line 4 is damaged or cut off"),
        (without_a_line.join("\n"), "line 4 has item 4, where item 3 should be"),
        (
            export.replace("\"doggedly_export\":2", "\"doggedly_export\":1000"),
            "run a newer doggedly",
        ),
        ("hello".into(), "line 1 is not the start of an export"),
    ] {
        import(&to, &damaged).await.fails(1, words);
    }
    assert_eq!(to.drain("q").await, ["first"]);
}

/// The fixtures are what [`fill`] left, but for the lease, which has ended since or will.
async fn assert_filled(server: &Server) {
    let queue = server.get("q").await;
    for state in ["retrying", "accepted", "dead", "done", "cancelled", "scheduled", "blocked"] {
        assert_eq!(queue["counts"][state], 1, "{state}");
    }
    assert!(server.raw("GET", "q/messages", "").await.1.contains(JSON));
    let retrying: Value = server.get("q/messages?lane=l").await["messages"][0].take();
    let fields = ["body_base64", "headers/x-a", "weight", "size", "last_error", "history/0/worker"];
    assert_eq!(
        json!(fields.map(|field| retrying.pointer(&format!("/{field}")))),
        json!(["AP8=", "1", 2, 9, "why", "w"])
    );
    let again = server
        .post("q/messages", json!({ "messages": [{ "body": "", "dedup_key": "gone" }] }))
        .await;
    assert_eq!(
        (&again["results"][0]["duplicate"], &server.get("pushed").await["paused"]),
        (&json!(true), &json!(true))
    );
}

#[tokio::test]
async fn an_export_and_a_database_of_each_released_version_open_whole() {
    let server = Server::with("").await;
    import(&server, include_str!("../fixtures/export-1.jsonl")).await.ok();
    assert_filled(&server).await;

    let postgres = Postgres::start().await;
    sql(&connect(&postgres.url()).await, include_str!("../fixtures/store-1.sql")).await;
    let mut server = node(&postgres.url(), "10s", "");
    server.start().await;
    assert_filled(&server).await;
    server.send_bodies("new", ["x"]).await;
    assert_eq!(server.drain("new").await, ["x"]);
}

#[tokio::test]
async fn an_import_keeps_the_policy_and_the_pause_that_a_queue_has() {
    let (source, target) = tokio::join!(Server::with(""), Server::with(""));
    source.put("q", json!({ "lease": "1m" })).await;
    target.put("q", json!({ "lease": "7m" })).await;
    target.post("q/pause", json!({})).await;
    import(&target, &source.cli(&["export"]).await.ok()).await.ok();
    let queue = target.get("q").await;
    assert_eq!((&queue["policy"], &queue["paused"]), (&json!({ "lease": "7m" }), &json!(true)));
}
