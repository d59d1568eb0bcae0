//! A server that has reached `max_memory`.

use serde_json::json;

use crate::harness::*;

const CONFIG: &str = "max_memory = '64MiB'\n[defaults.'*']\nkeep_done = '1h'\ndedup_window = 0";
/// Without a limit, so many batches would take several times that memory.
const MOST_BATCHES: usize = 1000;

/// Each message has all keys, so that few fill the memory.
fn batch(number: usize) -> String {
    let message = |place| {
        let key = format!("{number}-{place}");
        json!({ "body": "x", "lane": key, "type": key, "tag": key, "order_key": key, "dedup_key": key })
    };
    json!({ "messages": Vec::from_iter((0..1000).map(message)) }).to_string()
}

#[tokio::test]
async fn finished_messages_go_first_then_sends_are_refused_and_all_that_was_taken_is_delivered() {
    let server = Server::with(CONFIG).await;
    server.send_bodies("kept", 0..100).await;
    server.drain("kept").await;

    let mut taken = 0;
    let refusal = loop {
        assert!(taken < MOST_BATCHES, "no send is refused");
        match server.raw("POST", "q/messages", batch(taken)).await {
            (200, _) => taken += 1,
            refusal => break refusal,
        }
    };
    assert!(refusal.0 == 503 && refusal.1.contains("max_memory of 64MiB"), "{refusal:?}");
    server.logs("sends are refused").await;
    server.has("kept", 0, "done").await;
    // Workers must still reach it.
    server.readiness_is(200).await;
    assert_eq!(server.get("q").await["counts"]["ready"], taken * 1000);

    let mut delivered = 0;
    eventually("room", async || {
        let claimed = server.claim("q", json!({ "max": 1000 })).await;
        delivered += list(&server.settle("q", list(&claimed), "done").await).len();
        server.metric("memory_full").await == Some(0.0)
    })
    .await;
    server.logs("memory for new messages again").await;
    assert_eq!(server.get("q").await["counts"]["ready"], taken * 1000 - delivered);
    eventually("a send to be taken", async || server.raw("POST", "other/send", "x").await.0 == 200)
        .await;
}
