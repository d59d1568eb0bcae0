use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn lines_are_read_as_people_save_them_and_a_refused_one_is_named() {
    let server = Server::with("max_body = 20").await;
    fs::write(
        server.path("saved"),
        "\u{feff}one\r\n\r\n two \r\nthis line is far too long for it\r\nlast",
    )
    .unwrap();
    let ran = server.cli(&["send", "q", "--lines", "saved"]).await;
    assert_eq!(ran.out, "sent 3 messages to q; skipped 1 blank line\n");
    ran.fails(1, "line 4: body");
    assert_eq!(server.drain("q").await, ["one", " two ", "last"]);

    fs::write(server.path("wide"), b"\xff\xfea\0\n\0").unwrap();
    server.cli(&["send", "q", "--lines", "wide"]).await.fails(1, "UTF-16");
    fs::write(server.path("latin"), b"caf\xe9\n").unwrap();
    for skipped in [0, 1] {
        let tally: Value = serde_json::from_str(
            &server
                .cli(&["send", "q", "--lines", "latin", "--dedup-key", "k", "--json"])
                .await
                .ok(),
        )
        .unwrap();
        assert_eq!(tally["duplicates"], skipped);
    }
    assert_eq!(server.claim("q", json!({})).await[0]["body_base64"], "Y2Fm6Q==");
}

#[tokio::test]
async fn exit_codes_tell_a_missing_server_from_a_missing_queue_and_from_wrong_usage() {
    let mut server = Server::new("");
    for arguments in [&["queues"][..], &["send", "q", "x"], &["work", "q", "--", "cat"]] {
        server.cli(arguments).await.fails(3, "no server answers at http://127.0.0.1");
    }
    server.start().await;
    server.cli(&["queue", "show", "q"]).await.fails(4, "no queue named");
    server.cli(&["send", "q", "x", "--delay", "soon"]).await.fails(2, "not a duration");
    server.cli(&["cancel", "q"]).await.fails(1, "say which messages");
}

#[tokio::test]
async fn an_operator_finds_a_dead_letter_and_replays_it_and_control_characters_stay_text() {
    let server = Server::with("").await;
    assert!(
        server
            .cli(&["queue", "set", "q", "max_failures=3", "retry.failed.base=1m"])
            .await
            .ok()
            .contains("about 3m 0s")
    );
    let id = server
        .cli(&["send", "q", "\u{1b}[2Jbody", "--order-key", "k"])
        .await
        .ok()
        .trim()
        .to_string();
    let second = server.cli(&["send", "q", "second", "--order-key", "k"]).await.ok();
    assert!(server.cli(&["why", "q"]).await.ok().contains("Start one, such as `doggedly work q"));
    let receipt = server.claim("q", json!({})).await[0]["receipt"].take();
    server.post("q/settle", json!({ "results": [{ "receipt": receipt, "outcome": "rejected", "error": "\u{1b}[31mred" }] })).await;

    for arguments in [&["list", "q", "--state", "DEAD"][..], &["show", "q", &id], &["why", "q"]] {
        let shown = server.cli(arguments).await.ok();
        assert!(
            shown.contains(&id) && shown.contains("\\u{1b}[31mred") && !shown.contains('\u{1b}'),
            "{shown}"
        );
    }
    assert!(
        server
            .cli(&["why", "q", second.trim()])
            .await
            .ok()
            .contains(&format!("`doggedly replay q {id}`"))
    );
    assert_eq!(
        server
            .cli(&["queues"])
            .await
            .ok()
            .lines()
            .nth(1)
            .unwrap()
            .split_whitespace()
            .take(8)
            .collect::<String>(),
        "q0100001"
    );
    assert_eq!(
        server.cli(&["replay", "q", "--all", "--dry-run"]).await.ok(),
        "would replay 1 message\n"
    );
    assert_eq!(server.cli(&["replay", "q", "--all", "--json"]).await.ok(), "{\"count\":1}\n");
    assert!(server.cli(&["confirm", "q", &id]).await.ok().contains("done"));
    assert_eq!(server.cli(&["show", "q", &id, "--body"]).await.ok(), "\u{1b}[2Jbody");
    let listed: Value =
        serde_json::from_str(&server.cli(&["list", "q", "--json"]).await.ok()).unwrap();
    assert_eq!(column(&listed["messages"], "state"), json!(["ready"]));
}

#[tokio::test]
async fn the_advice_for_a_resting_lane_or_a_stopped_sink_sends_no_scheduled_message_early() {
    let server = Server::with("[defaults.'*'.retry]\nbusy = { base = '1h', max = '1h' }").await;
    let busy = Receiver::start(async |_| reply(429, &[], "")).await;
    let down = Receiver::start(async |_| reply(502, &[], "")).await;
    for (queue, receiver, advice) in
        [("busy", &busy, "To end the rest now: `"), ("down", &down, "To probe now: `")]
    {
        server.put(queue, json!({ "sink": { "url": receiver.url, "concurrency": 1 } })).await;
        server.send(queue, json!([{ "body": "later", "delay": "3d" }])).await;
        server.send_bodies(queue, 0..10).await;
        let command = until(advice, async || {
            let said = server.cli(&["why", queue]).await.ok();
            Some(said.split_once(advice)?.1.split_once('`')?.0.to_string())
        })
        .await;
        let requests_before = receiver.seen().len();
        run(server.shell(&command)).await.ok();
        receiver.gets(requests_before + 1).await;
        assert_eq!(server.get(queue).await["counts"]["scheduled"], 1, "{command}");
    }
}

#[tokio::test]
async fn what_would_be_misread_or_passed_over_is_refused() {
    let server = Server::with("").await;
    server.cli(&["erase", "q", "--before", "6M"]).await.fails(2, "write 6m, or 180d");
    server.cli(&["send", "q", "x", "--patience", "1m"]).await.fails(2, "--patience");
    let with_user = server.url.replace("//", "//me@");
    server.cli(&["list", "q", "--server", &with_user]).await.fails(1, "URL must be like");
}

#[tokio::test]
async fn a_failure_shows_in_the_exit_code_though_nobody_reads_the_output() {
    let server = Server::with("").await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    server.post("q/cancel", json!({ "all": true })).await;
    for (arguments, code) in [(&["result", "q", &id, "--json"][..], 1), (&["show", "q", &id], 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = server.command(arguments).stdout(writer).output().unwrap();
        assert_eq!(ended.status.code(), Some(code), "{ended:?}");
    }
}

#[tokio::test]
async fn progress_goes_to_the_server_that_work_was_given() {
    let (server, other) =
        tokio::join!(Server::with("[queues.q]\nmax_failures = 1"), Server::with(""));
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    let command = "doggedly progress 40; doggedly send copies y; exit 1";
    let script = format!("doggedly work q --server {} --drain -- sh -c '{command}'", server.url);
    run(other.shell(&script)).await.ok();
    assert_eq!(server.record("q", &id).await["progress"], 40);
    assert_eq!(other.drain("copies").await, ["y"]);
}
