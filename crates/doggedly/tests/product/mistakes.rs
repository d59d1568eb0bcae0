//! A mistake in running the server is named, and harms nothing.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn nodes_whose_config_files_disagree_name_the_difference_and_no_secret() {
    let postgres = Postgres::start().await;
    let config = |rest| {
        format!("[queues.same]\nlease = '1m'\n[queues.q.sink]\nurl = 'http://127.0.0.1:9'\n{rest}")
    };
    let first = config("secrets = ['whsec_b25l']\n[queues.mine]");
    let mut nodes = [first.clone(), config("secrets = ['whsec_dHdv']")]
        .map(|config| node(&postgres.url(), "30s", &config));
    nodes[0].start().await;
    nodes[1].start().await;
    nodes[0].logs("queues.mine is set only here; queues.q.sink differs").await;
    nodes[1].logs(&format!("{} disagree", nodes[0].url)).await;
    nodes[1].logs("queues.mine is set only there").await;

    nodes[1].configure(&format!(
        "store = '{}'\n{}\n[cluster]\nlease = '30s'",
        postgres.url(),
        first.replace("1m", "2m")
    ));
    nodes[1].signal(Signal::HUP);
    nodes[0].logs("has it: queues.same.lease differs\n").await;
    assert_eq!(nodes[0].log().matches("disagree").count(), 2);
    rows(&connect(&postgres.url()).await, "doggedly.nodes WHERE settings::text LIKE '%whsec%'", 0)
        .await;
}

#[tokio::test]
async fn a_live_nodes_address_is_refused_to_a_second_and_free_once_the_first_is_dead() {
    let mut cluster = Nodes::start(1, "1h", "").await;
    cluster.nodes[0].send_bodies("q", ["x"]).await;
    let mut second = node(&cluster.postgres.url(), "1h", "");
    second.variables.push(("DOGGEDLY_ADVERTISE".into(), cluster.nodes[0].url.clone()));
    run(second.serve()).await.fails(1, "still answers there");
    cluster.nodes[0].send_bodies("q", ["y"]).await;

    cluster.nodes[0].process = None;
    second.start().await;
    assert_eq!(second.drain("q").await, ["x", "y"]);
}

#[tokio::test]
async fn a_restored_dump_of_a_live_cluster_is_served_by_itself_and_never_reaches_the_original() {
    let (cluster, elsewhere) = tokio::join!(Nodes::start(1, "1h", ""), Postgres::start());
    let original = &cluster.nodes[0];
    original.send_bodies("q", ["before"]).await;
    sql(&connect(&elsewhere.url()).await, &cluster.postgres.dump(&cluster.postgres.url(), &[]))
        .await;

    let mut copy = node(&elsewhere.url(), "1h", "");
    copy.start().await;
    copy.send_bodies("q", ["to the copy"]).await;
    assert_eq!(copy.drain("q").await, ["before", "to the copy"]);
    assert_eq!(original.drain("q").await, ["before"]);
    copy.logs("serves another copy of this database").await;
}

#[tokio::test]
async fn a_dump_of_the_schema_alone_starts_whichever_release_made_the_schema() {
    let (cluster, released) = tokio::join!(Nodes::start(1, "10s", ""), Postgres::start());
    sql(&connect(&released.url()).await, &crate::released::read_fixture("store.sql")).await;
    for source in [&cluster.postgres, &released] {
        let schema = source.dump(&source.url(), &["--schema-only"]);
        let target = Postgres::start().await;
        sql(&connect(&target.url()).await, &schema).await;
        let mut server = node(&target.url(), "10s", "");
        server.cli(&["check", "--config", "doggedly.toml"]).await.ok();
        for _ in 0..2 {
            server.start().await;
            server.send_bodies("q", ["x"]).await;
            assert_eq!(server.drain("q").await, ["x"]);
        }
    }
}

#[tokio::test]
async fn a_database_that_is_not_utf_8_keeps_any_text_or_is_refused_with_a_way_out_that_works() {
    let postgres = Postgres::start().await;
    let admin = connect(&postgres.admin_url("postgres")).await;
    let url = |name: &str| format!("postgres://app:hunter2@127.0.0.1:{}/{name}", postgres.port);
    for encoding in ["latin1", "sql_ascii"] {
        sql(&admin, &format!("CREATE DATABASE {encoding} OWNER app ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")).await;
    }
    let refused = node(&url("latin1"), "10s", "");
    run(refused.serve()).await.fails(1, "its encoding is LATIN1");
    sql(
        &connect(&url("latin1")).await,
        &crate::released::read_fixture("store.sql").replace(|letter: char| letter > 'ÿ', "é"),
    )
    .await;
    refused
        .cli(&["check", "--config", "doggedly.toml"])
        .await
        .fails(1, "pg_dump --schema doggedly");
    sql(
        &connect(&postgres.url()).await,
        &postgres.dump(&url("latin1"), &["--schema", "doggedly", "--encoding", "UTF8"]),
    )
    .await;
    let mut moved = node(&postgres.url(), "10s", "");
    moved.start().await;
    assert_eq!(moved.drain("q").await, ["ready"]);

    let mut server = node(&url("sql_ascii"), "10s", "");
    server.start().await;
    let words = "Zoë 東京 🙂";
    server.put("q", json!({ "lanes": { words: { "in_flight": 1 } } })).await;
    let ids = server
        .send(
            "q",
            json!([{ "body": words, "lane": words, "tag": words, "headers": { "x": words } }]),
        )
        .await;
    let receipt = server.claim("q", json!({ "worker": words })).await[0]["receipt"].take();
    let error = format!("{words}\u{1}");
    server
        .post(
            "q/settle",
            json!({ "results": [{ "receipt": receipt, "outcome": "rejected", "error": error }] }),
        )
        .await;
    server.start().await;
    let record = server.record("q", &ids[0]).await;
    for field in ["/body", "/lane", "/tag", "/headers/x", "/history/0/worker"] {
        assert_eq!(record.pointer(field), Some(&json!(words)), "{record}");
    }
    assert_eq!(record["history"][0]["error"], error);
}

#[tokio::test]
async fn a_database_that_is_down_at_boot_is_waited_for_and_one_that_refuses_is_not() {
    let mut postgres = Postgres::start().await;
    for (url, cause) in [
        (postgres.url().replace("hunter2", "wrong"), "password authentication failed"),
        (postgres.url().replace(":hunter2", ""), "password"),
        (postgres.url() + "?sslmode=require", "TLS"),
    ] {
        run(node(&url, "10s", "").serve()).await.fails(1, cause);
    }
    postgres.stop();
    let mut server = node(&postgres.url(), "10s", "");
    server.begin_launch(server.serve()).await;
    server.logs("waiting for the store").await;
    server.stop().await;

    server.begin_launch(server.serve()).await;
    eventually("a second wait", async || {
        server.log().matches("waiting for the store").count() == 2
    })
    .await;
    postgres.restart(&[]).await;
    server.listens().await;
    server.send_bodies("q", ["x"]).await;
}

#[tokio::test]
async fn check_warns_of_what_a_start_would_still_need() {
    let server = Server::new("listen = '0.0.0.0:7733'");
    let said = server.cli(&["check", "--config", "doggedly.toml"]).await.ok();
    assert!(said.contains("won't start") && said.contains("there are no tokens"), "{said}");
    let said = server.cli(&["check", "--config", "doggedly.toml", "--no-auth"]).await.ok();
    assert!(said.starts_with("ok"), "{said}");
}
