//! What senders and workers notice when queues change their owner.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::api::{Api, PATIENCE, for_each};
use super::figure::Figure;
use super::probe::{slowest_during, timed};
use super::setup::Setup;
use crate::load::System;
use crate::postgres::Postgres;
use crate::systems::{Doggedly, QUEUE, database};

const QUEUES: usize = 2000;
const SENDERS: usize = 8;
const LONG_QUEUE: usize = 1_000_000;
/// A new node is given about half of the queues, and nobody outside can choose which. So nodes join one after
/// another until one takes the long queue. If none of so many does, the server most likely keeps it on purpose.
const MOST_JOINS: usize = 6;
/// A join counts as over when the new node has been given no queue for this long.
const CALM: Duration = Duration::from_secs(5);
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// The names of the queues that a node owns, by its own account.
async fn queues_of(node: &Api) -> Result<Vec<Value>> {
    let reply = node.get("/v1/nodes").await?;
    let nodes = reply["nodes"].as_array().context("the reply lists no nodes")?;
    let own = nodes.iter().find(|entry| entry["address"] == node.url.as_str());
    Ok(own.and_then(|entry| entry["queues"].as_array()).cloned().unwrap_or_default())
}

struct Joined {
    node: Doggedly,
    queues: Vec<Value>,
    /// From the node's start until it was given the last of them.
    took: Duration,
}

/// Starts another node, and waits until it has been given all that it will be.
async fn join(setup: Setup<'_>, postgres: &Postgres) -> Result<Joined> {
    let began = Instant::now();
    let node = Doggedly::launch(setup.program, &format!("store = '{}'", postgres.url()), &[])?;
    let api = Api::of(&node)?;
    queues_of(&api).await?; // Its first answer shows that it is up.
    let mut joined = Joined { node, queues: Vec::new(), took: began.elapsed() };
    while began.elapsed() < joined.took + CALM {
        ensure!(began.elapsed() < PATIENCE, "queues are still moving after {PATIENCE:?}");
        let queues = queues_of(&api).await?;
        if queues.len() != joined.queues.len() {
            joined.queues = queues;
            joined.took = began.elapsed();
        }
        sleep(LOOK_INTERVAL).await;
    }
    Ok(joined)
}

async fn many_queues(setup: Setup<'_>) -> Result<[Figure; 4]> {
    let queues = setup.count(QUEUES);
    let postgres = database().await;
    let first = Doggedly::on(setup.program, &postgres).await?;
    let api = Api::of(&first)?;
    let send_to = async |number| api.send(&format!("q{number}"), 1).await;
    for_each(queues, send_to).await?;

    let probe = async || send_to(fastrand::usize(..queues)).await;
    let (joined, slowest) = slowest_during(join(setup, &postgres), SENDERS, probe).await?;
    Ok([
        Figure::seconds(
            format!("A node joins {queues} queues: longest wait of a send, seconds"),
            slowest,
        ),
        Figure::count("… tries that got a 503 or no answer", api.failed_tries()),
        Figure::count("… queues that it takes", joined.queues.len()),
        Figure::seconds("… seconds until it has them", joined.took),
    ])
}

/// Has nodes join until one takes the long queue, or [`MOST_JOINS`] have not. Returns the last, which still runs.
async fn join_until_taken(setup: Setup<'_>, postgres: &Postgres) -> Result<Joined> {
    let mut joined = join(setup, postgres).await?;
    for _ in 1..MOST_JOINS {
        if joined.queues.contains(&QUEUE.into()) {
            break;
        }
        joined.node.process.stop().await?;
        joined = join(setup, postgres).await?;
    }
    Ok(joined)
}

async fn claim_one(api: &Api) -> Result<()> {
    let began = Instant::now();
    while api.claim(QUEUE, json!({ "wait": 1 })).await? == 0 {
        ensure!(began.elapsed() < PATIENCE, "the messages are gone");
    }
    Ok(())
}

async fn long_queue(setup: Setup<'_>) -> Result<[Figure; 4]> {
    let messages = setup.count(LONG_QUEUE);
    let postgres = database().await;
    let first = Doggedly::on(setup.program, &postgres).await?;
    first.fill(messages).await?;
    let api = Api::of(&first)?;
    let probe = async || api.send(QUEUE, 1).await;
    let (joined, slowest) = slowest_during(join_until_taken(setup, &postgres), 1, probe).await?;

    // Sends may be taken before the queue is loaded. A claim shows that the move is over.
    claim_one(&api).await?;
    let has_moved = queues_of(&Api::of(&joined.node)?).await?.contains(&QUEUE.into());
    let (mut owner, survivor) = if has_moved { (joined.node, first) } else { (first, joined.node) };
    let api = Api::of(&survivor)?;
    owner.process.kill()?;
    let (send, claim) = tokio::try_join!(timed(api.send(QUEUE, 1)), timed(claim_one(&api)))?;
    Ok([
        Figure::seconds(
            format!("Nodes join a queue of {messages}: longest wait of a send, seconds"),
            slowest,
        ),
        Figure::count("… times that the queue moves", has_moved.into()),
        Figure::seconds(
            "Its owner is killed, with a lease of 10 s: seconds until a send is taken",
            send,
        ),
        Figure::seconds("… seconds until a claim gets a message", claim),
    ])
}

pub(super) async fn run(setup: Setup<'_>) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    figures.extend(many_queues(setup).await?);
    figures.extend(long_queue(setup).await?);
    Ok(figures)
}
