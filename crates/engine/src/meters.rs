//! What is counted as it happens. No label holds a lane, a key or a tag.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use doggedly_core::Event;
use doggedly_wire::{DeadReason, Outcome};
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

/// Which queues have series of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueLabels {
    /// None, and no series has the label `queue`.
    None,
    /// The first so many that are loaded. The others share one label.
    UpTo(usize),
}

/// The counters of one queue, or of all that have none of their own.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub(crate) enqueued: AtomicU64,
    pub(crate) replaced: AtomicU64,
    pub(crate) ticks: AtomicU64,
    pub(crate) ticks_overlapped: AtomicU64,
    pub(crate) merged: AtomicU64,
    pub(crate) unrouted: AtomicU64,
    pub(crate) outcomes: [AtomicU64; Outcome::ALL.len()],
    pub(crate) dead: [AtomicU64; DeadReason::ALL.len()],
}

#[derive(Debug)]
pub(crate) struct Meters {
    pub(crate) labels: QueueLabels,
    /// They outlast a reload of their queue.
    named: Mutex<BTreeMap<Arc<str>, Arc<Counters>>>,
    pub(crate) others: Arc<Counters>,
    pub(crate) commit_seconds: Histogram,
    pub(crate) due_to_done_seconds: Histogram,
    pub(crate) reloads_for_store: AtomicU64,
    pub(crate) reloads_for_panic: AtomicU64,
}

impl Meters {
    pub(crate) fn new(labels: QueueLabels) -> Self {
        Self {
            labels,
            named: Mutex::default(),
            others: Arc::default(),
            commit_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 16)),
            due_to_done_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 16)),
            reloads_for_store: AtomicU64::new(0),
            reloads_for_panic: AtomicU64::new(0),
        }
    }

    /// The counters of a queue that is being loaded.
    pub(crate) fn counters(&self, queue: &Arc<str>) -> Arc<Counters> {
        let mut named = self.named.lock();
        let has_room = matches!(self.labels, QueueLabels::UpTo(most) if named.len() < most);
        if has_room || named.contains_key(queue) {
            named.entry(queue.clone()).or_default().clone()
        } else {
            self.others.clone()
        }
    }

    /// Drops the series of a queue that this server no longer has.
    pub(crate) fn forget(&self, queue: &str) {
        self.named.lock().remove(queue);
    }

    pub(crate) fn named(&self) -> BTreeMap<Arc<str>, Arc<Counters>> {
        self.named.lock().clone()
    }

    pub(crate) fn count(&self, counters: &Counters, events: &[Event]) {
        for event in events {
            let counter = match *event {
                Event::Sent => &counters.enqueued,
                Event::Replaced => &counters.replaced,
                Event::Tick => &counters.ticks,
                Event::TickOverlapped => &counters.ticks_overlapped,
                Event::Merged => &counters.merged,
                Event::Unrouted => &counters.unrouted,
                Event::Outcome(outcome) => &counters.outcomes[outcome.index()],
                Event::Died(reason) => &counters.dead[reason.index()],
                Event::Done(after) => {
                    self.due_to_done_seconds.observe(after.duration().as_secs_f64());
                    continue;
                }
            };
            counter.fetch_add(1, Relaxed);
        }
    }
}
