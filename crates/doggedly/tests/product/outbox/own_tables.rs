//! Tables with other keys than an integer, and tables that keep their rows.

use super::*;

const MESSAGES: &str = r#"CREATE TABLE "OutboxMessages" ("Id" uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    "OccurredOn" timestamptz NOT NULL DEFAULT clock_timestamp(), "Content" text, "ProcessedOn" timestamptz);"#;
const KEEPS: &str = r#"table = '"OutboxMessages"'
    order_by = '"OccurredOn"'
    where = '"ProcessedOn" IS NULL'
    set = '"ProcessedOn" = now()'
    columns = { id = '"Id"', queue = "'q'", body = '"Content"', order_key = "'k'" }"#;
const PENDING: &str = r#""OutboxMessages" WHERE "ProcessedOn" IS NULL"#;

fn message(content: &str) -> String {
    format!(r#"INSERT INTO "OutboxMessages" ("Content") VALUES ({content});"#)
}

#[tokio::test]
async fn only_pending_rows_are_sent_and_marked_and_a_late_commit_with_an_early_time_is_not_missed()
{
    let sent_long_ago =
        r#"INSERT INTO "OutboxMessages" ("Content", "ProcessedOn") VALUES ('old', '2001-01-01Z')"#;
    let (mut postgres, database) = database_with(&format!("{MESSAGES} {sent_long_ago}")).await;
    let mut server = sweeping(&postgres.pooled_url().await, KEEPS).await;
    let late = connect(&postgres.url()).await;
    sql(&late, &format!("BEGIN; {}", message("'late'"))).await;
    sql(&database, &[message("'1'"), message("'2'")].concat()).await;
    rows(&database, PENDING, 0).await;
    sql(&late, "COMMIT").await;
    rows(&database, PENDING, 0).await;
    server.start().await;
    sql(&database, &message("'3'")).await;
    rows(&database, PENDING, 0).await;
    assert_eq!(server.drain("q").await, ["1", "2", "late", "3"]);
    rows(&database, r#""OutboxMessages" WHERE "ProcessedOn" > '2002-01-01Z'"#, 4).await;

    // A row that is made pending again is sent again.
    sql(&database, r#"UPDATE "OutboxMessages" SET "ProcessedOn" = NULL WHERE "Content" = '3'"#)
        .await;
    rows(&database, PENDING, 0).await;
    assert_eq!(server.drain("q").await, ["3"]);
}

#[tokio::test]
async fn a_dead_row_of_a_table_that_keeps_its_rows_is_replayed_in_place() {
    let (postgres, database) = database_with(MESSAGES).await;
    let server = sweeping(&postgres.url(), KEEPS).await;
    for has_been_purged in [false, true] {
        sql(&database, &[message("'1'"), message("repeat('x', 2000000)"), message("'3'")].concat())
            .await;
        rows(&database, "doggedly.outbox_dead WHERE original_id = 1", 1).await;
        rows(&database, PENDING, 1).await;
        if has_been_purged {
            sql(&database, r#"DELETE FROM "OutboxMessages" WHERE "ProcessedOn" IS NOT NULL"#).await;
        }
        sql(&database, r#"UPDATE doggedly.outbox_dead SET "row" = "row" || '{"Content": "2"}'"#)
            .await;
        server.cli(&["outbox", "replay", "--url", &postgres.url(), "--id", "1"]).await.ok();
        rows(&database, PENDING, 0).await;
        assert_eq!(server.drain("q").await, ["1", "2", "3"]);
        rows(&database, r#""OutboxMessages""#, if has_been_purged { 2 } else { 3 }).await;
    }
}

#[tokio::test]
async fn where_without_set_deletes_the_pending_rows_and_no_others() {
    let (postgres, database) = database_with(PLAIN_TABLE).await;
    let server = sweeping(&postgres.url(), &format!("where = \"body <> 'draft'\"\n{PLAIN}")).await;
    sql(&database, "INSERT INTO plain (body) VALUES ('1'), ('draft'), (NULL), ('4')").await;
    rows(&database, "plain", 2).await;
    sql(&database, "UPDATE plain SET body = '2' WHERE body = 'draft'").await;
    rows(&database, "plain", 1).await;
    assert_eq!(server.drain("q").await, ["1", "4", "2"]);
}

/// With `id = "seq"`, removing b2 once removed a2, which a full queue had left in the table.
#[tokio::test]
async fn a_key_of_several_columns_is_used_whole_however_it_is_written() {
    let (postgres, database) = database_with(
        "CREATE TABLE streams (stream char(3), seq int, body text, PRIMARY KEY (stream, seq)) PARTITION BY LIST (stream);
         CREATE TABLE streams_a PARTITION OF streams FOR VALUES IN ('a');
         CREATE TABLE streams_rest PARTITION OF streams DEFAULT;
         CREATE VIEW streams_view AS SELECT * FROM streams",
    )
    .await;
    let cases = [
        ("streams", "'stream, seq'"),
        ("streams", "['stream', 'seq']"),
        ("streams_view", "'(stream, seq)'"),
    ];
    for (table, id) in cases {
        sql(&database, r#"INSERT INTO streams VALUES ('a', 1, 'a1'), ('a', 2, 'a2'), ('b,"', 1, 'b1'), ('b,"', 2, 'b2')"#).await;
        let settings = format!(
            "table = '{table}'\norder_by = 'seq'\ncolumns = {{ id = {id}, queue = 'left(stream, 1)', body = 'body' }}\n\
             [queues.a.limits]\nmessages = 1"
        );
        let mut server = sweeping(&postgres.url(), &settings).await;
        rows(&database, "streams", 1).await;
        assert_eq!(server.drain("b").await, ["b1", "b2"]);
        let mut bodies = server.drain("a").await;
        rows(&database, "streams", 0).await;
        bodies.extend(server.drain("a").await);
        assert_eq!(bodies, ["a1", "a2"]);
        server.stop().await;
    }
}

#[tokio::test]
async fn rows_whose_order_by_is_equal_go_in_the_order_of_their_inserts_and_check_warns_of_that_column()
 {
    let (postgres, database) = database_with(&MESSAGES.replace("clock_timestamp()", "now()")).await;
    let server = sweeping(&postgres.url(), KEEPS).await;
    sql(&database, &(0..50).map(|number| message(&number.to_string())).collect::<String>()).await;
    rows(&database, PENDING, 0).await;
    assert_eq!(server.drain("q").await, Vec::from_iter((0..50).map(|number| number.to_string())));
    assert!(check(&server).await.ok().contains("is when a row's transaction began"));
}

#[tokio::test]
async fn the_copying_trigger_takes_any_mapping_and_needs_no_grant_and_a_wrong_one_is_not_created() {
    let (postgres, database) = database_with(
        r#"CREATE SCHEMA shop; CREATE TABLE shop."Big Events" (kind text, found bytea)"#,
    )
    .await;
    let admin = connect(&postgres.admin_url("app")).await;
    let mut server = Server::new(&outbox(&postgres.url(), ""));
    let from = ["outbox", "sql", "--from", r#"shop."Big Events""#];
    let for_debezium = server.cli(&from).await.ok();
    assert!(database.batch_execute(&for_debezium).await.is_err());
    let as_text = server
        .cli(&[&from[..], &["--column", "queue=kind", "--column", "body=found"]].concat())
        .await
        .ok();
    assert!(format!("{:?}", database.batch_execute(&as_text).await).contains("body is bytea"));
    rows(&database, "pg_trigger WHERE tgname = 'doggedly_copy'", 0).await;

    let columns = ["--column", "queue=kind", "--column", "body_bytes=found"];
    let trigger = server.cli(&[&from[..], &columns].concat()).await.ok();
    sql(&database, &trigger).await;
    sql(&database, &trigger).await;
    let as_writer = r#"CREATE ROLE writer; GRANT USAGE ON SCHEMA shop TO writer; GRANT INSERT ON shop."Big Events" TO writer;
        SET ROLE writer; INSERT INTO shop."Big Events" VALUES ('q', 'x'), ('q', NULL), (NULL, 'x')"#;
    sql(&admin, as_writer).await;
    server.start().await;
    rows(&database, "doggedly.outbox_dead", 1).await;
    rows(&database, "doggedly.outbox", 0).await;
    assert_eq!(
        column(&server.get("q/messages").await["messages"], "body_base64"),
        serde_json::json!(["eA==", ""])
    );

    server
        .cli(&["outbox", "sql", "--from", "a; DROP TABLE b"])
        .await
        .fails(1, "not a table's name");
    server
        .cli(&["outbox", "sql", "--from", "a", "--column", "body=x"])
        .await
        .fails(1, "--column queue");
}
