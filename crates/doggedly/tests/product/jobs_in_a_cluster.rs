//! Background jobs through kills, and on queues that have different owners or change theirs.

use std::time::Duration;

use doggedly_client::Timestamp;
use serde_json::{Value, json};

use crate::harness::*;
use crate::jobs::{done, has_waiting_requests};

const KILLS: u64 = 20;
const EVERY_SECOND: &str = "[queues.q.schedules.s]\nevery = '1s'\nmissed = 'all'";

/// Waits for a tick that is later than the present, and checks that each second up to it has exactly one message.
async fn has_each_tick_once(server: &Server, began: Timestamp) {
    let now = Timestamp::now().as_second();
    let ticks = until("a later tick", async || {
        let (_, page) = server.raw("GET", "q/messages?limit=1000", "").await;
        let page: Value = serde_json::from_str(&page).unwrap();
        let second_of =
            |record: &Value| text(&record["run_at"]).parse::<Timestamp>().unwrap().as_second();
        let ticks: Vec<i64> = page["messages"].as_array()?.iter().map(second_of).collect();
        (ticks.last() > Some(&now)).then_some(ticks)
    })
    .await;
    assert!(ticks[0] <= began.as_second() + 1, "the first tick is missing: {ticks:?}");
    assert_eq!(ticks, Vec::from_iter(ticks[0]..ticks[0] + ticks.len() as i64));
}

/// Sleeps into the next second. Half of the moments are within the few milliseconds in which a tick is being stored.
async fn pass_a_random_part_of_a_second(random: &mut fastrand::Rng) {
    let to_next_tick = 1_000_000 - Timestamp::now().subsec_microsecond() as u64;
    let micros =
        if random.bool() { to_next_tick + random.u64(..4000) } else { random.u64(..700_000) };
    tokio::time::sleep(Duration::from_micros(micros)).await;
}

#[tokio::test]
async fn a_schedule_makes_one_message_for_each_second_through_twenty_kills() {
    let mut random = fastrand::Rng::with_seed(number_from("KILLS_SEED", fastrand::u64(..)));
    let mut server = Server::with(EVERY_SECOND).await;
    let began = Timestamp::now();
    for _ in 0..KILLS {
        pass_a_random_part_of_a_second(&mut random).await;
        server.start().await;
    }
    has_each_tick_once(&server, began).await;
}

#[tokio::test]
async fn and_through_twenty_kills_of_its_owner_and_a_handover() {
    let mut random = fastrand::Rng::with_seed(number_from("KILLS_SEED", fastrand::u64(..)));
    let mut cluster = Nodes::start(2, SHORT_LEASE, "").await;
    let schedule = json!({ "every": "1s", "missed": "all" });
    cluster.nodes[0].put("q/schedules/s", schedule.clone()).await;
    let began = Timestamp::now();
    for kill in 0..KILLS {
        let owner = cluster.owner(0, "q").await;
        pass_a_random_part_of_a_second(&mut random).await;
        cluster.nodes[owner].process = None;
        if kill % 5 == 0 {
            // As a deploy does. It is answered only once the other node has taken over.
            let put = async || {
                cluster.nodes[1 - owner].raw("PUT", "q/schedules/s", schedule.to_string()).await.0
                    == 200
            };
            eventually("a takeover", put).await;
        }
        cluster.nodes[owner].start().await;
    }
    let owner = cluster.owner(0, "q").await;
    cluster.nodes[owner].stop().await;
    has_each_tick_once(&cluster.nodes[1 - owner], began).await;
}

/// For each node, the name of a queue that it owns. Each begins with `prefix`.
async fn a_queue_of_each(cluster: &Nodes, prefix: &str) -> [String; 2] {
    let mut found = [None, None];
    for number in 0.. {
        let name = format!("{prefix}{number}");
        cluster.nodes[0].put(&name, json!({})).await;
        found[cluster.owner(0, &name).await].get_or_insert(name);
        if found.iter().all(Option::is_some) {
            break;
        }
    }
    found.map(Option::unwrap)
}

#[tokio::test]
async fn a_claim_takes_turns_among_queues_of_different_owners_and_leases_only_what_it_returns() {
    let cluster = Nodes::start(2, "10s", "").await;
    let queues = a_queue_of_each(&cluster, "q").await;
    for queue in &queues {
        cluster.nodes[0]
            .send(queue, json!(vec![json!({ "body": "x", "type": "t", "priority": 1 }); 10]))
            .await;
    }
    let mut claim = json!({ "queues": ["q*"], "settle": [] });
    let mut served = Vec::new();
    for turn in 0..6 {
        let reply = cluster.nodes[turn / 3].post("/v1/claim", claim.clone()).await;
        assert_eq!(column(&reply["results"], "state"), json!(vec!["done"; turn.min(1)]));
        assert_eq!(reply["messages"][0]["type"], "t");
        served.push(text(&reply["messages"][0]["queue"]).to_string());
        claim["settle"] = json!([done(&reply["messages"][0])]);
    }
    assert!(served.windows(2).all(|pair| pair[0] != pair[1]), "{served:?}");

    claim["max"] = 6.into();
    cluster.nodes[0].post("/v1/claim", claim).await;
    for queue in &queues {
        let counts = cluster.nodes[1].get(queue).await["counts"].take();
        assert_eq!((&counts["leased"], &counts["done"]), (&json!(3), &json!(3)), "{queue}");
    }
}

#[tokio::test]
async fn a_waiting_claim_finds_work_on_another_node_also_after_that_one_is_killed() {
    let mut cluster = Nodes::start(2, SHORT_LEASE, "").await;
    let [_, remote] = a_queue_of_each(&cluster, "q").await;
    let claim = json!({ "queues": ["q*"], "wait": 60 });
    let [asked, owner] = &mut cluster.nodes[..] else { unreachable!() };

    let send = async {
        has_waiting_requests(asked).await;
        owner.send(&remote, json!([{ "body": "now" }, { "body": "later", "delay": "1h" }])).await
    };
    let (reply, _) = tokio::join!(asked.post("/v1/claim", claim.clone()), send);
    assert_eq!(column(&reply["messages"], "body"), json!(["now"]));

    let kill_and_retry = async {
        has_waiting_requests(asked).await;
        owner.process = None;
        let path = format!("{remote}/retry");
        eventually("a takeover", async || {
            asked.raw("POST", &path, r#"{"all": true}"#).await.0 == 200
        })
        .await;
    };
    let (reply, ()) = tokio::join!(asked.post("/v1/claim", claim), kill_and_retry);
    assert_eq!(column(&reply["messages"], "body"), json!(["later"]));
}

#[tokio::test]
async fn a_waiter_gets_its_result_though_the_queues_owner_is_killed_meanwhile() {
    let mut cluster = Nodes::start(2, SHORT_LEASE, "").await;
    let [_, queue] = a_queue_of_each(&cluster, "q").await;
    let [asked, owner] = &mut cluster.nodes[..] else { unreachable!() };
    let replacing = |body| json!([{ "body": body, "dedup_key": "k", "on_duplicate": "replace" }]);
    let id = asked.send(&queue, replacing("old")).await.remove(0);
    asked.send(&queue, replacing("new")).await;
    let delivery = asked.claim(&queue, json!({ "lease": "1h" })).await[0].take();
    asked
        .post(
            &format!("{queue}/extend"),
            json!({ "receipts": [delivery["receipt"]], "progress": [50] }),
        )
        .await;

    let kill_and_finish = async {
        has_waiting_requests(owner).await;
        owner.process = None;
        let mut report = done(&delivery);
        report["result"] = json!({ "sum": 3 });
        let claim = json!({ "settle": [report] }).to_string();
        let path = format!("{queue}/claim");
        eventually("a takeover", async || asked.raw("POST", &path, claim.clone()).await.0 == 200)
            .await;
    };
    let path = format!("{queue}/messages/{id}?wait=60");
    let (record, ()) = tokio::join!(asked.get(&path), kill_and_finish);
    assert_eq!(
        json!([record["body"], record["progress"], record["result"]]),
        json!(["new", 50, { "sum": 3 }])
    );
}

#[tokio::test]
async fn and_though_the_takeover_takes_longer_than_any_other_request_would_wait() {
    let postgres = Postgres::start().await;
    // How long a request waits for a new owner follows from the lease of the node that has it.
    let mut nodes = [SHORT_LEASE, "1h"].map(|lease| node(&postgres.url(), lease, ""));
    for node in &mut nodes {
        node.start().await;
    }
    let mut cluster = Nodes { nodes: nodes.into(), proxies: Vec::new(), postgres };
    let [_, queue] = a_queue_of_each(&cluster, "q").await;
    let [asked, owner] = &mut cluster.nodes[..] else { unreachable!() };
    let id = asked.send_bodies(&queue, ["x"]).await.remove(0);

    let outlast_and_finish = async {
        has_waiting_requests(owner).await;
        owner.process = None;
        // The first may give up a moment before the waiter's call does.
        for _ in 0..2 {
            assert_eq!(asked.raw("GET", &queue, "").await.0, 503);
        }
        owner.start().await;
        owner.drain(&queue).await;
    };
    let path = format!("{queue}/messages/{id}?wait=60");
    let (record, ()) = tokio::join!(asked.get(&path), outlast_and_finish);
    assert_eq!(record["state"], "done");
}

#[tokio::test]
async fn a_result_that_no_longer_counts_is_gone_from_its_column_too() {
    let cluster = Nodes::start(1, "10s", "[queues.q]\nretry.failed.base = 0").await;
    let server = &cluster.nodes[0];
    let database = connect(&cluster.postgres.url()).await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    let report = async |outcome: &str, result: Option<u8>| {
        let mut report = done(&server.claim("q", json!({})).await[0]);
        report["outcome"] = outcome.into();
        if let Some(result) = result {
            report["result"] = result.into();
        }
        server.post("q/settle", json!({ "results": [report] })).await;
    };
    let with_result = "doggedly.messages WHERE result IS NOT NULL";

    report("done", Some(1)).await;
    rows(&database, with_result, 1).await;
    server.post("q/replay", json!({ "ids": [id] })).await;
    rows(&database, with_result, 0).await;
    report("failed", Some(2)).await;
    rows(&database, with_result, 1).await;
    report("done", None).await;
    rows(&database, with_result, 0).await;
}

#[tokio::test]
async fn a_queue_whose_commit_hangs_costs_the_others_of_a_claim_no_lease() {
    let cluster = Nodes::start(1, "60s", "").await;
    let server = &cluster.nodes[0];
    for queue in ["healthy", "stalled"] {
        server.send_bodies(queue, [queue]).await;
    }
    let database = connect(&cluster.postgres.url()).await;
    sql(&database, "BEGIN; SELECT FROM doggedly.queues WHERE name = 'stalled' FOR UPDATE").await;
    let reply = server.post("/v1/claim", json!({ "queues": ["*"], "max": 2 })).await;
    assert_eq!(column(&reply["messages"], "body"), json!(["healthy"]));

    sql(&database, "COMMIT").await;
    let handed_back = server.claim("stalled", json!({ "wait": 20 })).await;
    assert_eq!(column(&handed_back, "failures"), json!([0]));
}

#[tokio::test]
async fn a_frozen_owner_keeps_a_claim_from_no_other_queue() {
    let cluster = Nodes::start(2, "60s", "auto_create = false").await;
    let queues = a_queue_of_each(&cluster, "q").await;
    cluster.nodes[0].send(&queues[0], json!([{ "body": "soon", "delay": "2s" }])).await;
    cluster.nodes[1].signal(rustix::process::Signal::STOP);
    let reply = cluster.nodes[0].post("/v1/claim", json!({ "queues": queues, "wait": 30 })).await;
    assert_eq!(column(&reply["messages"], "body"), json!(["soon"]));
}
