//! Results, progress, histories, and waiting for a message's end.

use serde_json::{Value, json};

use super::{copy_of, done, has_waiting_requests, is_refused};
use crate::harness::*;

#[tokio::test]
async fn a_result_comes_back_as_typed_though_the_queue_keeps_no_done_message() {
    const RESULT: &str = "{\"n\":9007199254740993,\n\"p\":1.10,\"n\":\"\\u0000\"}";
    let mut server = Server::with("").await;
    server.put("q", json!({ "keep_done_count": 0 })).await;
    let ids = server.send_bodies("q", ["typed", "null", "none"]).await;
    let claimed = server.claim("q", json!({ "max": 3 })).await;
    let report = |index: usize, more: &str| {
        format!(r#"{{"receipt": {}, "outcome": "done" {more}}}"#, claimed[index]["receipt"])
    };
    let reports = [
        report(0, &format!(r#", "result": {RESULT}"#)),
        report(1, r#", "result": null"#),
        report(2, ""),
    ];
    server.raw("POST", "q/settle", format!(r#"{{"results": [{}]}}"#, reports.join(","))).await;

    server.start().await;
    for server in [&copy_of(&server).await, &server] {
        let (_, record) = server.raw("GET", &format!("q/messages/{}", ids[0]), "").await;
        assert!(record.contains(&format!(r#""result":{RESULT}"#)), "{record}");
        assert_eq!(server.record("q", &ids[1]).await.get("result"), Some(&Value::Null));
        server.refuses("GET", &format!("q/messages/{}", ids[2]), "", 404, "not_found").await;
    }
    server.call("PATCH", "q", json!({ "keep_result": "1ms" })).await;
    server.has("q", 0, "done").await;
}

#[tokio::test]
async fn a_result_or_progress_past_its_size_is_refused_alone_and_leaves_the_lease() {
    let server = Server::with("").await;
    server.send_bodies("q", ["a", "b"]).await;
    let claimed = server.claim("q", json!({ "max": 2 })).await;
    let json_of = |bytes: usize| "x".repeat(bytes - 2);

    let extend = json!({ "receipts": column(&claimed, "receipt"), "progress": [json_of(4097), json_of(4096)] });
    let extended = server.post("q/extend", extend).await["results"].take();
    is_refused(
        &extended[0],
        "too_large",
        "progress: 4097 bytes of JSON is more than the limit of 4KiB",
    );
    assert!(extended[1]["lease_expires_at"].is_string());
    let uneven = json!({ "receipts": column(&claimed, "receipt"), "progress": [1] });
    server.refuses("POST", "q/extend", uneven, 400, "progress: 1 entries for 2 receipts").await;

    let mut reports = [done(&claimed[0]), done(&claimed[1])];
    reports[0]["result"] = json_of(65_537).into();
    reports[1]["result"] = json_of(65_536).into();
    let settled = server.post("q/settle", json!({ "results": reports })).await["results"].take();
    is_refused(
        &settled[0],
        "too_large",
        "result: 65537 bytes of JSON is more than the limit of 64KiB",
    );
    assert_eq!(settled[1]["state"], "done");
    assert_eq!(server.settle("q", &list(&claimed)[..1], "done").await[0]["state"], "done");
}

#[tokio::test]
async fn the_next_delivery_carries_the_latest_progress() {
    let mut server = Server::with("").await;
    let ids = server.send_bodies("q", ["without", "with"]).await;
    let claimed = server.claim("q", json!({ "max": 2 })).await;
    for progress in
        [json!([null, { "page": 1 }]), json!([null, { "page": 2 }]), json!([null, null])]
    {
        server
            .post(
                "q/extend",
                json!({ "receipts": column(&claimed, "receipt"), "progress": progress }),
            )
            .await;
    }
    assert_eq!(server.record("q", &ids[1]).await["progress"], json!({ "page": 2 }));
    server.settle("q", list(&claimed), "failed").await;
    server.start().await;
    for server in [&copy_of(&server).await, &server] {
        server.post("q/retry", json!({ "all": true })).await;
        let mut again = list(&server.claim("q", json!({ "max": 2 })).await).to_vec();
        again.sort_by_key(|delivery| text(&delivery["id"]).to_string());
        assert_eq!(column(&again.into(), "progress"), json!([null, { "page": 2 }]));
    }
}

#[tokio::test]
async fn a_history_keeps_the_first_failure_beside_the_last_ten() {
    let mut server = Server::with("").await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    for delivery in 1..=15 {
        let receipt = server.claim("q", json!({})).await[0]["receipt"].take();
        let outcome = if delivery == 1 { "not_ready" } else { "failed" };
        let report = json!({ "receipt": receipt, "outcome": outcome, "error": format!("cause {delivery}"), "retry_after": 0 });
        server.post("q/settle", json!({ "results": [report] })).await;
        if delivery == 11 {
            let record = server.record("q", &id).await;
            assert_eq!(
                (list(&record["history"]).len(), &record["history_omitted"]),
                (10, &json!(1))
            );
        }
    }
    server.start().await;
    for server in [&copy_of(&server).await, &server] {
        let record = server.record("q", &id).await;
        assert_eq!(
            column(&record["history"], "delivery"),
            json!([2, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15])
        );
        assert_eq!(
            (text(&record["history"][0]["error"]), &record["history_omitted"]),
            ("cause 2", &json!(4))
        );
    }
}

#[tokio::test]
async fn a_waiter_gets_the_ended_record_even_where_the_queue_keeps_none() {
    let server = Server::with("[queues.q]\nkeep_done_count = 0\nkeep_dead = 0").await;
    for (outcome, state) in [("done", "done"), ("rejected", "dead")] {
        let id = server.send_bodies("q", ["x"]).await.remove(0);
        let path = format!("q/messages/{id}?wait=60");
        let work = async {
            has_waiting_requests(&server).await;
            server.settle("q", list(&server.claim("q", json!({})).await), outcome).await;
        };
        let (record, ()) = tokio::join!(server.get(&path), work);
        assert_eq!((text(&record["state"]), text(&record["body"])), (state, "x"));
        assert_eq!(column(&record["history"], "outcome"), json!([outcome]));
        server.has("q", 0, state).await;
    }
}

#[tokio::test]
async fn a_wait_ends_with_the_present_state_or_with_an_erase_and_has_a_limit() {
    let server = Server::with("").await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    let path = |wait: &str| format!("q/messages/{id}?wait={wait}");
    assert_eq!(server.get(&path("50ms")).await["state"], "ready");
    server.refuses("GET", &path("61s"), "", 400, "wait: 61s is longer than the limit").await;
    server.refuses("GET", &path("soon"), "", 400, "wait: \"soon\" is not a duration").await;
    server.refuses("GET", "q/messages/0-0?wait=60", "", 404, "has no message").await;

    let erase = async {
        has_waiting_requests(&server).await;
        server.post("q/erase", json!({ "all": true })).await
    };
    let longest = path("60s");
    tokio::join!(server.refuses("GET", &longest, "", 404, "has no message"), erase);
}
