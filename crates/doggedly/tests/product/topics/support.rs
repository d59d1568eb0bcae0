//! What those need who answer a customer: replies, lists across queues, replays, a token of their own, and new secrets.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn a_history_has_each_reply_as_text_and_the_url_without_its_secrets() {
    let receiver = Receiver::start(async |seen| match seen.number {
        0 => reply(500, &[], [b"\x1b[2J<b>\0\xff".as_slice(), &[b'x'; 5000]].concat()),
        _ => reply(201, &[], "thanks"),
    })
    .await;
    let url = receiver.url.replace("://", "://user:hidden@") + "/hook?token=hidden&v=2";
    let mut server =
        Server::with(&format!("[queues.q]\nretry.failed.base = 0\nsink.url = '{url}'")).await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    server.has("q", 1, "done").await;
    server.start().await;

    let history = server.record("q", &id).await["history"].take();
    assert_eq!(
        (column(&history, "status"), &history[1]["reply"]),
        (json!([500, 201]), &json!("thanks"))
    );
    let first = text(&history[0]["reply"]);
    assert!(first.starts_with("\x1b[2J<b>\u{fffd}\u{fffd}xx") && first.len() == 2048, "{first}");
    assert_eq!(history[1]["url"], url.replace("hidden", "********"));
    assert!(history[1]["duration_seconds"].as_f64().unwrap() > 0.0);
    let shown = server.cli(&["show", "q", &id]).await.ok();
    assert!(
        shown.contains("thanks") && !shown.contains(['\x1b', '\0']) && !shown.contains("hidden"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_list_across_queues_finds_any_state_by_tag_or_id_in_pages() {
    let server = Server::with("").await;
    let mut ids = Vec::new();
    for queue in ["hook-a", "hook-b", "hook-c", "other"] {
        let tagged = json!({ "body": queue, "tag": "o-1" });
        ids.extend(server.send(queue, json!([tagged, { "body": "untagged" }, tagged])).await);
    }
    server.drain("hook-b").await;
    let queues_of = async |query: &str| {
        column(&server.get(&format!("/v1/messages?{query}")).await["messages"], "queue")
    };
    assert_eq!(
        queues_of("queues=hook-*&tag=o-1").await,
        json!(["hook-a", "hook-a", "hook-c", "hook-c"])
    );
    assert_eq!(
        queues_of("queues=other,hook-b,none&state=done").await,
        json!(["hook-b", "hook-b", "hook-b"])
    );
    assert_eq!(queues_of(&format!("id={}", ids[4])).await, json!(["hook-b"]));

    for limit in 1..8 {
        let mut found = Vec::new();
        let mut cursor = String::new();
        loop {
            let page = server
                .get(&format!("/v1/messages?queues=hook-*&tag=o-1&state=any&limit={limit}{cursor}"))
                .await;
            assert!((1..=limit).contains(&list(&page["messages"]).len()));
            found.extend(
                list(&page["messages"]).iter().map(|record| text(&record["id"]).to_string()),
            );
            let Some(next) = page["cursor"].as_str() else { break };
            cursor = format!("&cursor={next}");
        }
        assert_eq!(found, [0, 2, 3, 5, 6, 8].map(|place| ids[place].clone()));
    }
    for (query, words) in [("queues=a b", "queues: "), ("state=all", "any"), ("cursor=7", "cursor")]
    {
        server.refuses("GET", &format!("/v1/messages?{query}"), "", 400, words).await;
    }
    let listed = server.cli(&["list", "hook-*", "--tag", "o-1", "--state", "any"]).await.ok();
    assert!(listed.starts_with("QUEUE") && listed.lines().count() == 7, "{listed}");
    assert!(server.cli(&["list", "hook-b", "--state", "any"]).await.ok().contains("untagged"));
    server.cli(&["list", "none", "--state", "any"]).await.fails(4, "no queue");
}

#[tokio::test]
async fn done_messages_are_replayed_by_their_state_with_their_ids_or_as_copies() {
    let server = Server::with("").await;
    let ids = server
        .send("q", json!([{ "body": "a", "tag": "x", "dedup_key": "k" }, { "body": "b" }]))
        .await;
    server.drain("q").await;
    assert_eq!(server.post("q/replay", json!({ "tag": "x" })).await["count"], 0);
    assert_eq!(server.post("q/replay", json!({ "tag": "x", "state": "done" })).await["count"], 1);
    let again = server.claim("q", json!({ "max": 9 })).await;
    assert_eq!(column(&again, "id"), json!([ids[0]]));
    server.settle("q", list(&again), "done").await;

    let said =
        server.cli(&["replay", "q", "--state", "done", "--after", "1h", "--new-ids"]).await.ok();
    assert_eq!(said, "replayed 2 messages\n");
    let copies = server.claim("q", json!({ "max": 9 })).await;
    assert_eq!(
        (column(&copies, "body"), column(&copies, "deliveries")),
        (json!(["a", "b"]), json!([1, 1]))
    );
    assert!(list(&copies).iter().all(|copy| !ids.iter().any(|id| copy["id"] == *id)));

    server.settle("q", list(&copies), "rejected").await;
    server.post("q/replay", json!({ "state": "dead", "new_ids": true })).await;
    let counts = server.get("q").await["counts"].take();
    assert_eq!(
        ["done", "cancelled", "ready", "dead"].map(|state| counts[state].as_u64().unwrap()),
        [2, 2, 2, 0]
    );
    server.refuses("POST", "q/cancel", r#"{"all": true, "new_ids": true}"#, 400, "new_ids").await;
}

#[tokio::test]
async fn a_token_reaches_no_queue_but_its_own_and_operate_is_no_admin() {
    let config = "[queues.'hook-a']\n[queues.private]
        [[tokens]]\ntoken = 'support-0123456789abcdef'\nscopes = ['read', 'operate']\nqueues = ['hook-*']
        [[tokens]]\ntoken = 'tenant-0123456789abcdef'\nscopes = ['admin']\nqueues = ['own-*']";
    let mut server = Server::with(config).await;
    server.token = Some("support-0123456789abcdef".into());
    for (action, body) in [
        ("cancel", json!({ "all": true })),
        ("retry", json!({ "all": true })),
        ("replay", json!({ "all": true })),
        ("pause", json!({})),
        ("resume", json!({})),
    ] {
        server.post(&format!("hook-a/{action}"), body).await;
    }
    for (method, path) in [
        ("POST", "hook-a/erase"),
        ("PATCH", "hook-a"),
        ("DELETE", "hook-a"),
        ("GET", "hook-a/export"),
        ("POST", "hook-a/messages"),
        ("POST", "hook-a/rotate-secret"),
        ("POST", "hook-a/hold"),
        ("PUT", "hook-a/subscriptions/hook-b"),
        ("POST", "private/pause"),
        ("GET", "/v1/messages?queues=private"),
    ] {
        server.refuses(method, path, "", 403, "forbidden").await;
    }

    server.token = Some("tenant-0123456789abcdef".into());
    server.send_bodies("own-a", ["mine"]).await;
    let import = |item: Value| json!({ "export": "e", "first": 1, "items": [item] }).to_string();
    for (method, path, body) in [
        ("PUT", "own-a/subscriptions/private", "{}".into()),
        ("PUT", "private/subscriptions/own-a", "{}".into()),
        ("PUT", "own-a", r#"{"notify": "private"}"#.into()),
        (
            "POST",
            "own-a/import",
            import(json!({ "subscription": { "queue": "private", "filter": {} } })),
        ),
        (
            "POST",
            "own-a/import",
            import(json!({ "settings": { "policy": { "notify": "private" }, "paused": false } })),
        ),
    ] {
        server.refuses(method, path, body, 403, "not for queue \"private\"").await;
    }
    server.token = Some("support-0123456789abcdef".into());
    assert_eq!(server.get("/v1/messages").await, json!({ "messages": [] }));
}

/// Which of these secrets have signed a request.
fn signers(seen: &Seen, secrets: &[&str]) -> Vec<bool> {
    let header = |name| seen.headers[name].to_str().unwrap();
    let signed =
        format!("{}.{}.{}", header("webhook-id"), header("webhook-timestamp"), seen.text());
    let has_signed = |secret: &&str| {
        let key =
            hmac::Key::new(hmac::HMAC_SHA256, &STANDARD.decode(&secret["whsec_".len()..]).unwrap());
        header("webhook-signature").contains(&STANDARD.encode(hmac::sign(&key, signed.as_bytes())))
    };
    secrets.iter().map(has_signed).collect()
}

#[tokio::test]
async fn a_new_secret_is_shown_once_and_the_old_ones_stop_signing_by_themselves() {
    let (mut server, receiver) = tokio::join!(Server::with(""), Receiver::accepting());
    let first = "whsec_Zmlyc3Q=";
    server.put("q", json!({ "sink": { "url": receiver.url, "secrets": [first] } })).await;
    let second = server.cli(&["queue", "rotate-secret", "q"]).await.ok().trim().to_string();
    let info = server.get("q").await;
    assert!(!info.to_string().contains("whsec_"), "{info}");
    server.put("q", info["policy"].clone()).await;
    server.start().await;
    server.send_bodies("q", ["x"]).await;
    assert_eq!(signers(&receiver.gets(1).await[0], &[first, &second]), [true, true]);

    let third =
        server.post("q/rotate-secret", json!({ "overlap": "300ms" })).await["secret"].take();
    eventually("the old secrets to stop", async || {
        let before = receiver.seen().len();
        server.send_bodies("q", ["x"]).await;
        signers(&receiver.gets(before + 1).await[before], &[first, &second, text(&third)])
            == [false, false, true]
    })
    .await;
    server.send_bodies("plain", ["x"]).await;
    server.cli(&["queue", "rotate-secret", "plain"]).await.fails(1, "no HTTP sink");
}

#[tokio::test]
async fn copies_by_replay_neither_multiply_nor_escape_an_erase_nor_lose_their_place() {
    let server = Server::with("").await;
    let id = server.send("q", json!([{ "body": "private", "dedup_key": "k" }])).await.remove(0);
    for _ in 0..3 {
        assert_eq!(server.drain("q").await, ["private"]);
        server.post("q/replay", json!({ "state": "done", "new_ids": true })).await;
    }
    assert_eq!(
        server.get("q/messages").await["messages"][0]["source"],
        json!({ "queue": "q", "id": id })
    );
    for dry_run in [true, false] {
        assert_eq!(
            server.post("q/erase", json!({ "dedup_key": "k", "dry_run": dry_run })).await["count"],
            4
        );
    }

    server
        .send("q", json!([{ "body": "1", "order_key": "o" }, { "body": "2", "order_key": "o" }]))
        .await;
    server.settle("q", list(&server.claim("q", json!({})).await), "rejected").await;
    server.post("q/replay", json!({ "state": "dead", "new_ids": true })).await;
    assert_eq!(server.drain("q").await, ["1", "2"]);
}

#[tokio::test]
async fn a_dead_message_that_is_replayed_with_a_new_id_keeps_its_dedup_key() {
    let server = Server::with("").await;
    let message = json!([{ "body": "once", "dedup_key": "k" }]);
    server.send("q", message.clone()).await;
    server.settle("q", list(&server.claim("q", json!({})).await), "rejected").await;
    server.post("q/replay", json!({ "state": "dead", "new_ids": true })).await;
    server.send("q", message).await;
    assert_eq!(server.drain("q").await, ["once"]);
}

#[tokio::test]
async fn the_copy_of_a_dead_message_is_no_copy_of_a_done_one() {
    let server = Server::with("[queues.moves]\ndead_queue = 'spoiled'").await;
    for queue in ["moves", "q"] {
        server.send_bodies(queue, ["x"]).await;
        server.settle(queue, list(&server.claim(queue, json!({})).await), "rejected").await;
    }
    server.has("spoiled", 1, "ready").await;
    server.post("q/replay", json!({ "state": "dead", "new_ids": true })).await;
    for queue in ["moves", "q"] {
        let erase = async |state| {
            let selection = json!({ "state": state, "dry_run": true });
            server.post(&format!("{queue}/erase"), selection).await["count"].take()
        };
        assert_eq!(erase("done").await, 0, "{queue}");
    }
    server.post("q/erase", json!({ "state": "done" })).await;
    server.post("moves/erase", json!({ "state": "cancelled" })).await;
    server.has("spoiled", 0, "ready").await;

    // Once it is done, it stands for its original in each replay of what is done, and only once.
    for _ in 0..3 {
        assert_eq!(server.drain("q").await, ["x"]);
        server.post("q/replay", json!({ "state": "done", "new_ids": true })).await;
    }
}
