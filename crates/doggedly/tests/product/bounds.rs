//! Everything that can pile up has a bound, and a server that can't work says so.

use std::fs;
use std::process::Command;

use futures_util::future::join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::harness::*;

const MIB: f64 = 1024.0 * 1024.0;

/// The body of a send of so many messages of nearly 1 MiB. They are JSON, which a debug build reads quickly.
fn large_send(messages: usize) -> String {
    let message = format!(r#"{{"body": ["{}"]}}"#, "x".repeat(1_040_000));
    format!(r#"{{"messages": [{}]}}"#, vec![message; messages].join(","))
}

#[tokio::test]
async fn while_syncs_hang_abandoned_requests_keep_their_memory_counted_and_the_server_is_not_ready()
{
    let mut server = Server::new("[storage]");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o"]).arg(server.path("hang.so"));
    compile.arg(in_repository("crates/doggedly/tests/product/harness/hang_syncs.c"));
    run(compile).await.ok();
    let variables = [("LD_PRELOAD", "hang.so"), ("HANG_SYNCS_WHILE", "hang")];
    server.variables =
        variables.map(|(name, file)| (name.into(), server.path(file).display().to_string())).into();
    server.start().await;
    server.send_bodies("q", ["before"]).await;

    fs::write(server.path("hang"), "").unwrap();
    let reserved = async || server.metric("request_bytes").await.unwrap() / MIB;
    // The server finds that its disk hangs only by this request's commit. Then the caller hangs up.
    tokio::select! {
        reply = server.request("POST", "q/messages").body(large_send(8)).send() => panic!("{reply:?}"),
        () = server.readiness_is(503) => {}
    }
    server.refuses("POST", "q/messages", r#"{"messages": [{"body": "x"}]}"#, 503, "disk").await;
    assert_eq!(server.get("/v1/queues").await["queues"][0]["counts"]["ready"], 1);
    assert!(reserved().await > 7.9);

    fs::remove_file(server.path("hang")).unwrap();
    server.readiness_is(200).await;
    eventually("the memory to be free", async || reserved().await == 0.0).await;
    server.send_bodies("q", ["after"]).await;
}

#[tokio::test]
async fn commits_are_bounded_in_bytes_and_large_senders_are_slowed_and_not_refused() {
    let cluster = Nodes::start(1, "1m", "").await;
    let (server, database) = (&cluster.nodes[0], connect(&cluster.postgres.url()).await);
    server.send_bodies("q", ["first"]).await;
    // While the first commit waits for this lock, all other requests come in.
    sql(&database, "BEGIN; LOCK doggedly.folded, doggedly.journal IN SHARE MODE").await;
    let body = large_send(2);
    let sends = join_all((0..20).map(|_| server.raw("POST", "q/messages", body.clone())));
    let (replies, ()) = tokio::join!(sends, async {
        eventually("all requests", async || {
            server.metric("request_bytes").await.unwrap() > 39.0 * MIB
        })
        .await;
        sql(&database, "COMMIT").await;
    });
    assert!(replies.iter().all(|(status, _)| *status == 200), "{replies:?}");
    // A commit has up to ten of these messages. If it is a fold, up to eight more come from the journal.
    let largest =
        "SELECT max(count) FROM (SELECT count(*) FROM doggedly.folded GROUP BY xmin::text) commits";
    assert!(database.query_one(largest, &[]).await.unwrap().get::<_, i64>(0) <= 18);
    server.has("q", 41, "ready").await;
}

#[tokio::test]
async fn under_a_low_limit_on_files_polls_leave_room_for_the_store_and_for_sends() {
    let mut server = Server::new("");
    let serve = server.serve();
    let mut limited = Command::new("prlimit");
    limited
        .arg("--nofile=300:300")
        .arg(serve.get_program())
        .args(serve.get_args())
        .current_dir(server.path(""));
    server.launch(limited).await;
    server.logs("room for 105 connections, 87 waiting claims").await;
    server.put("q", json!({})).await;

    let mut polls: FuturesUnordered<_> =
        (0..320).map(|_| server.raw("POST", "q/claim", r#"{"wait": 60}"#)).collect();
    for _ in 0..320 - 87 {
        let (status, reply) = polls.next().await.unwrap();
        assert!(status == 503 && reply.contains("open files"), "{reply}");
    }
    // These fill several blocks, each of which is a new file.
    let (ids, answers) = tokio::join!(
        server.send_bodies("q", vec!["x".repeat(5000); 100]),
        polls.collect::<Vec<_>>()
    );
    let delivered = |(_, reply): &(u16, String)| {
        list(&serde_json::from_str::<Value>(reply).unwrap()["messages"]).len()
    };
    assert_eq!(answers.iter().map(delivered).sum::<usize>(), 87);
    let counts = server.get("q").await["counts"].take();
    assert_eq!((&counts["leased"], &counts["ready"]), (&json!(87), &json!(ids.len() - 87)));
}

#[tokio::test]
async fn a_claim_whose_messages_cannot_be_read_leaves_nothing_leased() {
    let mut cluster = Nodes::start(1, "10s", "").await;
    cluster.nodes[0].put("q", json!({ "lease": "1h", "max_failures": 1 })).await;
    cluster.nodes[0].send_bodies("q", ["a", "b"]).await;
    cluster.nodes[0].start().await; // It no longer has them at hand.
    let (server, database) = (&cluster.nodes[0], connect(&cluster.postgres.url()).await);
    server.has("q", 2, "ready").await;

    sql(&database, "ALTER TABLE doggedly.folded RENAME form TO hidden").await;
    server.refuses("POST", "q/claim", r#"{"max": 2}"#, 503, "form").await;
    server.has("q", 2, "ready").await;
    sql(&database, "ALTER TABLE doggedly.folded RENAME hidden TO form").await;
    assert_eq!(server.drain("q").await, ["a", "b"]);
}

#[tokio::test]
async fn hundreds_of_connections_wait_in_the_kernel_while_the_server_is_busy() {
    let server = Server::with("").await;
    server.signal(Signal::STOP);
    // A connection that doesn't fit in the backlog is never made while nothing accepts.
    let address = server.url.trim_start_matches("http://");
    let connections =
        tokio::time::timeout(PATIENCE, join_all((0..400).map(|_| TcpStream::connect(address))))
            .await;
    assert!(connections.unwrap().iter().all(Result::is_ok));
}

#[tokio::test]
async fn queues_past_the_cap_share_one_label_in_the_metrics() {
    let server = Server::with("metrics.max_queues = 2").await;
    for (queue, messages) in [("a", 1), ("b", 2), ("c", 3), ("d", 4)] {
        server.send_bodies(queue, 0..messages).await;
    }
    for (queue, expected) in
        [("a", Some(1.0)), ("b", Some(2.0)), ("c", None), ("(others)", Some(7.0))]
    {
        assert_eq!(server.metric(&format!(r#"enqueued_total{{queue="{queue}"}}"#)).await, expected);
        assert_eq!(
            server.metric(&format!(r#"messages{{queue="{queue}",state="ready"}}"#)).await,
            expected
        );
    }
    server.configure("metrics = { max_queues = 2, per_queue = false }");
    server.cli(&["check", "--config", "doggedly.toml"]).await.fails(1, "metrics.max_queues");
}
