use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_bad_entry_gets_an_error_that_names_it_and_the_others_go_through() {
    let server = Server::with("max_body = '1KiB'\n[queues.q.limits]\nmessages = 2").await;
    let entries = [
        (json!({ "body": "first" }), ""),
        (json!({ "body": "x", "urgency": 1 }), "urgency"),
        (json!({ "body": "x", "delay": "2 secs x" }), "delay: \"2 secs x\" is not a duration"),
        (json!({ "body": "x".repeat(1025) }), "max_body"),
        (json!({ "body": "x", "body_base64": "eA==" }), "either body or body_base64"),
        (json!({ "body_base64": "!" }), "body_base64"),
        (json!({ "body": "x", "run_at": "tomorrow" }), "run_at"),
        (json!({ "body": "x", "lane": "a\nb" }), "lane"),
        (json!({ "body": "x", "tag": "t".repeat(257) }), "tag"),
        (json!({ "body": "x", "headers": { "a": "b\r\nc: d" } }), "headers.a"),
        (json!({ "body": "x", "weight": 0 }), "weight"),
        (json!(["x"]), "object"),
        (json!({ "body": "last" }), ""),
        (json!({ "body": "too many" }), "limits.messages"),
    ];
    let reply = server
        .post(
            "q/messages",
            json!({ "messages": entries.iter().map(|(entry, _)| entry).collect::<Vec<_>>() }),
        )
        .await;
    for ((_, words), result) in entries.iter().zip(list(&reply["results"])) {
        assert!(
            if words.is_empty() {
                result["state"] == "ready"
            } else {
                text(&result["error"]["message"]).contains(words)
            },
            "{words}: {result}"
        );
    }
    assert_eq!(
        [3, 13].map(|entry| text(&reply["results"][entry]["error"]["code"])),
        ["too_large", "queue_full"]
    );
    assert_eq!(server.drain("q").await, ["first", "last"]);
}

#[tokio::test]
async fn a_bad_request_is_refused_with_its_cause_and_never_adjusted() {
    let server = Server::with("auto_create = false\n[queues.q]").await;
    let many = json!({ "messages": vec![json!({ "body": 1 }); 1001] }).to_string();
    let huge = " ".repeat((32 << 20) + 1);
    let cases = [
        ("POST", "q/messages", "{\"messages\": [", 400, "not JSON"),
        ("POST", "q/messages", "{\"mesages\": []}", 400, "mesages"),
        ("POST", "q/messages", &many, 413, "1000"),
        ("POST", "q/messages", &huge, 413, "32MiB"),
        ("POST", "other/messages", "{\"messages\": [{\"body\": 1}]}", 404, "other"),
        ("POST", "-q/messages", "{}", 400, "not a queue name"),
        ("POST", "q/claim", "{\"max\": 1001}", 400, "max"),
        ("POST", "q/claim", "{\"wait\": 61}", 400, "wait"),
        ("POST", "q/claim", "{\"lease\": \"13h\"}", 400, "lease"),
        ("POST", "q/cancel", "{}", 400, "say which"),
        ("POST", "q/cancel?dry_run=true", "{\"all\": true}", 400, "takes no query"),
        ("POST", "q/messages?delay=1h", "{\"messages\": []}", 400, "takes no query"),
        ("DELETE", "q?dry_run=true", "", 400, "takes no query"),
        ("POST", "q/claim?max=10", "{}", 400, "max"),
        ("POST", "q/import", r#"{"export": "e", "first": 0, "items": []}"#, 400, "numbered from 1"),
        ("POST", "q/pause", "{\"lane\": \"a\"}", 400, "lane"),
        ("POST", "q/confirm", "{\"ids\": [], \"outcome\": \"busy\"}", 400, "outcome"),
        ("GET", "q/messages?state=stuck", "", 400, "state: \"stuck\""),
        ("GET", "q/messages?limit=0", "", 400, "limit"),
        ("PUT", "q", "{}", 409, "config file"),
        (
            "PUT",
            "new",
            "{\"retry\": {\"failed\": {\"base\": \"2 secs x\"}}}",
            400,
            "retry.failed.base",
        ),
        (
            "PUT",
            "new",
            "{\"sink\": {\"url\": \"http://localhost\", \"secret\": 1}}",
            400,
            "sink.secret",
        ),
        ("GET", "new", "", 404, "not_found"),
        ("DELETE", "q/claim", "", 405, "method_not_allowed"),
        ("GET", "/v2", "", 404, "not_found"),
    ];
    for (method, path, body, status, words) in cases {
        server.refuses(method, path, body, status, words).await;
    }
    assert_eq!(
        server.raw("POST", "q/messages", "\u{feff}{\"messages\": [{\"body\": 1}]}\r\n").await.0,
        200
    );
}

#[tokio::test]
async fn input_at_the_edges_neither_drops_a_message_nor_stops_the_server() {
    let mut server = Server::with("").await;
    let headers: serde_json::Map<_, _> =
        (0..33_000).map(|number| (format!("h{number}"), json!(""))).collect();
    server
        .refuses(
            "PUT",
            "q",
            json!({ "sink": { "url": "http://localhost", "headers": headers } }),
            400,
            "sink.headers",
        )
        .await;
    server
        .send("q", json!([{ "body": "a", "dedup_key": "" }, { "body": "b", "dedup_key": "" }]))
        .await;
    std::fs::write(server.path("lines"), format!("c\n{}\nd", "\u{1}".repeat(6 << 20))).unwrap();
    server.cli(&["send", "q", "--lines", "lines"]).await.fails(1, "line 2");
    assert_eq!(server.drain("q").await, ["a", "b", "c", "d"]);

    server
        .put("q", json!({ "sink": { "url": format!("http://127.0.0.1:{}", free_port()) } }))
        .await;
    server.configure("[defaults.'*'.pool]\nmembers = ['a', 'b']");
    server.start().await;
    assert!(server.get("q").await["paused"] == true && server.log().contains("pool.me"));
}

#[tokio::test]
async fn a_policy_that_new_defaults_contradict_pauses_its_queue_and_can_be_mended() {
    let mut server = Server::with("").await;
    server.put("q", json!({ "dedup_from": "send" })).await;
    server.configure("[defaults.'*']\ndedup_window = 0");
    server.start().await;
    assert_eq!(server.get("/v1/queues").await["queues"][0]["paused"], true);
    server.refuses("POST", "q/resume", "{}", 409, "dedup_from").await;
    server.call("PATCH", "q", json!({ "dedup_window": "5m" })).await;
    server.post("q/resume", json!({})).await;
}
