//! A server with a very long queue, and one with very many, beside one that is empty.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use serde_json::json;

use crate::figures::{headings, in_turns, rounded};
use crate::load::{BATCHES, SINGLES, System};
use crate::plan::Plan;
use crate::systems::Doggedly;

const MESSAGES: usize = 10_000_000;
const QUEUES: usize = 10_000;
/// Each queue wakes once more, when its last lease would have ended.
const LAST_ALARM: Duration = Duration::from_secs(30);
const IDLE: Duration = Duration::from_secs(10);

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let servers = [
        ("Empty", Doggedly::start(&plan.doggedly, "").await?),
        ("Ten million waiting", Doggedly::start(&plan.doggedly, "").await?),
        (
            "10,000 queues, all in use",
            Doggedly { queues: QUEUES, ..Doggedly::start(&plan.doggedly, "").await? },
        ),
    ];
    let [_, (_, long), (_, many)] = &servers;
    long.fill(MESSAGES).await?;
    for first in (0..QUEUES).step_by(100) {
        let create =
            async |number| many.client.queue(&format!("q{number}")).set_policy(&json!({})).await;
        try_join_all((first..first + 100).map(create)).await?;
    }

    let measure = async |shape| {
        in_turns(plan, &servers, async |(_, server)| server.rate(shape, plan.round()).await).await
    };
    let (batches, singles) = (measure(BATCHES).await?, measure(SINGLES).await?);
    headings(&[
        "Messages a second",
        "Batches",
        "Ratio",
        "Singles",
        "Ratio",
        "Memory, MB",
        "Idle CPU",
    ]);
    tokio::time::sleep(LAST_ALARM).await;
    for (row, (name, server)) in servers.iter().enumerate() {
        let before = server.process.cpu()?;
        tokio::time::sleep(IDLE).await;
        let idle = 100.0 * (server.process.cpu()? - before).div_duration_f64(IDLE);
        let [batches, singles] = [&batches, &singles]
            .map(|rates| format!("{} | {}", rates[row], rates[row].against(&rates[0])));
        println!(
            "| {name} | {batches} | {singles} | {} | {idle:.1}% |",
            rounded(server.process.memory()? / 1e6)
        );
    }
    Ok(())
}
