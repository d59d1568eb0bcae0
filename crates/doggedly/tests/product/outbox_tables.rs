//! Tables that users have already, and the grants that a sweep needs.

use serde_json::json;

use crate::harness::*;
use crate::outbox::{insert, sweeping};

#[tokio::test]
async fn a_wrong_mapping_is_named_at_start_and_by_check() {
    let (postgres, server) = (Postgres::start().await, Server::new(""));
    sql(&connect(&postgres.url()).await, "CREATE TABLE tasks (id serial, key uuid, body text)")
        .await;
    let cases = [
        ("table = 'task'\ncolumns = { queue = 'body', body = 'body' }", "\"task\" does not exist"),
        (
            "table = 'tasks'\ncolumns = { queue = 'body', body = 'payload' }",
            "columns.body: column \"payload\" does not exist",
        ),
        (
            "table = 'tasks'\ncolumns = { queue = 'body', body = 'body', run_at = 'id' }",
            "columns.run_at",
        ),
        (
            "table = 'tasks'\ncolumns = { queue = 'body', body = 'body', id = 'key' }",
            "columns.id: is uuid",
        ),
        ("table = 'tasks'\ncolumns = { body = 'body' }", "columns.queue"),
        ("timeout = 0", "outboxes[0].timeout"),
    ];
    for (settings, words) in cases {
        server.configure(&format!("[[outboxes]]\nurl = '{}'\n{settings}", postgres.url()));
        server.cli(&["check", "--config", "doggedly.toml"]).await.fails(1, words);
        run(server.serve()).await.fails(1, words);
    }
}

#[tokio::test]
async fn one_row_on_which_an_expression_fails_does_not_stop_the_rest() {
    let postgres = Postgres::start().await;
    let database = connect(&postgres.url()).await;
    sql(&database, r#"CREATE TABLE "Events" (seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, share int, payload json);
        INSERT INTO "Events" (share, payload) SELECT n - 40, '{"p":1.10}' FROM generate_series(1, 100) n;
        UPDATE "Events" SET payload = '"\u0000"' WHERE seq = 40"#).await;
    let server = sweeping(&postgres.url(), "table = '\"Events\"'\ncolumns = { id = 'seq', queue = \"'q'\", body = 'payload', lane = '100 / share', tag = 'seq' }").await;
    rows(
        &database,
        "doggedly.outbox_dead WHERE original_id = 40 AND error LIKE '%division by zero'",
        1,
    )
    .await;
    server.has("q", 99, "ready").await;
    sql(&database, "SELECT doggedly.cancel('q', '1')").await;
    server.has("q", 1, "cancelled").await;
    assert_eq!(server.claim("q", json!({})).await[0]["body"], r#"{"p":1.10}"#);
    assert_eq!(
        server.cli(&["outbox", "replay", "--url", &postgres.url()]).await.ok(),
        "moved 1 dead row back\n"
    );
    rows(&database, "doggedly.outbox_dead WHERE original_id = 101", 1).await;
}

/// Runs the SQL blocks and loads the config blocks of the manual's page, in its order.
#[tokio::test]
async fn the_manuals_grants_and_mappings_work() {
    let (postgres, page) = (Postgres::start().await, include_str!("../../../../docs/outbox.md"));
    let blocks =
        |kind: &'static str| page.split("```").filter_map(move |block| block.strip_prefix(kind));
    let (admin, mut server) = (connect(&postgres.admin_url("app")).await, Server::new(""));
    server.cli(&["outbox", "install", "--url", &postgres.admin_url("app")]).await.ok();
    sql(
        &admin,
        "CREATE TABLE orders (id int, paid boolean); CREATE ROLE relay LOGIN PASSWORD 'hunter2'",
    )
    .await;
    for block in blocks("sql\n") {
        sql(&admin, block).await;
    }
    let url = postgres.url().replace("app:", "relay:");
    let config = blocks("toml\n").collect::<String>().replace("postgres://relay@db/shop", &url);
    server
        .configure(&config.replace("redis://cache", &format!("redis://127.0.0.1:{}", free_port())));
    server.start().await;

    sql(
        &connect(&postgres.url()).await,
        &format!(
            "SELECT doggedly.cancel('orders', 'none'); {} {}",
            insert("orders", "x"),
            insert("-", "dead")
        ),
    )
    .await;
    sql(&admin, "INSERT INTO task_outbox (task_id, host, job_id, run_at) VALUES (7, 'example.com', 'job-42', '2200-01-01Z');
        INSERT INTO outbox_events (aggregatetype, aggregateid, type, payload) VALUES ('order', '7', 'paid', '{}')").await;
    for (queue, count, state) in
        [("orders", 2, "ready"), ("crawl", 1, "scheduled"), ("events.order", 1, "ready")]
    {
        server.has(queue, count, state).await;
    }
    assert_eq!(
        server.get("crawl/messages?tag=job-42").await["messages"][0]["body"],
        "7|example.com"
    );
    rows(&admin, "doggedly.outbox_dead", 1).await;

    sql(&admin, "INSERT INTO doggedly.outbox_version VALUES (2)").await;
    server.cli(&["check", "--config", "doggedly.toml"]).await.fails(1, "run a newer doggedly");
}

/// The fixture is what the first release installed, and is never written again.
#[tokio::test]
async fn an_outbox_of_each_released_version_is_swept() {
    let postgres = Postgres::start().await;
    sql(
        &connect(&postgres.url()).await,
        &format!("{} {}", include_str!("../fixtures/outbox-1.sql"), insert("q", "x")),
    )
    .await;
    sweeping(&postgres.url(), "").await.has("q", 1, "ready").await;
}
