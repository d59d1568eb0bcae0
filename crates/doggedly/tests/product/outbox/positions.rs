//! A position belongs to one table of one database, and goes wherever its queue goes.

use super::*;

const SAME: &str = "INSERT INTO plain (body) VALUES ('same')";

/// Gives the cluster a second database, `other`, with the same tables as the first.
async fn second_database(postgres: &Postgres, statements: &str) -> Client {
    sql(&connect(&postgres.admin_url("app")).await, "CREATE DATABASE other OWNER app").await;
    let other = connect(&to_other(&postgres.url())).await;
    sql(&other, statements).await;
    other
}

fn to_other(url: &str) -> String {
    format!("{}other", url.strip_suffix("app").unwrap())
}

#[tokio::test]
async fn equal_rows_of_two_databases_are_two_messages_also_when_their_order_in_the_file_changes() {
    for schema in ["", include_str!("../../fixtures/outbox-1.sql")] {
        let tables = format!("{PLAIN_TABLE} {schema}");
        let (postgres, first) = database_with(&tables).await;
        let second = second_database(&postgres, &tables).await;
        let proxy = Proxy::to(postgres.port).await;
        let urls = [Postgres::url_at(proxy.port), to_other(&postgres.url())];
        let [one, other] = urls.map(|url| outbox(&url, &format!("timeout = '3s'\n{PLAIN}")));
        let mut server = Server::with(&format!("{one}{other}")).await;
        cut_pass_short(&mut server, &proxy, &first, SAME).await;
        sql(&second, SAME).await;
        server.configure(&format!("{other}{one}"));
        server.start().await;
        rows(&first, "plain", 0).await;
        rows(&second, "plain", 0).await;
        assert_eq!(server.drain("q").await, ["same", "same"]);
    }
}

#[tokio::test]
async fn two_nodes_whose_outboxes_are_in_different_databases_share_no_position() {
    let (postgres, first) = database_with(PLAIN_TABLE).await;
    let second = second_database(&postgres, PLAIN_TABLE).await;
    let proxy = Proxy::to(postgres.port).await;
    let urls = [Postgres::url_at(proxy.port), to_other(&postgres.url())];
    let [mut one, mut other] = urls.map(|url| {
        node(&postgres.url(), SHORT_LEASE, &outbox(&url, &format!("timeout = '3s'\n{PLAIN}")))
    });
    one.start().await;
    cut_pass_short(&mut one, &proxy, &first, SAME).await;
    other.start().await;
    sql(&second, SAME).await;
    rows(&second, "plain", 0).await;
    one.start().await;
    rows(&first, "plain", 0).await;
    assert_eq!(other.drain("q").await, ["same", "same"]);
}

#[tokio::test]
async fn a_new_name_or_url_keeps_the_position_and_a_new_id_waits_for_the_old_one() {
    let (postgres, database) = database_with(PLAIN_TABLE).await;
    let proxy = Proxy::to(postgres.port).await;
    let mut server =
        sweeping(&Postgres::url_at(proxy.port), &format!("timeout = '3s'\n{PLAIN}")).await;
    cut_pass_short(&mut server, &proxy, &database, SAME).await;

    let by_body = format!("order_by = 'id'\n{}", PLAIN.replace("queue =", "id = 'body', queue ="));
    server.configure(&outbox(&postgres.url(), &by_body));
    server.start().await;
    server.logs("under another columns.id (\"id\")").await;
    server.configure(&outbox(&postgres.url(), &format!("name = 'renamed'\n{PLAIN}")));
    server.start().await;
    rows(&database, "plain", 0).await;
    assert_eq!(server.drain("q").await, ["same"]);
}

#[tokio::test]
async fn an_export_carries_the_position_to_another_store() {
    let (postgres, database) = database_with(PLAIN_TABLE).await;
    let proxy = Proxy::to(postgres.port).await;
    let mut old =
        sweeping(&Postgres::url_at(proxy.port), &format!("timeout = '3s'\n{PLAIN}")).await;
    cut_pass_short(&mut old, &proxy, &database, SAME).await;
    sql(&database, "INSERT INTO plain (body) VALUES ('waiting')").await;
    old.configure("");
    old.start().await;

    let mut new = node(&postgres.url(), "10s", "");
    new.start().await;
    std::fs::write(new.path("export"), old.cli(&["export"]).await.ok()).unwrap();
    assert_eq!(new.cli(&["import", "export"]).await.ok(), "added 1 message\n");
    new.configure(&format!("store = '{}'\n{}", postgres.url(), outbox(&postgres.url(), PLAIN)));
    new.start().await;
    rows(&database, "plain", 0).await;
    assert_eq!(new.drain("q").await, ["same", "waiting"]);
}

#[tokio::test]
async fn a_position_that_cant_be_read_is_named_and_holds_up_only_its_queue() {
    let (postgres, database) = database_with("").await;
    let mut server = node(&postgres.url(), "10s", &outbox(&postgres.url(), ""));
    server.start().await;
    sql(&database, &insert("q", "first")).await;
    server.has("q", 1, "ready").await;
    server.stop().await;
    // A server with no outbox folds the journal, and writes no position of its own.
    let mut other = node(&postgres.url(), "10s", "");
    other.start().await;
    other.has("q", 1, "ready").await;
    other.stop().await;
    let damage = "UPDATE doggedly.notes SET note = overlay(note PLACING 'pa$$' FROM position('pass' IN note))";
    sql(&database, damage).await;

    server.start().await;
    sql(&database, &[insert("q", "waits"), insert("other", "goes")].concat()).await;
    server.logs("its position \"outbox ").await;
    assert_eq!(server.drain("other").await, ["goes"]);

    // The way out that the message gives.
    std::fs::write(server.path("export"), server.cli(&["export"]).await.ok()).unwrap();
    server.call("DELETE", "q", serde_json::Value::Null).await;
    server.cli(&["import", "export"]).await.ok();
    rows(&database, "doggedly.outbox", 0).await;
    let mut bodies = server.drain("q").await;
    bodies.sort();
    assert_eq!(bodies, ["first", "waits"]);
}

#[tokio::test]
async fn outboxes_differ_by_their_users_and_a_table_or_a_name_may_be_given_once() {
    let (postgres, database) = database_with(PLAIN_TABLE).await;
    let admin = connect(&postgres.admin_url("app")).await;
    sql(&admin, "CREATE ROLE tenant LOGIN PASSWORD 'hunter2' IN ROLE app; CREATE SCHEMA tenant AUTHORIZATION app;
        CREATE TABLE tenant.plain (id serial PRIMARY KEY, body text); ALTER TABLE tenant.plain OWNER TO app").await;
    let [url, tenants_url] = ["app:", "tenant:"].map(|user| postgres.url().replace("app:", user));
    Server::new("").cli(&["outbox", "install", "--url", &url]).await.ok();
    let server = Server::with(&[outbox(&url, PLAIN), outbox(&tenants_url, PLAIN)].concat()).await;
    sql(
        &database,
        "INSERT INTO plain (body) VALUES ('same'); INSERT INTO tenant.plain (body) VALUES ('same')",
    )
    .await;
    server.has("q", 2, "ready").await;

    server.configure(&[outbox(&url, PLAIN), outbox(&url, PLAIN)].concat());
    check(&server).await.fails(1, "given twice");
    server.configure(
        &[outbox(&url, "name = 'shop'"), outbox(&tenants_url, "name = 'shop'")].concat(),
    );
    check(&server).await.fails(1, "outboxes[1].name: another outbox is named \"shop\"");
}

#[tokio::test]
async fn two_running_copies_of_one_cluster_are_refused_until_one_has_a_new_id() {
    let (mut original, _) = database_with("").await;
    let server = Server::new("");
    server.cli(&["outbox", "install", "--url", &original.url()]).await.ok();
    let copy = original.copy().await;
    server.configure(&[outbox(&original.url(), ""), outbox(&copy.url(), "")].concat());
    is_refused(&server, &["copies of one database"]).await;
    let refusal = check(&server).await.err;
    sql(&connect(&copy.url()).await, refusal.split_once("and then ").unwrap().1).await;
    assert!(check(&server).await.ok().starts_with("ok"));
}
