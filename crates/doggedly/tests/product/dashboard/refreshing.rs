//! A refresh disturbs nothing, and costs little.

use serde_json::json;

use super::{ROWS, Site};
use crate::harness::*;

#[tokio::test]
async fn a_selection_a_tick_and_the_focus_outlast_rows_that_come_and_go() {
    let site = Site::start().await;
    let ids = site.send_bodies("q", ["leaves", "is read", "is ticked"]).await;
    let browser = site.browse("queues/q/messages").await;
    browser.click("//tr[contains(., 'is ticked')]//input").await;
    browser.value("getSelection().selectAllChildren(document.querySelectorAll('td bdi')[1])").await;
    site.post("q/cancel", json!({ "ids": [ids[0]] })).await;
    site.send_bodies("q", ["arrives"]).await;
    browser.shows("arrives").await;
    browser.drops("leaves").await;
    assert_eq!(browser.value("getSelection().toString()").await, "is read");
    let focused = "[document.activeElement.ariaLabel, document.activeElement.checked]";
    assert_eq!(browser.value(focused).await, json!([format!("Tick {}", ids[2]), true]));
}

#[tokio::test]
async fn a_click_lands_on_what_was_pressed_though_the_list_changes_before_the_release() {
    let site = Site::start().await;
    let ids = site.send_bodies("q", ["leaves", "is pressed", "moves up"]).await;
    let proxy = go_between(&site, |_| Handling::PassOn).await;
    let browser = Browser::at(&format!("{}/#/queues/q/messages", proxy.url)).await;
    browser.mouse_at("//tr[contains(., 'is pressed')]//a", &["pointerDown"]).await;
    site.post("q/cancel", json!({ "ids": [ids[0]] })).await;
    // The page asks again only once it has dealt with the reply before.
    let listings = || proxy.seen().iter().filter(|seen| seen.path.ends_with("/messages")).count();
    let before = listings();
    eventually("two refreshes", async || {
        // A part whose reply was slow would rest for up to a minute.
        browser.value("dispatchEvent(new Event('changed'))").await;
        listings() >= before + 2
    })
    .await;
    browser.mouse(&["pointerUp"]).await;
    browser.finds("document.title", json!(format!("{} · Doggedly", ids[1]))).await;
}

#[tokio::test]
async fn a_list_of_large_messages_fetches_only_their_starts() {
    let site = Site::start().await;
    for _ in 0..26 {
        site.send_bodies("q", ["x".repeat(1_000_000)]).await;
    }
    let browser = site.browse("queues/q/messages").await;
    browser.finds(ROWS, json!(25)).await;
    let sizes = "performance.getEntriesByType('resource').map(each => each.decodedBodySize)";
    let largest = browser.value(&format!("Math.max(...{sizes})")).await;
    assert!((1000..30_000).contains(&largest.as_u64().unwrap()), "{largest}");
}
