//! An export holds what moves between queues.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

async fn import(server: &Server, export: &str, options: &[&str]) {
    fs::write(server.path("export"), export).unwrap();
    server.cli(&[&["import", "export"], options].concat()).await.ok();
}

#[tokio::test]
async fn subscriptions_transfers_and_their_order_come_through_and_nothing_is_doubled() {
    let (old, new) = tokio::join!(Server::with(""), Server::with(""));
    // The topic's name comes first, so it is imported before its subscribers are.
    old.put("small", json!({ "limits": { "messages": 2 } })).await;
    old.subscribe("a-topic", "small", json!({})).await;
    old.subscribe("a-topic", "wide", json!({ "tags": ["*"] })).await;
    old.send_bodies("a-topic", 0..5).await;
    old.has_left_to_move("a-topic", 3).await;
    old.post("a-topic/pause", json!({})).await;
    old.send_bodies("a-topic", 5..7).await;

    let export = old.cli(&["export"]).await.ok();
    for _ in 0..2 {
        import(&new, &export, &[]).await;
    }
    assert_eq!(new.get("a-topic/subscriptions").await, old.get("a-topic/subscriptions").await);
    new.post("a-topic/resume", json!({})).await;
    new.put("small", json!({})).await;
    new.has_left_to_move("a-topic", 0).await;
    let all: Value = (0..7).map(|number| number.to_string()).collect();
    assert_eq!((new.bodies("small").await, new.bodies("wide").await), (all.clone(), all));
    assert_eq!(new.post("a-topic/erase", json!({ "all": true })).await["count"], 21);
}

#[tokio::test]
async fn a_message_that_moves_from_a_queue_not_yet_read_to_one_that_has_been_is_not_missed() {
    let keep_nothing = "[defaults.'*']\nkeep_done_count = 0";
    let (old, new) = tokio::join!(Server::with(keep_nothing), Server::with(keep_nothing));
    old.subscribe("z-topic", "a-queue", json!({})).await;
    old.post("z-topic/pause", json!({})).await;
    old.send_bodies("z-topic", 0..10).await;
    // The export writes this queue between the two, and stands still while nobody reads its output.
    old.send_bodies("m-ballast", vec!["x".repeat(1 << 20); 3]).await;
    let mut command = old.command(&["export"]);
    let mut export = Process::spawn(command.stdout(std::process::Stdio::piped()));
    let mut output = export.0.stdout.take().unwrap();
    let mut start = vec![0; 1 << 19];
    std::io::Read::read_exact(&mut output, &mut start).unwrap();

    old.post("z-topic/resume", json!({})).await;
    old.has("a-queue", 10, "ready").await;
    let text = String::from_utf8(start).unwrap() + &std::io::read_to_string(output).unwrap();
    assert!(export.exit().await.success());
    import(&new, &text, &[]).await;
    new.has("a-queue", 10, "ready").await;
    assert_eq!(BTreeSet::from_iter(new.drain("a-queue").await).len(), 10);
    // The export has let go of what it had the topic keep.
    assert!(!old.cli(&["export"]).await.ok().contains("\"transfer\""));
}

#[tokio::test]
async fn a_restored_copy_that_starts_paused_posts_nothing_until_it_is_resumed() {
    let (mut old, new, receiver) =
        tokio::join!(Server::with(""), Server::with(""), Receiver::accepting());
    let soon = json!([{ "body": "x", "delay": "1h" }]);
    old.put("hook", json!({ "sink": { "url": receiver.url } })).await;
    old.send("hook", soon).await;
    import(&new, &old.cli(&["export"]).await.ok(), &["--paused"]).await;
    let mut paused = old.serve();
    paused.arg("--paused");
    old.launch(paused).await;
    old.get("hook/messages").await;
    old.start().await;

    for (server, seen) in [(&old, 0), (&new, 1)] {
        server.post("hook/retry", json!({ "all": true })).await;
        let record = &server.get("hook/messages").await["messages"][0];
        assert_eq!((&record["waiting"]["reason"], receiver.seen().len()), (&json!("paused"), seen));
        assert_eq!(server.cli(&["queue", "resume", "*"]).await.ok(), "resumed hook\n");
        receiver.gets(seen + 1).await;
    }
}

#[tokio::test]
async fn an_import_that_stops_halfway_moves_nothing_until_it_is_whole_or_taken_as_partial() {
    let (old, mut whole, partial) =
        tokio::join!(Server::with(""), Server::with(""), Server::with(""));
    old.put("z-queue", json!({ "limits": { "messages": 1 } })).await;
    old.subscribe("a-topic", "z-queue", json!({})).await;
    old.send_bodies("a-topic", 0..3).await;
    old.has_left_to_move("a-topic", 2).await;
    let export = old.cli(&["export"]).await.ok();
    let cut_off = &export[..export.find(r#""queue":"z-queue","item""#).unwrap()];
    for server in [&whole, &partial] {
        fs::write(server.path("export"), cut_off).unwrap();
    }

    whole.cli(&["import", "export"]).await.fails(1, "running it again doubles nothing");
    whole.start().await;
    assert!(whole.cli(&["why", "a-topic"]).await.ok().contains("an import has not ended"));
    import(&whole, &export, &[]).await;
    whole.put("z-queue", json!({})).await;
    whole.has_left_to_move("a-topic", 0).await;
    assert_eq!(whole.bodies("z-queue").await, json!(["0", "1", "2"]));

    partial.cli(&["import", "export", "--partial"]).await.fails(1, "line");
    partial.has_left_to_move("a-topic", 0).await;
    assert_eq!(partial.bodies("z-queue").await, json!(["1", "2"]));
}

#[tokio::test]
async fn an_import_makes_no_topic_its_own_subscriber() {
    let server = Server::with("").await;
    server.subscribe("t", "q", json!({})).await;
    let item = json!({ "subscription": { "queue": "t", "filter": {} } });
    let import = json!({ "export": "edited", "first": 1, "items": [item] });
    server.refuses("POST", "t/import", import, 400, "can't subscribe to itself").await;
    assert_eq!(
        column(&server.get("t/subscriptions").await["subscriptions"], "queue"),
        json!(["q"])
    );
}

#[tokio::test]
async fn what_is_sent_between_two_pages_leaves_no_trace_that_would_keep_it_out_of_an_import() {
    let (old, new) = tokio::join!(Server::with(""), Server::with(""));
    old.put("q", json!({ "dedup_from": "send" })).await;
    old.put("q/schedules/s", json!({ "every": "1s", "missed": "all" })).await;
    let mut page = old.get("q/export").await;
    let keyed = json!({ "messages": [{ "body": "late", "dedup_key": "k" }] });
    old.post("q/messages", keyed.clone()).await;
    let ticks = async |server: &Server| {
        let records = server.get("q/messages").await["messages"].take();
        let times = column(&records, "run_at");
        BTreeSet::from_iter(list(&times).iter().filter_map(|time| time.as_str().map(String::from)))
    };
    let before = ticks(&old).await.len();
    eventually("a tick", async || ticks(&old).await.len() > before).await;
    let fired = ticks(&old).await;

    let mut items = list(&page["items"]).to_vec();
    while let Some(cursor) = page["cursor"].as_str() {
        let mut url = reqwest::Url::parse(&old.url).unwrap();
        url.query_pairs_mut().append_pair("cursor", cursor);
        page = old.get(&format!("q/export?{}", url.query().unwrap())).await;
        items.extend_from_slice(list(&page["items"]));
    }
    new.post("q/import", json!({ "export": "e", "first": 1, "items": items })).await;
    assert_eq!(new.post("q/messages", keyed).await["results"][0]["duplicate"], false);
    eventually("the missed ticks", async || ticks(&new).await.is_superset(&fired)).await;
}
