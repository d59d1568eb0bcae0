//! Producers that offer the PostgreSQL store more bytes at once than it can commit.

use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use futures_util::future::try_join_all;
use reqwest::Method;
use tokio::time::sleep;

use super::api::{Answer, Api, answer, check_entries, send_request};
use super::figure::Figure;
use super::setup::Setup;
use crate::systems::{Doggedly, QUEUE, database};

const MEBIBYTE: usize = 1 << 20;
/// A producer ends when so many of its requests were taken, which bounds the disk that a run needs,
const REQUESTS_EACH: usize = 4;
/// or else after this long.
const LONGEST_RUN: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// What came of one producer's tries.
#[derive(Default)]
struct Tally {
    taken: usize,
    unavailable: usize,
    unanswered: usize,
    slowest: Duration,
}

async fn produce(api: &Api, request: &Bytes, began: Instant) -> Result<Tally> {
    let mut tally = Tally::default();
    while tally.taken < REQUESTS_EACH && began.elapsed() < LONGEST_RUN {
        let asked = Instant::now();
        let send = api.request(Method::POST, &format!("{QUEUE}/messages")).body(request.clone());
        let answer = answer(send).await?;
        tally.slowest = tally.slowest.max(asked.elapsed());
        match answer {
            Answer::Taken(reply) => {
                check_entries(&serde_json::from_slice(&reply)?)?;
                tally.taken += 1;
                continue;
            }
            Answer::Unavailable => tally.unavailable += 1,
            Answer::None => tally.unanswered += 1,
        }
        sleep(PAUSE_AFTER_FAILURE).await;
    }
    Ok(tally)
}

async fn measure(setup: Setup<'_>, producers: usize, mebibytes: usize) -> Result<[Figure; 6]> {
    let postgres = database().await;
    let server = Doggedly::on(setup.program, &postgres).await?;
    let api = Api::of(&server)?;
    api.send(QUEUE, 1).await?;
    let request = send_request(mebibytes, MEBIBYTE);

    let began = Instant::now();
    let tallies = try_join_all((0..producers).map(|_| produce(&api, &request, began))).await?;
    let seconds = began.elapsed().as_secs_f64();
    let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    let taken = total(|tally| tally.taken);
    let offered = producers * REQUESTS_EACH;
    Ok([
        Figure::count(
            format!("{producers} producers of {mebibytes} MiB: requests taken, of {offered}"),
            taken,
        ),
        Figure::new("… MB a second", (taken * request.len()) as f64 / 1e6 / seconds),
        Figure::count("… 503s", total(|tally| tally.unavailable)),
        Figure::count("… tries that got no answer", total(|tally| tally.unanswered)),
        Figure::seconds(
            "… slowest answer, seconds",
            tallies.iter().map(|tally| tally.slowest).max(),
        ),
        Figure::new("… peak memory, MB", server.process.peak_memory()? / 1e6),
    ])
}

pub(super) async fn run(setup: Setup<'_>) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    figures.extend(measure(setup, setup.count(24), 16).await?);
    figures.extend(measure(setup, setup.count(400), 1).await?);
    Ok(figures)
}
