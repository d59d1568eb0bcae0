//! Databases whose encoding is not UTF-8.

use serde_json::json;

use super::*;

/// Has the database `app` made anew in this encoding, and connects to it.
async fn database_in(encoding: &str) -> (Postgres, Client) {
    let postgres = Postgres::start().await;
    let admin = connect(&postgres.admin_url("postgres")).await;
    sql(&admin, "DROP DATABASE app").await;
    let create = format!(
        "CREATE DATABASE app OWNER app TEMPLATE template0 LOCALE 'C' ENCODING '{encoding}'"
    );
    sql(&admin, &create).await;
    let database = connect(&postgres.url()).await;
    (postgres, database)
}

async fn has_dead_row(database: &Client, id: i64, error: &str) {
    rows(database, &format!("doggedly.outbox_dead WHERE original_id = {id}"), 1).await;
    let select = "SELECT error FROM doggedly.outbox_dead WHERE original_id = $1";
    let found: String = database.query_one(select, &[&id]).await.unwrap().get(0);
    assert!(found.contains(error), "expected {error:?} in {found}");
}

#[tokio::test]
async fn rows_cancels_dead_rows_and_their_errors_may_have_text_that_is_not_ascii() {
    for encoding in ["LATIN1", "SQL_ASCII"] {
        let (postgres, database) = database_in(encoding).await;
        let server = sweeping(&postgres.url(), "").await;
        let good = r#"INSERT INTO doggedly.outbox (queue, body, headers, lane, order_key, dedup_key, tag)
            VALUES ('q', 'Grüße', '{"x-a": "é"}', 'ä', 'ö', 'ü', 'ß')"#;
        sql(&database, good).await;
        server.has("q", 1, "ready").await;
        let record = server.get("q/messages").await["messages"][0].take();
        let expected = json!({
            "body": "Grüße", "headers": { "x-a": "é" }, "lane": "ä", "order_key": "ö", "dedup_key": "ü", "tag": "ß",
        });
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&record[field], value, "{encoding}");
        }
        sql(&database, "SELECT doggedly.cancel('q', 'ß')").await;
        server.has("q", 1, "cancelled").await;

        // Limits count the bytes of UTF-8, whatever the database counts.
        let hopeless = "INSERT INTO doggedly.outbox (queue, body, lane) VALUES
            ('café', 'crème', NULL), ('q', repeat('é', 600000), NULL), ('q', 'x', repeat('é', 200))";
        sql(&database, hopeless).await;
        has_dead_row(&database, 2, "\"café\" is not a queue name").await;
        has_dead_row(&database, 3, "max_body").await;
        has_dead_row(&database, 4, "more than the limit of 256").await;
        sql(&database, r#"UPDATE doggedly.outbox_dead SET "row" = "row" || '{"queue": "q"}'"#)
            .await;
        server.cli(&["outbox", "replay", "--url", &postgres.url(), "--id", "2"]).await.ok();
        server.has("q", 1, "ready").await;
        assert_eq!(server.drain("q").await, ["crème"]);
    }
}

#[tokio::test]
async fn a_mapping_and_the_error_of_its_expression_may_have_text_that_is_not_ascii() {
    for encoding in ["LATIN1", "SQL_ASCII"] {
        let (postgres, database) = database_in(encoding).await;
        sql(&database, "CREATE TABLE aufträge (id serial PRIMARY KEY, größe text)").await;
        let mapping =
            "table = 'aufträge'\ncolumns = { queue = \"'q'\", body = \"größe::integer || '°'\" }";
        let server = sweeping(&postgres.url(), mapping).await;
        sql(&database, "INSERT INTO aufträge (größe) VALUES ('fünf'), ('5')").await;
        has_dead_row(&database, 1, "\"fünf\"").await;
        rows(&database, "aufträge", 0).await;
        assert_eq!(server.drain("q").await, ["5°"]);
    }
}

/// The server writes its folder's path into the database, to say which store the outbox feeds.
#[tokio::test]
async fn the_data_folder_may_have_a_name_that_the_encoding_cant_hold() {
    let (postgres, database) = database_in("LATIN1").await;
    let mut server = Server::new(&outbox(&postgres.url(), ""));
    let mut serve = server.serve();
    serve.args(["--data", "数据"]);
    server.launch(serve).await;
    sql(&database, &insert("q", "x")).await;
    server.has("q", 1, "ready").await;
}

/// SQL_ASCII takes any byte, and in WIN1252 the byte 0x81 stands for no character.
const NOT_UTF8: &str = "convert_from('\\x81', current_setting('server_encoding'))";

#[tokio::test]
async fn a_row_with_bytes_that_are_no_character_dies_and_holds_its_order_key_until_it_is_mended() {
    for encoding in ["SQL_ASCII", "WIN1252"] {
        let (postgres, database) = database_in(encoding).await;
        let server = sweeping(&postgres.url(), "").await;
        let inserts = format!(
            "INSERT INTO doggedly.outbox (queue, body, order_key) VALUES
                ('q', {NOT_UTF8}, 'é'), ('q', 'second', 'é'), ({NOT_UTF8}, 'x', NULL), ('q', 'free', NULL)"
        );
        sql(&database, &inserts).await;
        has_dead_row(&database, 1, "not valid as UTF-8").await;
        has_dead_row(&database, 3, "not valid as UTF-8").await;
        rows(&database, "doggedly.outbox", 1).await;
        assert_eq!(server.drain("q").await, ["free"]);

        sql(&database, r#"UPDATE doggedly.outbox_dead SET "row" = "row" || '{"body": "first"}'"#)
            .await;
        server.cli(&["outbox", "replay", "--url", &postgres.url(), "--id", "1"]).await.ok();
        rows(&database, "doggedly.outbox", 0).await;
        assert_eq!(server.drain("q").await, ["first", "second"]);
    }
}

#[tokio::test]
async fn a_cancel_with_bytes_that_are_no_character_holds_up_no_row_and_no_other_cancel() {
    for encoding in ["SQL_ASCII", "WIN1252"] {
        let (postgres, database) = database_in(encoding).await;
        let server = sweeping(&postgres.url(), "").await;
        sql(&database, "INSERT INTO doggedly.outbox (queue, body, tag) VALUES ('q', 'x', 'é')")
            .await;
        server.has("q", 1, "ready").await;
        let cancels = format!(
            "SELECT doggedly.cancel('q', {NOT_UTF8}), doggedly.cancel({NOT_UTF8}, 't'), doggedly.cancel('q', 'é');"
        );
        sql(&database, &format!("{cancels} {}", insert("q", "later"))).await;
        rows(&database, "doggedly.outbox", 0).await;
        rows(&database, "doggedly.outbox_cancels", 0).await;
        assert_eq!(server.drain("q").await, ["later"]);
    }
}
