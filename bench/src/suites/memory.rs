//! A million waiting messages, after `kill -9`: how soon one can be claimed, and the memory that each takes.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::figures::{Samples, headings, rounded};
use crate::load::{Connection, System};
use crate::plan::Plan;
use crate::process::Process;
use crate::systems::{Doggedly, Redis};

const MESSAGES: usize = 1_000_000;

type Fields = fn(usize) -> String;

const KINDS: [(&str, Fields); 9] = [
    ("Doggedly", |_| String::new()),
    ("… in 1,000 lanes", |number| format!(r#""lane":"tenant-{}","#, number % 1000)),
    ("… in 100,000 lanes", |number| format!(r#""lane":"tenant-{}","#, number % 100_000)),
    ("… with 1,000 tags", |number| format!(r#""tag":"job-{}","#, number % 1000)),
    ("… with 100,000 order keys", |number| {
        format!(r#""order_key":"order-{}","#, number % 100_000)
    }),
    ("… with a dedup key each", |number| format!(r#""dedup_key":"event-{number}","#)),
    ("… with 1,000 lanes and all three", |number| {
        [1, 3, 4, 5].map(|kind| KINDS[kind].1(number)).concat()
    }),
    ("… with 21 priorities", |number| format!(r#""priority":{},"#, (number % 21) as i32 - 10)),
    ("… with 10 types", |number| format!(r#""type":"task-{}","#, number % 10)),
];

/// A server that has a million messages, and what its restarts have shown.
struct Filled<S> {
    system: S,
    process: fn(&mut S) -> &mut Process,
    memory_when_empty: f64,
    seconds: Samples,
    bytes_each: Samples,
}

impl<S: System> Filled<S> {
    async fn new(mut system: S, process: fn(&mut S) -> &mut Process) -> Result<Self> {
        let memory_when_empty = process(&mut system).memory()?;
        system.fill(MESSAGES).await?;
        let (seconds, bytes_each) = Default::default();
        Ok(Self { system, process, memory_when_empty, seconds, bytes_each })
    }

    /// Returns the seconds that it took.
    async fn restart(&mut self) -> Result<f64> {
        let process = (self.process)(&mut self.system);
        process.kill()?;
        let began = Instant::now();
        process.start_again()?;
        ensure!(self.system.connect().await?.claim(1).await? == 1, "the messages are gone");
        let seconds = began.elapsed().as_secs_f64();
        self.seconds.add(seconds);
        let memory = (self.process)(&mut self.system).memory()?;
        self.bytes_each.add((memory - self.memory_when_empty) / MESSAGES as f64);
        Ok(seconds)
    }

    fn print_row(&self, name: &str, ratio: &str) {
        let Self { seconds, bytes_each, .. } = self;
        let when_empty = rounded(self.memory_when_empty / 1e6);
        println!("| {name} | {seconds} | {ratio} | {bytes_each} | {when_empty} |");
    }
}

/// Redis takes turns with each kind of queue, and each ratio is to those turns.
pub(super) async fn run(plan: &Plan) -> Result<()> {
    headings(&[
        "A million waiting",
        "Seconds to the first claim",
        "Ratio",
        "Bytes each",
        "MB when empty",
    ]);
    let mut redis = Filled::new(Redis::start().await?, |redis| &mut redis.process).await?;
    redis.system.rewrite_log().await?;
    for (name, fields) in KINDS.into_iter().filter(|(name, _)| plan.wants(name)) {
        let server = Doggedly { fields, ..Doggedly::start(&plan.doggedly, "").await? };
        let mut ours = Filled::new(server, |server| &mut server.process).await?;
        let mut of_redis = Samples::default();
        for _ in 0..plan.rounds {
            of_redis.add(redis.restart().await?);
            ours.restart().await?;
        }
        ours.print_row(name, &ours.seconds.against(&of_redis));
    }
    redis.print_row("Redis Streams", "1.00 ×");
    Ok(())
}
