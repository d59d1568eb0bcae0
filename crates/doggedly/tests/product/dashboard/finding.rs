//! Finding a queue, a message or a lane.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{ROWS, Site, reject};
use crate::harness::*;

#[tokio::test]
async fn among_thousands_of_queues_the_troubled_come_first_and_the_keyboard_finds_any() {
    let server = Server::with("").await;
    for hundred in 0..20 {
        let names = (0..100).map(|number| format!("q{hundred:02}{number:02}"));
        join_all(names.map(async |name| server.put(&name, json!({})).await)).await;
    }
    let sink = json!({ "url": format!("http://127.0.0.1:{}/hook", free_port()) });
    server.put("webhooks", json!({ "sink": sink })).await;
    server.send_bodies("webhooks", 0..10).await;
    server.send_bodies("receipts", ["x"]).await;
    reject(&server, "receipts", &["no"]).await;

    let browser = Browser::at(&server.url).await;
    assert!(browser.shows("Sink down").await.contains("100 of 2,002 queues"));
    assert_eq!(
        browser.value("[...document.querySelectorAll('td a')].slice(0, 3).map(a => a.text)").await,
        json!(["webhooks", "receipts", "q0000"])
    );
    browser.press("/Q1999").await;
    browser.shows("1 of 1 queue").await;
    browser.press("\t\n").await;
    browser.shows("Workers claim from this queue").await;
    assert_eq!(browser.value("document.title").await, "q1999 · Doggedly");
}

#[tokio::test]
async fn one_box_finds_a_message_by_id_key_or_tag_and_its_links_list_it_though_it_is_done() {
    let site = Site::start().await;
    let message = json!({ "body": "paid", "dedup_key": "order 7&8", "tag": "job/42" });
    let id = site.send("q", json!([message, { "body": "unrelated" }])).await.remove(0);
    site.drain("q").await;
    site.send("other", json!([{ "body": "waits", "tag": "job/42" }])).await;

    let browser = site.browse("queues/q").await;
    browser.shows("Healthy").await;
    for (sought, found) in [("job/42", 2), ("nothing", 0), ("order 7&8", 1), (&id, 1)] {
        browser.value("document.getElementById('search').value = ''").await;
        browser.press(&format!("/{sought}\n")).await;
        browser.shows(&format!("Search for “{sought}”")).await;
        browser.drops("Searching…").await;
        assert_eq!(browser.value(ROWS).await, found, "{sought}");
    }
    for label in ["job/42", "order 7&8"] {
        browser.click(&format!("//td//a[.='{id}']")).await;
        browser.click(&format!("//dd/a[.='{label}']")).await;
        browser.shows("1 message matches").await;
    }
}

#[tokio::test]
async fn filters_are_held_in_the_address_and_pages_go_both_ways() {
    let site = Site::start().await;
    let message = |number: u32| {
        let lane = if number < 60 { "acme" } else { "other" };
        json!({ "body": format!("body {number}."), "lane": lane, "type": "mail" })
    };
    site.send("q", (0..70).map(message).collect()).await;
    let browser = site.browse("queues/q/messages").await;
    browser.shows("70 messages match").await;
    browser.click("//input[@name='lane']").await;
    browser.press("acme\tmail\n").await;
    browser.shows("60 messages match").await;
    browser.click("//a[contains(@class, 'tile') and contains(., 'ready')]").await;
    let address = "#/queues/q/messages?lane=acme&type=mail&state=ready";
    browser.finds("location.hash", json!(address)).await;

    for (step, first) in [("Next", 25), ("Next", 50), ("Previous", 25), ("Previous", 0)] {
        browser.click(&format!("//a[.='{step}']")).await;
        browser.shows(&format!("body {first}.")).await;
    }
    assert_eq!(browser.value("location.hash").await, address);
}

#[tokio::test]
async fn lanes_that_rest_or_are_at_a_limit_come_first_and_say_why() {
    let site = Site::start().await;
    let busy = json!({ "base": "1h", "max": "1h" });
    site.put("q", json!({ "lane_limits": { "in_flight": 1 }, "retry": { "busy": busy } })).await;
    let in_lane = |lane: &str| json!({ "body": "x", "lane": lane });
    site.send("q", json!([in_lane("resting")])).await;
    site.settle("q", list(&site.claim("q", json!({})).await), "busy").await;
    site.send("q", json!([in_lane("full"), in_lane("full")])).await;
    site.claim("q", json!({ "lease": "10m" })).await;
    let crowd: Value = (0..180).map(|number| in_lane(&format!("lane-{}", number % 60))).collect();
    site.send("q", crowd).await;

    let browser = site.browse("queues/q/lanes").await;
    let page = browser.shows("It is at its in_flight").await;
    assert!(page.contains("The receiver said that it was busy"), "{page}");
    let first_two = "[...document.querySelectorAll('td a')].slice(0, 2).map(a => a.text)";
    assert_eq!(browser.value(first_two).await, json!(["full", "resting"]));
    browser.click("//button[.='End the rest']").await;
    browser.drops("The receiver said that it was busy").await;
    browser.click("//a[.='Next']").await;
    browser.finds(ROWS, json!(12)).await;
    browser.press("/LANE-59").await;
    browser.finds(first_two, json!(["lane-59"])).await;
}
