//! Under default settings, nothing is lost, doubled, brought back or leaked.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn lines_are_sent_once_each_though_replies_are_lost() {
    let server = Server::with("").await;
    let target = server.url.clone();
    // It passes each request on, and loses the reply to every other one.
    let gateway = Receiver::start(move |seen: Seen| {
        let url = format!("{target}{}", seen.path);
        async move {
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
            let answer =
                client.post(url).body(seen.body).send().await.unwrap().bytes().await.unwrap();
            if seen.number.is_multiple_of(2) {
                reply(504, &[], "")
            } else {
                reply(200, &[], answer)
            }
        }
    })
    .await;
    fs::write(server.path("lines"), "the same\n".repeat(2500)).unwrap();
    for run in 1..=2 {
        let said =
            server.cli(&["send", "q", "--lines", "lines", "--server", &gateway.url]).await.ok();
        assert_eq!(said, "sent 2500 messages to q\n");
        assert_eq!(server.get("q").await["counts"]["ready"], 2500 * run);
    }
    // A repeat gives its age, so that a queue which has forgotten the sender refuses it.
    let requests =
        Vec::from_iter(gateway.seen().iter().map(|seen| json_of(seen)["request"].take()));
    for pair in requests.windows(2) {
        let is_repeat = pair[0]["number"] == pair[1]["number"];
        assert_eq!(!pair[1]["age"].is_null(), is_repeat, "{pair:?}");
    }
}

#[tokio::test]
async fn a_numbered_request_is_answered_alike_after_a_crash_and_an_older_one_is_refused() {
    let mut server = Server::with("").await;
    let request = |number: u64| json!({ "request": { "sender": "s", "number": number }, "messages": [{ "body": "x" }, { "weight": 0 }] });
    let first = server.post("q/messages", request(2)).await;
    server.start().await;
    assert_eq!(server.post("q/messages", request(2)).await, first);
    server.refuses("POST", "q/messages", request(1), 409, "request.number").await;
    assert_eq!(server.drain("q").await, ["x"]);
}

#[tokio::test]
async fn a_file_that_gets_secrets_is_made_its_owners_alone() {
    let server = Server::with("").await;
    server.put("hook", json!({ "sink": { "url": "http://127.0.0.1:9" } })).await;
    for arguments in [&["export"][..], &["storage", "keygen"], &["queue", "rotate-secret", "hook"]]
    {
        let file = File::create(server.path("secrets")).unwrap();
        file.set_permissions(Permissions::from_mode(0o664)).unwrap();
        let mut command = server.command(arguments);
        command.stdout(file);
        run(command).await.ok();
        let written = fs::metadata(server.path("secrets")).unwrap();
        assert!(written.len() > 0 && written.permissions().mode() & 0o777 == 0o600);
    }
}

#[tokio::test]
async fn a_new_store_is_announced_and_one_with_live_messages_is_not_left_behind() {
    let (postgres, mut server) = (Postgres::start().await, Server::with("").await);
    server.send_bodies("q", ["a", "b"]).await;
    server.start().await;
    let created = format!("created a new, empty store in {}", server.path("data").display());
    assert_eq!(server.log().matches(&created).count(), 1);
    server.stop().await;

    let with_store = format!("store = '{}'", postgres.url());
    server.configure(&with_store);
    let refused = run(server.serve()).await;
    assert!(refused.err.contains("doggedly export"));
    refused.fails(1, "holds 2 live messages");
    server.cli(&["check", "--config", "doggedly.toml"]).await.fails(1, "holds 2 live messages");

    server.configure("");
    server.start().await;
    server.drain("q").await;
    server.stop().await;
    server.configure(&with_store);
    server.start().await;
    server.logs("created a new, empty store in the database").await;
}

#[tokio::test]
async fn the_image_declares_no_volume_and_refuses_a_folder_that_is_no_mount() {
    let image = fs::read_to_string(in_repository("Dockerfile")).unwrap();
    assert!(!image.contains("VOLUME") && image.contains("DOGGEDLY_DATA_MUST_BE_MOUNTED=true"));
    let mut server = Server::new("");
    server.variables.push(("DOGGEDLY_DATA_MUST_BE_MOUNTED".into(), "true".into()));
    let mut on_the_root = server.serve();
    on_the_root.args(["--data", "/doggedly-no-mount"]);
    run(on_the_root).await.fails(1, "-v doggedly:/doggedly-no-mount");
    let check = [
        "check",
        "--config",
        "doggedly.toml",
        "--data-must-be-mounted",
        "--data",
        "/doggedly-no-mount",
    ];
    server.cli(&check).await.fails(1, "is no mount");

    let mounted = tempfile::tempdir_in("/dev/shm").unwrap();
    server.variables.push(("DOGGEDLY_DATA".into(), mounted.path().display().to_string()));
    server.start().await;
}

#[tokio::test]
async fn a_config_file_that_lies_here_is_not_passed_over_unasked() {
    let mut server = Server::new("");
    server.cli(&["serve", "--listen", "127.0.0.1:0"]).await.fails(1, "--no-config");
    server.launch(server.command(&["serve", "--listen", "127.0.0.1:0", "--no-config"])).await;
}

#[tokio::test]
async fn an_empty_selector_takes_nothing_and_messages_without_a_lane_have_a_flag() {
    let server = Server::with("").await;
    server.send("q", json!([{ "body": "a" }, { "body": "b", "lane": "b" }])).await;
    for command in ["cancel", "erase", "retry", "replay", "list"] {
        for flag in ["--lane", "--tag", "--order-key", "--dedup-key"] {
            server.cli(&[command, "q", flag, ""]).await.fails(2, "it is empty");
        }
    }
    assert_eq!(server.cli(&["cancel", "q", "--no-lane"]).await.ok(), "cancelled 1 message\n");
    assert!(server.cli(&["list", "q", "--state", "done"]).await.ok().contains("keep_done"));
    assert_eq!(server.drain("q").await, ["b"]);
}

#[tokio::test]
async fn ordinary_text_is_no_error() {
    let (server, receiver) = (Server::with("").await, Receiver::accepting().await);
    let message = json!([{ "body": "x", "headers": { "x-name": "Zoë" } }]);
    server.put("pushed", json!({ "sink": { "type": "HTTP", "url": receiver.url } })).await;
    server.send("pushed", message.clone()).await;
    assert_eq!(receiver.gets(1).await[0].headers["x-name"].as_bytes(), "Zoë".as_bytes());

    let id = &server.send("q", message).await[0];
    let receipt = server.claim("q", json!({})).await[0]["receipt"].take();
    let cut = format!(
        r#"{{"results": [{{"receipt": {receipt}, "outcome": "Failed", "error": "cut \ud83d"}}]}}"#
    );
    assert_eq!(server.raw("POST", "q/settle", cut).await.0, 200);
    assert!(text(&server.record("q", id).await["last_error"]).starts_with("cut \u{fffd}"));
}

#[tokio::test]
async fn a_key_in_a_sinks_url_is_masked_and_kept_for_its_host_alone() {
    let server = Server::with("").await;
    let url = "http://hunter2@127.0.0.1:9/hook?v=2&sig=hunter2%2B&x=hunter2hunter2hunter2&flag";
    let queue = server.put("q", json!({ "sink": { "url": url } })).await;
    let shown = "http://********@127.0.0.1:9/hook?v=2&sig=********&x=********&flag";
    assert!(
        queue["policy"]["sink"]["url"] == shown && !queue.to_string().contains("hunter2"),
        "{queue}"
    );

    server.put("q", json!({ "sink": { "url": shown.replace("v=2", "v=3") } })).await;
    assert!(server.cli(&["export"]).await.ok().contains(&url.replace("v=2", "v=3")));
    let elsewhere = json!({ "sink": { "url": "http://127.0.0.1:7/hook?sig=********" } });
    server.refuses("PUT", "q", elsewhere, 400, "no secret to keep").await;
}
