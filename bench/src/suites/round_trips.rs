//! Singles whose settle travels in the next claim, beside those that take a request for each step.

use anyhow::{Context, Result};

use crate::figures::{headings, in_turns, rounded};
use crate::load::{Connection, SINGLES, System};
use crate::plan::Plan;
use crate::postgres::Postgres;
use crate::systems::{Doggedly, Redis, Settling, database};

const WAYS: [(&str, Settling); 3] = [
    ("send, claim, settle", Settling::Apart),
    ("send, and a claim that settles", Settling::InClaim),
    ("send, and a claim across queues that settles", Settling::InClaimAcross),
];
/// So many messages pass one at a time while commits are counted.
const COUNTED: usize = 1000;

async fn start(plan: &Plan, postgres: Option<&Postgres>, settling: Settling) -> Result<Doggedly> {
    let server = match postgres {
        Some(postgres) => Doggedly::on(&plan.doggedly, postgres).await?,
        None => Doggedly::start(&plan.doggedly, "").await?,
    };
    Ok(Doggedly { settling, ..server })
}

async fn commits(server: &Doggedly) -> Result<f64> {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let metrics = http
        .get(format!("http://127.0.0.1:{}/metrics", server.process.port))
        .send()
        .await?
        .text()
        .await?;
    let count =
        metrics.lines().find_map(|line| line.strip_prefix("doggedly_commit_seconds_count "));
    Ok(count.context("the metrics have no count of commits")?.parse()?)
}

/// With one connection no commit is shared, so each is one sync.
async fn commits_for_each_message(server: &Doggedly) -> Result<f64> {
    let mut connection = server.connect().await?;
    let before = commits(server).await?;
    for _ in 0..COUNTED {
        connection.send(1).await?;
        connection.claim(1).await?;
        connection.settle().await?;
    }
    Ok((commits(server).await? - before) / COUNTED as f64)
}

/// Redis gets the same saving, by a pipeline.
async fn beside_redis(plan: &Plan) -> Result<()> {
    let subjects = [(true, false), (true, true), (false, true)];
    let [redis, pipelined, ours] =
        in_turns(plan, &subjects, async |&(is_redis, settles_in_claim)| {
            if is_redis {
                Redis { settles_in_claim, ..Redis::start().await? }
                    .rate(SINGLES, plan.round())
                    .await
            } else {
                start(plan, None, Settling::InClaim).await?.rate(SINGLES, plan.round()).await
            }
        })
        .await?;
    headings(&["Singles", "Messages a second", "Ratio"]);
    for (name, rate) in [
        ("Redis Streams: send, claim, settle", &redis),
        ("Redis Streams: send, and one pipeline that settles and claims", &pipelined),
        ("Embedded log: send, and a claim that settles", &ours),
    ] {
        println!("| {name} | {rate} | {} |", rate.against(&redis));
    }
    Ok(())
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    beside_redis(plan).await?;
    headings(&["Singles", "Messages a second", "Ratio", "Commits for each, on one connection"]);
    for (store, is_on_postgres) in [("Embedded log", false), ("PostgreSQL", true)] {
        let fresh_database = async || if is_on_postgres { Some(database().await) } else { None };
        let rates = in_turns(plan, &WAYS, async |&(_, settling)| {
            let postgres = fresh_database().await;
            start(plan, postgres.as_ref(), settling).await?.rate(SINGLES, plan.round()).await
        })
        .await?;
        for ((way, settling), rate) in WAYS.into_iter().zip(&rates) {
            let postgres = fresh_database().await;
            let commits =
                commits_for_each_message(&start(plan, postgres.as_ref(), settling).await?).await?;
            println!(
                "| {store}: {way} | {rate} | {} | {} |",
                rate.against(&rates[0]),
                rounded(commits)
            );
        }
    }
    Ok(())
}
