//! What can be measured. Each suite starts its own servers, and prints its own tables.

mod brokers;
mod clients;
mod codecs;
mod customers;
mod edges;
mod kept_rows;
mod latency;
mod memory;
mod other_loads;
mod outbox;
mod outbox_queues;
mod peers;
mod round_trips;
mod scale;
mod scheduler;
mod sink;
mod snapshot;
mod soak;
mod sqs;
mod topics;

use std::path::Path;

use anyhow::Result;

use crate::plan::{Plan, Suite};

impl Suite {
    pub(crate) async fn run(self, plan: &Plan) -> Result<()> {
        match self {
            Self::Peers => peers::run(plan).await,
            Self::OtherLoads => other_loads::run(plan).await,
            Self::RoundTrips => round_trips::run(plan).await,
            Self::Clients => clients::run(plan).await,
            Self::Topics => topics::run(plan).await,
            Self::Customers => customers::run(plan).await,
            Self::Memory => memory::run(plan).await,
            Self::Snapshot => snapshot::run(plan).await,
            Self::Scale => scale::run(plan).await,
            Self::Sink => sink::run(plan).await,
            Self::Brokers => brokers::run(plan).await,
            Self::Sqs => sqs::run(plan).await,
            Self::Latency => latency::run(plan).await,
            Self::Codecs => codecs::run(plan).await,
            Self::Scheduler => Ok(scheduler::run(plan)),
            Self::Outbox => outbox::run(plan).await,
            Self::OutboxQueues => outbox_queues::run(plan).await,
            Self::KeptRows => kept_rows::run(plan).await,
            Self::Soak => soak::run(plan).await,
            Self::Edges => edges::run(plan).await,
        }
    }

    pub(crate) fn can_compare(self) -> bool {
        matches!(self, Self::Peers | Self::Sink | Self::Codecs | Self::Outbox | Self::Edges)
    }

    /// Measures Doggedly's figures of this suite with two binaries in turns.
    pub(crate) async fn compare(self, plan: &Plan, other: &Path) -> Result<()> {
        match self {
            Self::Peers => peers::compare(plan, other).await,
            Self::Sink => sink::compare(plan, other).await,
            Self::Codecs => codecs::compare(plan, other).await,
            Self::Outbox => outbox::compare(plan, other).await,
            Self::Edges => edges::compare(plan, other).await,
            _ => unreachable!("{self:?} can't compare"),
        }
    }
}
