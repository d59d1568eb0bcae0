//! The outbox sweep against a PostgreSQL of its own: its rate, that rate beside an old snapshot, and its latency.

#[path = "../tests/product/harness/postgres.rs"]
mod postgres;
#[path = "../examples/scratch/mod.rs"]
mod scratch;

use std::time::{Duration, Instant};

use anyhow::Result;
use doggedly_client::{Client, Selection};
use serde_json::json;
use tokio_postgres::Client as Database;

const BACKLOG: u32 = 100_000;
const ROUNDS: usize = 3;
const SNAPSHOT_AGE: Duration = Duration::from_secs(60);
const LATENCY_SAMPLES: usize = 500;

/// Inserts a backlog from one connection in batches of 100, with the sweep held off by its own lock. Returns
/// rows a second for that, and for the sweep from when it is let go until the last row is in its queue.
async fn round(database: &Database, client: &Client) -> Result<(f64, f64)> {
    let (queue, lock) =
        (client.queue("backlog"), "(hashtext('doggedly'), hashtext('doggedly.outbox'))");
    queue.patch_policy(&json!({ "keep_done_count": 0 })).await?;
    let insert = database
        .prepare("INSERT INTO doggedly.outbox (queue, body) SELECT 'backlog', unnest($1::text[])")
        .await?;
    let bodies: Vec<String> = (0..100)
        .map(|_| std::iter::repeat_with(fastrand::alphanumeric).take(256).collect())
        .collect();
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
    Ok((f64::from(BACKLOG) / inserting.as_secs_f64(), f64::from(BACKLOG) / sweeping.as_secs_f64()))
}

async fn medians(database: &Database, client: &Client) -> Result<(f64, f64)> {
    let (mut inserts, mut sweeps) = ([0.0; ROUNDS], [0.0; ROUNDS]);
    for number in 0..ROUNDS {
        (inserts[number], sweeps[number]) = round(database, client).await?;
    }
    [&mut inserts, &mut sweeps].into_iter().for_each(|rates| rates.sort_by(f64::total_cmp));
    Ok((inserts[ROUNDS / 2], sweeps[ROUNDS / 2]))
}

/// The times from a commit to its message's arrival at an HTTP receiver, in order.
async fn latencies(database: &Database, client: &Client) -> Result<Vec<Duration>> {
    let (arrival, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    client
        .queue("pushed")
        .set_policy(&json!({ "sink": { "url": format!("http://{}", listener.local_addr()?) } }))
        .await?;
    tokio::spawn(
        axum::serve(
            listener,
            axum::Router::new().fallback(async move || _ = arrival.send(Instant::now())),
        )
        .into_future(),
    );
    let mut latencies = Vec::new();
    for _ in 0..LATENCY_SAMPLES {
        tokio::time::sleep(Duration::from_micros(fastrand::u64(..50_000))).await;
        database
            .batch_execute("INSERT INTO doggedly.outbox (queue, body) VALUES ('pushed', 'x')")
            .await?;
        let committed = Instant::now();
        latencies.extend(
            arrivals.recv().await.map(|arrived| arrived.saturating_duration_since(committed)),
        );
    }
    latencies.sort();
    Ok(latencies)
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut postgres = postgres::Postgres::start().await;
    postgres.restart(&["--fsync=on"]).await;
    scratch::with_server(&format!("[[outboxes]]\nurl = '{}'", postgres.url()), async |client| {
        let (database, old) =
            (postgres::connect(&postgres.url()).await, postgres::connect(&postgres.url()).await);
        let latencies = latencies(&database, &client).await?;
        println!(
            "commit to sink: median {:.1?}, 99th percentile {:.1?}",
            latencies[LATENCY_SAMPLES / 2],
            latencies[LATENCY_SAMPLES * 99 / 100]
        );
        let (inserted, swept) = medians(&database, &client).await?;
        println!(
            "rows a second: {inserted:.0} inserted, {swept:.0} swept ({:.2} times)",
            swept / inserted
        );

        old.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await?;
        let began = Instant::now();
        while began.elapsed() < SNAPSHOT_AGE {
            round(&database, &client).await?;
        }
        let (_, beside) = medians(&database, &client).await?;
        println!(
            "after {SNAPSHOT_AGE:?} of that beside an old snapshot: {beside:.0} swept ({:.0}%)",
            100.0 * beside / swept
        );
        Ok(())
    })
    .await
}
