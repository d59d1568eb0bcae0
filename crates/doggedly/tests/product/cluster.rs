//! The PostgreSQL store, and several nodes on it.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn queues_spread_over_the_nodes_and_any_node_answers_for_all_of_them() {
    let cluster = Nodes::start(3, "10s", "").await;
    let [a, b, c] = &cluster.nodes[..] else { unreachable!() };
    let (mut owners, names) = (BTreeSet::new(), (10..70).map(|number| format!("q{number}")));
    for name in names.clone() {
        let (claimed, ids) =
            tokio::join!(b.claim(&name, json!({ "wait": 60 })), a.send_bodies(&name, [&name]));
        assert_eq!(column(&claimed, "id"), json!(ids));
        assert_eq!(c.settle(&name, list(&claimed), "done").await[0]["state"], "done");
        owners.insert(cluster.owner(0, &name).await);
    }
    assert_eq!(owners.len(), 3);
    for node in &cluster.nodes {
        let queues = node.get("/v1/queues").await["queues"].take();
        assert_eq!(column(&queues, "name"), names.clone().collect::<Value>());
        assert_eq!(column(&queues, "counts/done"), json!(vec![1; 60]));
        let shown = node.cli(&["nodes"]).await.ok();
        assert!(cluster.nodes.iter().all(|node| shown.contains(&node.url)), "{shown}");
    }
    b.call("DELETE", "q10", Value::Null).await;
    for node in &cluster.nodes {
        node.refuses("GET", "q10", "", 404, "no queue").await;
    }
}

#[tokio::test]
async fn a_request_for_another_nodes_queue_keeps_its_callers_rights_and_no_token_opens_the_route_of_nodes()
 {
    let tokens = "[[tokens]]\ntoken = 'an-admin-token'\nscopes = ['admin']\n[[tokens]]\ntoken = 'a-sender-token'\nscopes = ['send']\nqueues = ['q']\n[queues.q]";
    let mut cluster = Nodes::start(2, "10s", tokens).await;
    cluster.nodes.iter_mut().for_each(|node| node.token = Some("an-admin-token".into()));
    let other = 1 - until("the queue to settle", async || {
        let database = connect(&cluster.postgres.url()).await;
        database
            .query_opt(
                "SELECT FROM doggedly.queues WHERE owner = doggedly.preferred_owner(name)",
                &[],
            )
            .await
            .unwrap()?;
        Some(cluster.owner(0, "q").await)
    })
    .await;
    let other = &mut cluster.nodes[other];
    other.refuses("POST", "/v1/calls/q/describe", "null", 403, "nodes of a cluster").await;

    other.token = Some("a-sender-token".into());
    other.send_bodies("q", ["x"]).await;
    other.refuses("POST", "q/claim", "{}", 403, "scope work").await;
    other.refuses("POST", "r/messages", "{}", 403, "not for queue").await;
    other.token = None;
    other.refuses("POST", "q/claim", "{}", 401, "token").await;
}

#[tokio::test]
async fn when_an_owner_dies_freezes_or_is_cut_off_another_goes_on_with_leases_limits_and_keys() {
    for fault in ["kill", "freeze", "cut"] {
        let cluster = Nodes::start(2, SHORT_LEASE, "").await;
        let first = &cluster.nodes[0];
        first.put("q", json!({ "lease": "1h", "limits": { "in_flight": 2 } })).await;
        let keyed = |body, key| json!({ "body": body, "order_key": key, "dedup_key": body });
        let ids = first
            .send(
                "q",
                json!([keyed("a1", "a"), keyed("a2", "a"), keyed("b", "b"), keyed("c", "c")]),
            )
            .await;
        let held = first.claim("q", json!({ "max": 10 })).await;
        assert_eq!(column(&held, "body"), json!(["a1", "b"]));

        let owner = cluster.owner(0, "q").await;
        match fault {
            "kill" => cluster.nodes[owner].signal(Signal::KILL),
            "freeze" => cluster.nodes[owner].signal(Signal::STOP),
            _ => cluster.proxies[owner].swallow_from("BEGIN", Lands::Never),
        }
        eventually("a takeover", async || cluster.owner(1 - owner, "q").await != owner).await;
        let heir = &cluster.nodes[1 - owner];
        heir.has("q", 2, "leased").await;
        assert_eq!(heir.claim("q", json!({})).await, json!([]), "{fault}");
        assert_eq!(heir.send("q", json!([keyed("c", "c")])).await, ids[3..]);
        assert_eq!(heir.settle("q", &list(&held)[1..], "done").await[0]["state"], "done");
        assert_eq!(heir.drain("q").await, ["c"]);

        if fault != "kill" {
            cluster.nodes[owner].signal(Signal::CONT);
            cluster.proxies[owner].heal();
            let counts = until("the old owner to answer", async || {
                let (status, reply) = cluster.nodes[owner].raw("GET", "q", "").await;
                (status == 200)
                    .then(|| serde_json::from_str::<Value>(&reply).unwrap()["counts"].take())
            });
            assert_eq!(counts.await["done"], 2, "it answered from what it knew before the {fault}");
        }
    }
}

#[tokio::test]
async fn a_commit_that_arrives_after_a_takeover_writes_nothing() {
    let cluster = Nodes::start(2, SHORT_LEASE, "").await;
    cluster.nodes[0].send_bodies("q", ["kept"]).await;
    let owner = cluster.owner(0, "q").await;
    cluster.proxies[owner].swallow_from("doggedly.append", Lands::Late);
    cluster.nodes[owner]
        .refuses("POST", "q/cancel", json!({ "all": true }), 503, "no answer")
        .await;
    eventually("a takeover", async || cluster.owner(1 - owner, "q").await != owner).await;
    cluster.nodes[1 - owner].has("q", 1, "ready").await;

    let database = connect(&cluster.postgres.url()).await;
    cluster.proxies[owner].heal();
    cluster.proxies[owner].hears_late("SELECT 0").await;
    rows(&database, "doggedly.messages WHERE state = 'waiting'", 1).await;
}

#[tokio::test]
async fn a_queue_that_returns_to_a_node_where_it_lay_idle_is_loaded_again_unasked() {
    let (receiver, mut cluster) =
        tokio::join!(Receiver::accepting(), Nodes::start(2, SHORT_LEASE, ""));
    cluster.nodes[0].put("q", json!({ "sink": { "url": receiver.url } })).await;
    let owner = cluster.owner(0, "q").await;
    cluster.nodes[owner].signal(Signal::STOP);
    eventually("a takeover", async || cluster.owner(1 - owner, "q").await != owner).await;
    cluster.nodes[1 - owner].has("q", 0, "ready").await;
    cluster.nodes[1 - owner].send("q", json!([{ "body": "x", "delay": "2s" }])).await;
    cluster.nodes[1 - owner].stop().await;
    cluster.nodes[owner].signal(Signal::CONT);
    receiver.gets(1).await;
}

#[tokio::test]
async fn a_node_whose_address_another_has_taken_says_so() {
    let postgres = Postgres::start().await;
    let mut nodes = [(); 2].map(|()| node(&postgres.url(), SHORT_LEASE, ""));
    // Nothing answers there, so the second takes the first for its own earlier run.
    let address = format!("http://127.0.0.1:{}", free_port());
    for node in &mut nodes {
        node.variables.push(("DOGGEDLY_ADVERTISE".into(), address.clone()));
        node.start().await;
    }
    nodes[0].logs("its own cluster.advertise").await;
    nodes[1].send_bodies("q", ["x"]).await;
}

#[tokio::test]
async fn a_start_goes_on_after_a_statement_that_gets_no_answer() {
    let postgres = Postgres::start().await;
    let proxy = Proxy::to(postgres.port).await;
    let mut server = node(&Postgres::url_at(proxy.port), SHORT_LEASE, "[queues.q]");
    let steps = [
        "DELETE FROM doggedly.nodes",
        "SELECT (extract(epoch",
        "INSERT INTO doggedly.queues (name)",
    ];
    for step in steps {
        server.process = None;
        proxy.swallow_from(step, Lands::Never);
        server.begin_launch(server.serve()).await;
        proxy.springs().await;
        proxy.heal();
        server.listens().await;
        server.has("q", 0, "ready").await;
    }
}

#[tokio::test]
async fn a_slow_deletion_holds_up_no_other_queue() {
    let cluster = Nodes::start(1, "1h", "").await;
    let (server, database) = (&cluster.nodes[0], connect(&cluster.postgres.url()).await);
    server.send_bodies("old", ["x"]).await;
    sql(&database, "BEGIN; SELECT FROM doggedly.folded FOR UPDATE").await;
    tokio::join!(server.call("DELETE", "old", Value::Null), async {
        rows(&database, "pg_locks WHERE NOT granted", 1).await;
        server.send_bodies("new", ["y"]).await;
        sql(&database, "COMMIT").await;
    });
    rows(&database, "doggedly.messages", 1).await;
}

#[tokio::test]
async fn nor_does_it_hold_up_the_other_queues_of_a_node_that_dies_meanwhile() {
    let postgres = Postgres::start().await;
    let mut server = node(&postgres.url(), "1h", "");
    server.start().await;
    for queue in ["old", "other"] {
        server.send_bodies(queue, ["x"]).await;
    }
    let (holder, database) = (connect(&postgres.url()).await, connect(&postgres.url()).await);
    sql(&holder, "BEGIN; SELECT FROM doggedly.folded WHERE queue = 'old' FOR UPDATE").await;
    let _deletion = tokio::spawn(server.request("DELETE", "old").send());
    rows(&database, "pg_locks WHERE NOT granted", 1).await;
    server.start().await;
    assert_eq!(server.drain("other").await, ["x"]);
}

/// With a lease of an hour, any wait for one would outlast the test.
#[tokio::test]
async fn a_rolling_restart_under_load_loses_nothing_and_waits_out_no_lease() {
    let receiver = Receiver::accepting().await;
    let mut cluster =
        Nodes::start(3, "1h", &format!("[defaults.'*'.sink]\nurl = '{}'", receiver.url)).await;
    let mut sent = BTreeSet::new();
    for turn in 0..3 {
        cluster.nodes.rotate_left(1);
        let [restarted, staying, _] = &mut cluster.nodes[..] else { unreachable!() };
        let (done, is_done) = tokio::sync::watch::channel(false);
        let restart = async {
            restarted.stop().await;
            restarted.start().await;
            done.send(true).unwrap();
        };
        let load = async {
            for number in (0..).take_while(|&number| number < 20 || !*is_done.borrow()) {
                let body = format!("{turn}-{number}");
                staying.send_bodies(&format!("q{}", number % 10), [&body]).await;
                sent.insert(body);
            }
        };
        tokio::join!(restart, load);
    }
    let mut pushed: Vec<_> =
        receiver.gets(sent.len()).await.iter().map(|seen| seen.text().to_string()).collect();
    pushed.sort();
    assert_eq!(pushed, Vec::from_iter(sent));
}

#[tokio::test]
async fn several_nodes_sweep_one_outbox_into_queues_that_any_of_them_owns() {
    let (postgres, url) = Postgres::reached_by("pgbouncer").await;
    let mut nodes: Vec<_> = (0..3)
        .map(|_| node(&url, "10s", &format!("[[outboxes]]\nurl = '{url}'\nbatch = 50")))
        .collect();
    futures_util::future::join_all(nodes.iter_mut().map(Server::start)).await;
    let database = connect(&postgres.url()).await;
    sql(&database, "INSERT INTO doggedly.outbox (queue, body, order_key, tag) SELECT 'q' || n % 10, n, 'k', 't' FROM generate_series(0, 999) n").await;
    rows(&database, "doggedly.outbox", 0).await;
    for queue in 0..10 {
        let records = nodes[queue % 3].get(&format!("q{queue}/messages")).await["messages"].take();
        assert_eq!(
            column(&records, "body"),
            (queue..1000).step_by(10).map(|n| n.to_string()).collect::<Value>()
        );
        sql(&database, &format!("SELECT doggedly.cancel('q{queue}', 't')")).await;
        nodes[0].has(&format!("q{queue}"), 100, "cancelled").await;
    }
}

#[tokio::test]
async fn readiness_fails_while_the_database_is_silent_or_down_and_work_resumes_unaided() {
    let mut cluster = Nodes::start(1, SHORT_LEASE, "").await;
    let server = &cluster.nodes[0];
    server.send_bodies("q", ["before"]).await;
    cluster.proxies[0].swallow_from("BEGIN", Lands::Never);
    server.readiness_is(503).await;
    server
        .refuses("POST", "q/messages", json!({ "messages": [{ "body": "x" }] }), 503, "database")
        .await;
    // PostgreSQL would take a minute to stop if a connection that began during its recovery were swallowed.
    cluster.postgres.stop();
    cluster.proxies[0].heal();
    cluster.postgres.restart(&[]).await;
    server.readiness_is(200).await;
    server.has("q", 1, "ready").await;
    assert_eq!(server.drain("q").await, ["before"]);
    assert!(!server.log().contains("hunter2"));
}

#[tokio::test]
async fn work_goes_on_beside_an_old_snapshot_and_an_open_writer_and_plain_sql_shows_it() {
    let cluster = Nodes::start(1, "10s", "").await;
    let (server, url) = (&cluster.nodes[0], cluster.postgres.url());
    let (reader, writer, database) =
        (connect(&url).await, connect(&url).await, connect(&url).await);
    sql(&reader, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM doggedly.messages").await;
    sql(&writer, "BEGIN; CREATE TABLE other AS SELECT 1").await;
    server.send_bodies("q", 0..1000).await;
    assert_eq!(server.drain("q").await.len(), 1000);

    server.send("q", json!([{ "body": "bad", "tag": "t" }])).await;
    let receipt = server.claim("q", json!({})).await[0]["receipt"].take();
    server
        .post(
            "q/settle",
            json!({ "results": [{ "receipt": receipt, "outcome": "rejected", "error": "no" }] }),
        )
        .await;
    let manual = include_str!("../../../../docs/cluster.md");
    let query = manual.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let row = database.query_one(query, &[]).await.unwrap();
    assert_eq!(
        ["queue", "dead_reason", "last_error", "body"].map(|name| row.get::<_, &str>(name)),
        ["q", "rejected", "no", "bad"]
    );
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let mut cluster = Nodes::start(1, "10s", "").await;
    cluster.nodes[0].stop().await;
    sql(
        &connect(&cluster.postgres.url()).await,
        "INSERT INTO doggedly.store_version VALUES (1000)",
    )
    .await;
    run(cluster.nodes[0].serve()).await.fails(1, "run a newer doggedly");
}
