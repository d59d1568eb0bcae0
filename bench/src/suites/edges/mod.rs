//! The server at its edges: when something hangs, is huge, or comes in crowds. Each case starts its own
//! servers, runs once, and reports figures. It judges none of them.

mod api;
mod hanging_sinks;
mod hung_disk;
mod idle_polls;
mod join;
mod lane_polls;
mod large_requests;
mod many_queues;
mod policy_change;
mod probe;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Plan;
use crate::figures::{comparison_headings, headings, rounded};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Case {
    /// Syncs hang, while senders give up and try again
    HungDisk,
    /// A change of `on_dead` on 500,000 keyed messages, beside a quiet queue
    PolicyChange,
    /// What 300 idle polls over two nodes cost the database
    IdlePolls,
    /// 50,000 queues: their memory, and a scrape
    ManyQueues,
    /// Sends and new queues beside 5,000 polls, and 5,000 workers that connect at once
    LanePolls,
    /// Requests of 16 MiB and of 1 MiB to the PostgreSQL store
    LargeRequests,
    /// A healthy sink beside 1,500 that hang
    HangingSinks,
    /// A node joins a cluster, and the owner of a long queue is killed
    Join,
}

/// What a case runs, and at what size.
#[derive(Clone, Copy)]
struct Setup<'a> {
    program: &'a Path,
    percent: u16,
}

impl Setup<'_> {
    /// How many there are in this run of something that a full run has `full` of.
    fn count(self, full: usize) -> usize {
        (full * usize::from(self.percent)).div_ceil(100)
    }
}

/// A row of a case's table.
struct Figure {
    name: String,
    /// `None` if what it times didn't happen while the case waited.
    value: Option<f64>,
}

impl Figure {
    fn new(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), value: Some(value) }
    }

    fn count(name: impl Into<String>, count: usize) -> Self {
        Self::new(name, count as f64)
    }

    fn seconds(name: impl Into<String>, length: impl Into<Option<Duration>>) -> Self {
        Self { name: name.into(), value: length.into().map(|length| length.as_secs_f64()) }
    }

    fn shown(&self) -> String {
        match self.value {
            None => "never".into(),
            Some(value) if value < 1000.0 && value.fract() == 0.0 => value.to_string(),
            Some(value) => rounded(value),
        }
    }
}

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
