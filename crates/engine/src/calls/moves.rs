//! The steps by which messages enter a queue from another, and are looked at or erased on their way.

use std::collections::BTreeSet;

use doggedly_core::{Arriving, Received, Selector, Seq};
use doggedly_store::WriteKind;
use doggedly_wire::{Hold, Link, Selection};
use serde::{Deserialize, Serialize};

use crate::call::{Call, LocalQueue};
use crate::error::Result;
use crate::portable::Portable;
use crate::queue::{QueueState, Receive, SentTransfer};

/// How many links are described at most.
pub(crate) const LISTED_LINKS: usize = 100;

impl Call for Receive {
    type Output = Received;
    const NAME: &str = "receive";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Growth);
    const IS_MOVE: bool = true;

    fn creates_queue(&self) -> bool {
        true
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Received> {
        queue.run_with(self, receive).await
    }
}

fn receive(call: Receive, queue: &mut QueueState) -> Result<Received> {
    queue.setup.admit(WriteKind::Growth)?;
    let arriving = |SentTransfer { number, message: Portable(mut message), is_overdue }| {
        message.metadata.id = number;
        Arriving { message, is_overdue }
    };
    Ok(queue.scheduler.receive(&call.source, call.transfers.into_iter().map(arriving).collect()))
}

/// The queues with which one exchanges messages, or once did.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindNeighbours;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Neighbours {
    pub(crate) sources: Vec<String>,
    pub(crate) subscribers: Vec<String>,
}

impl Call for FindNeighbours {
    type Output = Neighbours;
    const NAME: &str = "neighbours";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Neighbours> {
        queue
            .run(|queue| {
                let scheduler = &queue.scheduler;
                Ok(Neighbours {
                    sources: scheduler.sources().map(|(name, _)| name.into()).collect(),
                    subscribers: scheduler.subscribers(None).map(|(name, _)| name.into()).collect(),
                })
            })
            .await
    }
}

/// The links on which most waits, or only the one to this queue.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListLinks(pub(crate) Option<String>);

impl Call for ListLinks {
    type Output = Vec<Link>;
    const NAME: &str = "links";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Vec<Link>> {
        let destination = self.0.clone();
        queue
            .run(move |queue| Ok(queue.scheduler.links(destination.as_deref(), LISTED_LINKS)))
            .await
    }
}

/// Sets a hold whose name and length are within their limits.
#[derive(Serialize, Deserialize)]
pub(crate) struct SetHold(pub(crate) Hold);

impl Call for SetHold {
    type Output = ();
    const NAME: &str = "hold";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        let Hold { export, during, length } = self.0.clone();
        queue.run(move |queue| Ok(queue.scheduler.hold(during, export, length))).await
    }
}

/// Which of a queue's transfers an erase is for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum TransferSelection {
    /// Those that match, and the copies of this queue's messages that do.
    All,
    /// The copies of this topic's messages that match.
    CopiesOf(String),
    /// Those that match and are bound for this queue. Other queues still get them.
    BoundFor(String),
}

/// Erases a bounded number of transfers from `start` on. It ends only when no shipment has them any more.
#[derive(Serialize, Deserialize)]
pub(crate) struct EraseTransfers {
    pub(crate) selection: Selection,
    pub(crate) reach: TransferSelection,
    pub(crate) start: Seq,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ErasedTransfers {
    pub(crate) count: u64,
    /// Where to go on, unless that was all.
    pub(crate) next: Option<Seq>,
}

impl Call for EraseTransfers {
    type Output = ErasedTransfers;
    const NAME: &str = "erase-transfers";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<ErasedTransfers> {
        let own = || Selector::new(&self.selection);
        let descendants = |topic| Selector::descendants(topic, &self.selection);
        let (selectors, destination) = match &self.reach {
            TransferSelection::All => (vec![own(), descendants(&queue.handle.name)], None),
            TransferSelection::CopiesOf(topic) => (vec![descendants(topic)], None),
            TransferSelection::BoundFor(destination) => (vec![own()], Some(destination.clone())),
        };
        let start = self.start;
        let is_dry_run = self.selection.dry_run == Some(true);

        let step = queue.run(move |queue| {
            let destination = destination.as_deref();
            let limit = queue.setup.step_size();
            let selected = queue.scheduler.select_transfers(&selectors, destination, start, limit);
            let erased = ErasedTransfers { count: selected.seqs.len() as u64, next: selected.next };
            if is_dry_run || selected.seqs.is_empty() {
                return Ok((erased, Vec::new()));
            }
            queue.setup.admit(WriteKind::Release)?;
            let affected = match destination {
                Some(name) => BTreeSet::from([name.into()]),
                None => queue.scheduler.destinations_of(&selected.seqs),
            };
            queue.scheduler.erase_transfers(destination, &selected.seqs);
            Ok((
                erased,
                affected.iter().filter_map(|name| queue.end_of_shipment_to(name)).collect(),
            ))
        });
        let (erased, shipments) = step.await?;
        for shipment in shipments {
            shipment.cancelled().await;
        }
        Ok(erased)
    }
}
