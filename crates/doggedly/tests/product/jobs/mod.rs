//! Background jobs, on whichever store the tests are run with.

mod across;
mod commands;
mod fields;
mod raw_send;
mod replacing;
mod results;
mod schedules;
mod settling;

use serde_json::{Value, json};

use crate::harness::*;

/// A settle entry that finishes a delivery.
pub(crate) fn done(delivery: &Value) -> Value {
    let mut report = json!({ "receipt": delivery["receipt"], "outcome": "done" });
    if let Some(queue) = delivery.get("queue") {
        report["queue"] = queue.clone();
    }
    report
}

/// Asserts that an entry of a batch was refused with this code, and with these words in its message.
#[track_caller]
fn is_refused(entry: &Value, code: &str, words: &str) {
    let error = &entry["error"];
    assert!(
        error["code"] == code && text(&error["message"]).contains(words),
        "expected {code} and {words:?}: {entry}"
    );
}

/// A second server that has taken in all that this one has.
async fn copy_of(server: &Server) -> Server {
    let copy = Server::with("").await;
    std::fs::write(copy.path("export"), server.cli(&["export"]).await.ok()).unwrap();
    copy.cli(&["import", "export"]).await.ok();
    copy
}

/// Returns once the server works on a request that is made beside this, for which it then holds memory.
pub(crate) async fn has_waiting_requests(server: &Server) {
    eventually("a request to wait", async || server.metric("request_bytes").await > Some(0.0))
        .await;
    server.get("/v1/queues").await;
}
