//! Topics, follow-ups, notices, and what support needs. These run on each store.

mod erasing;
mod exporting;
mod follow_ups;
mod notices;
mod subscribing;
mod support;

use serde_json::{Value, json};

use crate::harness::*;

impl Server {
    pub(crate) async fn subscribe(&self, topic: &str, queue: &str, filter: Value) -> Value {
        self.put(&format!("{topic}/subscriptions/{queue}"), filter).await
    }

    /// Waits until a queue has handed on all its messages, but for so many transfers.
    async fn has_left_to_move(&self, queue: &str, count: u64) {
        eventually("transfers to arrive", async || {
            let info = self.get(queue).await;
            let is_routed =
                ["ready", "leased", "blocked"].iter().all(|state| info["counts"][state] == 0);
            is_routed && info["transfers_waiting"].as_u64().unwrap_or(0) == count
        })
        .await;
    }

    /// The bodies of a queue's messages in any state.
    pub(crate) async fn bodies(&self, queue: &str) -> Value {
        column(
            &self.get(&format!("{queue}/messages?state=any&limit=1000")).await["messages"],
            "body",
        )
    }

    /// Reports one delivery as done, and returns the entry of the reply.
    async fn settle_then(&self, queue: &str, delivery: &Value, then: Value) -> Value {
        let report = json!({ "receipt": delivery["receipt"], "outcome": "done", "then": then });
        self.post(&format!("{queue}/settle"), json!({ "results": [report] })).await["results"][0]
            .take()
    }
}
