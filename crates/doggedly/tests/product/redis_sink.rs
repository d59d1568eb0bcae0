use std::process::{Command, Stdio};

use redis::{Commands, Connection};
use serde_json::json;

use crate::harness::*;

async fn start_redis(server: &Server, port: u16, settings: &[&str]) -> (Process, Connection) {
    let mut command = Command::new("redis-server");
    command
        .args([
            "--bind",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--requirepass",
            "hunter2",
            "--save",
            "",
        ])
        .args(settings);
    let process = Process::spawn(command.current_dir(server.path("")).stdout(Stdio::null()));
    (
        process,
        until("Redis", async || redis::Client::open(url(port)).unwrap().get_connection().ok())
            .await,
    )
}

fn url(port: u16) -> String {
    format!("redis://:hunter2@127.0.0.1:{port}")
}

#[tokio::test]
async fn in_a_pipeline_of_500_one_wrong_type_fails_alone() {
    let (server, port) = (Server::with("").await, free_port());
    let (_process, mut redis) = start_redis(&server, port, &[]).await;
    redis.set::<_, _, ()>("jobs:bad", "text").unwrap();
    let sink = json!({ "type": "redis", "url": url(port), "command": "zadd", "key": "jobs:{tag}" });
    server
        .put(
            "q",
            json!({ "sink": sink, "max_failures": 3, "retry": { "failed": { "base": "1ms" } } }),
        )
        .await;
    let message = |number| json!({ "body": format!("{number}"), "tag": if number == 250 { "bad" } else { "good" }, "run_at": "2020-01-01T00:00:00Z" });
    server.send("q", (0..500).map(message).collect()).await;
    server.has("q", 1, "dead").await;

    assert_eq!(
        column(&server.get("q/messages?state=done&limit=1000").await["messages"], "deliveries"),
        json!(vec![1; 499])
    );
    let dead = server.get("q/messages").await["messages"][0].take();
    assert!(
        dead["body"] == "250"
            && dead["failures"] == 3
            && text(&dead["last_error"]).starts_with("WRONGTYPE")
    );
    assert_eq!(redis.zcount("jobs:good", 1_577_836_800_000_u64, 1_577_836_800_000_u64), Ok(499));
}

#[tokio::test]
async fn an_outage_or_a_server_out_of_memory_uses_up_no_failures() {
    let (server, port) = (Server::with("").await, free_port());
    let sink =
        json!({ "type": "redis", "url": url(port), "command": "rpush", "key": "{queue}:{lane}" });
    server.put("q", json!({ "sink": sink, "max_failures": 1, "retry": { "busy": { "base": "5ms", "max": "20ms" } } })).await;
    for round in 1..=2 {
        server.send("q", json!([{ "body_base64": "AP8=", "lane": "{tag}" }])).await;
        eventually("an outage", async || server.get("q").await["sink"]["up"] == false).await;
        let (_process, mut redis) = start_redis(&server, port, &["--maxmemory", "1"]).await;
        eventually("OOM", async || {
            server.get("q").await["sink"]["last_error"].to_string().contains("OOM")
        })
        .await;
        redis::cmd("CONFIG").arg(&["SET", "maxmemory", "0"]).exec(&mut redis).unwrap();
        server.has("q", round, "done").await;
        assert_eq!(redis.lrange("q:{tag}", 0, -1), Ok(vec![vec![0_u8, 255]]));
    }
    assert!(!format!("{}{}", server.get("q").await, server.log()).contains("hunter2"));
}

#[tokio::test]
async fn a_stream_entry_has_the_id_the_body_and_the_headers_and_goes_over_tls() {
    let (mut server, port, tls_port) = (Server::new(""), free_port(), free_port());
    make_certificates(&server.path("")).await;
    let tls = [
        "--tls-port",
        &tls_port.to_string(),
        "--tls-cert-file",
        "server.crt",
        "--tls-key-file",
        "server.key",
        "--tls-auth-clients",
        "no",
    ];
    let (_process, mut redis) = start_redis(&server, port, &tls).await;
    server.variables.push(("SSL_CERT_FILE".into(), server.path("ca.crt").display().to_string()));
    server.start().await;
    server.put("q", json!({ "sink": { "url": url(tls_port).replace("redis:", "rediss:"), "command": "xadd", "key": "stream" } })).await;
    let id = server
        .send("q", json!([{ "body": "x", "headers": { "kind": "paid", "body": "forged" } }]))
        .await
        .remove(0);
    server.has("q", 1, "done").await;
    let entries: Vec<(String, Vec<String>)> =
        redis::cmd("XRANGE").arg(&["stream", "-", "+"]).query(&mut redis).unwrap();
    assert_eq!(entries[0].1, ["id", &id, "body", "x", "header:body", "forged", "kind", "paid"]);
}

#[tokio::test]
async fn a_type_can_name_the_stream_and_is_a_field_which_no_header_replaces() {
    let (mut server, port) = (Server::new(""), free_port());
    let (_process, mut redis) = start_redis(&server, port, &[]).await;
    server.start().await;
    let sink = json!({ "url": url(port), "command": "xadd", "key": "events:{type}" });
    server.put("q", json!({ "sink": sink })).await;
    let typed = json!({ "body": "x", "type": "paid", "headers": { "type": "own" } });
    let untyped = json!({ "body": "y", "headers": { "type": "own" } });
    let ids = server.send("q", json!([typed, untyped])).await;
    server.has("q", 2, "done").await;

    let mut fields_in = |stream: &str| {
        let mut entries: Vec<(String, Vec<String>)> =
            redis::cmd("XRANGE").arg(&[stream, "-", "+"]).query(&mut redis).unwrap();
        entries.remove(0).1
    };
    assert_eq!(
        fields_in("events:paid"),
        ["id", &ids[0], "body", "x", "type", "paid", "header:type", "own"]
    );
    assert_eq!(fields_in("events:"), ["id", &ids[1], "body", "y", "type", "own"]);
}

#[tokio::test]
async fn a_connection_that_redis_has_closed_for_being_idle_costs_no_delivery() {
    let (server, port) = (Server::with("").await, free_port());
    let (_process, _) = start_redis(&server, port, &["--timeout", "1"]).await;
    server
        .put("q", json!({ "sink": { "url": url(port), "command": "rpush", "key": "list" } }))
        .await;
    for count in 1..=2 {
        server.send_bodies("q", ["x"]).await;
        server.has("q", count, "done").await;
        eventually("Redis to close the sink's connection", async || {
            // A new connection each time, since Redis would close this test's idle one too.
            let mut redis = redis::Client::open(url(port)).unwrap();
            let clients = redis::cmd("CLIENT").arg("LIST").query::<String>(&mut redis);
            clients.is_ok_and(|clients| clients.lines().count() == 1)
        })
        .await;
    }
    assert_eq!(
        column(&server.get("q/messages?state=done").await["messages"], "deliveries"),
        json!([1, 1])
    );
}

#[tokio::test]
async fn a_missing_right_is_an_outage_and_a_merge_shows_in_the_history_and_a_metric() {
    let (server, port) = (Server::with("").await, free_port());
    let (_process, mut redis) = start_redis(&server, port, &[]).await;
    let mut grant = |rights: &[&str]| {
        redis::cmd("ACL").arg(&["SETUSER", "sink"]).arg(rights).exec(&mut redis).unwrap()
    };
    grant(&["on", ">hunter2", "~*"]);
    let sink =
        json!({ "url": url(port).replace("//:", "//sink:"), "command": "zadd", "key": "set" });
    server
        .put(
            "q",
            json!({ "sink": sink, "max_failures": 1, "retry": { "busy": { "max": "10ms" } } }),
        )
        .await;
    server.send_bodies("q", ["same", "same"]).await;
    eventually("an outage", async || server.get("q").await["sink"]["up"] == false).await;
    grant(&["+zadd"]);
    server.has("q", 2, "done").await;

    assert!(text(&server.get("q").await["sink"]["last_error"]).starts_with("NOPERM"));
    let mut merges = 0;
    for id in list(&column(&server.get("q/messages?state=done").await["messages"], "id")) {
        merges +=
            server.record("q", text(id)).await["history"].to_string().matches("merged").count();
    }
    assert_eq!(merges, 1);
    assert!(
        server.raw("GET", "/metrics", "").await.1.contains("doggedly_merged_total{queue=\"q\"} 1")
    );
}
