//! What long polls that find nothing cost the database of a cluster.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use tokio::time::sleep;
use tokio_postgres::Client;

use super::api::{Api, Polls, for_each};
use super::figure::Figure;
use super::setup::Setup;
use crate::postgres::connect;
use crate::systems::{Doggedly, database};

const POLLS: usize = 300;
const LONGEST_WAIT_SECONDS: usize = 20;
/// An idle connection may keep its counts to itself for ten seconds.
const STATISTICS_LAG: Duration = Duration::from_secs(11);

/// The transactions a second in the store's database. `observer` is connected to another, so its own don't count.
async fn transaction_rate(observer: &Client, length: Duration) -> Result<f64> {
    let query = "SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = 'app'";
    let count = async || anyhow::Ok(observer.query_one(query, &[]).await?.get::<_, i64>(0));
    sleep(STATISTICS_LAG).await;
    let before = count().await?;
    let began = Instant::now();
    sleep(length).await;
    Ok((count().await? - before) as f64 / began.elapsed().as_secs_f64())
}

pub(super) async fn run(setup: Setup<'_>) -> Result<Vec<Figure>> {
    let postgres = database().await;
    let observer = connect(&postgres.admin_url("postgres")).await;
    let first = Doggedly::on(setup.program, &postgres).await?;
    let second = Doggedly::on(setup.program, &postgres).await?;
    let nodes = [Api::of(&first)?, Api::of(&second)?];
    let pairs = setup.count(POLLS / 2);
    for_each(pairs, async |number| nodes[0].put(&format!("empty-{number}"), json!({})).await)
        .await?;
    let without = transaction_rate(&observer, Duration::from_secs(5)).await?;

    let mut polls = Polls::default();
    for number in 0..pairs {
        let claim = json!({ "wait": 1 + number / 2 % LONGEST_WAIT_SECONDS });
        for kind in ["empty", "missing"] {
            polls.add(&nodes[number % 2], format!("{kind}-{number}"), claim.clone()).await?;
        }
    }
    let with =
        transaction_rate(&observer, Duration::from_secs(LONGEST_WAIT_SECONDS as u64)).await?;
    polls.end()?;
    Ok(vec![
        Figure::new("Transactions a second of two idle nodes", without),
        Figure::new(format!("… with {} polls, half of them on missing queues", 2 * pairs), with),
    ])
}
