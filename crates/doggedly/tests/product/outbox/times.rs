//! Times as tables hold them.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_time_without_a_zone_is_refused_unless_the_database_is_in_utc_and_each_way_out_works() {
    let (postgres, database) = database_with(
        r#"CREATE TABLE plain (id serial PRIMARY KEY, body text, "runAt" timestamp DEFAULT '2200-01-01 09:00')"#,
    )
    .await;
    let config = |run_at: &str| {
        outbox(
            &postgres.url(),
            &format!(
                "table = 'plain'\n[outboxes.columns]\nqueue = \"'q'\"\nbody = 'body'\n{run_at}"
            ),
        )
    };
    let bare = r#"run_at = '"runAt"'"#;
    let mut server = Server::new(&config(bare));
    // London is at UTC only in winter.
    for zone in ["Europe/London", "Asia/Tokyo"] {
        sql(&database, &format!("ALTER DATABASE app SET timezone = '{zone}'")).await;
        is_refused(&server, &["columns.run_at", zone]).await;
    }
    let refusal = check(&server).await.err;
    let (utc, local) = refusal
        .split_once("UTC, write ")
        .unwrap()
        .1
        .split_once(", and if it holds local time, write ")
        .unwrap();
    for (zone, run_at) in [("Asia/Tokyo", utc), ("Asia/Tokyo", local), ("Etc/UTC", bare)] {
        sql(&database, &format!("ALTER DATABASE app SET timezone = '{zone}'")).await;
        server.configure(&config(run_at));
        server.start().await;
        sql(&database, "INSERT INTO plain (body) VALUES ('x')").await;
        rows(&database, "plain", 0).await;
    }
    assert_eq!(
        column(&server.get("q/messages").await["messages"], "run_at"),
        json!(["2200-01-01T09:00:00Z", "2200-01-01T00:00:00Z", "2200-01-01T09:00:00Z"])
    );
}

#[tokio::test]
async fn so_is_one_in_a_domain_or_inside_an_expression() {
    let (postgres, _) = database_with(
        "CREATE DOMAIN moment AS timestamp; CREATE DOMAIN blob AS bytea; ALTER DATABASE app SET timezone = 'Asia/Tokyo';
         CREATE TABLE plain (id serial PRIMARY KEY, body text, bytes blob, due moment, later timestamp)",
    )
    .await;
    let server_with = |fields: &str| {
        let mapping = format!("table = 'plain'\n[outboxes.columns]\nqueue = \"'q'\"\n{fields}");
        Server::new(&outbox(&postgres.url(), &mapping))
    };
    for (fields, words) in [
        ("body = 'body'\nrun_at = 'due'", "Asia/Tokyo"),
        ("body = 'body'\nrun_at = 'coalesce(later, now())'", "reads later, a timestamp"),
        ("body = 'body'\nrun_at = 'coalesce(due, now())'", "reads due, a timestamp"),
        ("body = 'bytes'", "map it as body_bytes"),
    ] {
        is_refused(&server_with(fields), &[words]).await;
    }
    let mended = "body = 'body'\nrun_at = \"coalesce(later AT TIME ZONE 'UTC', now())\"";
    check(&server_with(mended)).await.ok();
}

#[tokio::test]
async fn the_first_date_is_now_and_the_last_is_never_by_the_outbox_and_by_http() {
    let (postgres, database) = database_with("").await;
    let server = sweeping(&postgres.url(), "").await;
    // A message without its own deadline would die at once here.
    server.put("q", json!({ "max_age": "1ms" })).await;
    let pairs = [
        ("-infinity", "infinity"),
        ("0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z"),
        ("0001-01-01T00:00:00+09:00", "9999-12-31T23:59:59.9999999-08:00"),
        ("0001-01-01T00:00:00", "9999-12-31"),
    ];
    for (run_at, expires_at) in pairs {
        let insert = format!(
            "INSERT INTO doggedly.outbox (queue, body, run_at, expires_at, created_at)
             VALUES ('q', 'x', '{run_at}', '{expires_at}', '{run_at}')"
        );
        sql(&database, &insert).await;
        server
            .send("q", json!([{ "body": "x", "run_at": run_at, "expires_at": expires_at }]))
            .await;
        server
            .cli(&["send", "q", "x", &format!("--run-at={run_at}"), "--expires-at", expires_at])
            .await
            .ok();
    }
    rows(&database, "doggedly.outbox", 0).await;

    let other = Server::with("").await;
    std::fs::write(other.path("export"), server.cli(&["export"]).await.ok()).unwrap();
    other.cli(&["import", "export"]).await.ok();
    assert_eq!(other.drain("q").await.len(), 3 * pairs.len());
    let without_zone =
        json!({ "messages": [{ "body": "x", "expires_at": "2200-01-01T00:00:00" }] });
    let (_, reply) = server.raw("POST", "q/messages", without_zone.to_string()).await;
    assert!(reply.contains("expires_at") && reply.contains("offset"), "{reply}");
}
