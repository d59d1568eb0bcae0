//! The server at its edges: when something hangs, is huge, or comes in crowds. Each case starts its own
//! servers, runs once, and reports figures. It judges none of them.

mod api;
mod erase;
mod figure;
mod hanging_sinks;
mod hung_disk;
mod idle_polls;
mod join;
mod lane_polls;
mod large_requests;
mod many_queues;
mod policy_change;
mod probe;
mod setup;

use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::figure::Figure;
use self::setup::Setup;
use crate::figures::{comparison_headings, headings};
use crate::plan::{Case, Plan};

impl Case {
    async fn measure(self, plan: &Plan, program: &Path) -> Result<Vec<Figure>> {
        // Thousands of connections need more files than a shell allows by default.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let setup = Setup { program, percent: plan.percent };
        let figures = match self {
            Self::HungDisk => hung_disk::run(setup).await,
            Self::PolicyChange => policy_change::run(setup).await,
            Self::IdlePolls => idle_polls::run(setup).await,
            Self::ManyQueues => many_queues::run(setup).await,
            Self::LanePolls => lane_polls::run(setup).await,
            Self::LargeRequests => large_requests::run(setup).await,
            Self::HangingSinks => hanging_sinks::run(setup).await,
            Self::Erase => erase::run(setup).await,
            Self::Join => join::run(setup).await,
        };
        figures.with_context(|| format!("{} failed with {}", self.name(), program.display()))
    }

    /// As `--case` takes it.
    fn name(self) -> String {
        self.to_possible_value().expect("no case is hidden").get_name().into()
    }
}

fn chosen_cases(plan: &Plan) -> &[Case] {
    if plan.cases.is_empty() { Case::value_variants() } else { &plan.cases }
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    for case in chosen_cases(plan) {
        let figures = case.measure(plan, &plan.doggedly).await?;
        headings(&[&case.name(), "Measured"]);
        for figure in figures {
            println!("| {} | {} |", figure.name, figure.shown());
        }
    }
    Ok(())
}

pub(super) async fn compare(plan: &Plan, other: &Path) -> Result<()> {
    for case in chosen_cases(plan) {
        let these = case.measure(plan, &plan.doggedly).await?;
        let others = case.measure(plan, other).await?;
        comparison_headings(&case.name());
        for (this, other) in these.iter().zip(&others) {
            let ratio = match (this.value, other.value) {
                (Some(this), Some(other)) if other > 0.0 => format!("{:.2} ×", this / other),
                _ => String::new(),
            };
            println!("| {} | {} | {} | {ratio} |", this.name, this.shown(), other.shown());
        }
    }
    Ok(())
}
