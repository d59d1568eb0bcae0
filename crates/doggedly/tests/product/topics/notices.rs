//! Notices of dead messages and of sinks that fail.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_death_is_told_with_nothing_of_the_message() {
    let server = Server::with("[defaults.'*']\nnotify = 'alerts'").await;
    let id = server
        .send("q", json!([{ "body": "private", "tag": "private", "lane": "private" }]))
        .await
        .remove(0);
    let receipt = server.claim("q", json!({})).await[0]["receipt"].take();
    server.post("q/settle", json!({ "results": [{ "receipt": receipt, "outcome": "rejected", "error": "private" }] })).await;
    let notices = server.claim("alerts", json!({ "wait": 60 })).await;
    let expected = json!({ "queue": "q", "id": id, "dead_reason": "rejected", "at": server.record("q", &id).await["ended_at"] });
    assert_eq!((&notices[0]["type"], &notices[0]["body"]), (&json!("message.dead"), &expected));
    assert!(!notices.to_string().contains("private"));

    server.settle("alerts", list(&notices), "rejected").await;
    server.has_left_to_move("alerts", 0).await;
    assert_eq!(list(&server.bodies("alerts").await).len(), 1);
    server.refuses("PUT", "other", r#"{"notify": "a b"}"#, 400, "notify: ").await;
}

#[tokio::test]
async fn an_outage_is_told_once_through_a_restart_and_so_is_its_end() {
    let port = free_port();
    let config = format!(
        "[queues.q]\nnotify = 'alerts'\nretry.busy.base = '1h'\nsink.url = 'http://127.0.0.1:{port}'"
    );
    let mut server = Server::with(&config).await;
    server.send_bodies("q", 0..5).await;
    server.has("alerts", 1, "ready").await;
    let since = server.get("q").await["sink"]["failing_since"].take();
    server.start().await;
    let sink = server.get("q").await["sink"].take();
    assert!(sink["up"] == false && sink["failing_since"] == since && since.is_string(), "{sink}");

    let _receiver = Receiver::at(port, async |_| reply(200, &[], "")).await;
    server.post("q/retry", json!({ "all": true })).await;
    server.has("q", 5, "done").await;
    server.has_left_to_move("q", 0).await;
    assert_eq!(
        column(&server.get("alerts/messages").await["messages"], "type"),
        json!(["sink.down", "sink.up"])
    );
    assert!(server.get("q").await["sink"]["failing_since"].is_null());
}

#[tokio::test]
async fn a_sink_that_fails_for_too_long_pauses_its_queue_which_says_why_and_keeps_its_messages() {
    let receiver =
        Receiver::start(async |seen| reply(500, &[], format!("can't take {}", seen.text()))).await;
    let mut server = Server::with("").await;
    let sink = json!({ "url": receiver.url, "disable_after": "50ms" });
    let retry = json!({ "failed": { "base": "10ms", "max": "10ms" } });
    server.put("q", json!({ "notify": "alerts", "max_failures": "unlimited", "sink": sink, "retry": retry })).await;
    server.send_bodies("q", ["private"]).await;
    let notice = server.claim("alerts", json!({ "wait": 60 })).await[0].take();
    assert_eq!(
        (&notice["type"], &notice["body"]["cause"]),
        (&json!("sink.disabled"), &json!("HTTP 500"))
    );

    server.start().await;
    let info = server.get("q").await;
    assert!(
        info["paused"] == true && text(&info["paused_reason"]).ends_with("disable_after: HTTP 500"),
        "{info}"
    );
    assert!(server.cli(&["why", "q"]).await.ok().contains("its sink is disabled"));

    let mended = Receiver::accepting().await;
    server.call("PATCH", "q", json!({ "sink": { "url": mended.url } })).await;
    server.post("q/resume", json!({})).await;
    assert_eq!(mended.gets(1).await[0].text(), "private");
    assert!(server.get("q").await["paused_reason"].is_null());
}

#[tokio::test]
async fn a_lanes_rest_survives_a_restart() {
    let receiver = Receiver::start(async |_| reply(429, &[("retry-after", "3600")], "")).await;
    let mut server = Server::with(&format!("[queues.q.sink]\nurl = '{}'", receiver.url)).await;
    let first = server.send_bodies("q", ["first"]).await.remove(0);
    server.after_deliveries("q", &first, 1).await;
    server.start().await;
    let second = server.send_bodies("q", ["second"]).await.remove(0);
    assert_eq!(server.record("q", &second).await["waiting"]["reason"], "lane_busy");
}
