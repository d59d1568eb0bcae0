//! Starts Doggedly and its peers on loopback, runs them in turns, and prints what it measured as Markdown.

mod chart;
mod figures;
mod load;
mod plan;
mod postgres; // A link to the file with which the tests start PostgreSQL.
mod process;
mod socket;
mod suites;
mod systems;

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};

use crate::plan::{Plan, Suite};

fn chosen_suites(plan: &Plan) -> Result<Vec<Suite>> {
    let can_run = |suite: &Suite| plan.against.is_none() || suite.can_compare();
    if let Some(suite) = plan.suites.iter().find(|suite| !can_run(suite)) {
        bail!("the suite {suite:?} can't take --against; run it twice, with --doggedly");
    }
    if !plan.suites.is_empty() {
        return Ok(plan.suites.clone());
    }
    if !plan.cases.is_empty() {
        return Ok(vec![Suite::Edges]);
    }
    Ok(Suite::value_variants().iter().copied().filter(can_run).collect())
}

/// One thread makes all the load, since it shares the cores with what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let plan = Plan::parse();
    for suite in chosen_suites(&plan)? {
        println!("\n## {suite:?}");
        match &plan.against {
            Some(other) => suite.compare(&plan, other).await?,
            None => suite.run(&plan).await?,
        }
    }
    Ok(())
}
