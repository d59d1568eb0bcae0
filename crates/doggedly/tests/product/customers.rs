//! The manual's page on webhooks, followed as a company with 200 customers would, over four days.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_postgres::Client;

use crate::harness::*;

const PAGE: &str = include_str!("../../../../docs/webhooks.md");
const APPLICATION: &str = "a-long-word-for-the-application";

/// How many customers there are of each kind, beside `acme` and `gone`.
const HEALTHY: usize = 158;
const SLOW: usize = 20;
const DOWN: usize = 20;
const EVENTS_A_DAY: usize = 6;

struct Company {
    server: Server,
    database: Client,
    customers: Vec<String>,
}

impl Company {
    /// Kills the server, and starts it with its clock at ten on this day of March.
    async fn begin_day(&mut self, day: u32) {
        self.server.variables = vec![
            ("LD_PRELOAD".into(), faketime_library()),
            ("FAKETIME".into(), format!("@2026-03-{day:02} 10:00:00")),
            ("FAKETIME_DONT_FAKE_MONOTONIC".into(), "1".into()),
            ("TZ".into(), "UTC".into()),
        ];
        self.server.start().await;
    }

    async fn add_customer(&mut self, name: String, receiver_url: &str) {
        let sink = json!({ "url": format!("{receiver_url}/{name}") });
        self.server.put(&format!("hook-{name}"), json!({ "sink": sink })).await;
        self.server.subscribe("events", &format!("hook-{name}"), json!({ "lanes": [name] })).await;
        self.customers.push(name);
    }

    /// Inserts a day's events for every customer, each with the body `DAY/NUMBER`.
    async fn do_business(&self, day: u32) {
        let insert = format!(
            "INSERT INTO doggedly.outbox (queue, lane, type, body)
             SELECT 'events', customer, 'order.paid', '{day}/' || number
             FROM generate_series(1, {EVENTS_A_DAY}) number, unnest($1::text[]) customer"
        );
        self.database.execute(&insert, &[&self.customers]).await.unwrap();
    }

    async fn all_have(&self, kind: &str, count: usize, state: &str) {
        for name in self.customers.iter().filter(|name| name.starts_with(kind)) {
            self.server.has(&format!("hook-{name}"), count, state).await;
        }
    }

    /// The queues that notices of this type are about.
    async fn told(&self, kind: &str) -> Vec<String> {
        let notices = self.server.get(&format!("alerts/messages?type={kind}&limit=1000")).await;
        let queue = |notice: &Value| text(&notice["body"]["queue"]).to_string();
        list(&notices["messages"]).iter().map(queue).collect()
    }

    async fn run(&self, script: &str) -> String {
        run(self.server.shell(script)).await.ok()
    }
}

#[tokio::test]
async fn the_healthy_wait_for_nobody_the_gone_one_is_disabled_and_yesterday_is_sent_again() {
    // Slow endpoints answer only once this is opened.
    let gate = Arc::new(Semaphore::new(0));
    let slow = Receiver::start({
        let gate = gate.clone();
        move |_| {
            let gate = gate.clone();
            async move {
                let _passed = gate.acquire().await;
                reply(200, &[], "")
            }
        }
    })
    .await;
    let healthy = Receiver::start(async |_| reply(200, &[], "<b>thanks</b>")).await;
    let [down_port, gone_port] = [free_port(), free_port()];

    // The days are those of the server's own clock, which a store in PostgreSQL would not follow.
    let postgres = Postgres::start().await;
    let config = samples(PAGE, "toml")[0].replace("postgres://relay@db/shop", &postgres.url());
    let mut server = Server::new(&format!("{config}\n[sinks]\nallow = ['127.0.0.1/32']"));
    server.token = Some(APPLICATION.into());
    let database = connect(&postgres.url()).await;
    let mut company = Company { server, database, customers: vec!["acme".into()] };
    company.begin_day(6).await;

    let [adding, answering] = samples(PAGE, "sh")[..] else { panic!("the page has changed") };
    let added = company.run(&adding.replace("https://acme.example", &healthy.url)).await;
    assert!(added.contains("whsec_"), "{added}");
    for (kind, count, url) in [
        ("healthy", HEALTHY, healthy.url.clone()),
        ("slow", SLOW, slow.url.clone()),
        ("down", DOWN, format!("http://127.0.0.1:{down_port}")),
        ("gone", 1, format!("http://127.0.0.1:{gone_port}")),
    ] {
        for number in 0..count {
            company.add_customer(format!("{kind}{number}"), &url).await;
        }
    }
    assert_eq!(company.customers.len(), 200);

    // The healthy get all of theirs while no other has answered a single request.
    company.do_business(6).await;
    company.all_have("healthy", EVENTS_A_DAY, "done").await;
    company.all_have("acme", EVENTS_A_DAY, "done").await;
    company.all_have("slow", 0, "done").await;
    company.server.has("alerts", DOWN + 1, "ready").await;
    assert_eq!(BTreeSet::from_iter(company.told("sink.down").await).len(), DOWN + 1);

    gate.close();
    let _back = Receiver::at(down_port, async |_| reply(200, &[], "")).await;
    company.run("doggedly retry 'hook-*' --all").await;
    company.all_have("slow", EVENTS_A_DAY, "done").await;
    company.all_have("down", EVENTS_A_DAY, "done").await;

    company.begin_day(9).await;
    company.do_business(9).await;
    sql(&company.database, samples(PAGE, "sql")[0]).await;
    company.all_have("acme", 2 * EVENTS_A_DAY + 1, "done").await;

    company.begin_day(10).await;
    company.do_business(10).await;
    for kind in ["healthy", "slow", "down"] {
        company.all_have(kind, 3 * EVENTS_A_DAY, "done").await;
    }
    company.all_have("acme", 3 * EVENTS_A_DAY + 1, "done").await;
    company.server.has("alerts", 2 * DOWN + 2, "ready").await;
    assert_eq!(company.told("sink.disabled").await, ["hook-gone0"]);
    assert_eq!(company.server.get("hook-gone0").await["paused"], true);
    eventually("the gone one's messages", async || {
        list(&company.server.bodies("hook-gone0").await).len() == 3 * EVENTS_A_DAY
    })
    .await;

    let before = healthy.seen().len();
    let found = company.server.get("hook-acme/messages?tag=order-123&state=any").await;
    let id = text(&found["messages"][0]["id"]);
    let answers = company.run(&answering.replace(" ID", &format!(" {id}"))).await;
    for words in [id, "<b>thanks</b>", "replayed 7 messages"] {
        assert!(answers.contains(words), "{answers}");
    }
    let again = healthy.gets(before + 7).await.split_off(before);
    assert_eq!(
        BTreeSet::from_iter(again.iter().map(Seen::text)),
        BTreeSet::from(["9/1", "9/2", "9/3", "9/4", "9/5", "9/6", r#"{"order": 123}"#])
    );
    assert!(again.iter().all(|seen| seen.path == "/hook"));
}
