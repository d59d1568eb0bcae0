//! The statements and mappings of the manual.

use super::*;

/// Runs the SQL blocks and loads the config blocks of the manual's page, in its order.
#[tokio::test]
async fn the_manuals_grants_and_mappings_work() {
    let (postgres, page) = (Postgres::start().await, include_str!("../../../../../docs/outbox.md"));
    let blocks =
        |kind: &'static str| page.split("```").filter_map(move |block| block.strip_prefix(kind));
    let (admin, mut server) = (connect(&postgres.admin_url("app")).await, Server::new(""));
    server.cli(&["outbox", "install", "--url", &postgres.admin_url("app")]).await.ok();
    sql(
        &admin,
        "CREATE TABLE orders (id int, paid boolean); CREATE ROLE relay LOGIN PASSWORD 'hunter2'",
    )
    .await;
    for block in blocks("sql\n") {
        sql(&admin, block).await;
    }
    let url = postgres.url().replace("app:", "relay:");
    let config = blocks("toml\n").collect::<String>().replace("postgres://relay@db/shop", &url);
    server
        .configure(&config.replace("redis://cache", &format!("redis://127.0.0.1:{}", free_port())));
    server.start().await;

    sql(
        &connect(&postgres.url()).await,
        &format!(
            "SELECT doggedly.cancel('orders', 'none'); {} {}",
            insert("orders", "x"),
            insert("-", "dead")
        ),
    )
    .await;
    sql(&admin, "INSERT INTO task_outbox (task_id, host, job_id, run_at) VALUES (7, 'example.com', 'job-42', '2200-01-01Z');
        INSERT INTO outbox_events (aggregatetype, aggregateid, type, payload) VALUES ('order', '7', 'paid', '{}')").await;
    for (queue, count, state) in
        [("orders", 2, "ready"), ("crawl", 1, "scheduled"), ("events.order", 1, "ready")]
    {
        server.has(queue, count, state).await;
    }
    assert_eq!(
        server.get("crawl/messages?tag=job-42").await["messages"][0]["body"],
        "7|example.com"
    );
    rows(&admin, "doggedly.outbox_dead", 1).await;

    sql(&admin, "INSERT INTO doggedly.outbox_version VALUES (1000)").await;
    server.cli(&["check", "--config", "doggedly.toml"]).await.fails(1, "run a newer doggedly");
}
