//! A database made from a dump of the schema alone, as Rails makes one for its tests. The outbox's tables and
//! functions are there, but the rows that its installation wrote are not.

use super::*;

/// Loads the schema of the database `app`, dumped as Rails does, into a new database. Returns that database's URL.
async fn copy_schema(postgres: &Postgres, name: &str) -> String {
    let admin = connect(&postgres.admin_url("postgres")).await;
    sql(&admin, &format!("CREATE DATABASE {name} OWNER app")).await;
    let url = format!("postgres://app:hunter2@127.0.0.1:{}/{name}", postgres.port);

    let mut dump = postgres.program("pg_dump");
    dump.args([
        "--schema-only",
        "--no-privileges",
        "--no-owner",
        "--file",
        "structure.sql",
        &postgres.url(),
    ]);
    run(dump).await.ok();
    let mut load = postgres.program("psql");
    load.args(["--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--file", "structure.sql", &url]);
    run(load).await.ok();
    rows(&connect(&url).await, "doggedly.outbox_version", 0).await;
    url
}

/// Checks and starts a server with `--outbox`, and has it send a row, apply a cancel and take a replayed dead row.
async fn assert_outbox_works(url: &str) {
    let mut server = Server::new("");
    server.cli(&["check", "--config", "doggedly.toml", "--outbox", url]).await.ok();
    let mut serve = server.serve();
    serve.args(["--outbox", url]);
    server.launch(serve).await;

    let database = connect(url).await;
    sql(&database, "INSERT INTO doggedly.outbox (queue, body, tag) VALUES ('q', 'x', 't'), ('-', 'dead', NULL)").await;
    server.has("q", 1, "ready").await;
    sql(&database, "SELECT doggedly.cancel('q', 't')").await;
    server.has("q", 1, "cancelled").await;
    rows(&database, "doggedly.outbox_dead", 1).await;
    sql(&database, r#"UPDATE doggedly.outbox_dead SET "row" = "row" || '{"queue": "q"}'"#).await;
    server.cli(&["outbox", "replay", "--url", url]).await.ok();
    server.has("q", 1, "ready").await;
    assert_eq!(server.drain("q").await, ["dead"]);
    rows(&database, "doggedly.outbox", 0).await;
    server.stop().await;
}

async fn install(url: &str) -> String {
    Server::new("").cli(&["outbox", "install", "--url", url]).await.ok()
}

/// Tries one copy of the schema with a server first, and another with `outbox install` first.
async fn assert_copies_work(postgres: &Postgres, install_says: &str) {
    let url = copy_schema(postgres, "served_first").await;
    assert_outbox_works(&url).await;
    assert_eq!(install(&url).await, install_says);

    let url = copy_schema(postgres, "installed_first").await;
    assert_eq!(install(&url).await, install_says);
    assert_outbox_works(&url).await;
}

#[tokio::test]
async fn a_dump_of_the_outboxs_schema_is_swept_and_needs_no_installation() {
    let postgres = Postgres::start().await;
    install(&postgres.url()).await;
    assert_copies_work(&postgres, "doggedly.outbox is there already\n").await;
}

#[tokio::test]
async fn a_dump_of_the_released_outboxs_schema_is_swept_and_can_be_upgraded() {
    let (postgres, _) =
        database_with(include_str!("../../fixtures/f187b94/outbox/database.sql")).await;
    assert_copies_work(&postgres, "brought doggedly.outbox up to date\n").await;
}
