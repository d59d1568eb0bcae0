//! Each committed row becomes exactly one message, whatever happens to the server or the database.

use rustix::process::Signal;

use crate::harness::*;
use crate::outbox::{insert, sweeping};

const MAPPED: &str = "table = 'plain'\ncolumns = { queue = \"'q'\", body = 'body' }";
/// Steps of a pass that has found rows. The check of a new connection has those words too.
const DELETE: &str = "pg_current_xact_id|DELETE";
const COMMIT: &str = "pg_current_xact_id|DELETE|COMMIT";

#[tokio::test]
async fn a_kill_at_any_step_of_a_pass_doubles_and_loses_nothing() {
    let postgres = Postgres::start().await;
    let (proxy, database) = (Proxy::to(postgres.port).await, connect(&postgres.url()).await);
    let mut server =
        sweeping(&Postgres::url_at(proxy.port), "timeout = '2s'\n[queues.q]\ndedup_window = 0")
            .await;
    let steps = [
        ("SAVEPOINT reading", Lands::Never),
        ("pg_current_xact_id", Lands::AtOnce),
        (DELETE, Lands::Never),
        (DELETE, Lands::AtOnce),
        (COMMIT, Lands::Never),
        (COMMIT, Lands::AtOnce),
    ];
    for (step, lands) in steps {
        proxy.swallow_from(step, lands);
        sql(&database, &[insert("q", step), insert("q", step)].concat()).await;
        proxy.springs().await;
        server.process = None;
        proxy.heal();
        server.start().await;
        rows(&database, "doggedly.outbox", 0).await;
        assert_eq!(server.drain("q").await, [step, step], "{step}, landing: {lands:?}");
    }
}

#[tokio::test]
async fn a_row_that_the_store_took_without_saying_so_is_not_sent_again() {
    let postgres = Postgres::start().await;
    let (proxy, database) = (Proxy::to(postgres.port).await, connect(&postgres.url()).await);
    let outbox = format!("[[outboxes]]\nurl = '{}'\n[queues.q]", postgres.url());
    let mut server = node(&Postgres::url_at(proxy.port), "2s", &outbox);
    server.start().await;
    proxy.swallow_from("just once|COMMIT", Lands::AtOnce);
    sql(&database, &insert("q", "just once")).await;
    rows(&database, "doggedly.messages", 1).await;
    server.logs("the queue has stopped").await;
    proxy.heal();
    rows(&database, "doggedly.outbox", 0).await;
    rows(&database, "doggedly.messages", 1).await;
}

#[tokio::test]
async fn a_dump_and_restore_doubles_no_row_and_restarted_ids_lose_none() {
    let postgres = Postgres::start().await;
    let (proxy, database) = (Proxy::to(postgres.port).await, connect(&postgres.url()).await);
    sql(&database, "CREATE TABLE plain (id serial PRIMARY KEY, body text)").await;
    let mut server =
        sweeping(&Postgres::url_at(proxy.port), &format!("timeout = '2s'\n{MAPPED}")).await;

    // The delete commits and the server never hears of it. Then the very same row is inserted again.
    for lands in [Lands::AtOnce, Lands::Never] {
        proxy.swallow_from(COMMIT, lands);
        sql(&database, "INSERT INTO plain (body) VALUES ('same')").await;
        proxy.springs().await;
        server.process = None;
        proxy.heal();
        if lands == Lands::AtOnce {
            sql(
                &database,
                "TRUNCATE plain RESTART IDENTITY; INSERT INTO plain (body) VALUES ('same')",
            )
            .await;
            server.start().await;
            rows(&database, "plain", 0).await;
            assert_eq!(server.drain("q").await, ["same", "same"]);
        }
    }
    // The delete didn't commit, and the row moves to another cluster.
    let (restored, mut dump) = (Postgres::start().await, postgres.program("pg_dump"));
    dump.args(["--inserts", &postgres.url()]);
    let (dump, database) = (run(dump).await.ok(), connect(&restored.url()).await);
    sql(
        &database,
        &dump.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n"),
    )
    .await;
    sql(&database, "INSERT INTO public.plain (body) VALUES ('new')").await;
    server.configure(&format!("[[outboxes]]\nurl = '{}'\n{MAPPED}", restored.url()));
    server.start().await;
    rows(&database, "public.plain", 0).await;
    assert_eq!(server.drain("q").await, ["same", "new"]);
}

#[tokio::test]
async fn a_frozen_or_cut_off_server_keeps_no_lock_and_resumes_unaided_also_through_pgbouncer() {
    let mut postgres = Postgres::start().await;
    let pooler = postgres
        .pooled_url()
        .await
        .rsplit(':')
        .next()
        .unwrap()
        .replace("/app", "")
        .parse()
        .unwrap();
    for port in [postgres.port, pooler] {
        let (proxy, database) = (Proxy::to(port).await, connect(&postgres.url()).await);
        let server = sweeping(&Postgres::url_at(proxy.port), "timeout = '1s'").await;
        proxy.swallow_from(DELETE, Lands::AtOnce);
        sql(&database, &insert("q", "once")).await;
        proxy.springs().await;
        server.signal(Signal::STOP);
        sql(&database, "BEGIN; LOCK doggedly.outbox; COMMIT").await;
        server.signal(Signal::CONT);

        server.logs("can't be swept").await;
        server.send_bodies("q", ["meanwhile"]).await;
        assert!(
            server
                .raw("GET", "/metrics", "")
                .await
                .1
                .contains("doggedly_outbox_up{outbox=\"doggedly.outbox\"} 0")
        );
        postgres.restart(&[]).await;
        proxy.heal();
        rows(&connect(&postgres.url()).await, "doggedly.outbox", 0).await;
        server.logs("is swept again").await;
        assert_eq!(
            (server.drain("q").await, server.log().contains("hunter2")),
            (vec!["once".into(), "meanwhile".into()], false)
        );
    }
}

#[tokio::test]
async fn a_server_starts_while_its_database_is_away() {
    let mut postgres = Postgres::start().await;
    postgres.stop();
    let server = sweeping(&postgres.url(), "").await;
    server.logs("refused").await;
    postgres.restart(&[]).await;
    server.logs("is swept again").await;
    sql(&connect(&postgres.url()).await, &insert("q", "x")).await;
    server.has("q", 1, "ready").await;
}

#[tokio::test]
async fn urls_are_taken_as_providers_hand_them_out_and_no_error_has_the_password() {
    let (mut postgres, server) = (Postgres::start().await, Server::new(""));
    let install = async |url: String| {
        let ran = server.cli(&["outbox", "install", "--url", &url]).await;
        assert!(!ran.err.contains("hunter"), "{ran:?}");
        ran
    };
    install(format!("{}?sslmode=require", postgres.url())).await.fails(1, "TLS");
    make_certificates(postgres.folder.path()).await;
    postgres.hand_over(&postgres.folder.path().join("server.key"));
    postgres
        .restart(&["--ssl=on", "--ssl_cert_file=../server.crt", "--ssl_key_file=../server.key"])
        .await;

    let (url, by_name) = (postgres.url(), postgres.url().replace("127.0.0.1", "localhost"));
    let roots = format!("sslrootcert={}", postgres.folder.path().join("ca.crt").display());
    install(format!("{url}?sslmode=verify-full&{roots}&channel_binding=require&pgbouncer=true"))
        .await
        .ok();
    install(format!("{by_name}?sslmode=verify-ca&{roots}")).await.ok();
    install(format!("{by_name}?sslmode=require")).await.ok();
    install(format!("{by_name}?sslmode=verify-full&{roots}")).await.fails(1, "certificate");
    install(format!("{url}?sslmode=verify-ca")).await.fails(1, "certificate");
    install(url.replace("hunter2", "hunter3")).await.fails(1, "password authentication failed");
    install(url.replace("hunter2", "a@hunter2")).await.fails(1, "%40");
}
