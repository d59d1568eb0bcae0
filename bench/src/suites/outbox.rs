//! The outbox sweep: its rate, that rate beside an old snapshot, and its latency.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use doggedly_client::{Client, Selection};
use serde_json::json;
use tokio_postgres::Client as Database;

use crate::figures::{Samples, comparison_headings, comparison_row, headings, rounded};
use crate::load::body;
use crate::plan::Plan;
use crate::postgres;
use crate::systems::{Doggedly, database, old_snapshot};

const STANDARD: &str = "doggedly.outbox";
const BACKLOG: u32 = 100_000;
const SNAPSHOT_AGE: Duration = Duration::from_secs(60);
const LATENCY_SAMPLES: usize = 500;

/// Inserts a backlog into a table with the columns `queue` and `body`, from one connection in batches of 100, with
/// the sweep held off by its own lock. Returns rows a second for that, and for the sweep from when it is let go
/// until the last row is in its queue.
pub(super) async fn round(database: &Database, client: &Client, table: &str) -> Result<[f64; 2]> {
    let queue = client.queue("backlog");
    let lock = format!("(hashtext('doggedly'), hashtext('{table}'))");
    queue.set_policy(&json!({})).await?;
    let insert = database
        .prepare(&format!("INSERT INTO {table} (queue, body) SELECT 'backlog', unnest($1::text[])"))
        .await?;
    let bodies: Vec<&str> = (0..100).map(|_| body()).collect();
    database.batch_execute(&format!("SELECT pg_advisory_lock{lock}")).await?;
    let began = Instant::now();
    for _ in 0..BACKLOG / 100 {
        database.execute(&insert, &[&bodies]).await?;
    }
    let inserting = began.elapsed();
    database.batch_execute(&format!("SELECT pg_advisory_unlock{lock}")).await?;
    while queue.info().await?.counts.ready < BACKLOG.into() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let sweeping = began.elapsed() - inserting;
    queue.cancel(&Selection { all: Some(true), ..Selection::default() }).await?;
    Ok([inserting, sweeping].map(|length| f64::from(BACKLOG) / length.as_secs_f64()))
}

async fn rounds(plan: &Plan, database: &Database, client: &Client) -> Result<[Samples; 2]> {
    let (mut inserts, mut sweeps) = (Samples::default(), Samples::default());
    for _ in 0..plan.rounds {
        let [inserted, swept] = round(database, client, STANDARD).await?;
        inserts.add(inserted);
        sweeps.add(swept);
    }
    Ok([inserts, sweeps])
}

/// Milliseconds from a commit to its message's arrival at an HTTP receiver.
async fn latencies(database: &Database, client: &Client) -> Result<Samples> {
    let (arrival, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    client.queue("pushed").set_policy(&json!({ "sink": { "url": url } })).await?;
    let receiver = axum::Router::new().fallback(async move || _ = arrival.send(()));
    tokio::spawn(axum::serve(listener, receiver).into_future());
    let mut latencies = Samples::default();
    for _ in 0..LATENCY_SAMPLES {
        tokio::time::sleep(Duration::from_micros(fastrand::u64(..50_000))).await;
        database
            .batch_execute("INSERT INTO doggedly.outbox (queue, body) VALUES ('pushed', 'x')")
            .await?;
        let committed = Instant::now();
        arrivals.recv().await;
        latencies.add(committed.elapsed().as_secs_f64() * 1000.0);
    }
    Ok(latencies)
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let postgres = database().await;
    let server =
        Doggedly::start(&plan.doggedly, &format!("[[outboxes]]\nurl = '{}'", postgres.url()))
            .await?;
    let (database, client) = (postgres::connect(&postgres.url()).await, &server.client);
    let latencies = latencies(&database, client).await?;
    let [inserted, swept] = rounds(plan, &database, client).await?;
    let (_open, began) = (old_snapshot(&postgres).await?, Instant::now());
    while began.elapsed() < SNAPSHOT_AGE {
        round(&database, client, STANDARD).await?;
    }
    let [_, beside] = rounds(plan, &database, client).await?;

    headings(&["", "Rows a second", "Ratio to the row above"]);
    println!("| Inserted by one connection, in batches of 100 | {inserted} | |");
    println!("| Swept | {swept} | {} |", swept.against(&inserted));
    println!(
        "| Swept after a minute of that beside an old snapshot | {beside} | {} |",
        beside.against(&swept)
    );
    let [median, slow] = [0.5, 0.99].map(|share| rounded(latencies.quantile(share)));
    Ok(println!("\nFrom commit to sink: median {median} ms, 99th percentile {slow} ms."))
}

/// Each round has a database of its own, since an outbox feeds one store, and each release makes its own tables.
pub(super) async fn compare(plan: &Plan, other: &Path) -> Result<()> {
    comparison_headings("Rows a second");
    comparison_row(plan, other, "Swept", async |program| {
        let postgres = database().await;
        let config = format!("[[outboxes]]\nurl = '{}'", postgres.url());
        let server = Doggedly::start(program, &config).await?;
        let database = postgres::connect(&postgres.url()).await;
        let [_, swept] = round(&database, &server.client, STANDARD).await?;
        Ok(swept)
    })
    .await
}
