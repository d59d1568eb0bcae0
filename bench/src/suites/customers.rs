//! 200 customers' endpoints, fed from an outbox through a topic: what the healthy ones see when others fail.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use doggedly_client::Filter;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc::unbounded_channel;

use crate::figures::{Samples, headings};
use crate::plan::Plan;
use crate::postgres::{self, free_port};
use crate::systems::{Doggedly, database};

const CUSTOMERS: usize = 200;
/// Of the first so many, every other one is slow and the rest are down, if any fail. They are never measured.
const UNRELIABLE: usize = 40;
const SLOW_REPLY: Duration = Duration::from_secs(10);
/// Every customer gets one event in each step.
const STEP: Duration = Duration::from_millis(200);
const STEPS: usize = 75;

/// The milliseconds from each commit to its arrival at each healthy endpoint.
async fn latencies(plan: &Plan, some_fail: bool) -> Result<Samples> {
    let (arrival, mut arrivals) = unbounded_channel();
    let measured = async move |step: String| drop(arrival.send((step, Instant::now())));
    let routes = axum::Router::new()
        .route("/measured", axum::routing::post(measured))
        .route("/quick", axum::routing::post(async || ()))
        .route("/slow", axum::routing::post(|| tokio::time::sleep(SLOW_REPLY)));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let receiver = format!("http://{}", listener.local_addr()?);
    let serving = tokio::spawn(axum::serve(listener, routes).into_future());

    let postgres = database().await;
    let config = format!("[[outboxes]]\nurl = '{}'", postgres.url());
    let server = Doggedly::start(&plan.doggedly, &config).await?;
    let nowhere = format!("http://127.0.0.1:{}", free_port());
    for number in 0..CUSTOMERS {
        let url = match number {
            UNRELIABLE.. => format!("{receiver}/measured"),
            _ if !some_fail => format!("{receiver}/quick"),
            _ if number % 2 == 0 => format!("{receiver}/slow"),
            _ => nowhere.clone(),
        };
        let name = format!("hook-{number}");
        let policy = json!({ "sink": { "url": url, "concurrency": 4 } });
        server.client.queue(&name).set_policy(&policy).await?;
        let filter = Filter { lanes: Some(vec![number.to_string()]), ..Filter::default() };
        server.client.queue("events").subscribe(&name, &filter).await?;
    }

    let database = postgres::connect(&postgres.url()).await;
    let mut commits = Vec::new();
    for step in 0..STEPS {
        // At no fixed distance from the sweep's own interval.
        tokio::time::sleep(STEP.mul_f64(0.5 + fastrand::f64())).await;
        let insert = format!(
            "INSERT INTO doggedly.outbox (queue, lane, body)
             SELECT 'events', customer, '{step}' FROM generate_series(0, {CUSTOMERS} - 1) customer"
        );
        database.batch_execute(&insert).await?;
        commits.push(Instant::now());
    }
    let mut latencies = Samples::default();
    for _ in 0..STEPS * (CUSTOMERS - UNRELIABLE) {
        let (step, arrived) = arrivals.recv().await.context("the receiver has stopped")?;
        latencies.add((arrived - commits[step.parse::<usize>()?]).as_secs_f64() * 1000.0);
    }
    serving.abort();
    Ok(latencies)
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let cases = [("All are healthy", false), ("20 are slow, and 20 down", true)];
    let mut figures = cases.map(|_| [Samples::default(), Samples::default()]);
    for _ in 0..plan.long_rounds() {
        for ((_, some_fail), [medians, slowest]) in cases.iter().zip(&mut figures) {
            let latencies = latencies(plan, *some_fail).await?;
            medians.add(latencies.median());
            slowest.add(latencies.quantile(0.99));
        }
    }
    headings(&["Milliseconds from commit to a healthy endpoint", "Median", "99th percentile"]);
    for ((name, _), [medians, slowest]) in cases.iter().zip(&figures) {
        println!("| {name} | {medians} | {slowest} |");
    }
    Ok(())
}
