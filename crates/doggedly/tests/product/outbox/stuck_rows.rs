//! A row that can't be removed is not sent. The log names it, and the other rows go.

use super::*;

#[tokio::test]
async fn a_row_that_a_delete_passes_over_is_named_and_goes_once_that_is_mended() {
    let cases = [
        (
            "ALTER TABLE plain ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
             CREATE POLICY reading ON plain FOR SELECT USING (true);
             CREATE POLICY locking ON plain FOR UPDATE USING (true);
             CREATE POLICY writing ON plain FOR INSERT WITH CHECK (true);
             CREATE POLICY deleting ON plain FOR DELETE USING (body <> 'stuck')",
            "ALTER TABLE plain DISABLE ROW LEVEL SECURITY",
        ),
        (
            "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
             CREATE TRIGGER keep BEFORE DELETE ON plain FOR EACH ROW WHEN (OLD.body = 'stuck') EXECUTE FUNCTION keep()",
            "DROP FUNCTION keep CASCADE",
        ),
        ("CREATE RULE keep AS ON DELETE TO plain WHERE OLD.body = 'stuck' DO INSTEAD NOTHING", "DROP RULE keep ON plain"),
    ];
    let (postgres, database) = database_with("").await;
    for (obstruct, mend) in cases {
        sql(&database, &format!("DROP TABLE IF EXISTS plain; {PLAIN_TABLE} {obstruct}")).await;
        let mut server = sweeping(&postgres.url(), PLAIN).await;
        sql(&database, "INSERT INTO plain (body) VALUES ('1'), ('stuck'), ('3')").await;
        server
            .logs("row 2 stays in the table: it is not sent, because Doggedly can't delete it")
            .await;
        has_metric(&server, "outbox_stuck_rows{outbox=\"plain\"} 1.0").await;
        assert_eq!(server.drain("q").await, ["1", "3"]);
        sql(&database, mend).await;
        rows(&database, "plain", 0).await;
        assert_eq!(server.drain("q").await, ["stuck"]);
        server.stop().await;
    }
}

#[tokio::test]
async fn a_row_that_another_table_refers_to_holds_up_none_of_the_others() {
    let (postgres, database) = database_with("").await;
    for deferred in ["", "DEFERRABLE INITIALLY DEFERRED"] {
        let tables = format!(
            "DROP TABLE IF EXISTS plain, audit; {PLAIN_TABLE} CREATE TABLE audit (id int REFERENCES plain {deferred});
             INSERT INTO plain (body) SELECT generate_series(1, 1500); INSERT INTO audit VALUES (700)"
        );
        sql(&database, &tables).await;
        let mut server = sweeping(&postgres.url(), PLAIN).await;
        assert!(check(&server).await.ok().contains("audit refers to its rows by audit_id_fkey"));
        rows(&database, "plain", 1).await;
        server.logs("row 700 stays").await;
        assert!(server.log().contains("on table \"audit\""));
        assert_eq!(server.drain("q").await.len(), 1499);
        server.stop().await;
    }
}

#[tokio::test]
async fn rows_that_share_an_id_or_have_none_are_named_and_not_touched() {
    let (postgres, database) = database_with("CREATE TABLE plain (id int, body text)").await;
    let server = sweeping(&postgres.url(), &format!("batch = 2\n{PLAIN}")).await;
    sql(&database, "INSERT INTO plain SELECT 1, 'twin' FROM generate_series(1, 100); INSERT INTO plain VALUES (NULL, 'nameless'), (2, 'good')").await;
    server.logs("row 1 stays in the table: another pending row has its columns.id").await;
    server.logs("columns.id (\"id\") is null in a pending row").await;
    rows(&database, "plain", 101).await;
    assert_eq!(server.drain("q").await, ["good"]);
}

#[tokio::test]
async fn a_set_that_leaves_a_row_pending_is_undone_and_sends_nothing() {
    let (postgres, database) =
        database_with("CREATE TABLE plain (id serial PRIMARY KEY, body text, tries int DEFAULT 0)")
            .await;
    let server = sweeping(
        &postgres.url(),
        &format!("where = 'tries < 3'\nset = 'tries = tries + 1'\n{PLAIN}"),
    )
    .await;
    sql(&database, "INSERT INTO plain (body, tries) VALUES ('stuck', 0), ('good', 2)").await;
    server.logs("row 1 stays in the table: it is not sent, because Doggedly can't update it").await;
    rows(&database, "plain WHERE (id, tries) IN ((1, 0), (2, 3))", 2).await;
    assert_eq!(server.drain("q").await, ["good"]);
}

#[tokio::test]
async fn rows_whose_removal_waits_for_a_lock_or_is_forbidden_hold_up_no_others() {
    let tables = "CREATE TABLE notes (id int REFERENCES plain ON DELETE CASCADE);
        CREATE FUNCTION forbid() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE insufficient_privilege; END';
        CREATE TRIGGER forbid BEFORE DELETE ON plain FOR EACH ROW WHEN (OLD.id = 5) EXECUTE FUNCTION forbid();
        INSERT INTO plain (body) SELECT generate_series(1, 100); INSERT INTO notes SELECT generate_series(10, 100, 10)";
    let (postgres, database) = database_with(&format!("{PLAIN_TABLE} {tables}")).await;
    let holder = connect(&postgres.url()).await;
    sql(&holder, "BEGIN; SELECT FROM notes FOR UPDATE").await;
    let server = sweeping(&postgres.url(), PLAIN).await;
    rows(&database, "plain", 11).await;
    server.logs("lock timeout").await;
    sql(&holder, "COMMIT").await;
    rows(&database, "plain", 1).await;
    assert_eq!(server.drain("q").await.len(), 99);
}

/// A parent can be deleted together with its child, and not without it.
#[tokio::test]
async fn rows_that_refer_to_each_other_and_a_full_queue_hold_up_no_other_queue() {
    let table = "CREATE TABLE plain (id serial PRIMARY KEY, parent int REFERENCES plain, queue text, body text);
        INSERT INTO plain (parent, queue, body) VALUES (NULL, 'full', 'parent'), (1, 'full', 'child')";
    let (postgres, database) = database_with(table).await;
    let settings = "table = 'plain'\ncolumns = { queue = 'queue', body = 'body' }\n[queues.full.limits]\nmessages = 1";
    let server = sweeping(&postgres.url(), settings).await;
    server.has("full", 1, "ready").await;
    sql(&database, "INSERT INTO plain (queue, body) VALUES ('other', 'x')").await;
    server.has("other", 1, "ready").await;
    let mut bodies = server.drain("full").await;
    rows(&database, "plain", 0).await;
    bodies.extend(server.drain("full").await);
    assert_eq!(bodies, ["parent", "child"]);
}
