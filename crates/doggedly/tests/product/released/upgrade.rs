//! The upgrade of a PostgreSQL store beside nodes of the release, which are played by their own statements.

use super::read_fixture;
use crate::harness::*;

/// What such a node runs to join, to take queues over, and first in each commit.
const JOIN: &str = "INSERT INTO doggedly.nodes (address, expires_at) VALUES ('http://127.0.0.1:1', now() + interval '1 hour')";
const TAKE_OVER: &str = "UPDATE doggedly.queues SET owner = doggedly.preferred_node(name)";

#[tokio::test]
async fn a_new_node_waits_for_the_old_ones_and_one_that_wakes_afterwards_can_write_nothing() {
    let postgres = Postgres::start().await;
    sql(&connect(&postgres.url()).await, &read_fixture("store.sql")).await;
    let database = connect(&postgres.url()).await;
    let mut server = node(&postgres.url(), "10s", "");
    // One old node runs. Another was killed at the new node's address, and its lease need not be waited out.
    sql(
        &database,
        &format!("{JOIN}; {}; {TAKE_OVER}", JOIN.replace("http://127.0.0.1:1", &server.url)),
    )
    .await;
    let term: i64 = database
        .query_one("SELECT term FROM doggedly.queues WHERE name = 'q'", &[])
        .await
        .unwrap()
        .get(0);
    let commit = format!("SELECT doggedly.fence('q', {term})");

    server.begin_launch(server.serve()).await;
    server.logs("to upgrade the store: http://127.0.0.1:1\n").await;
    sql(&database, &commit).await;
    rows(&database, "doggedly.store_version", 1).await;

    // The old node freezes, and its lease runs out. The migration is killed halfway, while it waits for a lock.
    let blocker = connect(&postgres.url()).await;
    sql(&blocker, "BEGIN; SELECT FROM doggedly.queues").await;
    sql(
        &database,
        "UPDATE doggedly.nodes SET expires_at = now() WHERE address = 'http://127.0.0.1:1'",
    )
    .await;
    rows(&database, "pg_locks WHERE NOT granted", 1).await;
    server.process = None;
    sql(&blocker, "COMMIT").await;

    server.start().await;
    server.logs("from schema 1 to 2").await;
    for statement in [JOIN, TAKE_OVER, &commit] {
        assert!(database.batch_execute(statement).await.is_err(), "{statement}");
    }
    assert_eq!(server.drain("q").await, ["ready"]);
}

#[tokio::test]
async fn those_who_read_the_table_of_messages_go_on_seeing_every_commit() {
    let postgres = Postgres::start().await;
    sql(&connect(&postgres.url()).await, &read_fixture("store.sql")).await;
    let database = connect(&postgres.url()).await;
    // Two roles that every database has stand for the user's own.
    let users_own = "CREATE VIEW fresh WITH (security_barrier) AS SELECT id FROM doggedly.messages WHERE tag = 'fresh';
        GRANT SELECT ON doggedly.messages TO pg_monitor; GRANT SELECT (tag) ON doggedly.messages TO pg_signal_backend";
    sql(&database, users_own).await;
    let file_of = async |table: &str| -> u32 {
        let select = format!("SELECT pg_relation_filenode('doggedly.{table}')");
        database.query_one(&select, &[]).await.unwrap().get(0)
    };
    let file_before = file_of("messages").await;
    let mut server = node(&postgres.url(), "10s", "");
    server.start().await;
    assert_eq!(file_of("folded").await, file_before, "the upgrade has rewritten every row");
    server.send_bodies("q", ["first"]).await;
    server.send("q", serde_json::json!([{ "body": "x", "tag": "fresh" }])).await;

    let count = async |select: &str| database.query(select, &[]).await.map(|rows| rows.len()).ok();
    assert_eq!(count("SELECT FROM fresh").await, Some(1));
    assert_eq!(
        count("SELECT FROM pg_class WHERE relname = 'fresh' AND reloptions IS NOT NULL").await,
        Some(1)
    );
    for (role, may_read_bodies) in [("pg_monitor", true), ("pg_signal_backend", false)] {
        let may_read = |column| {
            format!(
                "SELECT WHERE has_column_privilege('{role}', 'doggedly.messages', '{column}', 'SELECT')"
            )
        };
        assert_eq!(count(&may_read("tag")).await, Some(1), "{role}");
        assert_eq!(count(&may_read("body")).await, Some(may_read_bodies.into()), "{role}");
    }
}

#[tokio::test]
async fn a_role_that_cant_upgrade_is_refused_at_once_and_the_owner_serves_after_an_admins_upgrade()
{
    let postgres = Postgres::start().await;
    sql(&connect(&postgres.url()).await, &read_fixture("store.sql")).await;
    let database = connect(&postgres.url()).await;
    let admin = connect(&postgres.admin_url("app")).await;
    let serving =
        "CREATE ROLE serving LOGIN PASSWORD 'hunter2'; GRANT ALL ON SCHEMA doggedly TO serving;
        GRANT SELECT ON doggedly.store_version, doggedly.nodes TO serving";
    sql(&admin, serving).await;
    // An old node runs, and must not be waited for.
    sql(&database, JOIN).await;
    let refused = node(&postgres.url().replace("//app:", "//serving:"), "10s", "");
    let check = refused.command(&["check", "--config", "doggedly.toml"]);
    for command in [check, refused.serve()] {
        run(command).await.fails(1, "its tables belong to the role app");
    }

    sql(&database, "DELETE FROM doggedly.nodes; CREATE MATERIALIZED VIEW daily AS SELECT id FROM doggedly.messages").await;
    let mut as_admin = node(&postgres.admin_url("app"), "10s", "");
    as_admin.start().await;
    as_admin.logs("the view daily now reads doggedly.folded").await;
    as_admin.stop().await;
    let mut as_owner = node(&postgres.url(), "10s", "");
    as_owner.start().await;
    assert_eq!(as_owner.drain("q").await, ["ready"]);
}
