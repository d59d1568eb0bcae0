//! What idle queues cost in memory, and what a scrape of their metrics costs other requests.

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use tokio::time::sleep;

use super::api::{Api, for_each};
use super::figure::Figure;
use super::probe::{slowest_during, timed};
use super::setup::Setup;
use crate::systems::{Doggedly, QUEUE};

const QUEUES: usize = 50_000;
const SCRAPES: u32 = 3;
/// Time for the server to give back what it needed only for the sends.
const REST: Duration = Duration::from_secs(5);

/// The size of `/metrics`. It is read piece by piece, so that this thread is free to time other requests.
async fn scrape(api: &Api) -> Result<usize> {
    let mut response = api.request(Method::GET, "/metrics").send().await?.error_for_status()?;
    let mut bytes = 0;
    while let Some(piece) = response.chunk().await? {
        bytes += piece.len();
    }
    Ok(bytes)
}

pub(super) async fn run(setup: Setup<'_>) -> Result<Vec<Figure>> {
    let queues = setup.count(QUEUES);
    let server = Doggedly::start(setup.program, "").await?;
    let api = Api::of(&server)?;
    let empty = server.process.memory()?;
    let create = async |number| api.send(&format!("q{number}"), 1).await;
    let creating = timed(for_each(queues, create)).await?;
    sleep(REST).await;
    let idle = server.process.memory()?;

    let scrapes = async {
        let mut total = Duration::ZERO;
        for _ in 0..SCRAPES {
            total += timed(scrape(&api)).await?;
        }
        Ok(total / SCRAPES)
    };
    let probe = async || api.get(QUEUE).await.map(drop);
    let (scraping, slowest) = slowest_during(scrapes, 1, probe).await?;
    Ok(vec![
        Figure::seconds(format!("Seconds to create {queues} queues, by a send to each"), creating),
        Figure::new("Resident bytes for each", (idle - empty) / queues as f64),
        Figure::new("Size of `/metrics`, MB", scrape(&api).await? as f64 / 1e6),
        Figure::seconds("Seconds for a scrape", scraping),
        Figure::seconds("Slowest other request during a scrape, seconds", slowest),
        Figure::new("Peak memory, with the scrapes, MB", server.process.peak_memory()? / 1e6),
    ])
}
