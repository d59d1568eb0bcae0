//! No queue's work is paid for by another.

use std::collections::BTreeSet;
use std::time::Instant;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn a_healthy_sink_goes_past_those_that_hang_and_why_names_the_limit_that_holds_the_others() {
    let hanging = Receiver::start(async |_| std::future::pending().await).await;
    let healthy = Receiver::accepting().await;
    let server = Server::with(&format!(
        "sinks.max_connections = 400\n[defaults.'hangs-*'.sink]\nurl = '{}'\ntimeout = '1h'\n[queues.healthy.sink]\nurl = '{}'",
        hanging.url, healthy.url
    ))
    .await;
    let names: Vec<String> = (0..420).map(|number| format!("hangs-{number}")).collect();
    // Those that hang use up the trials within 10 s. So the queues are made first, which is what takes time.
    for some in names.chunks(60) {
        join_all(some.iter().map(|name| server.put(name, json!({})))).await;
    }
    for some in names.chunks(60) {
        join_all(some.iter().map(|name| server.send_bodies(name, ["x"]))).await;
    }
    hanging.gets(300).await;

    server.send_bodies("healthy", 0..341).await;
    server.has("healthy", 341, "done").await;
    assert!(hanging.seen().len() <= 350);

    let queues = server.get("/v1/queues?limit=1000&brief=true").await["queues"].take();
    let held =
        text(&list(&queues).iter().find(|queue| queue["counts"]["ready"] == 1).unwrap()["name"]);
    let why = server.cli(&["why", held]).await.ok();
    assert!(why.contains("raise sinks.max_connections"), "{why}");
}

#[tokio::test]
async fn a_queue_that_loads_takes_sends_and_holds_up_no_list_no_scrape_and_no_other_queue() {
    let mut cluster = Nodes::start(1, "1h", "").await;
    let keyed = |body| json!({ "body": body, "order_key": "k" });
    let mut ids =
        cluster.nodes[0].send("q", json!([keyed("1"), { "body": "d", "dedup_key": "d" }])).await;
    cluster.nodes[0].stop().await;
    // A load reads the notes last, and a send of plain messages writes none.
    let database = connect(&cluster.postgres.url()).await;
    sql(&database, "BEGIN; LOCK doggedly.notes").await;
    cluster.nodes[0].start().await;
    let server = &cluster.nodes[0];

    let repeat =
        server.post("q/messages", json!({ "messages": [{ "body": "d", "dedup_key": "d" }] }));
    let (repeat, ()) = tokio::join!(repeat, async {
        ids.extend(server.send("q", json!([keyed("2"), { "body": "plain" }])).await);
        ids.extend(server.send("q", json!([keyed("3")])).await);
        rows(&database, "doggedly.messages", 5).await;
        assert_eq!(server.get("/v1/queues").await["queues"][0]["loading"], true);
        assert_eq!(server.metric("queues_loading").await, Some(1.0));
        server.send_bodies("other", ["x"]).await;
        sql(&database, "COMMIT").await;
    });
    assert_eq!(
        (&repeat["results"][0]["id"], &repeat["results"][0]["duplicate"]),
        (&json!(ids[1]), &json!(true))
    );
    assert_eq!(column(&server.get("q/messages").await["messages"], "id"), json!(ids));
    assert_eq!(server.metric(r#"enqueued_total{queue="q"}"#).await, Some(3.0));
    assert_eq!(server.drain("q").await, ["1", "d", "plain", "2", "3"]);
}

#[tokio::test]
async fn a_change_of_policy_places_every_message_of_a_large_queue_anew() {
    let server = Server::with("").await;
    for batch in 0..3 {
        let keyed =
            |number| json!({ "body": "x", "order_key": format!("{batch}-{}", number % 10) });
        server.send("q", (0..1000).map(keyed).collect()).await;
    }
    server.settle("q", list(&server.claim("q", json!({ "max": 100 })).await), "rejected").await;
    for (on_dead, ready) in [("continue", 30), ("block", 0)] {
        let counts = server.put("q", json!({ "on_dead": on_dead })).await["counts"].take();
        assert_eq!((&counts["ready"], &counts["blocked"]), (&json!(ready), &json!(2970 - ready)));
    }
}

#[tokio::test]
async fn idle_polls_cost_the_database_the_same_however_many_there_are() {
    let cluster = Nodes::start(2, "10s", "").await;
    for number in 0..10 {
        cluster.nodes[0].put(&format!("exists-{number}"), json!({})).await;
    }
    let poll = async |number: usize| {
        let queue = if number.is_multiple_of(2) {
            format!("exists-{}", number % 10)
        } else {
            format!("missing-{number}")
        };
        for wait in [0, 1, 0, 1] {
            cluster.nodes[number / 2 % 2].claim(&queue, json!({ "wait": wait })).await;
        }
    };
    join_all((0..100).map(poll)).await;

    let transactions = || cluster.proxies.iter().map(|proxy| proxy.transactions()).sum::<u64>();
    let (before, began) = (transactions(), Instant::now());
    join_all((0..100).map(poll)).await;
    let allowed = 20.0 * (began.elapsed().as_secs_f64() + 1.0);
    assert!(
        ((transactions() - before) as f64) < allowed,
        "{} of {allowed}",
        transactions() - before
    );
}

#[tokio::test]
async fn a_node_that_joins_is_given_small_queues_and_none_that_would_be_long_out_of_service() {
    let postgres = Postgres::start().await;
    let database = connect(&postgres.url()).await;
    let mut nodes = [(); 2].map(|()| node(&postgres.url(), "10s", ""));
    nodes[0].start().await;
    // Nodes are numbered as they join, so these are names that the second will be preferred for.
    let of_second = "SELECT name FROM generate_series(1, 100) n, concat('q', n) name WHERE md5(name || ' 2') < md5(name || ' 1') LIMIT 11";
    let names: Vec<String> =
        database.query(of_second, &[]).await.unwrap().iter().map(|row| row.get(0)).collect();
    for name in &names {
        nodes[0].send_bodies(name, ["x"]).await;
    }
    for _ in 0..50 {
        nodes[0].send_bodies(&names[0], 0..1000).await;
    }

    nodes[1].start().await;
    rows(&database, "doggedly.queues WHERE owner = 2", 10).await;
    // By the time that it hands over a queue which came later, the first node has had another look at all.
    sql(&database, "INSERT INTO doggedly.queues (name, owner) SELECT name, 1 FROM generate_series(1, 100) n, concat('z', n) name WHERE doggedly.preferred_owner(name) = 2 LIMIT 1").await;
    rows(&database, "doggedly.queues WHERE owner = 2", 11).await;
    let kept: BTreeSet<String> = database
        .query("SELECT name FROM doggedly.queues WHERE owner = 1", &[])
        .await
        .unwrap()
        .iter()
        .map(|row| row.get(0))
        .collect();
    assert_eq!(kept, BTreeSet::from([names[0].clone()]));
}

#[tokio::test]
async fn slow_deletions_leave_connections_for_reads_and_commits() {
    let cluster = Nodes::start(1, "1h", "").await;
    let (server, database) = (&cluster.nodes[0], connect(&cluster.postgres.url()).await);
    let names: Vec<String> = (0..12).map(|number| format!("old-{number}")).collect();
    for name in names.iter().map(String::as_str).chain(["busy"]) {
        server.send_bodies(name, ["x"]).await;
    }
    sql(&database, "BEGIN; SELECT FROM doggedly.folded WHERE queue <> 'busy' FOR UPDATE").await;
    tokio::join!(
        join_all(names.iter().map(|name| server.call("DELETE", name, Value::Null))),
        async {
            rows(&database, "pg_locks WHERE NOT granted", 2).await;
            assert_eq!(list(&server.get("busy/messages").await["messages"]).len(), 1);
            server.send_bodies("busy", ["y"]).await;
            assert_eq!(server.drain("busy").await, ["x", "y"]);
            sql(&database, "COMMIT").await;
        }
    );
}

#[tokio::test]
async fn a_node_that_stops_hands_a_healthy_queue_over_while_many_others_wait_for_their_pushes() {
    let hanging = Receiver::start(async |_| std::future::pending().await).await;
    let cluster = Nodes::start(
        2,
        "1h",
        &format!("[defaults.'a*'.sink]\nurl = '{}'\ntimeout = '1h'", hanging.url),
    )
    .await;
    for number in 0..60 {
        cluster.nodes[0].send_bodies(&format!("a{number}"), ["x"]).await;
    }
    hanging.gets(60).await;
    cluster.nodes[0].send_bodies("z", ["x"]).await;
    let owner = cluster.owner(0, "z").await;

    cluster.nodes[owner].signal(rustix::process::Signal::TERM);
    eventually("a handover", async || cluster.owner(1 - owner, "z").await != owner).await;
    let nodes = cluster.nodes[1 - owner].get("/v1/nodes").await["nodes"].take();
    let leaving = list(&nodes).iter().find(|node| node["leaving"] == true).unwrap();
    assert!(list(&leaving["queues"]).len() > 10, "{leaving}");
}

#[tokio::test]
async fn a_queue_that_cannot_be_loaded_stops_no_start_and_can_be_deleted() {
    let mut cluster = Nodes::start(1, "10s", "[queues.from-config]").await;
    for queue in ["from-config", "bad"] {
        cluster.nodes[0].send_bodies(queue, ["x"]).await;
    }
    cluster.nodes[0].stop().await;
    let damage =
        "INSERT INTO doggedly.journal SELECT name, 0, 0, '[]', 'nonsense' FROM doggedly.queues";
    sql(&connect(&cluster.postgres.url()).await, damage).await;
    cluster.nodes[0].start().await;
    let server = &cluster.nodes[0];
    server.send_bodies("sound", ["x"]).await;
    server.refuses("GET", "bad", "", 503, "is damaged").await;
    server.call("DELETE", "bad", Value::Null).await;
    server.refuses("GET", "bad", "", 404, "no queue").await;
}
