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

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};

use crate::suites::{Case, Suite};

/// Measures Doggedly. Servers keep their data under TMPDIR.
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
    /// The binary to measure
    #[arg(long, default_value_os_t = beside_this_program(), value_parser = existing_file)]
    doggedly: PathBuf,
    /// Another binary, such as an older release, to take turns with in place of the peers.
    /// For the suites peers, sink, codecs, outbox and edges
    #[arg(long, value_parser = existing_file)]
    against: Option<PathBuf>,
    /// Which cases of the suite edges to run [default: all]
    #[arg(long = "case", value_name = "CASE", value_delimiter = ',')]
    cases: Vec<Case>,
    /// Runs the suite edges with this share of its messages, queues and connections
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
    percent: u16,
}

fn beside_this_program() -> PathBuf {
    std::env::current_exe().unwrap_or_default().with_file_name("doggedly")
}

/// The full path, since each server starts in a folder of its own.
fn existing_file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

impl Plan {
    fn round(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    /// How often a figure that takes a minute is measured.
    fn long_rounds(&self) -> u32 {
        self.rounds.div_ceil(2)
    }

    fn chosen_suites(&self) -> Result<Vec<Suite>> {
        let can_run = |suite: &Suite| self.against.is_none() || suite.can_compare();
        if let Some(suite) = self.suites.iter().find(|suite| !can_run(suite)) {
            bail!("the suite {suite:?} can't take --against; run it twice, with --doggedly");
        }
        if !self.suites.is_empty() {
            return Ok(self.suites.clone());
        }
        if !self.cases.is_empty() {
            return Ok(vec![Suite::Edges]);
        }
        Ok(Suite::value_variants().iter().copied().filter(can_run).collect())
    }
}

/// One thread makes all the load, since it shares the cores with what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let plan = Plan::parse();
    for suite in plan.chosen_suites()? {
        println!("\n## {suite:?}");
        match &plan.against {
            Some(other) => suite.compare(&plan, other).await?,
            None => suite.run(&plan).await?,
        }
    }
    Ok(())
}
