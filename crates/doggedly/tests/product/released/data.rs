//! Logs, a store, an export and an outbox, as the release left them.

use serde_json::{Value, json};

use super::{fixture, read_fixture};
use crate::harness::*;

/// Asserts that `found` has all that `expected` has. An object may have gained fields.
fn assert_covers(found: &Value, expected: &Value, path: &str) {
    match expected {
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_covers(&found[name], value, &format!("{path}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(list(found).len(), items.len(), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_covers(&found[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(found, expected, "{path}"),
    }
}

/// The file `replies` has what the release answered, by path, about a queue with one message in each
/// state. No time in that queue comes before the year 2116.
async fn assert_whole(server: &Server, replies: &str) {
    let expected: Value = serde_json::from_str(&read_fixture(replies)).unwrap();
    for (path, reply) in expected.as_object().unwrap() {
        assert_covers(&server.get(path).await, reply, &format!("{replies}: {path}"));
    }
    let repeats = json!([{ "body": "", "dedup_key": "gone" }, { "body": "", "dedup_key": "live" }]);
    let sent = server.post("q/messages", json!({ "messages": repeats })).await;
    assert_eq!(column(&sent["results"], "duplicate"), json!([true, true]));
    assert!(server.cli(&["export"]).await.ok().contains("whsec_eA=="));
}

#[tokio::test]
async fn a_log_in_each_cipher_and_compression_opens_whole() {
    for cipher in ["none", "aes-gcm", "chacha20-poly1305"] {
        for compression in ["none", "zstd"] {
            let mut server = Server::new(&format!(
                "[storage]\nblock_size = '4KiB'\ncipher = '{cipher}'\ncompression = '{compression}'\nkey_file = {:?}",
                fixture("fixture.key")
            ));
            server.copy_log_from(&fixture(&format!("logs/{cipher}-{compression}")));
            // The second start reads what the first has made of the log.
            for _ in 0..2 {
                server.start().await;
                assert_whole(&server, &format!("logs/{cipher}-{compression}.json")).await;
            }
            assert_eq!(server.drain("q").await, ["ready"]);
        }
    }
}

#[tokio::test]
async fn a_dump_of_the_postgresql_store_opens_whole() {
    let postgres = Postgres::start().await;
    sql(&connect(&postgres.url()).await, &read_fixture("store.sql")).await;
    let mut server = node(&postgres.url(), "10s", "");
    server.start().await;
    assert_whole(&server, "store.json").await;
    assert_eq!(server.drain("q").await, ["ready"]);
}

#[tokio::test]
async fn an_export_opens_whole() {
    let server = Server::with("").await;
    server.cli(&["import", fixture("export.jsonl").to_str().unwrap()]).await.ok();
    assert_whole(&server, "export.json").await;
}

/// The release was killed after it had stored two rows of each table, and before it had deleted them.
#[tokio::test]
async fn an_outbox_whose_pass_was_cut_short_doubles_no_row_and_keeps_its_dead_one() {
    for installs_first in [false, true] {
        let postgres = Postgres::start().await;
        let url = postgres.url();
        sql(&connect(&url).await, &read_fixture("outbox/database.sql")).await;
        let mut server = Server::new(&format!(
            "[[outboxes]]\nurl = '{url}'\n[[outboxes]]\nurl = '{url}'\ntable = 'plain'\n\
             columns = {{ queue = \"'mapped'\", body = 'body' }}"
        ));
        server.copy_log_from(&fixture("outbox/log"));
        if installs_first {
            server.cli(&["outbox", "install", "--url", &url]).await.ok();
        }
        server.start().await;

        let database = connect(&url).await;
        for (table, queue) in [("doggedly.outbox", "standard"), ("plain", "mapped")] {
            rows(&database, table, 0).await;
            assert_eq!(server.drain(queue).await, ["swept", "stored 1", "stored 2", "waiting"]);
        }
        let mend = r#"UPDATE doggedly.outbox_dead SET "row" = "row" || '{"queue": "standard"}'"#;
        sql(&database, mend).await;
        server.cli(&["outbox", "replay", "--url", &url]).await.ok();
        rows(&database, "doggedly.outbox", 0).await;
        assert_eq!(server.drain("standard").await, ["dead"]);
    }
}
