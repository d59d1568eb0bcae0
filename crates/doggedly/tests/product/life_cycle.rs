//! A message's life over the HTTP API.

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_message_is_sent_claimed_extended_and_settled_with_all_its_fields() {
    let server = Server::with("").await;
    let message = json!({ "body": "hi", "headers": { "x-a": "1" }, "lane": "l", "order_key": "o", "dedup_key": "d", "tag": "t", "weight": 2, "size": 9 });
    let id = server.send("q", json!([message])).await.remove(0);
    let delivery = server.claim("q", json!({ "worker": "w" })).await[0].take();
    message
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&delivery[field], value));
    assert_eq!(
        (text(&delivery["id"]), &delivery["deliveries"], &server.get("q").await["in_flight_bytes"]),
        (&*id, &json!(1), &json!(9))
    );

    let extended =
        server.post("q/extend", json!({ "receipts": [delivery["receipt"]], "lease": "1h" })).await;
    assert!(
        text(&extended["results"][0]["lease_expires_at"]) > text(&delivery["lease_expires_at"])
    );
    let twice = [delivery.clone(), delivery];
    assert_eq!(
        server.settle("q", &twice, "done").await,
        json!([{ "state": "done" }, { "state": "done" }])
    );
    let record = server.record("q", &id).await;
    assert_eq!(
        (column(&record["history"], "worker"), column(&record["history"], "outcome")),
        (json!(["w"]), json!(["done"]))
    );
    assert_eq!(
        (
            server.get("q/messages").await,
            list(&server.get("q/messages?state=done").await["messages"]).len()
        ),
        (json!({ "messages": [] }), 1)
    );
}

#[tokio::test]
async fn a_waiting_claim_returns_as_soon_as_anything_may_go_even_before_its_queue_exists() {
    let server = Server::with("").await;
    assert_eq!(server.claim("q", json!({ "wait": "20ms" })).await, json!([]));
    let send = server.send("q", json!([{ "body": "later", "delay": "100ms" }]));
    let (claimed, _) =
        tokio::join!(server.claim("q", json!({ "wait": "60s", "lease": "50ms" })), send);
    let again = server.claim("q", json!({ "wait": "60s" })).await;
    let lapsed = server.record("q", text(&claimed[0]["id"])).await["history"][0].take();
    // A busy machine may have held the server up during the lease.
    let failures = u8::from(!text(&lapsed["error"]).contains("the server was away"));
    assert_eq!((&again[0]["id"], &again[0]["failures"]), (&claimed[0]["id"], &json!(failures)));
    assert_eq!(
        column(&server.settle("q", list(&claimed), "done").await, "error/code"),
        json!(["stale_receipt"])
    );
}

#[tokio::test]
async fn fifty_sends_at_once_with_one_dedup_key_make_one_message() {
    let server = Server::with("").await;
    let replies = join_all((0..50).map(|_| {
        server.post("q/messages", json!({ "messages": [{ "body": "x", "dedup_key": "k" }] }))
    }))
    .await;
    assert!(
        replies.iter().all(|reply| reply["results"][0]["id"] == replies[0]["results"][0]["id"])
    );
    assert_eq!(replies.iter().filter(|reply| reply["results"][0]["duplicate"] == false).count(), 1);
    assert_eq!(server.drain("q").await, ["x"]);
}

#[tokio::test]
async fn json_keeps_its_bytes_through_retry_death_replay_and_the_command_line() {
    const BODY: &str = r#"{"n":9007199254740993,"p":1.10,"z":1,"a":2,"a":3}"#;
    let server = Server::with("[queues.q]\nmax_failures = 2\nretry.failed.base = 0").await;
    server.raw("POST", "q/messages", format!(r#"{{"messages":[{{"body":{BODY}}}]}}"#)).await;
    for _ in 0..2 {
        let (_, claimed) = server.raw("POST", "q/claim", "").await;
        assert!(claimed.contains(&format!(r#""body":{BODY}"#)));
        server
            .settle(
                "q",
                list(&serde_json::from_str::<serde_json::Value>(&claimed).unwrap()["messages"]),
                "failed",
            )
            .await;
    }
    let dead = server.get("q/messages?state=dead").await["messages"][0].take();
    assert_eq!(
        (text(&dead["dead_reason"]), server.post("q/replay", json!({ "all": true })).await),
        ("max_failures", json!({ "count": 1 }))
    );
    for arguments in [
        &["show", "q", text(&dead["id"])][..],
        &["list", "q", "--json"],
        &["work", "q", "--drain", "--", "cat"],
    ] {
        assert!(server.cli(arguments).await.ok().contains(BODY), "{arguments:?}");
    }
}

#[tokio::test]
async fn any_bytes_are_kept_in_a_body_and_any_text_in_an_error() {
    let server = Server::with("").await;
    let messages =
        json!([{ "body_base64": "AP/+" }, { "body": "a\0b" }, { "body": null }, { "body": "" }]);
    let ids = server.send("q", messages.clone()).await;
    let claimed = server.claim("q", json!({ "max": 9 })).await;
    for (message, delivery) in list(&messages).iter().zip(list(&claimed)) {
        assert_eq!(
            (delivery.get("body"), delivery.get("body_base64")),
            (message.get("body"), message.get("body_base64"))
        );
    }
    let error = format!("a\0{}", "é".repeat(5000));
    server.post("q/settle", json!({ "results": [{ "receipt": claimed[0]["receipt"], "outcome": "failed", "error": error }] })).await;
    let kept = server.record("q", &ids[0]).await["last_error"].take();
    assert!(text(&kept).starts_with("a\u{fffd}é") && text(&kept).len() == 2048);
}

#[tokio::test]
async fn history_keeps_the_first_failure_the_last_ten_deliveries_and_the_last_error() {
    let server = Server::with("[queues.q.retry]\nfailed.base = 0\nnot_ready.base = 0").await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    let receipt = server.claim("q", json!({})).await[0]["receipt"].take();
    server
        .post(
            "q/settle",
            json!({ "results": [{ "receipt": receipt, "outcome": "failed", "error": "first" }] }),
        )
        .await;
    for _ in 0..11 {
        server.settle("q", list(&server.claim("q", json!({})).await), "not_ready").await;
    }
    let record = server.record("q", &id).await;
    assert_eq!(
        (column(&record["history"], "delivery"), text(&record["last_error"])),
        (json!([1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]), "first")
    );
}

#[tokio::test]
async fn messages_lanes_and_queues_are_listed_in_pages() {
    let server = Server::with("[queues.a]\n[queues.b]").await;
    let ids = server
        .send(
            "q",
            ["x", "y", "y", "z", "y", "z"]
                .iter()
                .map(|lane| json!({ "body": 1, "lane": lane }))
                .collect(),
        )
        .await;
    for (path, field, all) in [
        ("q/messages", "id", json!(ids)),
        ("q/lanes", "lane", json!(["y", "z", "x"])),
        ("/v1/queues", "name", json!(["a", "b", "q"])),
    ] {
        let (mut found, mut page) = (Vec::new(), server.get(&format!("{path}?limit=2")).await);
        loop {
            let entries = column(&page[path.rsplit('/').next().unwrap()], field);
            assert!((1..=2).contains(&list(&entries).len()));
            found.extend_from_slice(list(&entries));
            let Some(cursor) = page.get("cursor") else { break };
            page = server.get(&format!("{path}?limit=2&cursor={}", text(cursor))).await;
        }
        assert_eq!(json!(found), all);
    }
}

#[tokio::test]
async fn messages_are_paused_retried_cancelled_confirmed_and_deleted_from_outside() {
    let server = Server::with("").await;
    let ids = server
        .send(
            "q",
            json!([{ "body": 1, "tag": "t" }, { "body": 2, "delay": "1d", "dedup_key": "k" }]),
        )
        .await;
    server.post("q/pause", json!({})).await;
    assert_eq!(
        column(&server.get("q/messages").await["messages"], "waiting/reason"),
        json!(["paused", "not_due"])
    );
    assert_eq!(
        (server.post("q/retry", json!({ "all": true })).await, server.claim("q", json!({})).await),
        (json!({ "count": 1 }), json!([]))
    );
    server.post("q/resume", json!({})).await;
    let claimed = server.claim("q", json!({ "max": 2 })).await;

    assert_eq!(server.post("q/cancel", json!({ "tag": "t", "dry_run": true })).await["count"], 1);
    assert_eq!(server.post("q/cancel", json!({ "tag": "t" })).await["count"], 1);
    let extended =
        server.post("q/extend", json!({ "receipts": column(&claimed, "receipt") })).await;
    assert_eq!(column(&extended["results"], "error/code"), json!(["cancelled", null]));
    assert_eq!(
        column(&server.settle("q", list(&claimed), "accepted").await, "state"),
        json!(["cancelled", "accepted"])
    );
    let confirmed = server.post("q/confirm", json!({ "dedup_keys": ["k", "unknown"] })).await;
    assert_eq!(column(&confirmed["results"], "state"), json!(["done", "gone"]));

    server.call("DELETE", "q", json!(null)).await;
    server.refuses("GET", "q", "", 404, "not_found").await;
    assert!(!ids.contains(&server.send_bodies("q", ["new"]).await[0]));
    server.refuses("GET", &format!("q/messages/{}", ids[0]), "", 404, "not_found").await;
}

#[tokio::test]
async fn a_claim_returns_no_more_bytes_than_a_request_may_have() {
    let server = Server::with("max_body = '12MiB'").await;
    for _ in 0..3 {
        server.send_bodies("q", ["x".repeat(12 << 20)]).await;
    }
    assert_eq!(list(&server.claim("q", json!({ "max": 3 })).await).len(), 2);
}

#[tokio::test]
async fn a_record_that_is_read_while_it_changes_tells_of_no_later_delivery_than_its_state() {
    let server = Server::with("").await;
    server.put("q", json!({ "max_failures": 1000 })).await;
    let id = &server.send_bodies("q", ["a"]).await[0];
    let work = async {
        for delivery in 1..=100 {
            let receipt = &server.claim("q", json!({ "wait": 30 })).await[0]["receipt"];
            let report = json!({ "receipt": receipt, "outcome": "failed", "error": delivery.to_string(), "retry_after": "1ms" });
            server.post("q/settle", json!({ "results": [report] })).await;
        }
    };
    let watch = async |_| {
        let mut ended = 0;
        while ended < 100 {
            let record = server.record("q", id).await;
            ended = record["deliveries"].as_u64().unwrap() - u64::from(record["state"] == "leased");
            let history = list(&record["history"]);
            // Only ten are kept. If ten more end before they are read, none is left but the first failure.
            let is_overtaken = ended > 1 && history.len() == 1 && history[0]["delivery"] == 1;
            if let Some(last) = history.last()
                && !is_overtaken
            {
                assert_eq!(
                    [&last["delivery"], &record["last_error"]],
                    [&json!(ended), &json!(ended.to_string())]
                );
            }
        }
    };
    tokio::join!(work, join_all((0..8).map(watch)));
}
