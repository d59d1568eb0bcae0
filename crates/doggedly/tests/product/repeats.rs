//! Only what certainly had no effect is tried again, and only the step that failed.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_cancel_that_meets_a_handover_goes_on_at_the_next_owner_and_counts_each_message_once() {
    let cluster = Nodes::start(2, "1h", "[defaults.'*']\nkeep_done_count = 10000").await;
    for _ in 0..4 {
        cluster.nodes[0].send_bodies("q", 0..1000).await;
    }
    let owner = cluster.owner(0, "q").await;
    let (database, watcher) =
        (connect(&cluster.postgres.url()).await, connect(&cluster.postgres.url()).await);
    // The second step's commit waits for this lock, and its owner is told to stop meanwhile.
    folded(&database).await;
    let trap = r#"CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END $$;
        CREATE TRIGGER wait BEFORE INSERT ON doggedly.journal FOR EACH ROW WHEN (NEW.summary LIKE '%"seq":1500,%') EXECUTE FUNCTION wait()"#;
    sql(&database, trap).await;
    sql(&database, "BEGIN; SELECT pg_advisory_xact_lock(7)").await;
    let (cancelled, ()) =
        tokio::join!(cluster.nodes[1 - owner].post("q/cancel", json!({ "all": true })), async {
            rows(&watcher, "pg_locks WHERE NOT granted", 1).await;
            cluster.nodes[owner].signal(Signal::TERM);
            rows(&watcher, "doggedly.nodes WHERE leaving", 1).await;
            sql(&database, "COMMIT").await;
        });
    assert_eq!(cancelled["count"], 4000);
    cluster.nodes[1 - owner].has("q", 4000, "cancelled").await;
}

#[tokio::test]
async fn a_waiting_claim_goes_on_waiting_through_a_handover() {
    let mut cluster = Nodes::start(2, "1h", "").await;
    cluster.nodes[0].put("q", json!({})).await;
    let owner = cluster.owner(0, "q").await;
    cluster.nodes.swap(0, owner);
    let [leaving, staying] = &mut cluster.nodes[..] else { unreachable!() };
    let (claimed, ids) = tokio::join!(staying.claim("q", json!({ "wait": 60 })), async {
        eventually("the claim to wait", async || leaving.metric("request_bytes").await > Some(0.0))
            .await;
        leaving.stop().await;
        staying.send_bodies("q", ["x"]).await
    });
    assert_eq!(column(&claimed, "id"), json!(ids));
}

#[tokio::test]
async fn a_commit_that_certainly_did_not_land_is_tried_again_without_a_reload() {
    let cluster = Nodes::start(1, "1h", "").await;
    let (server, database) = (&cluster.nodes[0], connect(&cluster.postgres.url()).await);
    server.send_bodies("q", ["first"]).await;
    let fail_twice_with = |code| {
        format!(
            "DROP SEQUENCE IF EXISTS tries; CREATE SEQUENCE tries;
             CREATE OR REPLACE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                IF nextval('tries') <= 2 THEN RAISE 'not now' USING ERRCODE = '{code}'; END IF; RETURN NULL; END $$;
             DROP TRIGGER IF EXISTS fail ON doggedly.journal;
             CREATE TRIGGER fail BEFORE INSERT ON doggedly.journal EXECUTE FUNCTION fail()"
        )
    };
    let reloads = async || server.metric(r#"queue_reloads_total{cause="store"}"#).await;
    sql(&database, &fail_twice_with("deadlock_detected")).await;
    server.send_bodies("q", ["second"]).await;
    assert_eq!(reloads().await, Some(0.0));

    // An error that won't pass by itself is not waited out.
    sql(&database, &fail_twice_with("insufficient_privilege")).await;
    server
        .refuses(
            "POST",
            "q/messages",
            json!({ "messages": [{ "body": "refused" }] }),
            503,
            "not now",
        )
        .await;
    assert_eq!(server.drain("q").await, ["first", "second"]);
    assert_eq!(reloads().await, Some(1.0));

    // Nor is the error by which a pooler says that it has lost the database's replies, which may have told of a commit.
    let lose_replies = "CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('tries') = 1 THEN RAISE 'server conn crashed?' USING ERRCODE = '08P01'; END IF; RETURN NULL; END $$;
        DROP TRIGGER fail ON doggedly.journal; ALTER SEQUENCE tries RESTART;
        CREATE TRIGGER lose BEFORE UPDATE OF paused ON doggedly.queues EXECUTE FUNCTION lose()";
    sql(&database, lose_replies).await;
    server.refuses("POST", "q/pause", "", 503, "server conn crashed?").await;
}

#[tokio::test]
async fn a_404_from_an_owners_address_is_not_taken_for_a_missing_queue() {
    let (postgres, proxy) =
        tokio::join!(Postgres::start(), Receiver::start(async |_| reply(404, &[], "")));
    let mut nodes = [(); 2].map(|()| node(&postgres.url(), "10s", "auto_create = false"));
    nodes[0].variables.push(("DOGGEDLY_ADVERTISE".into(), proxy.url.clone()));
    nodes[0].start().await;
    // Nodes are numbered as they join, so this is a name that the first will keep.
    let database = connect(&postgres.url()).await;
    let of_first = "SELECT name FROM generate_series(1, 100) n, concat('q', n) name WHERE md5(name || ' 1') < md5(name || ' 2') LIMIT 1";
    let queue: String = database.query_one(of_first, &[]).await.unwrap().get(0);
    nodes[0].put(&queue, json!({})).await;

    nodes[1].start().await;
    tokio::join!(
        nodes[1].refuses("GET", &queue, "", 503, "HTTP 404"),
        nodes[1].refuses("GET", "/v1/queues", "", 503, "HTTP 404")
    );
    nodes[1].refuses("GET", "missing", "", 404, "no queue").await;
}

#[tokio::test]
async fn no_sequence_number_is_given_out_twice_so_a_cursor_misses_nothing_after_a_restart() {
    let mut server = Server::with("[queues.q]\nkeep_done_count = 0").await;
    server.send_bodies("q", ["a", "b", "c"]).await;
    let cursor = server.get("q/messages?limit=2").await["cursor"].take();
    server.drain("q").await;
    server.start().await;
    let ids = server.send_bodies("q", ["later"]).await;
    let rest = server.get(&format!("q/messages?cursor={}", text(&cursor))).await;
    assert_eq!(column(&rest["messages"], "id"), json!(ids));
}

#[tokio::test]
async fn a_repeat_whose_sender_may_have_been_forgotten_is_refused_and_not_doubled() {
    let server = Server::with("").await;
    let send =
        |request: serde_json::Value| json!({ "request": request, "messages": [{ "body": "x" }] });
    // Its first try has never arrived, which a queue that has forgotten nobody can tell.
    let repeat = send(json!({ "sender": "early", "number": 1, "age": "5s" }));
    server.post("q/messages", repeat.clone()).await;
    for hundred in 0..10 {
        let others = (0..100)
            .map(|other| send(json!({ "sender": format!("{hundred}-{other}"), "number": 1 })));
        futures_util::future::join_all(others.map(|other| server.post("q/messages", other))).await;
    }
    server
        .refuses("POST", "q/messages", repeat, 409, "can't tell whether this request was applied")
        .await;
    server.has("q", 1001, "ready").await;
}
