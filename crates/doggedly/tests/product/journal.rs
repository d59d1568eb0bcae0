//! The journal of the PostgreSQL store: what shares a transaction, and what must not stay in it.

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::*;

/// Keeps every fold from ending, so that entries stay for as long as a test needs them.
const NO_FOLDS: &str = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no folds'; END $$;
    CREATE TRIGGER refuse BEFORE DELETE ON doggedly.journal EXECUTE FUNCTION refuse()";
const FOLDS_AGAIN: &str = "DROP TRIGGER refuse ON doggedly.journal";

#[tokio::test]
async fn a_new_owner_finds_what_was_never_folded_and_nothing_that_has_ended() {
    let mut cluster = Nodes::start(1, "10s", "[defaults.'*']\nkeep_done_count = 0").await;
    let database = connect(&cluster.postgres.url()).await;
    let server = &mut cluster.nodes[0];
    server.send_bodies("q", ["has a row"]).await;
    sql(&database, NO_FOLDS).await;
    server.send("q", json!([{ "body": "never has one", "dedup_key": "k" }])).await;
    assert_eq!(server.drain("q").await.len(), 2);
    let ids = server.send_bodies("q", ["leased", "waits"]).await;
    let leased = server.claim("q", json!({ "lease": "1h" })).await;
    rows(&database, "doggedly.folded WHERE body = 'has a row' AND state = 'waiting'", 1).await;
    rows(&database, "doggedly.messages", 2).await;

    server.process = None;
    sql(&database, FOLDS_AGAIN).await;
    server.start().await;
    assert_eq!(column(&server.claim("q", json!({ "max": 10 })).await, "id"), json!([ids[1]]));
    assert_eq!(server.settle("q", list(&leased), "done").await[0]["state"], "done");
    let again =
        server.post("q/messages", json!({ "messages": [{ "body": "", "dedup_key": "k" }] })).await;
    assert_eq!(again["results"][0]["duplicate"], true);
}

#[tokio::test]
async fn a_batchs_summary_is_stored_in_under_half_of_its_bytes_and_the_view_reads_it() {
    let cluster = Nodes::start(1, "10s", "").await;
    let (server, database) = (&cluster.nodes[0], connect(&cluster.postgres.url()).await);
    server.send_bodies("q", ["first"]).await;
    sql(&database, NO_FOLDS).await;
    server.send_bodies("q", 0..500).await;
    rows(&database, "doggedly.journal WHERE 2 * pg_column_size(summary) < length(summary)", 1)
        .await;
    rows(&database, "doggedly.messages WHERE body = '499'", 1).await;
}

#[tokio::test]
async fn an_erase_leaves_nothing_in_the_journal_or_says_that_it_has() {
    let cluster = Nodes::start(1, "10s", "").await;
    let (server, database) = (&cluster.nodes[0], connect(&cluster.postgres.url()).await);
    server.send_bodies("q", ["first"]).await;
    sql(&database, NO_FOLDS).await;
    server.send("q", json!([{ "body": "secret", "tag": "t" }])).await;
    server.refuses("POST", "q/erase", json!({ "tag": "t" }), 503, "no folds").await;
    let has_secret = "SELECT FROM doggedly.journal WHERE position('secret' IN changes) > 0";
    assert_eq!(database.query(has_secret, &[]).await.unwrap().len(), 1);

    sql(&database, FOLDS_AGAIN).await;
    server.post("q/erase", json!({ "tag": "t" })).await;
    assert_eq!(database.query(has_secret, &[]).await.unwrap().len(), 0);
}

#[tokio::test]
async fn a_fold_that_is_slower_than_a_statement_may_be_gets_more_time() {
    let cluster = Nodes::start(1, SHORT_LEASE, "").await;
    let (server, database) = (&cluster.nodes[0], connect(&cluster.postgres.url()).await);
    server.send_bodies("q", ["large"]).await;
    folded(&database).await;
    let slow_deletion = "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_sleep(2.5);
            IF EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = 'doggedly.queues'::regclass) THEN
                RAISE 'all this time, no other node could have taken over';
            END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER dawdle BEFORE DELETE ON doggedly.folded EXECUTE FUNCTION dawdle()";
    sql(&database, slow_deletion).await;
    // On a busy machine the first try may count as unanswered. Then the erase fails, and the next load folds.
    let (status, reply) = server.raw("POST", "q/erase", r#"{"all": true}"#).await;
    assert!(status == 200 || reply.contains("no answer"), "{reply}");
    rows(&database, "doggedly.folded", 0).await;
}

#[tokio::test]
async fn a_damaged_entry_stops_its_own_queue_until_it_is_deleted() {
    let mut cluster = Nodes::start(1, "10s", "").await;
    let database = connect(&cluster.postgres.url()).await;
    let server = &mut cluster.nodes[0];
    server.send_bodies("q", ["kept"]).await;
    server.stop().await;
    sql(&database, "INSERT INTO doggedly.journal VALUES ('q', 0, 7, '[]', 'nonsense')").await;
    server.start().await;
    server.send_bodies("other", ["x"]).await;
    server.refuses("POST", "q/claim", "{}", 503, "row 7 in doggedly.journal is damaged").await;
    sql(&database, "DELETE FROM doggedly.journal WHERE queue = 'q'").await;
    server.has("q", 1, "ready").await;
}

#[tokio::test]
async fn commits_of_many_queues_share_transactions_and_one_whose_term_is_over_fails_alone() {
    let cluster = Nodes::start(1, "1m", "").await;
    let (server, database) = (&cluster.nodes[0], connect(&cluster.postgres.url()).await);
    let queues = Vec::from_iter((0..50).map(|number| format!("q{number}")));
    for queue in &queues {
        server.send_bodies(queue, ["first"]).await;
    }
    sql(&database, NO_FOLDS).await;
    sql(&database, "UPDATE doggedly.queues SET term = nextval('doggedly.terms') WHERE name = 'q7'")
        .await;
    let paths = Vec::from_iter(queues.iter().map(|queue| format!("{queue}/send")));
    let before = server.metric("request_bytes").await.unwrap();
    sql(&database, "BEGIN; LOCK doggedly.journal IN SHARE MODE").await;
    let body = "x".repeat(10_000);
    let (replies, ()) = tokio::join!(
        join_all(paths.iter().map(|path| server.raw("POST", path, body.clone()))),
        async {
            eventually("all requests", async || {
                server.metric("request_bytes").await.unwrap() >= before + 500_000.0
            })
            .await;
            sql(&database, "COMMIT").await;
        }
    );
    let refused = Vec::from_iter((0..50).filter(|&number| replies[number].0 != 200));
    assert_eq!(refused, [7], "{replies:?}");
    let counted = "SELECT count(*), count(DISTINCT xmin::text) FROM doggedly.journal";
    let counted = database.query_one(counted, &[]).await.unwrap();
    assert!(counted.get::<_, i64>(0) == 49 && counted.get::<_, i64>(1) < 25, "{counted:?}");
}

#[tokio::test]
async fn an_entry_is_synced_also_where_the_database_would_not_do_that() {
    let postgres = Postgres::start().await;
    let database = connect(&postgres.url()).await;
    sql(&database, "ALTER ROLE current_user SET synchronous_commit = off").await;
    let mut server = node(&postgres.url(), "10s", "");
    server.start().await;
    server.send_bodies("q", ["first"]).await;
    // A deferred trigger runs as the transaction ends, when the function's own settings are gone.
    let spy = "CREATE TABLE seen (setting text);
        CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER spy AFTER INSERT ON doggedly.journal INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION spy()";
    sql(&database, spy).await;
    server.send_bodies("q", ["second"]).await;
    assert_eq!(
        database.query_one("SELECT setting FROM seen", &[]).await.unwrap().get::<_, &str>(0),
        "on"
    );
}
