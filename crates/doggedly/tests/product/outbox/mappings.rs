//! Mappings, roles and tables that are refused or warned of, and those that only look as if they should be.

use serde_json::json;

use super::*;

const BODY: &str = "queue = \"'q'\", body = 'body'";

#[tokio::test]
async fn a_mapping_that_is_wrong_or_unsafe_is_refused_with_its_cause_and_changes_nothing() {
    let (postgres, database) = database_with(
        "CREATE TABLE tasks (id serial, key uuid, body text, sent boolean, note json);
         CREATE TABLE streams (stream text, seq int, body text, PRIMARY KEY (stream, seq));
         CREATE VIEW twins AS SELECT seq AS id, body FROM streams;
         CREATE VIEW grouped AS SELECT min(id) AS id, body FROM tasks GROUP BY body;
         CREATE MATERIALIZED VIEW frozen AS SELECT * FROM tasks;
         CREATE TABLE tree (id serial PRIMARY KEY, parent int REFERENCES tree ON DELETE CASCADE, body text);
         CREATE TABLE cached (id bigint GENERATED ALWAYS AS IDENTITY (CACHE 20) PRIMARY KEY, body text);
         CREATE VIEW cached_view AS SELECT * FROM cached;
         INSERT INTO streams VALUES ('a', 1, 'a1'), ('a', 2, 'a2'), ('b', 1, 'b1'), ('b', 2, 'b2');
         INSERT INTO tasks (body) VALUES ('x')",
    )
    .await;
    let body = |more: &str| format!("{BODY}, {more}");
    let cases: [(&str, &str, &str, &[&str]); 25] = [
        ("task", "", BODY, &["\"task\" does not exist"]),
        ("frozen", "", BODY, &["neither a table nor a view"]),
        ("grouped", "", BODY, &["public.grouped", "GROUP BY"]),
        ("tasks", "timeout = 0", BODY, &["outboxes[0].timeout"]),
        ("tasks", "", "body = 'body'", &["columns.queue"]),
        (
            "tasks",
            "",
            "queue = 'body', body = 'payload'",
            &["columns.body: column \"payload\" does not exist"],
        ),
        ("tasks", "", &body("run_at = 'id'"), &["columns.run_at"]),
        ("tasks", "", &body("tag = 7"), &["columns.tag", "SQL in quotes"]),
        ("tasks", "", &body("id = 'key'"), &["columns.id: is uuid", "order_by"]),
        ("tasks", "order_by = 'id'", &body("id = 'note'"), &["columns.id", "json"]),
        ("tasks", "order_by = 'note'", BODY, &["order_by", "json"]),
        ("tasks", "order_by = ' '", BODY, &["order_by: is empty"]),
        ("tasks", "where = 'body'", BODY, &["where", "boolean"]),
        ("tasks", "set = 'sent = true'", BODY, &["where: is missing"]),
        ("tasks", "where = 'NOT sent'\nset = 'snet = true'", BODY, &["set", "snet"]),
        (
            "tasks",
            "where = 'NOT sent'\nset = 'body = NULL'",
            BODY,
            &["set: changes no column that where"],
        ),
        ("tasks", "where = 'id > 0'\nset = 'id = -id'", BODY, &["set", "part of columns.id"]),
        (
            "tasks",
            "",
            "queue = \"'q' || floor(random() * 4)\", body = 'body'",
            &["columns.queue", "random"],
        ),
        (
            "tasks",
            "",
            "queue = \"'q' || current_date\", body = 'body'",
            &["columns.queue", "current_date"],
        ),
        ("streams", "", &body("id = 'seq'"), &["columns.id", "id = '\"stream\", \"seq\"'"]),
        (
            "streams",
            "",
            &body("id = 'stream, seq'"),
            &["columns.id: is text and integer", "order_by"],
        ),
        ("twins", "", BODY, &["columns.id: two rows have the id"]),
        ("tree", "", BODY, &["tree_parent_fkey"]),
        ("cached", "", &body("order_key = 'body'"), &["ALTER SEQUENCE cached_id_seq CACHE 1"]),
        ("cached_view", "", &body("order_key = 'body'"), &["ALTER SEQUENCE cached_id_seq CACHE 1"]),
    ];
    let server = Server::new("");
    for (table, settings, columns, words) in cases {
        let settings = format!("table = '{table}'\n{settings}\ncolumns = {{ {columns} }}");
        server.configure(&outbox(&postgres.url(), &settings));
        is_refused(&server, words).await;
    }
    rows(&database, "streams", 4).await;
    rows(&database, "tasks", 1).await;
    rows(&database, "pg_namespace WHERE nspname = 'doggedly'", 0).await;
}

#[tokio::test]
async fn a_mapping_that_is_safe_without_a_unique_index_on_its_id_works() {
    let (postgres, database) = database_with(
        "CREATE TABLE unindexed (id serial, body text);
         CREATE TABLE behind (number bigserial PRIMARY KEY, payload text, kind text DEFAULT 'mail');
         CREATE VIEW mails AS SELECT number AS id, payload AS body FROM behind WHERE kind = 'mail';
         CREATE TABLE parted (id bigserial, body text, day date DEFAULT current_date, PRIMARY KEY (day, id)) PARTITION BY RANGE (day);
         CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
         CREATE TABLE cached (id bigint GENERATED ALWAYS AS IDENTITY (CACHE 20) PRIMARY KEY, body text)",
    )
    .await;
    for table in ["unindexed", "mails", "parted", "cached"] {
        let mut server = sweeping(&postgres.url(), &PLAIN.replace("plain", table)).await;
        sql(&database, &format!("INSERT INTO {table} (body) VALUES ('1'), ('2'), (NULL)")).await;
        rows(&database, table, 0).await;
        assert_eq!(server.drain("q").await, ["1", "2", ""], "{table}");
        server.stop().await;
    }
}

#[tokio::test]
async fn what_a_role_lacks_is_named_with_the_statement_that_gives_it() {
    let (postgres, database) = database_with(PLAIN_TABLE).await;
    sql(&connect(&postgres.admin_url("app")).await, "CREATE ROLE relay LOGIN PASSWORD 'hunter2'")
        .await;
    let mut server = Server::new(&outbox(&postgres.url().replace("app:", "relay:"), PLAIN));
    sql(&database, "GRANT SELECT, UPDATE, DELETE ON plain TO relay").await;
    is_refused(&server, &["doggedly outbox install"]).await;
    server.cli(&["outbox", "install", "--url", &postgres.url()]).await.ok();
    is_refused(&server, &["schema doggedly"]).await;
    sql(
        &database,
        "GRANT USAGE ON SCHEMA doggedly TO relay; GRANT SELECT ON doggedly.outbox_version TO relay",
    )
    .await;
    for table in ["doggedly.outbox_cancels", "doggedly.outbox_dead"] {
        is_refused(&server, &[table]).await;
        sql(&database, advised_statement(&check(&server).await.err)).await;
    }

    sql(&database, "ALTER TABLE plain ENABLE ROW LEVEL SECURITY").await;
    for verb in ["read", "lock", "delete"] {
        let ran = check(&server).await;
        sql(&database, advised_statement(&ran.err)).await;
        ran.fails(1, &format!("can't {verb} rows of public.plain"));
    }
    assert!(check(&server).await.ok().starts_with("ok"));
    server.start().await;
    sql(&database, "INSERT INTO plain (body) VALUES ('x')").await;
    server.has("q", 1, "ready").await;
    server.stop().await;
    sql(&database, "REVOKE DELETE ON plain FROM relay").await;
    is_refused(&server, &["SELECT, UPDATE and DELETE on public.plain"]).await;
}

#[tokio::test]
async fn check_warns_of_what_should_be_mended_until_its_statement_has_run() {
    let (postgres, database) = database_with(
        "CREATE TABLE unindexed (id serial, body text);
         CREATE UNLOGGED TABLE fleeting (id serial PRIMARY KEY, body text);
         CREATE TABLE kept (id uuid PRIMARY KEY, body text, at timestamptz, sent boolean);
         CREATE INDEX ON kept (at);
         CREATE TABLE numbered (id serial PRIMARY KEY, body text, sent boolean);
         CREATE TABLE keyless (id uuid, body text, at timestamptz UNIQUE)",
    )
    .await;
    let keeps = "where = 'NOT sent'\nset = 'sent = true'";
    let cases = [
        ("unindexed", String::new(), "ON public.unindexed (id);"),
        ("fleeting", String::new(), "SET LOGGED"),
        ("kept", format!("order_by = 'at'\n{keeps}"), "ON public.kept (at) WHERE NOT sent;"),
        ("numbered", keeps.into(), "ON public.numbered (id) WHERE NOT sent;"),
        ("keyless", "order_by = 'at'".into(), "ON public.keyless (id);"),
    ];
    let server = Server::new("");
    for (table, settings, words) in cases {
        server.configure(&outbox(
            &postgres.url(),
            &format!("{settings}\n{}", PLAIN.replace("plain", table)),
        ));
        let said = check(&server).await.ok();
        assert!(said.starts_with("warning") && said.contains(words), "{said}");
        sql(&database, advised_statement(&said)).await;
        assert!(check(&server).await.ok().starts_with("ok"), "{table}");
    }
}

#[tokio::test]
async fn a_change_to_the_table_under_a_running_server_is_checked_again() {
    let (postgres, database) = database_with(PLAIN_TABLE).await;
    let server =
        sweeping(&postgres.url(), &PLAIN.replace("body = ", "order_key = \"'k'\", body = ")).await;
    sql(
        &database,
        "ALTER SEQUENCE plain_id_seq CACHE 20; INSERT INTO plain (body) VALUES ('waits')",
    )
    .await;
    server.logs("has CACHE 20").await;
    rows(&database, "plain", 1).await;
    sql(&database, "ALTER SEQUENCE plain_id_seq CACHE 1").await;
    server.has("q", 1, "ready").await;
    sql(&database, "ALTER TABLE plain ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY").await;
    server.logs("can't read rows of public.plain").await;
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

#[tokio::test]
async fn a_cached_sequence_that_the_order_doesnt_depend_on_is_no_cause_to_refuse() {
    let (postgres, _) = database_with(
        "CREATE TABLE events (id serial PRIMARY KEY, body text, other int GENERATED ALWAYS AS IDENTITY (CACHE 20));
         CREATE VIEW events_view AS SELECT * FROM events",
    )
    .await;
    for table in ["events", "events_view"] {
        let mapping = format!(
            "table = '{table}'\ncolumns = {{ {BODY}, id = '{table}.id', order_key = 'other' }}"
        );
        assert!(
            check(&Server::new(&outbox(&postgres.url(), &mapping))).await.ok().starts_with("ok")
        );
    }
}
