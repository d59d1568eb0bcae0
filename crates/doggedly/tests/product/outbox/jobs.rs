//! The columns `type`, `priority`, `on_duplicate` and `max_failures`.

use serde_json::json;

use super::{database_with, insert, sweeping};
use crate::harness::*;

const SCHEMA_1: &str = include_str!("../../fixtures/outbox-1.sql");
const JOBS: &str = "INSERT INTO doggedly.outbox (queue, body, type, priority, dedup_key, on_duplicate, max_failures) VALUES
    ('q', 'old', 'a', 0, 'k', 'replace', NULL), ('q', 'plain', NULL, NULL, NULL, NULL, NULL), ('q', 'new', 'b', 5, 'k', 'Replace', 3)";

async fn has_the_jobs(server: &Server) {
    let claimed = server.claim("q", json!({ "max": 9 })).await;
    let fields = ["body", "type", "priority", "max_failures"].map(|field| column(&claimed, field));
    assert_eq!(json!(fields), json!([["new", "plain"], ["b", null], [5, null], [3, null]]));
}

#[tokio::test]
async fn the_standard_outbox_gives_each_to_its_message_and_a_bad_value_makes_a_dead_row() {
    let (postgres, database) = database_with("").await;
    let server = sweeping(&postgres.url(), "").await;
    sql(&database, JOBS).await;
    for (column, value) in [
        ("priority", "11"),
        ("max_failures", "0"),
        ("max_failures", "-1"),
        ("on_duplicate", "'replace'"),
        ("on_duplicate", "'merge'"),
    ] {
        sql(&database, &format!("INSERT INTO doggedly.outbox (queue, body, {column}) VALUES ('q', '{column}', {value})")).await;
    }
    rows(&database, "doggedly.outbox", 0).await;
    rows(&database, "doggedly.outbox_dead WHERE starts_with(error, \"row\" ->> 'body')", 5).await;
    has_the_jobs(&server).await;
}

/// A server that went on reading the old columns would drop the replacing row as a duplicate.
#[tokio::test]
async fn a_running_server_reads_them_from_the_first_row_after_the_upgrade_which_holds_no_insert_up()
{
    let (postgres, database) = database_with(SCHEMA_1).await;
    let url = postgres.url();
    let server = sweeping(&url, "").await;
    let open_writer = connect(&url).await;
    sql(&open_writer, &format!("BEGIN; {}", insert("before", "1"))).await;
    let insert_beside_it = async {
        rows(&database, "pg_locks WHERE NOT granted AND mode = 'AccessExclusiveLock'", 1).await;
        sql(&database, &insert("before", "2")).await;
        sql(&open_writer, "COMMIT").await;
    };
    let install = ["outbox", "install", "--url", &url];
    tokio::join!(server.cli(&install), insert_beside_it).0.ok();

    sql(&database, JOBS).await;
    rows(&database, "doggedly.outbox", 0).await;
    has_the_jobs(&server).await;
    assert_eq!(server.drain("before").await.len(), 2);
}

#[tokio::test]
async fn a_users_own_type_or_priority_means_nothing_unless_it_is_mapped() {
    let tables = format!(
        "{SCHEMA_1}; CREATE TABLE alike (LIKE doggedly.outbox INCLUDING ALL, type text, priority text, on_duplicate text, max_failures text);
         CREATE TABLE mapped (id serial PRIMARY KEY, type text, priority integer); ALTER TABLE doggedly.outbox ADD priority text"
    );
    let (postgres, database) = database_with(&tables).await;
    let url = postgres.url();
    let mapping =
        "table = 'mapped'\ncolumns = { queue = \"'mapped'\", body = 'id', type = 'type' }";
    let server = sweeping(
        &url,
        &format!("{}{}", super::outbox(&url, "table = 'alike'"), super::outbox(&url, mapping)),
    )
    .await;
    sql(
        &database,
        "INSERT INTO doggedly.outbox (queue, body, priority) VALUES ('standard', '', 'high');
         INSERT INTO alike (queue, body, type, priority) VALUES ('alike', '', 'own', 'high');
         INSERT INTO mapped (type, priority) VALUES ('given', 7)",
    )
    .await;
    for (queue, message_type) in
        [("standard", json!(null)), ("alike", json!(null)), ("mapped", json!("given"))]
    {
        let delivery = server.claim(queue, json!({ "wait": 60 })).await[0].take();
        assert!(
            delivery["id"].is_string()
                && delivery["type"] == message_type
                && delivery["priority"].is_null(),
            "{delivery}"
        );
    }
    server
        .cli(&["outbox", "install", "--url", &url])
        .await
        .fails(1, "has a column priority of your own");
}

#[tokio::test]
async fn a_replacing_row_waits_for_an_earlier_one_that_is_locked_but_not_for_a_dead_one() {
    let (postgres, database) = database_with("").await;
    let url = postgres.url();
    Server::new("").cli(&["outbox", "install", "--url", &url]).await.ok();
    let rows_in_order = "INSERT INTO doggedly.outbox (queue, body, dedup_key, on_duplicate, priority) VALUES
        ('q', 'dead', 'k', 'replace', 11), ('q', 'old', 'k', 'replace', 0), ('q', 'new', 'k', 'replace', 0), ('other', '', NULL, NULL, 0)";
    sql(&database, rows_in_order).await;
    sql(&database, "BEGIN; SELECT FROM doggedly.outbox WHERE body = 'old' FOR UPDATE").await;
    let server = sweeping(&url, "").await;
    server.has("other", 1, "ready").await;
    sql(&database, "COMMIT").await;
    rows(&database, "doggedly.outbox", 0).await;
    assert_eq!(server.drain("q").await, ["new"]);
}
