use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_token_does_only_what_its_scopes_and_queues_allow_until_it_is_revoked() {
    let tokens = ["send", "work", "read", "admin"].map(|scope| {
        format!("[[tokens]]\ntoken = '{scope}'\nscopes = ['{scope}']\nqueues = ['orders*']\n")
    });
    let mut server =
        Server::with(&format!("{}[queues.orders]\n[queues.other]", tokens.concat())).await;
    let routes = [
        ("POST", "messages", "send"),
        ("POST", "claim", "work"),
        ("POST", "confirm", "work"),
        ("GET", "messages", "read"),
        ("POST", "erase", "admin"),
    ];
    for token in [None, Some("wrong"), Some("send"), Some("work"), Some("read"), Some("admin")] {
        server.token = token.map(String::from);
        for (method, route, scope) in routes {
            let refusal = if matches!(token, None | Some("wrong")) { 401 } else { 403 };
            let status = server.raw(method, &format!("orders/{route}"), "").await.0;
            assert_eq!(
                status != refusal,
                token == Some(scope) || token == Some("admin"),
                "{token:?} on {route}"
            );
            assert_eq!(server.raw(method, &format!("other/{route}"), "").await.0, refusal);
        }
        assert_eq!(
            (server.raw("GET", "/healthz", "").await.0, server.raw("GET", "/readyz", "").await.0),
            (200, 200)
        );
    }
    assert_eq!(column(&server.get("/v1/queues").await["queues"], "name"), json!(["orders"]));
    server.refuses("GET", "/metrics", "", 403, "all queues").await;

    server.configure(&tokens[0]);
    server.signal(Signal::HUP);
    server.logs("reloaded").await;
    server.cli(&["queues"]).await.fails(1, "needs a valid token");
}

#[tokio::test]
async fn without_tokens_it_serves_neither_a_network_nor_another_site() {
    let server = Server::with("").await;
    server
        .cli(&["serve", "--no-config", "--listen", "0.0.0.0:0", "--data", "unused"])
        .await
        .fails(1, "--no-auth");
    for (name, value, status) in [
        ("origin", "http://site.test", 403),
        ("origin", "null", 403),
        ("origin", &server.url, 200),
        ("host", "site.test", 403),
        ("host", "localhost:1", 200),
    ] {
        assert_eq!(
            server.request("GET", "/v1/queues").header(name, value).send().await.unwrap().status(),
            status,
            "{name}: {value}"
        );
    }
}

#[tokio::test]
async fn a_sink_set_over_the_api_reaches_only_what_is_allowed() {
    let receiver = Receiver::accepting().await;
    let server = Server::with(&format!(
        "[sinks]\nallow = []\n[queues.trusted.sink]\nurl = '{}'",
        receiver.url
    ))
    .await;
    server
        .refuses("PUT", "q", json!({ "sink": { "url": receiver.url } }), 400, "sinks.allow")
        .await;
    server
        .refuses("PUT", "q", json!({ "sink": { "url": server.url } }), 400, "this server itself")
        .await;
    server
        .put("q", json!({ "sink": { "url": receiver.url.replace("127.0.0.1", "localhost") } }))
        .await;
    let refused =
        server.after_deliveries("q", &server.send_bodies("q", ["guarded"]).await[0], 1).await;
    assert!(text(&refused["last_error"]).contains("sinks.allow"));
    server.send_bodies("trusted", ["trusted"]).await;
    assert_eq!(receiver.gets(1).await.iter().map(Seen::text).collect::<Vec<_>>(), ["trusted"]);
}

#[tokio::test]
async fn secrets_are_masked_and_a_mask_sent_back_keeps_its_secret() {
    let (receiver, server) = (Receiver::accepting().await, Server::with("").await);
    let sink = json!({ "url": receiver.url.replace("://", "://u:hunter2@"), "secrets": ["whsec_hunter2A"], "headers": { "x-key": "hunter2" } });
    let shown = server.put("q", json!({ "sink": sink })).await;
    assert!(!shown.to_string().contains("hunter2"));
    server.refuses("PUT", "other", &shown["policy"], 400, "no secret to keep").await;
    server.put("q", shown["effective_policy"].clone()).await;
    server.send_bodies("q", ["x"]).await;
    let request = receiver.gets(1).await.remove(0);
    standardwebhooks::Webhook::new("whsec_hunter2A")
        .unwrap()
        .verify(b"x", &request.headers)
        .unwrap();
    assert!(
        request.headers["x-key"] == "hunter2"
            && request.headers["authorization"] == "Basic dTpodW50ZXIy"
    );
}

#[tokio::test]
async fn a_mask_sent_back_for_an_inherited_secret_leaves_it_inherited() {
    let server = Server::with(
        "[defaults.'*'.sink]\nsecrets = ['whsec_hunter2A']\nheaders.x-key = 'hunter2'",
    )
    .await;
    let shown = server
        .put("q", json!({ "sink": { "url": format!("http://127.0.0.1:{}", free_port()) } }))
        .await;
    let again = server.put("q", shown["effective_policy"].clone()).await;
    assert_eq!(again["effective_policy"], shown["effective_policy"]);
    assert!(!server.cli(&["export"]).await.ok().contains("hunter2"));
}

#[tokio::test]
async fn the_listener_speaks_tls_if_given_a_certificate() {
    let mut server = Server::new("[tls]\ncert_file = 'server.crt'\nkey_file = 'server.key'");
    make_certificates(&server.path("")).await;
    server.start().await;
    server.cli(&["queues"]).await.fails(3, "certificate");
    let mut trusting = server.command(&["send", "q", "x"]);
    trusting.env("SSL_CERT_FILE", server.path("ca.crt"));
    assert!(server.url.starts_with("https://") && !run(trusting).await.ok().is_empty());
}

#[tokio::test]
async fn metrics_count_what_happened_and_forget_a_deleted_queue() {
    let server = Server::with("").await;
    server.send_bodies("q", 0..3).await;
    server.settle("q", list(&server.claim("q", json!({})).await), "rejected").await;
    let (_, metrics) = server.raw("GET", "/metrics", "").await;
    let series = [
        "enqueued_total{queue=\"q\"} 3",
        "outcomes_total{queue=\"q\",outcome=\"rejected\"} 1",
        "dead_total{queue=\"q\",reason=\"rejected\"} 1",
        "messages{queue=\"q\",state=\"ready\"} 2",
    ];
    series.into_iter().for_each(|line| {
        assert!(metrics.contains(&format!("\ndoggedly_{line}")), "{line} in {metrics}")
    });
    server.call("DELETE", "q", json!(null)).await;
    assert!(!server.raw("GET", "/metrics", "").await.1.contains("queue=\"q\""));
}
