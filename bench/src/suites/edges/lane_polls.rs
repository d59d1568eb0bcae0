//! Crowds of workers: what their polls cost requests that can satisfy none of them, and how soon they all get in.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::time::sleep;

use super::api::{Api, Polls};
use super::figure::Figure;
use super::probe::timed;
use super::setup::Setup;
use crate::figures::Samples;
use crate::load::{Connection, System};
use crate::systems::{Doggedly, QUEUE};

const WORKERS: usize = 5000;
const SENDERS: usize = 4;
const SENDING: Duration = Duration::from_secs(4);
const NEW_QUEUES: usize = 200;
/// Time for the last poll to reach its queue.
const REST: Duration = Duration::from_secs(1);

/// Sends a second, of single messages that have no lane.
async fn send_rate(server: &Doggedly) -> Result<f64> {
    let connections = try_join_all((0..SENDERS).map(|_| server.connect())).await?;
    let began = Instant::now();
    let counts = try_join_all(connections.into_iter().map(async |mut connection| {
        let mut sent = 0;
        while began.elapsed() < SENDING {
            connection.send(1).await?;
            sent += 1;
        }
        anyhow::Ok(sent)
    }))
    .await?;
    Ok(f64::from(counts.iter().sum::<u32>()) / began.elapsed().as_secs_f64())
}

async fn sends(setup: Setup<'_>, workers: usize) -> Result<[Figure; 2]> {
    let server = Doggedly::start(setup.program, "").await?;
    let api = Api::of(&server)?;
    let without = send_rate(&server).await?;
    let mut polls = Polls::default();
    for number in 0..workers {
        let claim = json!({ "wait": 60, "lanes": [format!("tenant-{number}")] });
        polls.add(&api, QUEUE.into(), claim).await?;
    }
    sleep(REST).await;
    let with = send_rate(&server).await?;
    polls.end()?;
    Ok([
        Figure::new(format!("Sends a second, from {SENDERS} connections"), without),
        Figure::new(format!("… beside {workers} polls, each for its own lane"), with),
    ])
}

/// The median of the milliseconds that it takes to create a queue.
async fn creation_time(api: &Api, prefix: &str) -> Result<f64> {
    let mut milliseconds = Samples::default();
    for number in 0..NEW_QUEUES {
        let took = timed(api.put(&format!("{prefix}-{number}"), json!({}))).await?;
        milliseconds.add(took.as_secs_f64() * 1000.0);
    }
    Ok(milliseconds.median())
}

async fn creations(setup: Setup<'_>, workers: usize) -> Result<[Figure; 2]> {
    let server = Doggedly::start(setup.program, "").await?;
    let api = Api::of(&server)?;
    let without = creation_time(&api, "before").await?;
    let mut polls = Polls::default();
    for number in 0..workers {
        polls.add(&api, format!("missing-{number}"), json!({ "wait": 60 })).await?;
    }
    sleep(REST).await;
    let with = creation_time(&api, "after").await?;
    polls.end()?;
    Ok([
        Figure::new("Milliseconds to create a queue", without),
        Figure::new(format!("… beside {workers} polls on missing queues"), with),
    ])
}

async fn arrivals(setup: Setup<'_>, workers: usize) -> Result<[Figure; 2]> {
    let server = Doggedly::start(setup.program, "").await?;
    let api = Api::unpooled(&server)?;
    api.put(QUEUE, json!({})).await?;
    let took = timed(try_join_all((0..workers).map(|_| api.claim(QUEUE, json!({}))))).await?;
    Ok([
        Figure::seconds(
            format!("Seconds until {workers} workers that connect at once are answered"),
            took,
        ),
        Figure::count("… tries that got a 503 or no answer", api.failed_tries()),
    ])
}

pub(super) async fn run(setup: Setup<'_>) -> Result<Vec<Figure>> {
    let workers = setup.count(WORKERS);
    let mut figures = Vec::new();
    figures.extend(sends(setup, workers).await?);
    figures.extend(creations(setup, workers).await?);
    figures.extend(arrivals(setup, workers).await?);
    Ok(figures)
}
