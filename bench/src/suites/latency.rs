//! How long a send takes, and how soon a waiting worker has its message, at half of full load.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::figures::{Samples, headings, rounded};
use crate::load::{BATCHES, Connection, SINGLES, Shape, System, body};
use crate::plan::Plan;
use crate::systems::{Doggedly, Http};

/// A body begins with its time of sending, in so many digits.
const STAMP: usize = 16;
/// One message in so many is left waiting, so that compaction has some to copy out of every block.
const SURVIVOR: usize = 50;

struct Run {
    start: Instant,
    length: Duration,
    batch: usize,
}

fn millis(length: Duration) -> f64 {
    length.as_secs_f64() * 1000.0
}

impl Run {
    /// Sends at fixed times. A send that an earlier one has made late counts from when it should have begun.
    async fn produce(&self, mut http: Http, interval: Duration) -> Result<Vec<f64>> {
        let (mut latencies, mut due) = (Vec::new(), self.start + interval.mul_f64(fastrand::f64()));
        let mut late = Duration::ZERO;
        while due < self.start + self.length {
            if Instant::now() < due {
                tokio::time::sleep_until(due.into()).await;
            }
            let began = Instant::now() - late;
            let stamp = format!("{:0STAMP$}", began.duration_since(self.start).as_micros());
            let bodies: Vec<_> =
                (0..self.batch).map(|_| [&stamp, &body()[STAMP..]].concat()).collect();
            http.send_bodies(bodies.iter().map(String::as_str)).await?;
            latencies.push(millis(began.elapsed()));
            due += interval;
            late = began.elapsed().saturating_sub(interval);
        }
        Ok(latencies)
    }

    async fn consume(&self, mut http: Http) -> Result<Vec<f64>> {
        let mut latencies = Vec::new();
        loop {
            let (bodies, before) = (http.claim_bodies(self.batch, 1).await?, latencies.len());
            let now = self.start.elapsed();
            for body in bodies {
                latencies.push(millis(now - Duration::from_micros(body[..STAMP].parse()?)));
            }
            if latencies.len() > before {
                http.settle().await?;
            } else if now > self.length {
                return Ok(latencies);
            }
        }
    }
}

async fn measure(plan: &Plan, name: &str, shape: Shape) -> Result<()> {
    let mut server = Doggedly::start(&plan.doggedly, "").await?;
    let rate = server.rate(shape, plan.round()).await? / 2.0;
    server.fields =
        |number| if number % SURVIVOR == 0 { r#""delay":"1h","#.into() } else { String::new() };
    let interval = Duration::from_secs_f64((shape.connections * shape.batch) as f64 / rate);
    let run = Run { start: Instant::now(), length: plan.round() * plan.rounds, batch: shape.batch };
    let (sends, claims) = tokio::try_join!(
        try_join_all(
            (0..shape.connections)
                .map(async |_| run.produce(server.connect().await?, interval).await)
        ),
        try_join_all(
            (0..shape.connections).map(async |_| run.consume(server.connect().await?).await)
        ),
    )?;
    let [sends, claims] = [sends, claims].map(|each| {
        let all: Samples = each.into_iter().flatten().collect();
        format!("{} | {}", rounded(all.median()), rounded(all.quantile(0.99)))
    });
    Ok(println!("| {name}, {} a second | {sends} | {claims} |", rounded(rate)))
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    headings(&[
        "Milliseconds",
        "Send, median",
        "99th percentile",
        "Send to claim, median",
        "99th percentile",
    ]);
    measure(plan, "Batches", BATCHES).await?;
    measure(plan, "Singles", SINGLES).await
}
