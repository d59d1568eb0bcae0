use std::collections::HashSet;
use std::fs;

use rustix::process::Signal;
use serde_json::json;
use tokio::sync::watch;

use crate::harness::*;

#[tokio::test]
async fn after_a_kill_the_listing_is_the_same_and_an_old_receipt_still_settles() {
    let mut server = Server::with("").await;
    let policy = json!({ "lease": "1h", "retry": { "failed": { "base": "1h" } } });
    server.put("q", policy.clone()).await;
    server.send("q", (0..7).map(|number| json!({ "body": number, "dedup_key": number.to_string(), "order_key": (number % 6).to_string() })).collect()).await;
    let claimed = server.claim("q", json!({ "max": 5, "worker": "w" })).await;
    for (delivery, outcome) in
        list(&claimed)[1..].chunks(1).zip(["failed", "accepted", "rejected", "done"])
    {
        server.settle("q", delivery, outcome).await;
    }
    server.post("q/pause", json!({})).await;
    let before = server.get("q/messages").await;
    assert_eq!(
        column(&before["messages"], "state"),
        json!(["leased", "retrying", "accepted", "dead", "ready", "blocked"])
    );

    server.start().await;
    assert_eq!(
        (server.get("q/messages").await, server.get("q").await["policy"].take()),
        (before, policy)
    );
    assert_eq!(server.settle("q", &list(&claimed)[..1], "done").await[0]["state"], "done");
    assert_eq!(
        server.send("q", json!([{ "body": "again", "dedup_key": "4" }])).await[0],
        claimed[4]["id"]
    );
}

#[tokio::test]
async fn every_line_reaches_a_failing_receiver_signed_although_the_server_is_killed_three_times() {
    const SECRET: &str = "whsec_c2VjcmV0LWZvci10aGUtdGVzdHMtb25seS0xMjM0NTY=";
    let receiver =
        Receiver::start(async |seen| reply(if seen.number % 5 == 0 { 500 } else { 200 }, &[], ""))
            .await;
    let mut server = Server::with("").await;
    server
        .cli(&[
            "queue",
            "set",
            "q",
            "--http",
            &receiver.url,
            "--secret",
            SECRET,
            "sink.timeout=1s",
            "retry.failed.base=5ms",
        ])
        .await
        .ok();
    let lines: Vec<String> =
        (0..3000).map(|number| format!("line \"{number}\" \u{1f980}\t\\")).collect();
    fs::write(server.path("lines"), lines.join("\n")).unwrap();
    let mut sender = Process::spawn(&mut server.command(&[
        "send",
        "q",
        "--lines",
        "lines",
        "--dedup-key",
        "file",
    ]));
    for requests in [1, 1000, 2000] {
        receiver.gets(requests).await;
        server.start().await;
    }
    assert!(sender.exit().await.success());
    eventually("an empty queue", async || {
        list(&server.get("q/messages").await["messages"]).is_empty()
    })
    .await;

    let (seen, webhook) = (receiver.seen(), standardwebhooks::Webhook::new(SECRET).unwrap());
    seen.iter().for_each(|request| webhook.verify(&request.body, &request.headers).unwrap());
    let taken: HashSet<&str> =
        seen.iter().filter(|request| request.number % 5 != 0).map(Seen::text).collect();
    assert!(taken == lines.iter().map(String::as_str).collect());
}

#[tokio::test]
async fn sigterm_finishes_a_push_in_flight_and_releases_waiting_claims() {
    let (release, released) = watch::channel(false);
    let receiver = Receiver::start(move |_| {
        let mut released = released.clone();
        async move { released.changed().await.map(|()| reply(200, &[], "")).unwrap() }
    })
    .await;
    let mut server =
        Server::with(&format!("[queues.q.sink]\nurl = '{}'\n[queues.idle]", receiver.url)).await;
    let waiting = tokio::spawn(server.request("POST", "idle/claim").body("{\"wait\": 60}").send());
    crate::jobs::has_waiting_requests(&server).await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    receiver.gets(1).await;
    server.signal(Signal::TERM);
    assert_eq!(waiting.await.unwrap().unwrap().text().await.unwrap(), "{\"messages\":[]}");
    release.send(true).unwrap();
    assert!(server.process.take().unwrap().exit().await.success());
    server.start().await;
    assert_eq!(
        (server.record("q", &id).await["state"].take(), receiver.seen().len()),
        (json!("done"), 1)
    );
}
