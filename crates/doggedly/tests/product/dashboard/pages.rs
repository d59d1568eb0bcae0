//! Each page: what it shows, to which token, and on which screen.

use doggedly_client::Timestamp;
use serde_json::json;

use super::{Site, answer, press_button, reject};
use crate::harness::*;
use crate::outbox::sweeping;

const MARKUP: &str = "<img src=x onerror=alert(1)></td><script>alert(2)</script>&amp;";

/// Waits for a page to show `words`, and looks at it on a desk and on a phone.
async fn look_over(browser: &Browser, picture: &str, words: &str) {
    const CUT_OFF: &str = "[...document.querySelectorAll('html, .card')].filter(e => e.scrollWidth > e.clientWidth).length";
    browser.shows(words).await;
    for (width, colours) in [(1280, "light"), (360, "dark")] {
        browser.looks(width, colours).await;
        browser.picture(&format!("{picture}-{width}")).await;
        assert_eq!(browser.value(CUT_OFF).await, 0, "{picture} at {width}");
    }
    let made_by_markup = "document.querySelectorAll('main img, main script').length";
    assert_eq!(browser.value(made_by_markup).await, 0, "{picture}");
}

#[tokio::test]
async fn a_newcomer_with_a_token_is_shown_how_to_send_and_then_the_queue_on_any_node() {
    let tokens = "[[tokens]]\ntoken = 'a-long-random-word'\nscopes = ['read', 'send']";
    let mut cluster = Nodes::start(2, "10s", tokens).await;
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
    browser.click("//nav/a[.='Nodes']").await;
    let page = browser.shows(&cluster.nodes[0].url).await;
    assert!(page.contains(&cluster.nodes[1].url), "{page}");
}

#[tokio::test]
async fn a_token_sees_only_its_queues_and_no_button_beyond_its_scopes() {
    let mut server = Server::with(
        "[[tokens]]\ntoken = 'the-word-of-an-admin'\nscopes = ['admin']\n\
         [[tokens]]\ntoken = 'the-word-of-a-reader'\nscopes = ['read']\nqueues = ['mine-*']",
    )
    .await;
    server.token = Some("the-word-of-an-admin".into());
    for queue in ["mine-1", "theirs"] {
        server.send(queue, json!([{ "body": queue, "tag": "shared" }])).await;
        reject(&server, queue, &["no"]).await;
    }
    let browser = Browser::at(&server.url).await;
    browser.shows("This server needs a token").await;
    browser.press("the-word-of-a-reader\n").await;
    for (page, words) in [
        ("", "1 of 1 queue"),
        ("search?text=shared", "1 message"),
        ("queues/mine-1", "Dead letters by cause"),
        ("queues/mine-1/messages", "1 message matches"),
        ("outboxes", "This can't be shown"),
    ] {
        browser.open(&format!("{}/#/{page}", server.url)).await;
        assert!(!browser.shows(words).await.contains("theirs"), "{page}");
        let controls = "document.querySelectorAll('main button[type=button], td input').length";
        assert_eq!(browser.value(controls).await, 0, "{page}");
    }
    browser.open(&format!("{}/#/queues/theirs", server.url)).await;
    assert!(!browser.shows("This can't be shown").await.contains("Dead letters"));
}

#[tokio::test]
async fn markup_stays_text_and_every_page_fits_a_phone() {
    let site = Site::start().await;
    let receiver = Receiver::start(async |_| reply(400, &[], MARKUP)).await;
    site.put("q", json!({ "sink": { "url": receiver.url }, "max_failures": 1 })).await;
    let filter = json!({ "tags": [MARKUP] });
    site.call("PUT", "events/subscriptions/q", filter).await;
    let message =
        json!({ "body": MARKUP, "lane": MARKUP, "tag": MARKUP, "headers": { "x-a": MARKUP } });
    let source = site.send("events", json!([message])).await.remove(0);
    site.has("q", 1, "dead").await;
    site.send("q", json!([{ "body": "later", "lane": MARKUP, "delay": "1h" }])).await;
    site.call("PUT", "q/schedules/nightly", json!({ "cron": "30 2 1 1 *" })).await;
    let copy = site.get("q/messages?state=dead").await["messages"][0]["id"].take();

    let browser = site.browse("").await;
    for (picture, page, words) in [
        ("overview", "", "Dead letters"),
        ("queue", "queues/q", "Dead letters by cause"),
        ("list", "queues/q/messages", "ago"),
        ("lanes", "queues/q/lanes", MARKUP),
        ("schedules", "queues/q/schedules", "30 2 1 1 *"),
        ("subscribers", "queues/events/subscribers", MARKUP),
        ("search", "search?text=%3Cimg%20src=x%3E", "No message has that"),
        ("found", &format!("search?text={source}"), "1 message"),
        ("nodes", "nodes", "running"),
        ("message", &format!("queues/q/messages/{}", text(&copy)), "Reply"),
    ] {
        browser.open(&site.address(page)).await;
        look_over(&browser, picture, words).await;
    }
    let reply = "[...document.querySelectorAll('dt')].find(name => name.innerText == 'Reply').nextSibling.innerText";
    assert_eq!(browser.value(reply).await, MARKUP);
    browser.click(&format!("//dd/a[.='{source}']")).await;
    browser.finds("document.title", json!(format!("{source} · Doggedly"))).await;
}

#[tokio::test]
async fn a_schedule_is_run_and_paused_and_so_is_its_queue() {
    let site = Site::start().await;
    // No tick may come while the test runs.
    let month = Timestamp::now().strftime("%m").to_string().parse::<u8>().unwrap();
    let in_half_a_year = format!("30 2 1 {} *", (month + 5) % 12 + 1);
    let schedule = json!({ "cron": in_half_a_year, "time_zone": "Europe/Berlin", "message": { "body": "tick" } });
    site.call("PUT", "q/schedules/yearly", schedule).await;
    let browser = site.browse("queues/q/schedules").await;
    assert_eq!(browser.shows("in Europe/Berlin").await.matches(" · in ").count(), 5);
    press_button(&browser, "Run now").await;
    answer(&browser, "Run now").await;
    browser.shows("Sent ").await;
    browser.click("//section//button[.='Pause']").await;
    browser.shows("Next, if resumed").await;
    assert_eq!(site.get("q/schedules/yearly").await["paused"], true);

    browser.click("//nav/a[.='Overview']").await;
    browser.shows("Waits for nothing but a free worker").await;
    press_button(&browser, "Pause").await;
    browser.shows("Waits for the queue to be resumed").await;
    press_button(&browser, "Resume").await;
    browser.shows("Resumed q.").await;
    assert_eq!(site.drain("q").await, ["tick"]);
}

#[tokio::test]
async fn an_outbox_shows_its_dead_rows_with_why_they_are_dead() {
    let postgres = Postgres::start().await;
    let server = sweeping(&postgres.url(), "").await;
    let database = connect(&postgres.url()).await;
    let insert = "INSERT INTO doggedly.outbox (queue, body) VALUES ($1, 'for nobody')";
    database.execute(insert, &[&MARKUP]).await.unwrap();
    let browser = Browser::at(&server.url).await;
    browser.click("//nav/a[.='Outboxes']").await;
    look_over(&browser, "outboxes", "Dead rows").await;
    browser.click("//a[.='1 row']").await;
    browser.click("//summary[.='Its columns']").await;
    look_over(&browser, "dead-rows", MARKUP).await;
}
