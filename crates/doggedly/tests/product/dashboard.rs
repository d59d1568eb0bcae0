//! The dashboard, in a browser.

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::*;

async fn reject(server: &Server, queue: &str, errors: &[&str]) {
    let claimed = server.claim(queue, json!({ "max": errors.len(), "worker": "<i>w</i>" })).await;
    let results: Vec<_> = list(&claimed).iter().zip(errors).map(|(delivery, error)| json!({ "receipt": delivery["receipt"], "outcome": "rejected", "error": error })).collect();
    server.post(&format!("{queue}/settle"), json!({ "results": results })).await;
}

#[tokio::test]
async fn a_newcomer_with_a_token_is_shown_how_to_send_and_then_the_queue_on_any_node() {
    let mut cluster = Nodes::start(
        2,
        "10s",
        "[[tokens]]\ntoken = 'a-long-random-word'\nscopes = ['read', 'send']",
    )
    .await;
    cluster.nodes[0].token = Some("a-long-random-word".into());
    let browser = Browser::at(&cluster.nodes[0].url).await;
    browser.shows("This server needs a token").await;
    browser.press("wrong\n").await;
    browser.shows("That token is not valid").await;
    browser.press("a-long-random-word\n").await;
    browser.shows("No queues yet").await;
    browser.picture("first-run").await;

    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", text(&browser.value("document.querySelector('pre').innerText").await)]);
    shell.env("DOGGEDLY_TOKEN", "a-long-random-word").env("no_proxy", "*");
    run(shell).await.ok();
    browser.shows("1 of 1 queue").await;
    browser.open(&format!("{}/#/queues/greetings", cluster.nodes[1].url)).await;
    browser.shows("This server needs a token").await;
    browser.press("a-long-random-word\n").await;
    browser.shows("Waits for nothing but a free worker").await;
    browser.click("//button[.='Pause']").await;
    browser.shows("Not done: the token lacks the scope operate").await;
}

#[tokio::test]
async fn among_thousands_of_queues_the_troubled_come_first_and_the_keyboard_finds_any() {
    let server = Server::with("").await;
    for hundred in 0..50 {
        join_all(
            (0..100).map(async |number| {
                server.put(&format!("q{hundred:02}{number:02}"), json!({})).await
            }),
        )
        .await;
    }
    let sink = json!({ "url": format!("http://127.0.0.1:{}/hook", free_port()) });
    server.put("webhooks", json!({ "sink": sink })).await;
    server.send_bodies("webhooks", 0..10).await;
    server.send_bodies("receipts", ["x"]).await;
    reject(&server, "receipts", &["no"]).await;

    let browser = Browser::at(&server.url).await;
    assert!(browser.shows("Sink down").await.contains("100 of 5,002 queues"));
    assert_eq!(
        browser.value("[...document.querySelectorAll('td a')].slice(0, 3).map(a => a.text)").await,
        json!(["webhooks", "receipts", "q0000"])
    );
    browser.picture("overview").await;
    browser.press("/q4999").await;
    browser.shows("1 of 1 queue").await;
    browser.press("\t\n").await;
    browser.shows("Workers claim from this queue").await;
    assert_eq!(browser.value("document.title").await, "q4999 · Doggedly");
}

#[tokio::test]
async fn dead_letters_are_grouped_by_error_and_an_action_shows_its_count_first() {
    let server = Server::with("").await;
    server.send_bodies("q", 0..4).await;
    reject(&server, "q", &["no user 48213", "no user 77012", "HTTP 410"]).await;
    server.send("q", json!([{ "body": "later", "delay": "1h" }])).await;
    let browser = Browser::at(&format!("{}/#/queues/q", server.url)).await;
    browser.click("//tr[contains(., 'no user *')]//button[.='Replay']").await;
    browser.shows("Replay 2 messages?").await;
    browser.picture("confirmation").await;
    browser.click("//dialog//button[.='Back']").await;
    browser.click("//tr[contains(., 'HTTP 410')]//button[.='Cancel']").await;
    browser.click("//dialog//button[.='Cancel 1 message']").await;
    server.has("q", 1, "cancelled").await;
    server.has("q", 2, "dead").await;
    browser.click("//tr[contains(., 'no user *')]//button[.='Replay']").await;
    browser.click("//dialog//button[.='Replay 2 messages']").await;
    server.has("q", 3, "ready").await;

    browser.click("//button[.='Retry now']").await;
    browser.click("//dialog//button[.='Retry 1 message']").await;
    browser.click("//button[.='Pause']").await;
    browser.shows("Waits for the queue to be resumed").await;
    browser.click("//button[.='Resume']").await;
    browser.shows("Resumed q").await;
    assert_eq!(server.drain("q").await.len(), 4);
    eventually("throughput on the chart", async || {
        browser
            .value("/,0\\./.test(document.querySelector('polyline.green')?.getAttribute('points'))")
            .await
            == true
    })
    .await;
}

#[tokio::test]
async fn markup_stays_text_json_keeps_its_bytes_and_every_page_fits_a_phone() {
    const MARKUP: &str = "<img src=x onerror=alert(1)></td><script>alert(2)</script>&amp;";
    const JSON: &str = r#"{"n":9007199254740993,"p":1.10,"z":1,"a":2,"a":3}"#;
    let server = Server::with("").await;
    let id = server.send("q", json!([{ "body": MARKUP, "lane": MARKUP, "tag": MARKUP, "headers": { "x-a": MARKUP } }])).await.remove(0);
    reject(&server, "q", &[MARKUP]).await;
    server.raw("POST", "q/messages", format!(r#"{{"messages": [{{"body": {JSON}}}]}}"#)).await;

    let browser = Browser::at(&server.url).await;
    browser.looks(375, "dark").await;
    let message = format!("queues/q/messages/{id}");
    for (page, words) in [
        ("", "Dead letters"),
        ("queues/q", "Dead letters by error"),
        ("queues/q/messages?state=dead", "ago"),
        (&message, MARKUP),
    ] {
        browser.open(&format!("{}/#/{page}", server.url)).await;
        browser.shows(words).await;
        assert_eq!(
            browser.value("document.querySelectorAll('main img, main script').length").await,
            0
        );
        assert_eq!(browser.value("[...document.querySelectorAll('html, .card')].filter(e => e.scrollWidth > e.clientWidth).length").await, 0, "{page}");
        browser.picture(&format!("phone-{}", page.len())).await;
    }
    assert_eq!(browser.shows("History").await.matches(MARKUP).count(), 6);
    browser.open(&format!("{}/#/queues/q/messages?state=ready", server.url)).await;
    browser.click("//td/a").await;
    browser.shows("No delivery has ended yet").await;
    assert_eq!(browser.value("document.getElementById('body').textContent").await, JSON);
}
