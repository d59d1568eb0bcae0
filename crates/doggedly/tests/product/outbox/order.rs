//! Order by key holds from the row to the receiver.

use super::*;

const THREE_ROWS: &str = "INSERT INTO doggedly.outbox (queue, body, order_key) VALUES
    ('q', '1', 'k'), ('q', repeat('x', 2000000), 'k'), ('q', '3', 'k'), ('q', 'other', 'j')";
const MEND: &str = r#"UPDATE doggedly.outbox_dead SET "row" = "row" || '{"body": "2"}'"#;

#[tokio::test]
async fn the_later_rows_of_a_dead_rows_key_wait_for_its_replay_also_through_a_restart_and_on_schema_1()
 {
    for schema in ["", include_str!("../../fixtures/outbox-1.sql")] {
        let (postgres, database) = database_with(schema).await;
        let mut server = sweeping(&postgres.url(), "").await;
        sql(&database, THREE_ROWS).await;
        server
            .logs("row 3 stays in the table: a row with its order key is in doggedly.outbox_dead")
            .await;
        server.start().await;
        sql(
            &database,
            "INSERT INTO doggedly.outbox (queue, body, order_key) VALUES ('q', '4', 'k')",
        )
        .await;
        has_metric(&server, "outbox_stuck_rows{outbox=\"doggedly.outbox\"} 2.0").await;
        assert_eq!(server.drain("q").await, ["1", "other"]);

        sql(&database, MEND).await;
        server.cli(&["outbox", "replay", "--url", &postgres.url()]).await.ok();
        rows(&database, "doggedly.outbox", 0).await;
        assert_eq!(server.drain("q").await, ["2", "3", "4"]);
    }
}

#[tokio::test]
async fn they_go_on_if_the_dead_row_is_deleted_or_the_queue_doesnt_block() {
    let (postgres, database) = database_with("").await;
    let server = sweeping(&postgres.url(), "").await;
    sql(&database, THREE_ROWS).await;
    rows(&database, "doggedly.outbox_dead", 1).await;
    sql(&database, "DELETE FROM doggedly.outbox_dead").await;
    rows(&database, "doggedly.outbox", 0).await;
    assert_eq!(server.drain("q").await, ["1", "other", "3"]);

    server.put("q", serde_json::json!({ "on_dead": "continue" })).await;
    sql(&database, THREE_ROWS).await;
    rows(&database, "doggedly.outbox", 0).await;
    assert_eq!(server.drain("q").await, ["1", "other", "3"]);
}

#[tokio::test]
async fn a_row_on_which_the_bodys_expression_fails_holds_its_key_too() {
    let (postgres, database) = database_with(PLAIN_TABLE).await;
    let mapping =
        "table = 'plain'\ncolumns = { queue = \"'q'\", body = 'body::int', order_key = \"'k'\" }";
    let server = sweeping(&postgres.url(), mapping).await;
    sql(&database, "INSERT INTO plain (body) VALUES ('1'), ('two'), ('3')").await;
    server.logs("row 3 stays").await;
    sql(&database, MEND).await;
    server.cli(&["outbox", "replay", "--url", &postgres.url()]).await.ok();
    rows(&database, "plain", 0).await;
    assert_eq!(server.drain("q").await, ["1", "2", "3"]);
}

#[tokio::test]
async fn new_rows_of_a_key_dont_pass_those_that_a_full_queue_held_back() {
    let (postgres, database) = database_with("").await;
    let server = sweeping(&postgres.url(), "batch = 7\n[queues.q.limits]\nmessages = 40").await;
    let mut bodies = Vec::new();
    let mut written = 0;
    eventually("all rows", async || {
        if written < 400 {
            let count = if written == 0 { 100 } else { 2 };
            let insert = "INSERT INTO doggedly.outbox (queue, body, order_key) SELECT 'q', n, n % 3 FROM generate_series";
            sql(&database, &format!("{insert}({written}, {}) n", written + count - 1)).await;
            written += count;
        }
        bodies.extend(server.drain("q").await.iter().map(|body| body.parse::<u32>().unwrap()));
        bodies.len() >= 400
    })
    .await;
    bodies.sort_by_key(|number| number % 3);
    assert_eq!(bodies, Vec::from_iter((0..3).flat_map(|key| (key..400).step_by(3))));
}
