//! The standard outbox.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_row_becomes_a_message_with_all_its_columns_and_is_deleted() {
    let postgres = Postgres::start().await;
    let (mut server, database) = (Server::new(""), connect(&postgres.url()).await);
    server
        .cli(&["serve", "--no-config", "--listen", "127.0.0.1:0", "--outbox", &postgres.url()])
        .await
        .fails(1, "--data");
    sql(&database, &server.cli(&["outbox", "sql"]).await.ok()).await;
    assert!(
        server.cli(&["outbox", "install", "--url", &postgres.url()]).await.ok().contains("already")
    );
    sql(&database, r#"INSERT INTO doggedly.outbox (queue, body_bytes, headers, lane, order_key, dedup_key, tag, run_at, expires_at, weight, size, created_at)
        SELECT 'q', '\x00ff', '{"x-a": 19.90, "x-b": 123456789012345678901, "x-c": null}', 'l', 'o', 'd', 't', '2200-01-01Z', '2201-01-01Z', 2, 9, '2020-01-01 00:00:00.000001Z' FROM generate_series(1, 2)"#).await;
    server.variables.push(("DOGGEDLY_OUTBOX".into(), postgres.url()));
    server.start().await;
    rows(&database, "doggedly.outbox", 0).await;

    let records = server.get("q/messages").await["messages"].take();
    let expected = json!({
        "body_base64": "AP8=", "headers": { "x-a": "19.90", "x-b": "123456789012345678901" }, "lane": "l", "order_key": "o", "dedup_key": "d", "tag": "t", "weight": 2, "size": 9,
        "run_at": "2200-01-01T00:00:00Z", "expires_at": "2201-01-01T00:00:00Z", "created_at": "2020-01-01T00:00:00.000001Z",
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(column(&records, field), json!([value])));
    has_metric(&server, "outbox_rows_total{outbox=\"doggedly.outbox\",outcome=\"duplicate\"} 1")
        .await;
}

#[tokio::test]
async fn a_late_commit_arrives_and_holds_up_nothing_and_a_rollback_never_does_also_through_pgbouncer()
 {
    let mut postgres = Postgres::start().await;
    for url in [postgres.url(), postgres.pooled_url().await] {
        let mut server = sweeping(&url, "").await;
        let [before_restart, after_restart, database] = [
            connect(&postgres.url()).await,
            connect(&postgres.url()).await,
            connect(&postgres.url()).await,
        ];
        sql(&before_restart, &format!("BEGIN; {}", insert("q", "1"))).await;
        sql(
            &database,
            &format!("BEGIN; {} COMMIT; BEGIN; {} ROLLBACK", insert("q", "2"), insert("q", "3")),
        )
        .await;
        server.has("q", 1, "ready").await;
        server.start().await;
        sql(&after_restart, &format!("BEGIN; {}", insert("q", "4"))).await;
        sql(&database, &insert("q", "5")).await;
        server.has("q", 2, "ready").await;
        for (late, body) in [(before_restart, "after 1"), (after_restart, "after 4")] {
            sql(&late, &format!("COMMIT; {}", insert("q", body))).await;
        }
        rows(&database, "doggedly.outbox", 0).await;
        let bodies = server.drain("q").await;
        let place = |body: &str| bodies.iter().position(|found| found == body).unwrap();
        assert!(
            bodies.len() == 6 && place("1") < place("after 1") && place("4") < place("after 4"),
            "{bodies:?}"
        );
    }
}

#[tokio::test]
async fn rows_are_swept_beside_an_old_snapshot_and_an_open_writer_and_by_two_nodes_once_each() {
    let postgres = Postgres::start().await;
    let config = outbox(&postgres.url(), "batch = 20\n[queues.q]");
    let [mut first, mut second] = [(); 2].map(|()| node(&postgres.url(), "10s", &config));
    tokio::join!(first.start(), second.start());
    let (old, database) = (connect(&postgres.url()).await, connect(&postgres.url()).await);
    sql(&old, &format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {}", insert("q", "never"))).await;
    for number in 0..500 {
        sql(
            &database,
            &format!(
                "BEGIN; {} ROLLBACK; {}",
                insert("q", "never"),
                insert("q", &format!("{number:03}"))
            ),
        )
        .await;
    }
    rows(&database, "doggedly.outbox", 0).await;
    assert_eq!(
        first.drain("q").await,
        (0..500).map(|number| format!("{number:03}")).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_hopeless_row_moves_to_the_dead_table_and_can_be_replayed() {
    let postgres = Postgres::start().await;
    let (mut server, database) =
        (sweeping(&postgres.url(), "").await, connect(&postgres.url()).await);
    sql(&database, "INSERT INTO doggedly.outbox (queue, body, run_at) VALUES
        ('no such name', 'mended', NULL), ('q', NULL, NULL), ('q', repeat('x', 2000000), NULL), ('q', 'x', 'infinity'), ('q', 'good', NULL)").await;
    rows(&database, "doggedly.outbox", 0).await;
    for (id, words) in
        [(1, "queue name"), (2, "body"), (3, "max_body"), (4, "run_at: is out of range")]
    {
        rows(
            &database,
            &format!("doggedly.outbox_dead WHERE original_id = {id} AND error LIKE '%{words}%'"),
            1,
        )
        .await;
    }
    has_metric(&server, "outbox_dead_rows{outbox=\"doggedly.outbox\"} 4.0").await;
    sql(&database, r#"UPDATE doggedly.outbox_dead SET "row" = "row" || '{"queue": "q"}'"#).await;
    assert_eq!(
        server.cli(&["outbox", "replay", "--url", &postgres.url(), "--id", "1"]).await.ok(),
        "moved 1 dead row back\n"
    );
    server.has("q", 2, "ready").await;
    assert_eq!(server.drain("q").await, ["good", "mended"]);

    // Restarted ids are found below the sweep, and a second death under one id keeps the first.
    sql(
        &database,
        &format!(
            "TRUNCATE doggedly.outbox RESTART IDENTITY; {} {}",
            insert("q", "restarted"),
            insert("-", "x")
        ),
    )
    .await;
    rows(&database, "doggedly.outbox_dead WHERE \"row\" ? 'doggedly_earlier'", 1).await;
    rows(&database, "doggedly.outbox", 0).await;
    assert_eq!(server.drain("q").await, ["restarted"]);
    server.stop().await;
    server.cli(&["outbox", "replay", "--url", &postgres.url(), "--id", "2"]).await.ok();
    rows(&database, "doggedly.outbox WHERE body = 'x'", 1).await;
    rows(
        &database,
        "doggedly.outbox_dead WHERE original_id = 2 AND NOT \"row\" ? 'doggedly_earlier'",
        1,
    )
    .await;
}

#[tokio::test]
async fn a_full_queue_keeps_its_rows_in_order_and_holds_up_no_other_queue_and_no_cancel() {
    let postgres = Postgres::start().await;
    let server = sweeping(&postgres.url(), "batch = 5\n[queues.full.limits]\nmessages = 10").await;
    let database = connect(&postgres.url()).await;
    sql(&database, "INSERT INTO doggedly.outbox (queue, body, order_key, tag) SELECT 'full', n, 'k', n FROM generate_series(1, 30) n").await;
    sql(&database, &insert("other", "x")).await;
    server.has("other", 1, "ready").await;
    rows(&database, "doggedly.outbox", 20).await;
    eventually("an age", async || {
        !server
            .raw("GET", "/metrics", "")
            .await
            .1
            .contains("oldest_age_seconds{outbox=\"doggedly.outbox\"} 0.0\n")
    })
    .await;
    sql(&database, "SELECT doggedly.cancel('full', '2'), doggedly.cancel('full', '20')").await;
    server.has("full", 1, "cancelled").await;
    let mut bodies = Vec::new();
    eventually("the rest", async || {
        bodies.extend(server.drain("full").await);
        bodies.len() >= 28
    })
    .await;
    assert_eq!(
        bodies,
        (1..=30).filter(|n| ![2, 20].contains(n)).map(|n| n.to_string()).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_cancel_takes_effect_only_if_it_commits_and_spares_later_rows() {
    let postgres = Postgres::start().await;
    let mut server = sweeping(&postgres.url(), "").await;
    let (user, database) = (connect(&postgres.url()).await, connect(&postgres.url()).await);
    let row = |body: &str, tag: &str, keys: &str| {
        format!(
            "INSERT INTO doggedly.outbox (queue, body, tag, dedup_key, order_key) VALUES ('q', '{body}', '{tag}', {keys});"
        )
    };
    sql(&database, &row("swept", "job", "'d', NULL")).await;
    server.has("q", 1, "ready").await;
    sql(
        &database,
        &format!("SELECT doggedly.cancel('q', 'job'); {}", row("later", "job", "'d', NULL")),
    )
    .await;
    rows(&database, "doggedly.outbox", 0).await;
    assert_eq!(server.drain("q").await, ["later"]);

    // While a cancel is open, its row stays with the later rows of its order key, and no other does.
    server.stop().await;
    sql(
        &database,
        &[
            row("first", "job", "NULL, 'k'"),
            row("second", "", "NULL, 'k'"),
            row("free", "", "NULL, NULL"),
        ]
        .concat(),
    )
    .await;
    sql(&user, "BEGIN; SELECT doggedly.cancel('q', 'job')").await;
    server.start().await;
    rows(&database, "doggedly.outbox", 2).await;
    assert_eq!(server.drain("q").await, ["free"]);
    sql(&user, "ROLLBACK").await;
    rows(&database, "doggedly.outbox", 0).await;
    assert_eq!(server.drain("q").await, ["first", "second"]);
}

/// Prisma's `$queryRaw` fails on a column of type `void`, which version 1's function returned.
#[tokio::test]
async fn cancel_returns_how_many_rows_it_deleted_also_after_an_upgrade() {
    let (postgres, database) = database_with(include_str!("../../fixtures/outbox-1.sql")).await;
    let (server, writer) = (Server::new(""), connect(&postgres.url()).await);
    let installed = server.cli(&["outbox", "install", "--url", &postgres.url()]).await.ok();
    assert_eq!(installed, "brought doggedly.outbox up to date\n");
    // Running the SQL again, as a migration may, doesn't wait for the application.
    sql(&writer, &format!("BEGIN; {}", insert("q", "open"))).await;
    sql(&database, &server.cli(&["outbox", "sql"]).await.ok()).await;
    sql(&database, "INSERT INTO doggedly.outbox (queue, body, tag) VALUES ('q', '', 't'), ('q', '', 't'), ('q', '', 'u')").await;
    let cancelled = database.query_one("SELECT doggedly.cancel($1, $2)", &[&"q", &"t"]).await;
    assert_eq!(cancelled.unwrap().get::<_, i32>(0), 2);
}

#[tokio::test]
async fn rows_of_more_bytes_than_a_pass_takes_all_arrive_in_order() {
    let postgres = Postgres::start().await;
    let server = sweeping(&postgres.url(), "").await;
    let database = connect(&postgres.url()).await;
    sql(&database, "INSERT INTO doggedly.outbox (queue, body) SELECT 'q', rpad(n::text, 1000000) FROM generate_series(1, 40) n").await;
    rows(&database, "doggedly.outbox", 0).await;
    let bodies = server.drain("q").await;
    assert_eq!(
        Vec::from_iter(bodies.iter().map(|body| body.trim().parse::<u8>().unwrap())),
        Vec::from_iter(1..=40)
    );
}

/// The fixture is what the first release installed, and is never written again.
#[tokio::test]
async fn an_outbox_of_each_released_version_is_swept() {
    let postgres = Postgres::start().await;
    sql(
        &connect(&postgres.url()).await,
        &format!("{} {}", include_str!("../../fixtures/outbox-1.sql"), insert("q", "x")),
    )
    .await;
    sweeping(&postgres.url(), "").await.has("q", 1, "ready").await;
}
