//! The routes that the dashboard reads, at the edges that its pages don't reach.

use serde_json::json;

use super::{Site, reject};
use crate::harness::*;

#[tokio::test]
async fn a_pin_stands_for_scattered_messages_and_only_a_dry_run_gives_one() {
    let site = Site::start().await;
    let tagged =
        |number: u32| json!({ "body": number.to_string(), "tag": (number % 3).to_string() });
    site.send("q", (0..9).map(tagged).collect()).await;
    let counted = site.post("q/cancel", json!({ "tag": "1", "dry_run": true, "pin": true })).await;
    assert_eq!(counted["count"], 3);
    site.send("q", json!([tagged(10)])).await;
    let cancel = json!({ "all": true, "pinned": counted["pinned"] });
    assert_eq!(site.post("q/cancel", cancel.clone()).await["count"], 3);
    assert_eq!(site.post("q/cancel", cancel.clone()).await["count"], 0);

    site.refuses("POST", "q/erase", cancel, 400, "pin").await;
    site.refuses("POST", "q/cancel", json!({ "all": true, "pin": true }), 400, "dry run").await;
    for bad in ["x", "a:1;", "a:18446744073709551615.2;"] {
        site.refuses("POST", "q/cancel", json!({ "all": true, "pinned": bad }), 400, "pinned")
            .await;
    }
    assert_eq!(site.drain("q").await, ["0", "2", "3", "5", "6", "8", "10"]);
}

#[tokio::test]
async fn a_pin_reaches_no_message_of_a_queue_that_was_deleted_and_made_again() {
    let site = Site::start().await;
    site.send_bodies("q", ["counted"]).await;
    let counted = site.post("q/cancel", json!({ "all": true, "dry_run": true, "pin": true })).await;
    site.call("DELETE", "q", json!(null)).await;
    site.send_bodies("q", ["new"]).await;
    let cancel = json!({ "all": true, "pinned": counted["pinned"] });
    assert_eq!(site.post("q/cancel", cancel).await["count"], 0);
    assert_eq!(site.drain("q").await, ["new"]);
}

#[tokio::test]
async fn causes_among_the_first_say_how_many_were_not_read() {
    let site = Site::start().await;
    site.send_bodies("q", 0..5).await;
    reject(&site, "q", &["one", "one", "two", "two", "two"]).await;
    let grouped = site.get("q/causes?among=2").await;
    assert_eq!(column(&grouped["causes"], "cause"), json!(["one"]));
    assert_eq!(grouped["unread"], 3);
    assert_eq!(site.get("q/counts?cause=two").await["dead"], 3);
    site.refuses("GET", "q/causes?amoung=2", "", 400, "amoung").await;
    site.refuses("GET", "/v1/nodes?breif=true", "", 400, "breif").await;
}

#[tokio::test]
async fn a_search_gives_fifty_and_says_that_there_are_more() {
    let site = Site::start().await;
    for queue in ["q", "other"] {
        site.send(queue, (0..30).map(|_| json!({ "body": "x", "order_key": "k" })).collect()).await;
    }
    let found = site.get("/v1/search?text=k").await;
    assert_eq!((list(&found["messages"]).len(), &found["has_more"]), (50, &json!(true)));
    assert_eq!(found["messages"][0]["queue"], "other");
    let too_long = format!("/v1/search?text={}", "k".repeat(5000));
    site.refuses("GET", &too_long, "", 400, "text").await;
    site.refuses("GET", "/v1/search", "", 400, "text: give an id").await;
}

#[tokio::test]
async fn an_overview_sums_up_the_queues_of_all_nodes() {
    let cluster = Nodes::start(2, "30s", "").await;
    for number in 0..12 {
        cluster.nodes[number % 2].send_bodies(&format!("q{number:02}"), 0..2).await;
    }
    reject(&cluster.nodes[0], "q07", &["no"]).await;
    for node in &cluster.nodes {
        eventually("the sums", async || {
            let overview = node.get("/v1/overview?limit=3").await;
            let sums = ["total", "backlog", "dead", "troubled"].map(|name| overview[name].clone());
            sums == [12, 23, 1, 1]
                && column(&overview["queues"], "name") == json!(["q07", "q00", "q01"])
        })
        .await;
    }
}
