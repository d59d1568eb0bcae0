//! What a queue's task does to move messages to other queues.

use std::ops::Range;

use doggedly_core::{DeadLetter, Seq};
use doggedly_store::{Found, WriteKind};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::fan_out::WORKER;
use super::leases::check;
use super::state::QueueState;

impl QueueState {
    /// Copies as many of a topic's messages as have been read and the next commit has room for.
    pub(super) fn route(&mut self) {
        self.fan_out.retry_at = None;
        if !self.fan_out.has_read() {
            return;
        }
        // The disk may have filled, or the policy changed, since they were leased.
        let may_route = self.policy.is_topic && self.setup.admit(WriteKind::Growth).is_ok();
        while self.has_room()
            && let Some(outgoing) = self.fan_out.take_next()
        {
            if may_route {
                self.scheduler.route(outgoing.granted.receipt, outgoing.message);
            } else {
                self.take_back(vec![outgoing.granted.receipt]);
            }
        }
    }

    /// Begins a topic's next batch, the next batch of dead letters, and as many shipments as may go. Each goes on once all changes up to now are stored.
    pub(super) fn begin_moves(&mut self) {
        // Nobody else holds a topic's leases, so after a crash there is no need to wait for their end.
        if self.policy.is_topic && !std::mem::replace(&mut self.fan_out.has_recovered, true) {
            self.take_back(self.scheduler.receipts_of(WORKER));
        }
        if self.policy.is_topic && self.fan_out.begin(&mut self.scheduler, &self.setup) {
            self.waiting.has_batch_to_route = true;
        }
        if self.dead_letters.begin(&self.scheduler, &self.setup) {
            self.waiting.has_dead_letters = true;
        }
        while let Some(shipment) = self.shipments.begin_next(&mut self.scheduler) {
            self.waiting.shipments.push(shipment);
        }
    }

    pub(super) fn move_dead_letters(&mut self, read: Vec<(DeadLetter, Found)>) {
        // The disk may have filled since they were chosen.
        if self.setup.admit(WriteKind::Growth).is_err() {
            return;
        }
        for (letter, found) in read {
            match check(letter.id, found) {
                Ok(Some(message)) => self.scheduler.move_dead_letter(message),
                Ok(None) => {}
                Err(damage) => drop(self.end_as_damaged(&damage)),
            }
        }
    }

    /// A channel that is closed once these transfers have arrived or met an obstacle, unless that is so already.
    pub(crate) fn arrival_of(&mut self, seqs: Range<Seq>) -> Option<oneshot::Receiver<()>> {
        self.shipments.watch(seqs, &self.scheduler)
    }

    /// What is set when the shipment that is under way to this queue has ended, if there is one.
    pub(crate) fn end_of_shipment_to(&self, destination: &str) -> Option<CancellationToken> {
        self.shipments.end_of(destination)
    }
}
