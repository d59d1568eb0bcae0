//! What the HTTP sink sends, and how it bears receivers that misbehave.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_push_has_the_body_its_headers_and_a_signature_for_each_secret() {
    let (receiver, server) = (Receiver::accepting().await, Server::with("").await);
    let secrets = ["whsec_b2xkLXNlY3JldA==", "whsec_bmV3LXNlY3JldA=="];
    let url = receiver.url.replace("://", "://user:p%40ss@");
    server.put("q", json!({ "sink": { "type": "http", "url": url, "secrets": secrets, "headers": { "x-team": "a" }, "content_type": "text/plain", "concurrency": 1 } })).await;
    let headers =
        json!({ "X-Own": "1", "webhook-id": "forged", "content-length": "1", "x-team": "b" });
    let messages = json!({ "messages": [{ "body": "hello", "headers": headers }, { "body": [1] }, { "body_base64": "AP8=" }] });
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    server
        .request("POST", "q/messages")
        .header("traceparent", trace)
        .body(messages.to_string())
        .send()
        .await
        .unwrap();

    let seen = receiver.gets(3).await;
    assert_eq!(
        seen.iter().map(|request| &request.body[..]).collect::<Vec<_>>(),
        [&b"hello"[..], b"[1]", b"\0\xff"]
    );
    let expected = [
        ("x-own", "1"),
        ("x-team", "a"),
        ("doggedly-deliveries", "1"),
        ("content-type", "text/plain"),
        ("authorization", "Basic dXNlcjpwQHNz"),
        ("traceparent", trace),
    ];
    expected.into_iter().for_each(|(name, value)| assert_eq!(seen[0].headers[name], value));
    assert_eq!(seen[1].headers["content-type"], "application/json");
    assert_eq!(
        server.record("q", seen[0].headers["webhook-id"].to_str().unwrap()).await["body"],
        "hello"
    );
    secrets.into_iter().for_each(|secret| {
        standardwebhooks::Webhook::new(secret).unwrap().verify(b"hello", &seen[0].headers).unwrap()
    });
    server.refuses("POST", "q/claim", "", 409, "has a sink").await;
}

#[tokio::test]
async fn a_sink_that_hangs_and_one_that_trickles_do_not_hold_up_a_healthy_one() {
    let hanging = Receiver::start(async |_| std::future::pending().await).await;
    let trickling = Receiver::start(async |_| {
        let drip = async |()| {
            Some((Ok::<_, Infallible>("."), tokio::time::sleep(Duration::from_millis(20)).await))
        };
        reply(200, &[], Body::from_stream(futures_util::stream::unfold((), drip)))
    })
    .await;
    let (healthy, server) =
        (Receiver::accepting().await, Server::with("[sinks]\nmax_connections = 16").await);
    for (queue, receiver, timeout) in [
        ("hanging", &hanging, "1h"),
        ("trickling", &trickling, "300ms"),
        ("healthy", &healthy, "1h"),
    ] {
        server.put(queue, json!({ "sink": { "url": receiver.url, "timeout": timeout } })).await;
        server.send_bodies(queue, 0..200).await;
    }
    server.has("healthy", 200, "done").await;
    assert_eq!((healthy.seen().len(), hanging.seen().len()), (200, 12));
    // No reply of that receiver's ever ends, so its status alone has counted.
    eventually("a reply that was cut off to count", async || {
        server.get("trickling").await["counts"]["done"] != 0
    })
    .await;
}

#[tokio::test]
async fn an_outage_stops_the_sink_uses_up_no_failures_and_ends_unaided() {
    let (port, server) = (free_port(), Server::with("").await);
    let policy = json!({ "max_failures": 1, "retry": { "busy": { "base": "20ms", "max": "50ms" } }, "sink": { "url": format!("http://127.0.0.1:{port}") } });
    server.put("q", policy).await;
    server.send_bodies("q", 0..100).await;
    server.logs("the sink is down").await;
    let sink = server.get("q").await["sink"].take();
    assert!(sink["up"] == false && text(&sink["last_error"]).contains("refused"));
    eventually("why to name the outage", async || {
        server.cli(&["why", "q"]).await.ok().contains("the sink, which is down")
    })
    .await;
    let _receiver = Receiver::at(port, async |_| reply(200, &[], "")).await;
    server.has("q", 100, "done").await;
}

#[tokio::test]
async fn servers_that_share_no_store_take_turns_and_the_later_ones_learn_that_it_is_done() {
    let sent = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let receiver = Receiver::start(move |seen| {
        let done = sent.fetch_or(seen.path == "/send", std::sync::atomic::Ordering::SeqCst);
        async move { reply(200, if done { &[("doggedly-outcome", "done")] } else { &[] }, "") }
    })
    .await;
    // By its hash, the key "abc" gives a the first turn, b the second and c the third. Two have come.
    let message = json!([{ "body": "x", "dedup_key": "abc", "run_at": doggedly_client::Timestamp::now() - Duration::from_secs(3700) }]);
    for (me, state) in [("c", "ready"), ("a", "done"), ("b", "done")] {
        let server = Server::with("").await;
        let sink = json!({ "url": format!("{}/send", receiver.url), "preflight_url": format!("{}/ask", receiver.url) });
        server.put("q", json!({ "pool": { "members": ["a", "b", "c"], "interval": "1h", "me": me }, "sink": sink })).await;
        let id = server.send("q", message.clone()).await.remove(0);
        server.has("q", 1, state).await;
        assert_eq!(server.record("q", &id).await["waiting"]["reason"] == "turn", me == "c");
    }
    assert_eq!(
        receiver.seen().iter().map(|request| &*request.path).collect::<Vec<_>>(),
        ["/ask", "/send", "/ask"]
    );
}
