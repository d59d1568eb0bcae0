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

/// Sends batches until one is refused for lack of memory, and counts the others.
async fn fill(server: &Server, queue: &str) -> usize {
    for taken in 0..MOST_BATCHES {
        let reply = server.raw("POST", &format!("{queue}/messages"), batch(taken)).await;
        if reply.0 != 200 {
            assert!(reply.0 == 503 && reply.1.contains("max_memory of 64MiB"), "{reply:?}");
            return taken;
        }
    }
    panic!("no send is refused");
}

#[tokio::test]
async fn finished_messages_go_first_then_sends_are_refused_and_all_that_was_taken_is_delivered() {
    let server = Server::with(CONFIG).await;
    server.send_bodies("kept", 0..100).await;
    server.drain("kept").await;

    let taken = fill(&server, "q").await;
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

#[tokio::test]
async fn a_topic_that_has_filled_the_memory_can_be_drained_through_its_subscriber() {
    let server = Server::with(CONFIG).await;
    server.call("PUT", "t/subscriptions/q", json!({})).await;
    server.post("t/pause", json!({})).await;
    let taken = fill(&server, "t").await;
    server.post("t/resume", json!({})).await;

    let mut delivered = 0;
    eventually("every copy", async || {
        let claimed = server.claim("q", json!({ "max": 1000 })).await;
        delivered += list(&server.settle("q", list(&claimed), "done").await).len();
        delivered == taken * 1000
    })
    .await;
}

#[tokio::test]
async fn a_node_that_is_full_passes_sends_on_to_one_that_has_room() {
    let postgres = Postgres::start().await;
    let mut roomy = node(&postgres.url(), "1h", "");
    let mut full = node(&postgres.url(), "1h", CONFIG);
    roomy.start().await;
    full.start().await;
    for number in 0..30 {
        roomy.send_bodies(&format!("q{number}"), ["first"]).await;
    }
    let nodes = roomy.get("/v1/nodes").await["nodes"].take();
    let queue_of = |server: &Server| {
        let node = list(&nodes).iter().find(|node| node["address"] == server.url).unwrap();
        text(&node["queues"][0]).to_string()
    };
    fill(&full, &queue_of(&full)).await;
    full.send_bodies(&queue_of(&roomy), ["second"]).await;
    assert_eq!(roomy.drain(&queue_of(&roomy)).await, ["first", "second"]);
}
