//! Each committed row becomes exactly one message, whatever happens to the server or the database.

use rustix::process::Signal;

use super::*;

#[tokio::test]
async fn a_kill_at_any_step_of_a_pass_doubles_and_loses_nothing() {
    let postgres = Postgres::start().await;
    let (proxy, database) = (Proxy::to(postgres.port).await, connect(&postgres.url()).await);
    let mut server =
        sweeping(&Postgres::url_at(proxy.port), "timeout = '3s'\n[queues.q]\ndedup_window = 0")
            .await;
    let steps = [
        ("SAVEPOINT attempt", Lands::Never),
        ("SAVEPOINT attempt|outbox_cancels", Lands::AtOnce),
        (REMOVAL, Lands::Never),
        (REMOVAL, Lands::AtOnce),
        (COMMIT, Lands::Never),
        (COMMIT, Lands::AtOnce),
    ];
    for (step, lands) in steps {
        proxy.swallow_from(step, lands);
        let body = step.trim_end_matches('\0');
        sql(&database, &insert("q", body).repeat(2)).await;
        proxy.springs().await;
        server.process = None;
        proxy.heal();
        server.start().await;
        rows(&database, "doggedly.outbox", 0).await;
        assert_eq!(server.drain("q").await, [body, body], "landing: {lands:?}");
    }
}

#[tokio::test]
async fn a_row_that_the_store_took_without_saying_so_is_not_sent_again() {
    let postgres = Postgres::start().await;
    let (proxy, database) = (Proxy::to(postgres.port).await, connect(&postgres.url()).await);
    let outbox = format!("[[outboxes]]\nurl = '{}'\n[queues.q]", postgres.url());
    let mut server = node(&Postgres::url_at(proxy.port), SHORT_LEASE, &outbox);
    server.start().await;
    // A queue's first commit is a fold, of several statements. Later ones are one each.
    server.send_bodies("q", ["first"]).await;
    proxy.swallow_from("just once", Lands::AtOnce);
    sql(&database, &insert("q", "just once")).await;
    rows(&database, "doggedly.messages", 2).await;
    server.logs("the queue has stopped").await;
    proxy.heal();
    rows(&database, "doggedly.outbox", 0).await;
    rows(&database, "doggedly.messages", 2).await;
}

#[tokio::test]
async fn a_dump_and_restore_doubles_no_row_and_restarted_ids_lose_none() {
    let postgres = Postgres::start().await;
    let (proxy, database) = (Proxy::to(postgres.port).await, connect(&postgres.url()).await);
    sql(&database, PLAIN_TABLE).await;
    let mut server =
        sweeping(&Postgres::url_at(proxy.port), &format!("timeout = '3s'\n{PLAIN}")).await;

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
    server.configure(&format!("[[outboxes]]\nurl = '{}'\n{PLAIN}", restored.url()));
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
        let server = sweeping(&Postgres::url_at(proxy.port), "timeout = '3s'").await;
        proxy.swallow_from(COMMIT, Lands::Never);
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

/// The crash loses all trace of the pass's transaction, so its number is given to one that commits.
#[tokio::test]
async fn a_crash_of_the_database_between_a_rows_send_and_its_removal_doubles_nothing() {
    for table in ["plain", "plain_view"] {
        let (mut postgres, _) =
            database_with(&format!("{PLAIN_TABLE} CREATE VIEW plain_view AS SELECT * FROM plain"))
                .await;
        postgres.restart(&["--wal_writer_delay=10s", "--bgwriter_lru_maxpages=0"]).await;
        let proxy = Proxy::to(postgres.port).await;
        let mut server =
            sweeping(&Postgres::url_at(proxy.port), &PLAIN.replace("plain", table)).await;
        let database = connect(&postgres.url()).await;
        cut_pass_short(&mut server, &proxy, &database, "INSERT INTO plain (body) VALUES ('once')")
            .await;
        let number = "SELECT xmax::text::bigint FROM plain";
        assert_ne!(database.query_one(number, &[]).await.unwrap().get::<_, i64>(0), 0);

        postgres.restart(&[]).await;
        let database = connect(&postgres.url()).await;
        for _ in 0..20 {
            sql(&database, "SELECT pg_current_xact_id()").await;
        }
        server.start().await;
        rows(&database, "plain", 0).await;
        assert_eq!(server.drain("q").await, ["once"], "{table}");
    }
}

/// Each case changes something while the server is down, that the row's message doesn't depend on.
#[tokio::test]
async fn a_row_is_recognised_whatever_its_mapping_gives_and_whatever_else_has_changed() {
    let (postgres, database) =
        database_with("CREATE TABLE events (id serial PRIMARY KEY, body text, at timestamptz DEFAULT now(), tries int)").await;
    let proxy = Proxy::to(postgres.port).await;
    let config = |options: &str, body: &str| {
        let url = Postgres::url_at(proxy.port) + options;
        outbox(
            &url,
            &format!(
                "timeout = '3s'\ntable = 'events'\ncolumns = {{ queue = \"'q'\", body = \"{body}\" }}"
            ),
        )
    };
    let changing = "concat_ws(' ', body, at, now(), random())";
    let cases = [
        ("", config("", changing)),
        ("UPDATE events SET tries = 1", config("", changing)),
        ("ALTER TABLE events ADD COLUMN added float DEFAULT random()", config("", changing)),
        ("", config("?options=-c%20TimeZone%3DAsia/Tokyo", changing)),
        ("", config("", "upper(body)")),
    ];
    let mut server = Server::new("");
    for (change, next_config) in cases {
        server.configure(&config("", changing));
        server.start().await;
        cut_pass_short(&mut server, &proxy, &database, "INSERT INTO events (body) VALUES ('once')")
            .await;
        sql(&database, change).await;
        server.configure(&next_config);
        server.start().await;
        rows(&database, "events", 0).await;
        assert_eq!(server.drain("q").await.len(), 1, "{change} {next_config}");
    }

    // A row whose message would differ is another row.
    cut_pass_short(&mut server, &proxy, &database, "INSERT INTO events (body) VALUES ('old')")
        .await;
    sql(&database, "UPDATE events SET body = 'new'").await;
    server.start().await;
    rows(&database, "events", 0).await;
    assert_eq!(server.drain("q").await, ["OLD", "NEW"]);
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

#[tokio::test]
async fn a_view_whose_body_changes_between_readings_doubles_nothing() {
    let view = "CREATE VIEW stamped AS SELECT id, body || clock_timestamp() AS body FROM plain;
        CREATE VIEW outer_view AS SELECT * FROM stamped";
    let (postgres, database) = database_with(&format!("{PLAIN_TABLE} {view}")).await;
    let proxy = Proxy::to(postgres.port).await;
    let settings = format!("timeout = '3s'\n{}", PLAIN.replace("plain", "outer_view"));
    let mut server = sweeping(&Postgres::url_at(proxy.port), &settings).await;
    cut_pass_short(&mut server, &proxy, &database, "INSERT INTO plain (body) VALUES ('once')")
        .await;
    server.start().await;
    rows(&database, "plain", 0).await;
    assert_eq!(server.drain("q").await.len(), 1);
}

/// The upgrade gives the database an id, and so the table's position another name.
#[tokio::test]
async fn an_upgrade_of_the_schema_between_a_send_and_its_removal_doubles_nothing() {
    let (postgres, database) = database_with(include_str!("../../fixtures/outbox-1.sql")).await;
    let proxy = Proxy::to(postgres.port).await;
    let server = sweeping(&Postgres::url_at(proxy.port), "timeout = '3s'").await;
    proxy.swallow_from(COMMIT, Lands::Never);
    sql(&database, &insert("q", "once")).await;
    proxy.springs().await;
    server.cli(&["outbox", "install", "--url", &postgres.url()]).await.ok();
    proxy.heal();
    rows(&database, "doggedly.outbox", 0).await;
    assert_eq!(server.drain("q").await, ["once"]);
}
