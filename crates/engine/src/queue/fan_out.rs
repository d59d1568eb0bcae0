//! Drives a topic: leases its messages, reads them, and has the scheduler copy each to its subscribers.
//!
//! One batch is under way at a time, so that copies keep the order of their originals. The next batch's leases share a
//! commit with the last one's transfers.

use std::collections::VecDeque;
use std::sync::Arc;

use doggedly_core::{Claim, Granted, Queue, Receipt};
use doggedly_sinks::Outgoing;
use doggedly_store::{QueueStore, WriteKind};
use doggedly_wire::{Span, limits};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::leases::{Damage, Read, read_leased};
use super::pushes::{STORE_RETRY, unless_panicked};
use super::setup::QueueSetup;

const BATCH_BYTES: usize = 4 << 20;
const LEASE: Span = Span::from_secs(60);
/// The name under which a topic leases its own messages.
pub(super) const WORKER: &str = "topic";

#[derive(Default)]
pub(super) struct FanOut {
    /// Whether the leases from before this load of the queue have been ended.
    pub(super) has_recovered: bool,
    /// The leases of the batch, until its messages have been read.
    leases: Vec<Granted>,
    reading: JoinSet<Read>,
    /// The messages that have been read, and wait for room in a commit.
    read: VecDeque<Outgoing>,
    pub(super) retry_at: Option<Instant>,
}

/// The messages of a batch that could not be read.
pub(super) struct Unread {
    pub(super) receipts: Vec<Receipt>,
    pub(super) damaged: Vec<Damage>,
}

impl FanOut {
    pub(super) fn is_under_way(&self) -> bool {
        !self.leases.is_empty() || !self.read.is_empty()
    }

    /// Leases the next batch, if one may go. Returns whether it has.
    pub(super) fn begin(&mut self, scheduler: &mut Queue, setup: &QueueSetup) -> bool {
        if self.is_under_way() || !scheduler.may_grant() || scheduler.is_held_for_import() {
            return false;
        }
        if setup.admit(WriteKind::Growth).is_err() {
            self.retry_at = Some(Instant::now() + STORE_RETRY);
            return false;
        }
        let claim = Claim {
            max: limits::ENTRIES,
            max_bytes: BATCH_BYTES,
            lease: Some(LEASE),
            worker: Some(WORKER.into()),
            lanes: None,
        };
        self.leases = scheduler.claim(&claim).expect("a topic has no pool");
        !self.leases.is_empty()
    }

    /// Reads the batch, once it is stored. If the store can't be read, none of its messages is.
    pub(super) fn start(&mut self, topic: &Arc<str>, store: &Arc<dyn QueueStore>) {
        let topic = topic.clone();
        let store = store.clone();
        let leases = self.leases.clone();
        self.reading
            .spawn(async move { read_leased(&topic, &*store, &leases).await.unwrap_or_default() });
    }

    /// Waits for the batch to be read. Never returns if none is being read.
    pub(super) async fn next_read(&mut self) -> Unread {
        let Some(ended) = self.reading.join_next().await else {
            return std::future::pending().await;
        };
        let Read { sound, damaged } = unless_panicked(ended);
        let mut read = sound.iter().peekable();
        let mut receipts = Vec::new();
        for granted in self.leases.drain(..) {
            if read.next_if(|outgoing| outgoing.granted == granted).is_none() {
                receipts.push(granted.receipt);
            }
        }
        self.read = sound.into();
        Unread { receipts, damaged }
    }

    pub(super) fn has_read(&self) -> bool {
        !self.read.is_empty()
    }

    pub(super) fn take_next(&mut self) -> Option<Outgoing> {
        self.read.pop_front()
    }
}
