//! Full load for ten minutes, through a standing backlog.

use std::time::Duration;

use anyhow::Result;

use crate::figures::{Samples, headings, rounded};
use crate::load::{BATCHES, System};
use crate::plan::Plan;
use crate::systems::Doggedly;

const BACKLOG: usize = 100_000;
const STAGES: u64 = 5;
const MINUTES_PER_STAGE: u64 = 2;

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let server = Doggedly::start(&plan.doggedly, "").await?;
    server.fill(BACKLOG).await?;
    headings(&["Minutes", "Messages a second", "Memory, MB", "Disk, MB"]);
    for start in (0..STAGES).map(|stage| stage * MINUTES_PER_STAGE) {
        let (mut memory, mut disk) = (Samples::default(), Samples::default());
        let watch = async {
            for _ in 0..MINUTES_PER_STAGE * 60 {
                tokio::time::sleep(Duration::from_secs(1)).await;
                memory.add(server.process.memory()? / 1e6);
                disk.add(server.process.disk("data")? / 1e6);
            }
            Ok(())
        };
        let (rate, ()) =
            tokio::try_join!(server.rate(BATCHES, Duration::from_mins(MINUTES_PER_STAGE)), watch)?;
        println!(
            "| {start} to {} | {} | {memory} | {disk} |",
            start + MINUTES_PER_STAGE,
            rounded(rate)
        );
    }
    Ok(())
}
