use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_wrong_setting_is_named_with_its_path_and_no_secret_is_repeated() {
    let server = Server::new("");
    fs::create_dir(server.path("data")).unwrap();
    let cases = [
        (
            "[queues.orders]\nretry.failed.base = '2 secs x'",
            "queues.orders.retry.failed.base: \"2 secs x\" is not a duration",
        ),
        ("lisen = 'x'", "unknown field `lisen`"),
        ("max_body = '17MiB'", "max_body"),
        ("[storage]\nblock_size = 100", "storage.block_size"),
        ("[storage]\ncipher = 'aes-gcm'", "storage.key_file"),
        ("[storage]\nkey_file = 'doggedly.key'", "a key alone encrypts nothing"),
        ("[defaults.'*']\nlease = '0s'", "defaults.\"*\".lease"),
        ("[queues.q]\npool = { members = ['a'], me = 'b' }", "pool.me"),
        ("[queues.q.sink]\nurl = 'ftp://u:hunter2@localhost'", "queues.q.sink.url"),
        ("[queues.q.sink]\nurl = 'http://localhost'\nsecrets = ['hunter2!']", "sink.secrets[0]"),
        ("[[tokens]]\ntoken = 'hunter2", "line 3"),
        ("tokens = ['hunter2']", "tokens[0]: invalid type: string"),
        (
            "[queues.q.sink]\nurl = 'http://localhost'\nsecrets = 'hunter2'",
            "sink.secrets: invalid type",
        ),
        ("[queues.q]\nsink = 'http://u:hunter2@localhost'", "sink: invalid type"),
        ("[tokens]\ntoken = 'hunter2'", "double brackets"),
        ("[defaults]\nlease = '1m'", "[defaults.\"*\"]"),
        ("listen = “x”", "straight quotes"),
        ("[sinks]\nallow = ['10.0.0.1', 'db']", "\"db\" is not an address or a range"),
        ("[queues.q.sink]\nurl = 'http://localhost'\ntimeot = 1", "`timeout`"),
        ("[queues.q]\nsnk = 1", "`sink`"),
        ("[queues.q]\nkeep_dead = '6M'", "keep_dead: \"6M\" could be minutes or months"),
        ("[defaults.'*']\nmax_age = '1M'", "write 1m, or 30d"),
        ("[[tokens]]\ntoken = 'hunter2'\nscopes = ['read']\nqueues = []", "name at least one"),
        ("[[tokens]]\ntoken = 'hunter2'\nscopes = ['read']\nqueues = ['a,b']", "\"a,b\" is not"),
    ];
    for (config, words) in cases {
        server.configure(config);
        for ran in
            [server.cli(&["check", "--config", "doggedly.toml"]).await, run(server.serve()).await]
        {
            assert!(!ran.err.contains("hunter2"));
            ran.fails(1, words);
        }
    }
    fs::write(server.path("saved.toml"), "\u{feff}# mine\r\n\r\n[queues.q]\r\nlease = '1M'\r\n")
        .unwrap();
    assert!(server.cli(&["check", "--config", "saved.toml"]).await.ok().contains("1 queue"));
}

#[tokio::test]
async fn flags_win_over_variables_and_those_over_the_file() {
    let mut server = Server::new("max_body = 1\nlisten = 'localhost:1'");
    let mut command = server.command(&["serve", "--config", "doggedly.toml", "--data", "by-flag"]);
    command.envs([
        ("DOGGEDLY_DATA", "by-variable"),
        ("DOGGEDLY_MAX_BODY", "5"),
        ("DOGGEDLY_LISTEN", "127.0.0.1:0"),
        ("DOGGEDLY_PORT", "tcp://x"),
    ]);
    server.launch(command).await;
    server.send_bodies("q", ["12345"]).await;
    assert_eq!(
        ["by-flag", "by-variable", "data"].map(|folder| server.path(folder).exists()),
        [true, false, false]
    );
    server
        .cli(&["serve", "--no-config", "--data", "by-flag", "--listen", "127.0.0.1:0"])
        .await
        .fails(1, "in use");
}

#[tokio::test]
async fn defaults_are_inherited_key_by_key_and_sighup_reloads_them_unless_they_are_wrong() {
    let config = |limit| {
        format!(
            "[defaults.'*']\nlease = '1m'\nlimits.in_flight = 9\n[defaults.'ep-*']\nlimits.in_flight = {limit}\nsink.timeout = '1s'"
        )
    };
    let server = Server::with(&config(1)).await;
    let queue = server.put("ep-1", json!({ "limits": { "rate": "100/s" } })).await;
    assert_eq!(queue["policy"], json!({ "limits": { "rate": "100/s" } }));
    assert_eq!(
        (text(&queue["effective_policy"]["lease"]), &queue["effective_policy"]["limits"]),
        ("1m", &json!({ "in_flight": 1, "rate": "100/1s" }))
    );
    server.send_bodies("ep-1", 0..9).await;
    assert_eq!(list(&server.claim("ep-1", json!({ "max": 9 })).await).len(), 1);

    server.configure(&config(0));
    server.signal(Signal::HUP);
    server.logs("not reloaded").await;
    server.configure(&format!("{}\n[queues.added]", config(3)));
    server.signal(Signal::HUP);
    assert_eq!(list(&server.claim("ep-1", json!({ "max": 9, "wait": 50 })).await).len(), 2);
    server.has("added", 0, "ready").await;
    assert_eq!(
        server.call("PATCH", "ep-1", json!({ "limits": null, "lease": 5 })).await["policy"],
        json!({ "lease": 5 })
    );
}

#[tokio::test]
async fn a_queue_whose_sink_no_longer_fits_the_defaults_is_paused_and_inherits_the_rest() {
    let mut server =
        Server::with("[defaults.'*']\nmax_age = '30d'\nsink.url = 'http://localhost'").await;
    server.put("q", json!({ "sink": { "timeout": "1s" } })).await;
    server.configure("[defaults.'*']\nmax_age = '30d'");
    server.start().await;
    let queue = server.get("q").await;
    assert_eq!(
        (&queue["paused"], text(&queue["effective_policy"]["max_age"])),
        (&json!(true), "30d")
    );
    let other = Server::with("").await;
    fs::write(other.path("export"), server.cli(&["export"]).await.ok()).unwrap();
    other.cli(&["import", "export"]).await.ok();
    other.refuses("POST", "q/resume", "", 409, "sink").await;
    server.refuses("POST", "q/resume", "", 409, "sink: missing field `url`").await;
    server.put("q", json!({})).await;
    server.post("q/resume", json!({})).await;
}
