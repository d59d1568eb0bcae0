//! Topics: the rate of copies, the cost of many subscriptions, and a search among kept messages.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use doggedly_client::{Filter, Page, Search, Selection};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::figures::{Samples, headings, in_turns};
use crate::load::{BATCHES, Connection, System, rate};
use crate::plan::Plan;
use crate::postgres::Postgres;
use crate::systems::{Doggedly, Http, QUEUE, database};

const SUBSCRIBERS: usize = 10;
const MANY_SUBSCRIBERS: usize = 10_000;
/// So many messages are sent to measure what one costs.
const ROUTED: usize = 200_000;
const KEPT: usize = 1_000_000;

async fn start(plan: &Plan, postgres: Option<&Postgres>) -> Result<Doggedly> {
    match postgres {
        Some(postgres) => Doggedly::on(&plan.doggedly, postgres).await,
        None => Doggedly::start(&plan.doggedly, "").await,
    }
}

/// Has the queues from `q1` on subscribe to `q0`, each with the filter for its number.
async fn subscribe(server: &Doggedly, count: usize, filter: fn(usize) -> Filter) -> Result<()> {
    let topic = server.client.queue(QUEUE);
    let numbers = Vec::from_iter(1..=count);
    for some in numbers.chunks(100) {
        let subscribe =
            async |&number: &usize| topic.subscribe(&format!("q{number}"), &filter(number)).await;
        try_join_all(some.iter().map(subscribe)).await?;
    }
    Ok(())
}

/// Sends to the topic, and takes as many copies from each subscriber.
struct FanOut(Http);

impl Connection for FanOut {
    async fn send(&mut self, count: usize) -> Result<()> {
        self.0.send(count).await
    }

    async fn claim(&mut self, count: usize) -> Result<usize> {
        for subscriber in 1..=SUBSCRIBERS {
            self.0.queue = subscriber;
            let mut missing = count;
            while missing > 0 {
                let claimed = self.0.claim_bodies(missing, 10).await?.count();
                ensure!(claimed > 0, "copies are missing");
                missing -= claimed;
                self.0.settle().await?;
            }
        }
        Ok(count * SUBSCRIBERS)
    }

    /// Each claim was settled at once.
    async fn settle(&mut self) -> Result<()> {
        Ok(())
    }
}

async fn rate_of_copies(plan: &Plan, server: &Doggedly) -> Result<f64> {
    subscribe(server, SUBSCRIBERS, |_| Filter::default()).await?;
    let connections = try_join_all((0..BATCHES.connections).map(|_| server.connect())).await?;
    rate(connections.into_iter().map(FanOut).collect(), BATCHES.batch, plan.round()).await
}

/// A topic with a subscription for each of so many lanes, and the messages that it gets.
struct Lanes {
    name: &'static str,
    subscriptions: usize,
    fields: fn(usize) -> String,
}

fn in_one_of<const LANES: usize>(number: usize) -> String {
    format!(r#""lane":"{}","#, 1 + number % LANES)
}

const LANES: [Lanes; 3] = [
    Lanes {
        name: "10 subscriptions",
        subscriptions: SUBSCRIBERS,
        fields: in_one_of::<SUBSCRIBERS>,
    },
    Lanes {
        name: "10,000, with the messages in 10 lanes",
        subscriptions: MANY_SUBSCRIBERS,
        fields: in_one_of::<SUBSCRIBERS>,
    },
    Lanes {
        name: "10,000, with the messages in all lanes",
        subscriptions: MANY_SUBSCRIBERS,
        fields: in_one_of::<MANY_SUBSCRIBERS>,
    },
];

/// Microseconds for each message, from the first send until the last copy is in its queue.
async fn cost_of_routing(server: Doggedly, lanes: &Lanes) -> Result<f64> {
    let server = Doggedly { fields: lanes.fields, ..server };
    let by_lane =
        |number: usize| Filter { lanes: Some(vec![number.to_string()]), ..Filter::default() };
    subscribe(&server, lanes.subscriptions, by_lane).await?;
    let topic = server.client.queue(QUEUE);
    let began = Instant::now();
    server.fill(ROUTED).await?;
    while let info = topic.info().await?
        && (info.counts.live() > 0 || info.transfers_waiting.is_some())
    {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let elapsed = began.elapsed();
    let arrived = server.client.queue("q1").info().await?.counts.ready;
    ensure!(arrived >= (ROUTED / lanes.subscriptions) as u64, "only {arrived} copies have arrived");
    Ok(elapsed.as_secs_f64() * 1e6 / ROUTED as f64)
}

/// Milliseconds to find one of a million done messages, through to the end of the list.
async fn searches(plan: &Plan) -> Result<()> {
    let fields = |number| format!(r#""tag":"tag-{number}","dedup_key":"key-{number}","#);
    let server = Doggedly { fields, ..start(plan, None).await? };
    let policy = json!({ "keep_done": "30d", "keep_done_count": "unlimited" });
    server.client.queue(QUEUE).set_policy(&policy).await?;
    let mut connection = server.connect().await?;
    for _ in 0..KEPT / 1000 {
        connection.send(1000).await?;
        connection.claim(1000).await?;
        connection.settle().await?;
    }

    let mut search = Search::default();
    search.any_state = true;
    let by_tag = |number| Selection { tag: Some(format!("tag-{number}")), ..Selection::default() };
    let by_key =
        |number| Selection { dedup_key: Some(format!("key-{number}")), ..Selection::default() };
    let ways = [("tag", by_tag as fn(usize) -> Selection), ("dedup key", by_key)];
    headings(&["One of a million done messages", "Milliseconds"]);
    for (name, selection) in ways {
        let mut samples = Samples::default();
        for _ in 0..4 * plan.rounds {
            let selection = selection(fastrand::usize(..KEPT));
            let began = Instant::now();
            let page = server.client.list(&search, &selection, &Page::default()).await?;
            samples.add(began.elapsed().as_secs_f64() * 1000.0);
            ensure!(page.messages.len() == 1 && page.cursor.is_none(), "the search gave {page:?}");
        }
        println!("| Found by its {name} | {samples} |");
    }
    Ok(())
}

const STORES: [(&str, bool); 2] = [("Embedded log", false), ("PostgreSQL", true)];

async fn fresh_database(is_wanted: bool) -> Option<Postgres> {
    if is_wanted { Some(database().await) } else { None }
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    headings(&["Messages a second, in batches", "Plain", "Copies for 10 subscribers", "Ratio"]);
    for (store, is_on_postgres) in STORES {
        let [plain, copies] = in_turns(plan, &[false, true], async |&is_topic| {
            let postgres = fresh_database(is_on_postgres).await;
            let server = start(plan, postgres.as_ref()).await?;
            if is_topic {
                rate_of_copies(plan, &server).await
            } else {
                server.rate(BATCHES, plan.round()).await
            }
        })
        .await?;
        println!("| {store} | {plain} | {copies} | {} |", copies.against(&plain));
    }

    headings(&["A subscription for each lane", "Microseconds for each message", "Ratio"]);
    for (store, is_on_postgres) in STORES {
        let costs = in_turns(plan, &LANES, async |lanes| {
            let postgres = fresh_database(is_on_postgres).await;
            cost_of_routing(start(plan, postgres.as_ref()).await?, lanes).await
        })
        .await?;
        for (lanes, cost) in LANES.iter().zip(&costs) {
            println!("| {store}: {} | {cost} | {} |", lanes.name, cost.against(&costs[0]));
        }
    }
    searches(plan).await
}
