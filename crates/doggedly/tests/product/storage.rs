//! Erase, encryption, damage and the `storage` commands.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use serde_json::json;

use crate::harness::*;

fn flip_a_bit_of(text: &str, file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let position = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
    bytes[position] ^= 1;
    fs::write(file, &bytes).unwrap();
}

fn files_in(folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name(), fs::read(file.path()).unwrap())).collect()
}

#[tokio::test]
async fn erase_leaves_no_trace_of_its_matches_or_of_what_was_deleted_before() {
    let mut server =
        Server::with("[queues.q]\nkeep_done_count = 0\nretry.failed.base = '1h'").await;
    let secret = |name: &str| json!({ "body": format!("secret {name}"), "tag": "secret tag", "dedup_key": format!("secret key {name}"), "order_key": format!("secret order {name}"), "headers": { "x": "secret header" } });
    server
        .send(
            "q",
            json!([secret("done"), secret("failed"), secret("leased"), { "body": "innocent" }]),
        )
        .await;
    let claimed = server.claim("q", json!({ "max": 3, "lease": "1h" })).await;
    let reports = json!([{ "receipt": claimed[0]["receipt"], "outcome": "done" }, { "receipt": claimed[1]["receipt"], "outcome": "failed", "error": "secret error" }]);
    server.post("q/settle", json!({ "results": reports })).await;
    assert!(server.on_disk("secret done"));

    assert_eq!(
        server.cli(&["erase", "q", "--tag", "secret tag"]).await.ok(),
        "erased 2 messages\n"
    );
    assert!(!server.on_disk("secret"));
    server.start().await;
    assert_eq!(
        (server.drain("q").await, server.get("q").await["in_flight"].take()),
        (vec!["innocent".to_string()], json!(1))
    );
    assert_eq!(server.settle("q", &list(&claimed)[2..], "failed").await[0]["state"], "gone");
}

#[tokio::test]
async fn an_existing_log_is_encrypted_and_its_key_rotated() {
    let mut server = Server::with("").await;
    server.send_bodies("q", ["in the clear"]).await;
    for name in ["first.key", "second.key"] {
        fs::write(server.path(name), server.cli(&["storage", "keygen"]).await.ok()).unwrap();
    }
    let storage = |settings: &str| {
        format!("[storage]\nblock_size = '64KiB'\ncompression = 'zstd'\n{settings}")
    };
    for settings in [
        "cipher = 'aes-gcm'\nkey_file = 'first.key'",
        "cipher = 'chacha20-poly1305'\nkey_file = 'second.key'\nold_key_files = ['first.key']",
    ] {
        fs::write(server.path("log"), "").unwrap();
        server.configure(&storage(settings));
        server.start().await;
        server.logs("all blocks are rewritten").await;
        assert!(!server.on_disk("in the clear"));
    }
    server.stop().await;
    server.configure(&storage("cipher = 'aes-gcm'\nkey_file = 'first.key'"));
    run(server.serve()).await.fails(1, "wrong key");
    assert!(
        server
            .cli(&["storage", "inspect", "--data", "data", "--key-file", "second.key"])
            .await
            .ok()
            .contains("chacha20-poly1305")
    );
    server.configure(&storage("key_file = 'second.key'"));
    server.start().await;
    assert_eq!(server.drain("q").await, ["in the clear"]);
}

#[tokio::test]
async fn damage_stops_the_server_and_salvage_keeps_the_rest_in_a_copy() {
    let mut server = Server::with("").await;
    server.send_bodies("q", ["before", "after", "rotten"]).await;
    server.claim("q", json!({ "max": 3, "lease": "1h" })).await;
    server.cli(&["storage", "verify", "--data", "data"]).await.fails(1, "in use");
    server.stop().await;
    assert!(server.cli(&["storage", "verify", "--data", "data"]).await.ok().starts_with("ok"));

    let block = server.path("data/000000000001.block");
    flip_a_bit_of("rotten", &block);
    let bytes = fs::read(&block).unwrap();
    run(server.serve()).await.fails(1, "000000000001.block is damaged at offset");
    server.cli(&["storage", "verify", "--data", "data"]).await.fails(1, "storage salvage");
    let said = server.cli(&["storage", "salvage", "--data", "data"]).await.ok();
    assert!(
        said.contains("kept 2 messages of q")
            && !said.contains("tombstones")
            && fs::read(&block).unwrap() == bytes,
        "{said}"
    );

    server.variables.push(("DOGGEDLY_DATA".into(), "data.salvaged".into()));
    server.start().await;
    // It takes the lost message's place in the order sent, and must not inherit its lease.
    server.send_bodies("q", ["new"]).await;
    server.start().await;
    assert_eq!(
        column(&server.get("q/messages").await["messages"], "state"),
        json!(["leased", "leased", "ready"])
    );
}

#[tokio::test]
async fn damage_in_a_deleted_message_is_noted_and_stops_no_start() {
    let mut server = Server::with("[queues.q]\nkeep_done_count = 0").await;
    server.send_bodies("q", ["rotten"]).await;
    assert_eq!(server.drain("q").await, ["rotten"]);
    server.send_bodies("q", ["kept"]).await;
    server.stop().await;
    let block = server.path("data/000000000001.block");
    flip_a_bit_of("rotten", &block);

    let said = server.cli(&["storage", "verify", "--data", "data"]).await.ok();
    assert!(said.contains("only deleted records are hit"), "{said}");
    server.start().await;
    server.logs("000000000001.block is damaged at offset").await;
    eventually("the rewrite", async || !block.exists()).await;
    assert_eq!(server.drain("q").await, ["kept"]);
}

#[tokio::test]
async fn only_a_start_that_succeeds_changes_a_log_of_format_1() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/log-1");
    let mut server = Server::new("");
    server.copy_log_from(&fixture.join("aes-gcm"));
    let key_file = fixture.join("fixture.key");
    let key_file = key_file.to_str().unwrap();
    for command in ["verify", "inspect", "salvage"] {
        server.cli(&["storage", command, "--data", "data", "--key-file", key_file]).await.ok();
    }
    run(server.serve()).await.fails(1, "Nothing was changed");
    assert!(files_in(&server.path("data")) == files_in(&fixture.join("aes-gcm")));

    server.configure(&format!("[storage]\nblock_size = '4KiB'\nkey_file = {key_file:?}"));
    server.start().await;
    assert_eq!(fs::read_to_string(server.path("data/format")).unwrap(), "doggedly log 2\n");
}

/// Each fixture was written by the release that introduced its format, and is never written again.
#[tokio::test]
async fn a_log_of_each_released_format_opens_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/log-1");
    for variant in ["plain", "aes-gcm", "chacha20-poly1305"] {
        let mut server = Server::new(&format!(
            "[storage]\nblock_size = '4KiB'\nkey_file = {:?}",
            fixture.join("fixture.key")
        ));
        server.copy_log_from(&fixture.join(variant));
        server.start().await;
        let mut records = server.get("orders/messages").await["messages"].take();
        records
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|record| record["waiting"] = json!(null));
        let mut expected: serde_json::Value =
            serde_json::from_slice(&fs::read(fixture.join(format!("{variant}.json"))).unwrap())
                .unwrap();
        expected["messages"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|record| record["waiting"] = json!(null));
        assert_eq!(
            (records, server.get("orders").await["paused"].take()),
            (expected["messages"].take(), json!(true))
        );
        let again = server
            .post(
                "orders/messages",
                json!({ "messages": [{ "body": "again", "dedup_key": "deleted" }] }),
            )
            .await;
        assert_eq!(again["results"][0]["duplicate"], true);
    }
}

#[tokio::test]
async fn forgetting_the_config_file_decrypts_nothing() {
    let mut server = Server::new("[storage]\ncipher = 'aes-gcm'");
    fs::write(server.path("doggedly.key"), server.cli(&["storage", "keygen"]).await.ok()).unwrap();
    server.start().await;
    server.stop().await;
    let ran =
        server.cli(&["serve", "--data", "data", "--listen", "127.0.0.1:0", "--no-config"]).await;
    ran.fails(1, "storage.cipher");
}

#[tokio::test]
async fn what_may_have_ended_in_a_lost_block_comes_back_dead() {
    // Each start begins a block, so the second one has the message's end and nothing else.
    let mut server = Server::with("[queues.q]\nkeep_done_count = 0").await;
    server.send_bodies("q", ["finished"]).await;
    // Compaction would remove a block in which nothing is alive.
    server.send_bodies("other", ["live"]).await;
    server.start().await;
    assert_eq!(server.drain("q").await, ["finished"]);
    server.start().await;
    server.send_bodies("q", ["sent after the loss"]).await;
    server.stop().await;
    fs::remove_file(server.path("data/000000000002.block")).unwrap();

    let said = server.cli(&["storage", "salvage", "--data", "data"]).await.ok();
    assert!(said.contains("of q\n  1 of them may have been done"), "{said}");
    server.variables.push(("DOGGEDLY_DATA".into(), "data.salvaged".into()));
    server.start().await;
    assert_eq!(server.drain("q").await, ["sent after the loss"]);
    assert_eq!(server.get("q/messages").await["messages"][0]["dead_reason"], "salvaged");
    // Advice that can't be undone names one message, and not all that are dead.
    let id = server.get("q/messages").await["messages"][0]["id"].take();
    let advice = server.cli(&["why", "q"]).await.ok();
    assert!(advice.contains(&format!("`doggedly erase q {}`", text(&id))), "{advice}");
    server.cli(&["replay", "q", "--all"]).await.ok();
    assert_eq!(server.drain("q").await, ["finished"]);
}

#[tokio::test]
async fn the_copy_of_a_salvage_that_was_cut_short_is_not_served() {
    let mut server = Server::with("").await;
    server.send_bodies("q", ["x"]).await;
    server.stop().await;
    // The system ends it as soon as it writes more than a kilobyte to a file.
    run(server.shell("ulimit -c 0 -f 1; ! doggedly storage salvage --data data")).await.ok();
    server.variables.push(("DOGGEDLY_DATA".into(), "data.salvaged".into()));
    run(server.serve()).await.fails(1, "a salvage that didn't finish");
}
