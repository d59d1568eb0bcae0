//! Damage stays where it is: the message that it hits is dead and says why, and all others go on.

use std::fs;
use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use crate::harness::*;

/// Ten messages, of which the fourth has the tag `hit`.
async fn send_ten(server: &Server, body: impl Fn(usize) -> Value) -> Vec<String> {
    let message =
        |number| json!({ "body": body(number), "tag": if number == 3 { "hit" } else { "other" } });
    server.send("q", (0..10).map(message).collect()).await
}

/// Flips one byte of the fourth of ten bodies, in a block that is sealed, under the running server.
async fn with_a_flipped_byte(server: &Server) -> Vec<String> {
    let ids = send_ten(server, |number| format!("the body numbered {number}").into()).await;
    for _ in 0..3 {
        server.send_bodies("filler", ["x".repeat(50_000)]).await;
    }
    let wanted = b"the body numbered 3";
    let mut flipped = 0;
    for file in fs::read_dir(server.path("data")).unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = fs::read(&file).unwrap_or_default();
        if let Some(offset) = bytes.windows(wanted.len()).position(|window| window == wanted) {
            fs::File::options()
                .write(true)
                .open(file)
                .unwrap()
                .write_all_at(b"T", offset as u64)
                .unwrap();
            flipped += 1;
        }
    }
    assert_eq!(flipped, 1);
    ids
}

async fn assert_dead_of_damage(server: &Server, id: &str, cause: &str) {
    let dead = server.get("q/messages?state=dead&tag=hit").await["messages"].take();
    assert_eq!(column(&dead, "id"), json!([id]));
    assert_eq!(dead[0]["dead_reason"], "damaged");
    assert!(
        text(&dead[0]["last_error"]).contains(cause) && dead[0].get("body").is_none(),
        "{dead}"
    );
}

#[tokio::test]
async fn the_dashboard_shows_a_damaged_message_among_the_others() {
    let server = Server::with("").await;
    let ids = with_a_flipped_byte(&server).await;
    let browser = Browser::at(&format!("{}/#/queues/q/messages", server.url)).await;
    assert!(browser.shows("can't be read").await.contains("the body numbered 9"));
    browser.click(&format!("//a[.='{}']", ids[3])).await;
    assert!(browser.shows("History").await.contains("what was stored of it is damaged"));
}

#[tokio::test]
async fn one_flipped_byte_makes_one_message_dead_which_can_be_listed_and_erased() {
    let mut server = Server::with("").await;
    let ids = with_a_flipped_byte(&server).await;
    // One at a time, so that the claim which meets the damage has to go on to the next message.
    for number in (0..10).filter(|&number| number != 3) {
        let claimed = server.claim("q", json!({})).await;
        assert_eq!(claimed[0]["body"], format!("the body numbered {number}"));
        server.settle("q", list(&claimed), "done").await;
    }
    assert_dead_of_damage(&server, &ids[3], "checksum").await;
    assert!(server.cli(&["why", "q", &ids[3]]).await.ok().contains("can't be read"));

    // It keeps its id and its keys through a crash, and a replay delivers nothing in its place.
    server.start().await;
    assert_eq!(server.post("q/replay", json!({ "tag": "hit" })).await["count"], 1);
    assert_eq!(server.drain("q").await, [""; 0]);
    assert_dead_of_damage(&server, &ids[3], "").await;
    assert!(!server.cli(&["export"]).await.ok().contains(&format!("\"{}\"", ids[3])));

    assert_eq!(server.post("q/erase", json!({ "tag": "hit" })).await["count"], 1);
    assert!(!server.on_disk("he body numbered 3"));
    server.stop().await;
    server.cli(&["storage", "verify", "--data", "data"]).await.ok();
}

#[tokio::test]
async fn damage_is_found_alike_by_a_list_and_by_a_sink() {
    let server = Server::with("").await;
    let ids = with_a_flipped_byte(&server).await;
    let listed = server.get("q/messages").await["messages"].take();
    assert_eq!((column(&listed, "id"), text(&listed[3]["state"])), (json!(ids), "dead"));

    let (server, receiver) = tokio::join!(Server::with(""), Receiver::accepting());
    let ids = with_a_flipped_byte(&server).await;
    server.put("q", json!({ "sink": { "url": receiver.url } })).await;
    server.has("q", 9, "done").await;
    server.has("q", 1, "dead").await;
    assert_dead_of_damage(&server, &ids[3], "checksum").await;
    assert_eq!(receiver.seen().len(), 9);
}

#[tokio::test]
async fn a_row_that_was_edited_by_hand_is_dead_and_goes_once_it_is_mended() {
    let postgres = Postgres::start().await;
    let database = connect(&postgres.url()).await;
    let mut server = node(&postgres.url(), "10s", "");
    let edits = [
        ("body = 'not JSON'", "was JSON"),
        ("body = '\\xff'", "not UTF-8"),
        ("headers = '[1]'", "headers"),
        ("form = 'xml'", "form"),
        ("terms = 'x'", "metadata"),
        ("progress = 'x'", "progress"),
    ];
    server.start().await;
    for (edit, cause) in edits {
        let ids = send_ten(&server, |number| json!({ "number": number })).await;
        folded(&database).await;
        sql(&database, &format!("UPDATE doggedly.folded SET {edit} WHERE tag = 'hit'")).await;
        sql(&database, "UPDATE doggedly.folded SET history = '7'; INSERT INTO doggedly.notes VALUES ('q', 0, 'x')").await;
        server.start().await;
        assert_eq!(list(&server.claim("q", json!({ "max": 10 })).await).len(), 9, "{edit}");
        let dead = server.get("q/messages?state=dead&tag=hit").await["messages"].take();
        assert_eq!(
            (column(&dead, "id"), text(&dead[0]["dead_reason"])),
            (json!([ids[3]]), "damaged"),
            "{edit}"
        );
        assert!(text(&dead[0]["last_error"]).contains(cause), "{dead}");

        sql(&database, "UPDATE doggedly.folded SET body = '[3]', headers = NULL, form = 'json' WHERE tag = 'hit'").await;
        server.post("q/replay", json!({ "tag": "hit" })).await;
        let mended = server.claim("q", json!({})).await;
        assert_eq!((&mended[0]["id"], &mended[0]["body"]), (&json!(ids[3]), &json!([3])), "{edit}");
        server.call("DELETE", "q", Value::Null).await;
    }
}

/// The claim was handed the missing message again and again, and never returned.
#[tokio::test]
async fn a_row_that_was_deleted_by_hand_holds_up_no_claim() {
    let mut cluster = Nodes::start(1, "10s", "").await;
    let ids = cluster.nodes[0].send_bodies("q", ["deleted", "next"]).await;
    cluster.nodes[0].start().await;
    let server = &cluster.nodes[0];
    server.has("q", 2, "ready").await;
    sql(&connect(&cluster.postgres.url()).await, "DELETE FROM doggedly.folded WHERE seq = 0").await;
    let claimed = tokio::time::timeout(PATIENCE, server.claim("q", json!({}))).await.unwrap();
    assert_eq!(claimed[0]["body"], "next");
    assert_eq!(server.record("q", &ids[0]).await["last_error"], "its stored record is missing");
}
