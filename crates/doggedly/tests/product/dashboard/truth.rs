//! The page says what is so, and says when it doesn't know.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use super::{Site, answer, press_button, reject};
use crate::harness::*;

#[tokio::test]
async fn an_action_whose_reply_is_lost_is_unknown_and_the_page_then_shows_the_real_state() {
    let site = Site::start().await;
    site.send_bodies("q", 0..2).await;
    let proxy = go_between(&site, |request| {
        let is_action = request.path.ends_with("/cancel") && json_of(request)["dry_run"] != true;
        if is_action { Handling::LoseReply } else { Handling::PassOn }
    })
    .await;
    let browser = Browser::at(&format!("{}/#/queues/q/messages", proxy.url)).await;
    press_button(&browser, "Cancel all 2").await;
    answer(&browser, "Cancel 2 messages").await;
    browser.shows("Unknown: it may or may not have been done.").await;
    browser.shows("0 messages match").await;
    site.has("q", 2, "cancelled").await;
}

#[tokio::test]
async fn a_proxys_error_page_means_that_the_server_cant_be_reached_until_it_can() {
    let site = Site::start().await;
    let is_down = Arc::new(AtomicBool::new(false));
    let seen_by_proxy = is_down.clone();
    let proxy = go_between(&site, move |_| {
        if seen_by_proxy.load(Relaxed) { Handling::BadGateway } else { Handling::PassOn }
    })
    .await;
    let browser = Browser::at(&proxy.url).await;
    browser.shows("1 of 1 queue").await;
    is_down.store(true, Relaxed);
    browser.shows("The server can't be reached. What is shown may be out of date.").await;
    is_down.store(false, Relaxed);
    browser.drops("can't be reached").await;
}

#[tokio::test]
async fn what_is_erased_or_dies_anew_is_not_shown_as_it_was() {
    let site = Site::start().await;
    let id = site.send_bodies("q", ["a secret"]).await.remove(0);
    reject(&site, "q", &["the first cause"]).await;
    let browser = site.browse("queues/q").await;
    browser.shows("the first cause").await;
    site.post("q/replay", json!({ "state": "dead" })).await;
    reject(&site, "q", &["the second cause"]).await;
    browser.shows("the second cause").await;
    browser.drops("the first cause").await;

    browser.open(&site.address(&format!("queues/q/messages/{id}"))).await;
    browser.shows("a secret").await;
    site.post("q/erase", json!({ "ids": [id] })).await;
    assert!(!browser.shows("This message is gone").await.contains("a secret"));
    browser.open(&site.address("queues/never")).await;
    browser.shows("This queue is not there").await;
}

#[tokio::test]
async fn a_long_history_says_how_many_deliveries_are_left_out() {
    let site = Site::start().await;
    let at_once = json!({ "base": "1ms", "max": "1ms" });
    site.put("q", json!({ "max_failures": 30, "retry": { "failed": at_once } })).await;
    let id = site.send_bodies("q", ["x"]).await.remove(0);
    for _ in 0..30 {
        site.settle("q", list(&site.claim("q", json!({ "wait": "30s" })).await), "failed").await;
    }
    let browser = site.browse(&format!("queues/q/messages/{id}")).await;
    let page = browser.shows("Left out: 19 deliveries.").await;
    assert_eq!(page.matches("Delivery ").count(), 11, "{page}");
}

#[tokio::test]
async fn charts_show_what_happened_before_the_page_was_opened() {
    let site = Site::start().await;
    site.send_bodies("q", 0..500).await;
    site.drain("q").await;
    let browser = site.browse("queues/q").await;
    browser.shows("Outcomes a second").await;
    let line =
        browser.value("document.querySelector('polyline.green').getAttribute('points')").await;
    let heights = text(&line).split(' ').map(|point| point.split_once(',').unwrap().1);
    assert!(heights.map(|y| y.parse::<f64>().unwrap()).any(|y| y < 0.7), "{line}");
}
