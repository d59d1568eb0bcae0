//! Reads a queue's dead letters from the store, one batch at a time, and has the scheduler move them to its `dead_queue`.

use std::sync::Arc;

use doggedly_core::{DeadLetter, Queue};
use doggedly_store::{Found, QueueStore, WriteKind};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::leases::find_messages;
use super::pushes::{STORE_RETRY, unless_panicked};
use super::setup::QueueSetup;
use crate::error::Result;

const BATCH_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct DeadLetters {
    batch: Vec<DeadLetter>,
    reading: Option<AbortOnDropHandle<Result<Vec<Found>>>>,
    pub(super) retry_at: Option<Instant>,
}

impl DeadLetters {
    /// Chooses the next batch, if one may go. Returns whether it has.
    pub(super) fn begin(&mut self, scheduler: &Queue, setup: &QueueSetup) -> bool {
        self.retry_at.take_if(|at| *at <= Instant::now());
        if !scheduler.has_dead_letters() || !self.batch.is_empty() || self.retry_at.is_some() {
            return false;
        }
        if setup.admit(WriteKind::Growth).is_err() {
            self.retry_at = Some(Instant::now() + STORE_RETRY);
            return false;
        }
        self.batch = scheduler.dead_letters(BATCH_BYTES);
        true
    }

    /// Reads the batch, once all changes from before its choice are stored.
    pub(super) fn start(&mut self, queue: &Arc<str>, store: &Arc<dyn QueueStore>) {
        let queue = queue.clone();
        let store = store.clone();
        let seqs = self.batch.iter().map(|letter| letter.seq).collect();
        let read = async move { find_messages(&queue, &*store, seqs).await };
        self.reading = Some(AbortOnDropHandle::new(tokio::spawn(read)));
    }

    /// Waits for the batch to be read. Never returns if none is being read. If the store can't be read, that is tried again later.
    pub(super) async fn next_read(&mut self) -> Vec<(DeadLetter, Found)> {
        let Some(reading) = &mut self.reading else { return std::future::pending().await };
        let found = unless_panicked(reading.await);
        self.reading = None;
        if found.is_err() {
            self.retry_at = Some(Instant::now() + STORE_RETRY);
        }
        std::mem::take(&mut self.batch).into_iter().zip(found.unwrap_or_default()).collect()
    }
}
