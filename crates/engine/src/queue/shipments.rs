//! Takes a queue's transfers to their destinations. The scheduler says what goes when; this reads and carries it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use doggedly_core::{Queue, Received, Seq, Shipment};
use doggedly_store::{Found, QueueStore};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::other_queues::{Receive, SentTransfer};
use super::pushes::unless_panicked;
use super::setup::QueueSetup;
use crate::error::{Error, Result};
use crate::portable::Portable;

/// So many shipments of one queue are under way at once, leaving out the slow ones. While links wait for their turn,
/// their next shipments grow.
const PROMPT_SHIPMENTS: usize = 128;
/// A shipment that takes longer than this no longer counts, so a destination that hangs holds up no other.
const SLOW_AFTER: Duration = Duration::from_millis(250);
/// No shipment begins while those under way, slow or not, have so much.
const BYTES_UNDER_WAY: usize = 256 << 20;

#[derive(Default)]
pub(super) struct Shipments {
    /// By destination.
    under_way: HashMap<Arc<str>, UnderWay>,
    /// Those that are not yet slow, by when they began.
    prompt: BTreeSet<(Instant, Arc<str>)>,
    bytes: usize,
    running: JoinSet<EndedShipment>,
    watchers: Vec<Watcher>,
    pub(super) retry_at: Option<Instant>,
}

struct UnderWay {
    began: Instant,
    ended: CancellationToken,
    /// Sets `ended` also if the queue's task ends first.
    _guard: DropGuard,
}

/// What became of a shipment.
pub(super) struct EndedShipment {
    shipment: Shipment,
    answer: Result<Received>,
}

/// Someone who waits for these transfers to arrive, or to meet an obstacle. The channel is closed then.
struct Watcher {
    seqs: Range<Seq>,
    channel: oneshot::Sender<()>,
}

impl Shipments {
    /// Begins one more shipment, if one may go. It leaves by [`Shipments::start`].
    pub(super) fn begin_next(&mut self, scheduler: &mut Queue) -> Option<Shipment> {
        self.retry_at = None;
        if !scheduler.has_shipment() || self.bytes >= BYTES_UNDER_WAY {
            return None;
        }
        let now = Instant::now();
        if self.prompt.len() >= PROMPT_SHIPMENTS {
            let slow_at = self.prompt.first().map(|(began, _)| *began + SLOW_AFTER)?;
            if now < slow_at {
                self.retry_at = Some(slow_at);
                return None;
            }
            self.prompt.pop_first();
        }
        let shipment = scheduler.begin_shipment()?;
        let ended = CancellationToken::new();
        let under_way = UnderWay { began: now, _guard: ended.clone().drop_guard(), ended };
        self.under_way.insert(shipment.destination.clone(), under_way);
        self.prompt.insert((now, shipment.destination.clone()));
        self.bytes += shipment.bytes;
        Some(shipment)
    }

    /// Sends shipments whose transfers are stored.
    pub(super) fn start(
        &mut self,
        shipments: Vec<Shipment>,
        source: &Arc<str>,
        store: &Arc<dyn QueueStore>,
        setup: &Arc<QueueSetup>,
    ) {
        for shipment in shipments {
            let source = source.clone();
            let store = store.clone();
            let setup = setup.clone();
            self.running.spawn(async move {
                let answer = ship(&shipment, source, &*store, &setup).await;
                EndedShipment { shipment, answer }
            });
        }
    }

    /// Waits for a shipment to end. Never returns if none is under way.
    pub(super) async fn next_ended(&mut self) -> EndedShipment {
        match self.running.join_next().await {
            Some(ended) => unless_panicked(ended),
            None => std::future::pending().await,
        }
    }

    /// Tells the scheduler of this shipment, and of all others that have ended by now.
    pub(super) fn end(&mut self, first: EndedShipment, scheduler: &mut Queue) {
        let mut next = Some(first);
        while let Some(EndedShipment { shipment, answer }) = next {
            let name = &shipment.destination;
            let under_way = self.under_way.remove(name).expect("each shipment ends once");
            self.prompt.remove(&(under_way.began, name.clone()));
            self.bytes -= shipment.bytes;
            scheduler.end_shipment(&shipment, answer.map_err(|error| error.to_string()));
            next = self.running.try_join_next().map(unless_panicked);
        }
        self.watchers.retain(|watcher| {
            !watcher.channel.is_closed() && scheduler.is_moving(watcher.seqs.clone())
        });
    }

    /// A channel that is closed once none of these transfers is still moving, or `None` if that is so already.
    pub(super) fn watch(
        &mut self,
        seqs: Range<Seq>,
        scheduler: &Queue,
    ) -> Option<oneshot::Receiver<()>> {
        if !scheduler.is_moving(seqs.clone()) {
            return None;
        }
        let (channel, closed) = oneshot::channel();
        self.watchers.push(Watcher { seqs, channel });
        Some(closed)
    }

    /// What is set when the shipment that is under way to this queue has ended, if there is one.
    pub(super) fn end_of(&self, destination: &str) -> Option<CancellationToken> {
        Some(self.under_way.get(destination)?.ended.clone())
    }
}

async fn ship(
    shipment: &Shipment,
    source: Arc<str>,
    store: &dyn QueueStore,
    setup: &QueueSetup,
) -> Result<Received> {
    let found =
        store.messages(shipment.transfers.iter().map(|shipped| shipped.seq).collect()).await?;
    let mut call = Receive { source, transfers: Vec::with_capacity(found.len()) };
    // For each transfer of the call, its place in the shipment.
    let mut places = Vec::with_capacity(found.len());
    for (place, (shipped, found)) in shipment.transfers.iter().zip(found).enumerate() {
        match found {
            Found::Sound(message) => {
                let number = message.metadata.id;
                let message = Portable(message);
                call.transfers.push(SentTransfer {
                    number,
                    message,
                    is_overdue: shipped.is_overdue,
                });
                places.push(place);
            }
            Found::Deleted => {} // It was erased meanwhile.
            Found::Damaged(cause) => tracing::error!(
                queue = &*call.source,
                "a message on its way to queue {:?} can't be read, and is lost: {cause}",
                shipment.destination
            ),
        }
    }
    let other_queues =
        setup.other_queues().ok_or_else(|| Error::unavailable("the server is shutting down"))?;
    let received = other_queues.ship_to(&shipment.destination, call).await?;
    // The source is through with all that is before the first transfer that was not taken.
    let count = places.get(received.count).copied().unwrap_or(shipment.transfers.len());
    Ok(Received { count, ..received })
}
