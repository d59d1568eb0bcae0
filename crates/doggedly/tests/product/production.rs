//! The manual's guide to production: its config file, and each way to back up and restore.

use std::fs;

use serde_json::json;

use crate::harness::*;

const PAGE: &str = include_str!("../../../../docs/production.md");
const OPERATORS: &str = "a-long-word-for-operators";

/// The guide's commands that have these words.
fn commands_with(words: &str) -> &'static str {
    samples(PAGE, "sh").into_iter().find(|sample| sample.contains(words)).unwrap()
}

/// A server with the guide's config file, after `first_line`. It listens where every test's server does.
fn as_in_the_guide(first_line: &str) -> Server {
    let config = samples(PAGE, "toml")[0].replace("listen = \"0.0.0.0:7733\"", first_line);
    let mut server = Server::new(&config);
    server.token = Some(OPERATORS.into());
    server
}

async fn with_two_messages(mut server: Server) -> Server {
    server.start().await;
    server.send_bodies("mail", ["first", "second"]).await;
    server
}

/// The server has come up with its queues paused, and has lost nothing.
async fn assert_restored(server: &Server) {
    assert_eq!(server.get("mail").await["paused"], true);
    server.post("mail/resume", json!({})).await;
    assert_eq!(server.drain("mail").await, ["first", "second"]);
}

async fn start_paused(server: &mut Server) {
    let mut serve = server.serve();
    serve.arg("--paused");
    server.launch(serve).await;
}

#[tokio::test]
async fn an_export_moves_from_the_embedded_log_to_postgresql_and_back() {
    let postgres = Postgres::start().await;
    let mut source = with_two_messages(as_in_the_guide("")).await;
    assert!(run(source.shell(commands_with("doggedly check"))).await.ok().starts_with("ok"));
    for store in [format!("store = '{}'", postgres.url()), String::new()] {
        run(source.shell(commands_with("doggedly export"))).await.ok();
        let mut restored = as_in_the_guide(&store);
        restored.start().await;
        fs::copy(source.path("backup.jsonl"), restored.path("backup.jsonl")).unwrap();
        run(restored.shell(commands_with("doggedly import"))).await.ok();
        source = restored;
    }
    assert_eq!(source.drain("mail").await, ["first", "second"]);
}

#[tokio::test]
async fn a_copy_of_the_logs_folder_is_verified_and_served() {
    let mut original = with_two_messages(as_in_the_guide("")).await;
    original.stop().await;
    run(original.shell(&commands_with("cp -R").replace("doggedly-data", "data"))).await.ok();
    let mut restored = as_in_the_guide("");
    restored.copy_log_from(&original.path("doggedly-backup"));
    start_paused(&mut restored).await;
    assert_restored(&restored).await;
}

#[tokio::test]
async fn a_dump_of_a_running_postgresql_store_is_served() {
    let (live, empty) = tokio::join!(Postgres::start(), Postgres::start());
    let original = with_two_messages(as_in_the_guide(&format!("store = '{}'", live.url()))).await;
    let mut shell = original.shell(commands_with("pg_dump"));
    shell.env("STORE_URL", live.url()).env("EMPTY_DATABASE_URL", empty.url());
    run(shell).await.ok();
    let mut restored = as_in_the_guide(&format!("store = '{}'", empty.url()));
    start_paused(&mut restored).await;
    assert_restored(&restored).await;
}
