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

async fn measure<S: System>(
    plan: &Plan,
    name: &str,
    mut system: S,
    process: fn(&mut S) -> &mut Process,
    once_filled: impl AsyncFn(&S) -> Result<()>,
) -> Result<()> {
    let empty = process(&mut system).memory()?;
    system.fill(MESSAGES).await?;
    once_filled(&system).await?;
    let (mut seconds, mut bytes) = (Samples::default(), Samples::default());
    for _ in 0..plan.rounds {
        process(&mut system).kill()?;
        let began = Instant::now();
        process(&mut system).start_again()?;
        ensure!(system.connect().await?.claim(1).await? == 1, "the messages are gone");
        seconds.add(began.elapsed().as_secs_f64());
        bytes.add((process(&mut system).memory()? - empty) / MESSAGES as f64);
    }
    Ok(println!("| {name} | {seconds} | {bytes} | {} |", rounded(empty / 1e6)))
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    headings(&["A million waiting", "Seconds to the first claim", "Bytes each", "MB when empty"]);
    measure(
        plan,
        "Redis Streams",
        Redis::start().await?,
        |redis| &mut redis.process,
        Redis::rewrite_log,
    )
    .await?;
    for (name, fields) in KINDS {
        let server = Doggedly { fields, ..Doggedly::start(&plan.doggedly, "").await? };
        measure(plan, name, server, |server| &mut server.process, async |_| Ok(())).await?;
    }
    Ok(())
}
