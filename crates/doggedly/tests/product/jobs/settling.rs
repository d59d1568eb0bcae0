//! A claim that also settles.

use serde_json::json;

use super::{done, is_refused};
use crate::harness::*;

async fn commits(server: &Server) -> f64 {
    server.metric("commit_seconds_count").await.unwrap()
}

#[tokio::test]
async fn its_reports_free_their_room_for_it_and_share_its_commit() {
    let server = Server::with("[queues.q]\nlimits.in_flight = 1").await;
    for route in ["q/claim", "/v1/claim"] {
        server.send_bodies("q", 0..20).await;
        let mut claim = if route == "q/claim" { json!({}) } else { json!({ "queues": ["*"] }) };
        let before = commits(&server).await;
        for number in 0..=20 {
            let reply = server.post(route, claim.clone()).await;
            assert_eq!(
                reply["results"],
                if number == 0 { json!(null) } else { json!([{ "state": "done" }]) }
            );
            if number < 20 {
                assert_eq!(reply["messages"][0]["body"], number.to_string());
                claim["settle"] = json!([done(&reply["messages"][0])]);
            }
        }
        assert_eq!(commits(&server).await - before, 21.0, "{route}");
    }
}

#[tokio::test]
async fn its_reports_are_stored_before_it_waits() {
    let mut server = Server::with("").await;
    server.send_bodies("q", ["x"]).await;
    let claim = json!({ "wait": 60, "settle": [done(&server.claim("q", json!({})).await[0])] });
    tokio::select! {
        reply = server.post("q/claim", claim) => panic!("it did not wait: {reply}"),
        () = server.has("q", 1, "done") => {}
    }
    server.start().await;
    server.has("q", 1, "done").await;
}

#[tokio::test]
async fn a_bad_report_is_refused_alone_and_a_bad_claim_applies_none() {
    let server = Server::with("").await;
    server.send_bodies("q", ["a", "b"]).await;
    let good = done(&server.claim("q", json!({})).await[0]);
    server.refuses("POST", "q/claim", json!({ "max": 0, "settle": [good] }), 400, "max").await;
    server.has("q", 1, "leased").await;

    let mut misplaced = good.clone();
    misplaced["queue"] = "other".into();
    let reply =
        server.post("q/claim", json!({ "settle": [{ "outcome": "done" }, misplaced, good] })).await;
    is_refused(&reply["results"][0], "invalid", "receipt");
    is_refused(&reply["results"][1], "invalid", "queue: this request is for \"q\"");
    assert_eq!(
        (text(&reply["results"][2]["state"]), text(&reply["messages"][0]["body"])),
        ("done", "b")
    );

    let reply = server.post("missing/claim", json!({ "settle": [good] })).await;
    is_refused(&reply["results"][0], "not_found", "missing");
}

#[tokio::test]
async fn a_worker_for_one_lane_can_not_keep_the_queues_room_from_a_claim_that_waits_for_another() {
    let server = Server::with("[queues.q]\nlimits.in_flight = 1").await;
    server.send("q", json!([{ "body": "1", "lane": "a" }, { "body": "2", "lane": "a" }, { "body": "3", "lane": "b" }])).await;
    let held = server.claim("q", json!({ "lanes": ["a"] })).await;
    let go_on = async {
        super::has_waiting_requests(&server).await;
        server.claim("q", json!({ "lanes": ["a"], "settle": [done(&held[0])] })).await
    };
    let (other, own) =
        tokio::join!(server.claim("q", json!({ "lanes": ["b"], "wait": 60 })), go_on);
    assert_eq!((column(&other, "body"), own), (json!(["3"]), json!([])));
}
