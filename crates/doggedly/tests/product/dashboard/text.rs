//! Users' text is shown exactly, and stays text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{Site, press_button, reject};
use crate::harness::*;

const BODY: &str = "document.getElementById('body').textContent";

#[tokio::test]
async fn lines_and_spaces_are_kept_and_hidden_characters_are_marked() {
    const TRACE: &str = "Traceback:\n  File \"a.py\"\n\traise   Bad";
    const DISGUISED: &str = "invoice\u{202e}fdp.exe\u{200b}\u{200b}\0";
    let site = Site::start().await;
    let id = site.send("q", json!([{ "body": DISGUISED, "tag": "two  spaces" }])).await.remove(0);
    reject(&site, "q", &[TRACE]).await;
    let browser = site.browse(&format!("queues/q/messages/{id}")).await;
    // What a page shows is its text as it is laid out, in which a run of spaces might have collapsed.
    assert!(browser.shows(TRACE).await.contains("two  spaces"));
    assert_eq!(browser.value(BODY).await, DISGUISED);
    let marks = "[...document.querySelectorAll('#body .mark')].map(mark => mark.dataset.label)";
    assert_eq!(browser.value(marks).await, json!(["U+202E", "U+200B×2", "U+0000"]));
    browser.picture("exact-text").await;
}

#[tokio::test]
async fn json_keeps_its_digits_in_a_body_and_in_a_result() {
    const JSON: &str = r#"{"n":9007199254740993,"p":1.10,"z":1,"a":2,"a":3}"#;
    let site = Site::start().await;
    site.raw("POST", "q/messages", format!(r#"{{"messages": [{{"body": {JSON}}}]}}"#)).await;
    let delivery = site.claim("q", json!({})).await[0].take();
    let receipt = &delivery["receipt"];
    let report = format!(r#"{{"receipt": {receipt}, "outcome": "done", "result": {JSON}}}"#);
    site.raw("POST", "q/settle", format!(r#"{{"results": [{report}]}}"#)).await;
    let browser = site.browse(&format!("queues/q/messages/{}", text(&delivery["id"]))).await;
    assert_eq!(browser.shows("Result").await.matches(JSON).count(), 2);
}

#[tokio::test]
async fn a_large_or_binary_body_has_its_size_its_base64_and_a_download() {
    let site = Site::start().await;
    let large = format!("x{}", "é".repeat(100_000));
    let binary: Vec<u8> = (0..=255).cycle().take(50_000).collect();
    let messages = json!([{ "body": large }, { "body_base64": STANDARD.encode(&binary) }]);
    let ids = site.send("q", messages).await;

    let browser = site.browse(&format!("queues/q/messages/{}", ids[0])).await;
    assert!(browser.shows("(200,001 bytes)").await.contains("This is its first 12 KiB"));
    press_button(&browser, "Show all").await;
    browser.finds(BODY, json!(large)).await;
    press_button(&browser, "As base64").await;
    browser.finds(BODY, json!(STANDARD.encode(&large))).await;

    browser.saves_downloads_in(&site.path("")).await;
    browser.open(&site.address(&format!("queues/q/messages/{}", ids[1]))).await;
    browser.shows("It is not UTF-8").await;
    press_button(&browser, "Download").await;
    let file = site.path(&format!("{}.bin", ids[1]));
    eventually("the file", async || std::fs::read(&file).is_ok_and(|saved| saved == binary)).await;
}
