//! An action does what was confirmed, once.

use serde_json::json;

use super::{ROWS, Site, answer, press_button, reject};
use crate::harness::*;

const DOUBLE_CLICK: [&str; 4] = ["pointerDown", "pointerUp", "pointerDown", "pointerUp"];

#[tokio::test]
async fn messages_that_arrive_while_the_question_is_open_are_left_alone() {
    let site = Site::start().await;
    let asked_about = site.send_bodies("q", 0..10).await;
    let browser = site.browse("queues/q/messages").await;
    press_button(&browser, "Cancel all 10").await;
    browser.shows("Cancel 10 messages in q?").await;
    browser.picture("confirmation").await;
    site.send_bodies("q", 10..510).await;
    site.post("q/cancel", json!({ "ids": [asked_about[0]] })).await;
    answer(&browser, "Cancel 10 messages").await;
    browser.shows("Cancel applied to 9 messages. The other 1 had moved on.").await;
    site.has("q", 10, "cancelled").await;
    site.has("q", 500, "ready").await;
}

#[tokio::test]
async fn a_double_click_asks_once_and_replays_once() {
    let site = Site::start().await;
    let id = site.send_bodies("q", ["x"]).await.remove(0);
    reject(&site, "q", &["no"]).await;
    let proxy = go_between(&site, |_| Handling::PassOn).await;
    let browser = Browser::at(&format!("{}/#/queues/q/messages/{id}", proxy.url)).await;
    browser.mouse_at("//button[.='Replay']", &DOUBLE_CLICK).await;
    browser.mouse_at("//dialog//button[.='Replay 1 message']", &DOUBLE_CLICK).await;
    browser.shows("Replay applied to 1 message.").await;
    assert_eq!(browser.value("document.querySelectorAll('dialog').length").await, 0);
    let replays = proxy.seen().into_iter().filter(|request| request.path.ends_with("/replay"));
    let dry_runs: Vec<bool> = replays.map(|request| json_of(&request)["dry_run"] == true).collect();
    assert_eq!(dry_runs, [true, false]);
}

#[tokio::test]
async fn a_dead_message_that_another_has_replayed_meanwhile_is_not_delivered_again() {
    let site = Site::start().await;
    let id = site.send_bodies("q", ["x"]).await.remove(0);
    reject(&site, "q", &["no"]).await;
    let browser = site.browse(&format!("queues/q/messages/{id}")).await;
    press_button(&browser, "Replay").await;
    browser.shows("Replay 1 message in q?").await;
    site.post("q/replay", json!({ "state": "dead" })).await;
    assert_eq!(site.drain("q").await, ["x"]);
    answer(&browser, "Replay 1 message").await;
    browser.shows("Replay applied to 0 messages.").await;
    assert_eq!(site.record("q", &id).await["state"], "done");
}

#[tokio::test]
async fn a_retry_says_first_that_it_would_send_scheduled_messages() {
    let site = Site::start().await;
    site.put("q", json!({ "retry": { "failed": { "base": "1h", "max": "1h" } } })).await;
    site.send_bodies("q", ["fails"]).await;
    site.settle("q", list(&site.claim("q", json!({})).await), "failed").await;
    site.send("q", json!([{ "body": "1", "delay": "1h" }, { "body": "2", "delay": "1h" }])).await;
    let browser = site.browse("queues/q/messages").await;
    press_button(&browser, "Retry all 3").await;
    browser.shows("This includes 2 scheduled messages").await;
    answer(&browser, "Back").await;

    browser.open(&site.address("queues/q")).await;
    browser.click("//tr[td[.='retrying']]//button[.='Retry now']").await;
    assert!(!browser.shows("Retry 1 message in q?").await.contains("This includes"));
    answer(&browser, "Retry 1 message").await;
    site.has("q", 1, "ready").await;
    site.has("q", 2, "scheduled").await;
}

#[tokio::test]
async fn a_ticked_dead_message_that_has_been_replayed_meanwhile_is_not_replayed_as_a_done_one() {
    let site = Site::start().await;
    let ids = site.send_bodies("q", ["dies", "is done"]).await;
    reject(&site, "q", &["no"]).await;
    site.drain("q").await;
    let browser = site.browse("queues/q/messages?state=any").await;
    for body in ["dies", "is done"] {
        browser.click(&format!("//tr[contains(., '{body}')]//input")).await;
    }
    browser.shows("Replay 1 ticked and done").await;
    press_button(&browser, "Replay 1 ticked and dead").await;
    browser.shows("Replay 1 message in q?").await;
    site.post("q/replay", json!({ "ids": [ids[0]] })).await;
    assert_eq!(site.drain("q").await, ["dies"]);
    answer(&browser, "Replay 1 message").await;
    browser.shows("Replay applied to 0 messages").await;
}

#[tokio::test]
async fn going_back_closes_the_question_and_what_matches_nothing_is_not_offered() {
    let site = Site::start().await;
    site.send_bodies("q", 0..3).await;
    let browser = site.browse("queues/q").await;
    browser.click("//nav/a[.='Messages']").await;
    press_button(&browser, "Cancel all 3").await;
    let page = browser.shows("Cancel 3 messages in q?").await;
    assert!(!page.contains("Replay") && !page.contains("Retry"), "{page}");
    browser.value("history.back()").await;
    browser.shows("What the backlog waits for").await;
    browser.finds("document.querySelectorAll('dialog').length", json!(0)).await;
    site.has("q", 3, "ready").await;
}

#[tokio::test]
async fn the_keyboard_alone_ticks_rows_and_cancels_them() {
    let site = Site::start().await;
    site.send_bodies("q", ["first", "second", "third"]).await;
    let browser = site.browse("queues/q/messages").await;
    browser.shows("Cancel all 3").await;
    browser.finds(ROWS, json!(3)).await;
    while browser.value("document.activeElement.closest('tr') === null").await == true {
        browser.press("\t").await;
    }
    // Each row has a box and a link.
    browser.press(" \t\t\t\t ").await;
    browser.shows("Cancel 2 ticked").await;
    while browser.value("document.activeElement.textContent").await != "Cancel 2 ticked" {
        browser.press("\t").await;
    }
    browser.press("\n").await;
    browser.shows("Cancel 2 messages in q?").await;
    assert_eq!(browser.value("document.activeElement.textContent").await, "Back");
    browser.press("\t\n").await;
    browser.shows("Cancel applied to 2 messages.").await;
    assert_eq!(site.drain("q").await, ["second"]);
}

#[tokio::test]
async fn two_tracebacks_are_told_apart_and_a_selected_row_goes_once_it_is_cancelled() {
    let site = Site::start().await;
    site.send_bodies("q", 0..2).await;
    reject(&site, "q", &["Traceback:\n  in pay\nKeyError", "Traceback:\n  in ship\nOSError"]).await;
    let browser = site.browse("queues/q").await;
    browser.shows("Traceback: … OSError").await;
    browser.value("getSelection().selectAllChildren(document.querySelector('tbody'))").await;
    browser.click("//tr[contains(., 'KeyError')]//button[.='Cancel']").await;
    browser.shows("Traceback:\n  in pay\nKeyError").await;
    answer(&browser, "Cancel 1 message").await;
    browser.drops("KeyError").await;
}

#[tokio::test]
async fn a_group_of_dead_letters_is_read_and_replayed_by_itself() {
    let site = Site::start().await;
    site.send_bodies("q", ["for ada", "for bob", "clash", "race"]).await;
    let errors = [
        "no mailbox ada@example.com at 192.0.2.1",
        "no mailbox bob@example.org at 198.51.100.27",
        "insert failed (SQLSTATE 23505)",
        "insert failed (SQLSTATE 40001)",
    ];
    reject(&site, "q", &errors).await;
    let browser = site.browse("queues/q").await;
    browser.click("//tr[contains(., 'SQLSTATE 23505')]//button[.='Cancel']").await;
    answer(&browser, "Cancel 1 message").await;
    browser.drops("23505").await;

    browser.click("//td/a[contains(., 'no mailbox')]").await;
    browser.shows("2 messages match").await;
    let page = browser.shows("for ada").await;
    assert!(page.contains("for bob") && !page.contains("race"), "{page}");
    press_button(&browser, "Replay all 2").await;
    answer(&browser, "Replay 2 messages").await;
    browser.shows("0 messages match").await;
    assert_eq!(site.drain("q").await, ["for ada", "for bob"]);
    site.has("q", 1, "dead").await;
}
