//! Starts Doggedly and its peers on loopback, runs them in turns, and prints what it measured as Markdown.

mod chart;
mod figures;
mod load;
mod postgres; // A link to the file with which the tests start PostgreSQL.
mod process;
mod socket;
mod suites;
mod systems;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::suites::Suite;

/// Measures the `doggedly` that lies beside this program. Servers keep their data under TMPDIR.
#[derive(Parser)]
struct Plan {
    /// What to measure [default: everything]
    suites: Vec<Suite>,
    /// How often each figure is measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long a round of load lasts, after a second of warming up
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// Where the chart of the peers goes
    #[arg(long, default_value = "target/throughput.svg")]
    chart: PathBuf,
}

impl Plan {
    fn round(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    /// How often a figure that takes a minute is measured.
    fn long_rounds(&self) -> u32 {
        self.rounds.div_ceil(2)
    }
}

/// One thread makes all the load, since it shares the cores with what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let plan = Plan::parse();
    for suite in if plan.suites.is_empty() { Suite::value_variants() } else { &plan.suites } {
        println!("\n## {suite:?}");
        suite.run(&plan).await?;
    }
    Ok(())
}
