//! Copies and follow-ups arrive once and in order by key, through kills and changes of owner.
//!
//! `KILLS_SEED` repeats the choices, and `TOPIC_KILLS` sets their number.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use doggedly_client::{Claim, Client, FollowUp, Message, Outcome, Page, Report, Search, Selection};
use fastrand::Rng;
use serde_json::json;

use crate::harness::*;

const KEYS: u64 = 7;
/// The sender keeps at most so many messages ahead of each kill, so that the test's length doesn't depend on speed.
const MESSAGES_PER_KILL: u64 = 150;
const CONFIG: &str = "[defaults.'*']\nkeep_done = '1d'\nlease = '1s'\nmax_failures = 'unlimited'\nretry.failed.max = '10ms'";
const EVERYTHING: [&str; 5] = ["all-1", "all-2", "all-3", "full", "paused"];

async fn prepare(server: &Server) {
    server.put("full", json!({ "limits": { "messages": 5 } })).await;
    for queue in EVERYTHING {
        server.subscribe("orders", queue, json!({})).await;
    }
    server.post("paused/pause", json!({})).await;
    server.subscribe("orders", "odd", json!({ "types": ["odd"] })).await;
    server.subscribe("orders", "second-topic", json!({ "lanes": ["key-0"] })).await;
    server.subscribe("second-topic", "far", json!({})).await;
}

fn message(number: u64) -> Message {
    let key = format!("key-{}", number % KEYS);
    let mut message = Message::new(number.to_string());
    message.r#type = Some(if number % 2 == 1 { "odd" } else { "even" }.into());
    message.dedup_key = Some(number.to_string());
    message.lane = Some(key.clone());
    message.order_key = Some(key);
    message
}

async fn send(client: &Client, total: u64, allowed: &Cell<u64>, sent: &Cell<u64>) {
    while sent.get() < total {
        let end = (sent.get() + 5).min(total);
        eventually("the next kill", async || allowed.get() >= end).await;
        let batch: Vec<_> = (sent.get()..end).map(message).collect();
        let is_taken = async || {
            client.queue("orders").send(&batch).await.is_ok_and(|all| all.iter().all(Result::is_ok))
        };
        eventually("a send", is_taken).await;
        sent.set(end);
    }
}

/// Gives each message of `all-1` one follow-up, which keeps its body and its order key.
async fn work(client: &Client, total: u64) {
    let queue = client.queue("all-1");
    let claim = Claim { max: Some(50), wait: Some("100ms".parse().unwrap()), ..Claim::default() };
    while !queue.info().await.is_ok_and(|info| info.counts.done == total) {
        let Ok(deliveries) = queue.claim(&claim).await else {
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        let report = |delivery: &doggedly_client::Delivery| {
            let follow_up =
                Message { order_key: delivery.order_key.clone(), ..Message::new(delivery.bytes()) };
            Report {
                then: Some(vec![FollowUp::new("followed", follow_up)]),
                ..Report::new(&delivery.receipt, Outcome::Done)
            }
        };
        let reports: Vec<_> = deliveries.iter().map(report).collect();
        eventually("a settle", async || queue.settle(&reports).await.is_ok()).await;
    }
}

async fn numbers_in(client: &Client, queue: &str) -> Vec<u64> {
    let mut search = Search::default();
    search.queues = vec![queue.into()];
    search.any_state = true;
    let mut page = Page { cursor: None, limit: Some(1000) };
    let mut numbers = Vec::new();
    loop {
        let found =
            until("a list", async || client.list(&search, &Selection::default(), &page).await.ok())
                .await;
        numbers.extend(
            found
                .messages
                .iter()
                .map(|record| str::from_utf8(record.bytes()).unwrap().parse::<u64>().unwrap()),
        );
        page.cursor = found.cursor;
        if page.cursor.is_none() {
            return numbers;
        }
    }
}

fn by_key(numbers: impl IntoIterator<Item = u64>) -> BTreeMap<u64, Vec<u64>> {
    let mut keys: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for number in numbers {
        keys.entry(number % KEYS).or_default().push(number);
    }
    keys
}

async fn run_with_kills(servers: &mut [Server]) {
    let mut rng = Rng::with_seed(number_from("KILLS_SEED", fastrand::u64(..)));
    let kills = number_from("TOPIC_KILLS", 8);
    let total = kills * MESSAGES_PER_KILL;
    prepare(&servers[0]).await;
    let urls: Vec<_> = servers.iter().map(|server| server.url.as_str()).collect();
    let client = Client::new(&urls.join(",")).unwrap();

    let [allowed, sent] = [Cell::new(0), Cell::new(0)];
    let disturb = async {
        for _ in 0..kills {
            let kill_at = allowed.get() + rng.u64(5..MESSAGES_PER_KILL);
            allowed.set(allowed.get() + MESSAGES_PER_KILL);
            eventually("sends", async || sent.get() >= kill_at).await;
            let server = &mut servers[rng.usize(..servers.len())];
            if rng.u8(..4) == 0 {
                server.stop().await;
            }
            server.start().await;
        }
    };
    tokio::join!(disturb, send(&client, total, &allowed, &sent), work(&client, total));

    let all = || 0..total;
    let mut expected: Vec<(&str, Vec<u64>)> =
        EVERYTHING.map(|queue| (queue, all().collect())).into();
    expected.push(("followed", all().collect()));
    expected.push(("odd", all().filter(|number| number % 2 == 1).collect()));
    expected.push(("far", all().filter(|number| number % KEYS == 0).collect()));
    for (queue, numbers) in &expected {
        if *queue == "full" {
            assert_eq!(numbers_in(&client, queue).await.len(), 5);
            eventually("room", async || client.queue(queue).set_policy(&json!({})).await.is_ok())
                .await;
        }
        eventually(queue, async || numbers_in(&client, queue).await.len() >= numbers.len()).await;
    }
    for source in ["orders", "second-topic", "all-1"] {
        let has_moved_all = async || {
            client.queue(source).info().await.is_ok_and(|info| info.transfers_waiting.is_none())
        };
        eventually("the last transfers", has_moved_all).await;
    }
    for (queue, numbers) in expected {
        assert_eq!(by_key(numbers_in(&client, queue).await), by_key(numbers), "{queue}");
    }
}

#[tokio::test]
async fn on_the_embedded_log() {
    run_with_kills(&mut [Server::with(CONFIG).await]).await;
}

#[tokio::test]
async fn on_three_nodes() {
    let mut cluster = Nodes::start(3, "10s", CONFIG).await;
    run_with_kills(&mut cluster.nodes).await;
}

#[tokio::test]
async fn a_follow_up_that_is_sent_while_its_source_is_being_deleted_is_not_lost() {
    let cluster = Nodes::start(1, "1h", "[queues.full]\nlimits.messages = 1").await;
    let server = &cluster.nodes[0];
    server.send_bodies("full", ["first"]).await;
    server.subscribe("t", "q", json!({})).await;
    server.send_bodies("t", ["x"]).await;
    let mut report = crate::jobs::done(&server.claim("q", json!({ "wait": 60 })).await[0]);
    report["then"] = json!([{ "queue": "full", "body": "second" }]);
    eventually("the copy to be dropped", async || {
        server.get("t").await["transfers_waiting"].is_null()
    })
    .await;

    // The deletion has checked its queue by the time that it waits to end the subscription.
    let (holder, database) =
        (connect(&cluster.postgres.url()).await, connect(&cluster.postgres.url()).await);
    folded(&database).await;
    sql(&holder, "BEGIN; SELECT FROM doggedly.queues WHERE name = 't' FOR UPDATE").await;
    tokio::join!(server.refuses("DELETE", "q", "", 409, "goes on making messages"), async {
        rows(&database, "pg_locks WHERE NOT granted", 1).await;
        server.post("q/settle", json!({ "results": [report] })).await;
        sql(&holder, "COMMIT").await;
    });
    server.post("full/cancel", json!({ "state": "ready" })).await;
    assert_eq!(server.claim("full", json!({ "wait": 60 })).await[0]["body"], "second");
}
