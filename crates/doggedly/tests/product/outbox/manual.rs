//! The statements, grants and mappings of the manual.

use serde_json::json;

use super::*;

const PAGES: [&str; 2] = [
    include_str!("../../../../../docs/outbox.md"),
    include_str!("../../../../../docs/outbox-tables.md"),
];

fn blocks(language: &'static str) -> impl Iterator<Item = &'static str> {
    let all = PAGES.iter().flat_map(|page| page.split("```"));
    all.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Runs the SQL blocks and loads the config blocks, in their order.
#[tokio::test]
async fn the_manuals_grants_and_mappings_work() {
    let postgres = Postgres::start().await;
    let admin = connect(&postgres.admin_url("app")).await;
    let mut server = Server::new("");
    server.cli(&["outbox", "install", "--url", &postgres.admin_url("app")]).await.ok();
    let before =
        "CREATE TABLE orders (id int, paid boolean); CREATE ROLE relay LOGIN PASSWORD 'hunter2';
        ALTER DATABASE app SET timezone = 'Asia/Tokyo'";
    sql(&admin, before).await;
    for block in blocks("sql") {
        sql(&admin, block).await;
    }
    sql(&admin, &server.cli(&["outbox", "sql", "--from", "outbox_events"]).await.ok()).await;
    let url = postgres.url().replace("app:", "relay:");
    let config = blocks("toml").collect::<String>().replace("postgres://relay@db/shop", &url);
    server
        .configure(&config.replace("redis://cache", &format!("redis://127.0.0.1:{}", free_port())));
    assert!(check(&server).await.ok().starts_with("ok"));
    server.start().await;

    let as_app = [
        "SELECT doggedly.cancel('orders', 'none');".into(),
        insert("orders", "x"),
        insert("-", "dead"),
    ];
    sql(&connect(&postgres.url()).await, &as_app.concat()).await;
    let inserts = r#"
        INSERT INTO task_outbox (task_id, host, job_id, run_at) VALUES (7, 'example.com', 'job-42', '2200-01-01Z');
        INSERT INTO "OutboxMessages" VALUES (gen_random_uuid(), now(), 'kept');
        INSERT INTO "OutboxEvent" (id, topic, payload) VALUES ('c1', 'prisma', '{}');
        INSERT INTO outbox_events VALUES (gen_random_uuid(), 'order', '7', 'deleted', NULL);
        DELETE FROM outbox_events"#;
    sql(&admin, inserts).await;
    for (queue, count) in [("orders", 2), ("events", 1), ("prisma", 1), ("events.order", 1)] {
        server.has(queue, count, "ready").await;
    }
    server.has("crawl", 1, "scheduled").await;
    assert_eq!(
        server.get("crawl/messages?tag=job-42").await["messages"][0]["body"],
        "7|example.com"
    );
    let event = server.claim("events.order", json!({})).await[0].take();
    assert_eq!(
        json!([event["body"], event["order_key"], event["headers"]]),
        json!(["", "7", { "event-type": "deleted" }])
    );
    rows(&admin, "doggedly.outbox_dead", 1).await;
    assert_eq!(
        server.cli(&["outbox", "replay", "--url", &url]).await.ok(),
        "moved 1 dead row back\n"
    );

    sql(&admin, "INSERT INTO doggedly.outbox_version VALUES (1000)").await;
    check(&server).await.fails(1, "run a newer doggedly");
}
