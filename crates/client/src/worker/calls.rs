//! The requests that a worker makes. Each has a short time limit, so that a node which hangs is soon left for another.

use std::time::Duration;

use doggedly_wire::{
    ApiError, Claim, ClaimAcross, Extended, HeldLease, Report, Settled, Span, limits,
};

use crate::claim_reply::ClaimReply;
use crate::client::Client;
use crate::error::Error;
use crate::transport::ATTEMPT_TIMEOUT;

/// Where a worker's messages come from.
#[derive(Debug)]
pub(super) struct Source {
    pub(super) client: Client,
    /// Names and patterns.
    pub(super) queues: Vec<String>,
    pub(super) worker: Option<String>,
    pub(super) lanes: Option<Vec<String>>,
}

impl Source {
    /// The queue's name, if there is just one and no pattern.
    pub(super) fn only_queue(&self) -> Option<&str> {
        match &self.queues[..] {
            [name] if !name.contains('*') => Some(name),
            _ => None,
        }
    }

    pub(super) async fn claim(
        &self,
        max: usize,
        wait: Span,
        reports: &[Report],
    ) -> Result<ClaimReply, Error> {
        let max = Some(max.min(limits::ENTRIES) as u32);
        let settle = (!reports.is_empty()).then(|| reports.to_vec());
        let time_limit = ATTEMPT_TIMEOUT + wait.duration();
        let transport = self.client.transport();
        let Some(name) = self.only_queue() else {
            let mut claim = ClaimAcross::default();
            claim.queues.clone_from(&self.queues);
            claim.max = max;
            claim.wait = Some(wait);
            claim.worker.clone_from(&self.worker);
            claim.settle = settle;
            return transport.within(time_limit, self.client.claim(&claim)).await;
        };

        // A queue's own route takes lanes, and in a cluster it asks only the queue's owner.
        let mut claim = Claim::default();
        claim.max = max;
        claim.wait = Some(wait);
        claim.worker.clone_from(&self.worker);
        claim.lanes.clone_from(&self.lanes);
        claim.settle = settle;
        let queue = self.client.queue(name);
        let mut reply = transport.within(time_limit, queue.settle_and_claim(&claim)).await?;
        for delivery in &mut reply.messages {
            delivery.queue = Some(name.into());
        }
        Ok(reply)
    }

    pub(super) async fn settle(
        &self,
        reports: &[Report],
    ) -> Result<Vec<Result<Settled, ApiError>>, Error> {
        self.client.transport().within(ATTEMPT_TIMEOUT, self.client.settle(reports)).await
    }

    pub(super) async fn extend(
        &self,
        leases: &[HeldLease],
        time_limit: Duration,
    ) -> Result<Vec<Result<Extended, ApiError>>, Error> {
        let mut results = Vec::new();
        for chunk in leases.chunks(limits::ENTRIES) {
            let extending = self.client.extend(chunk, None);
            results.extend(self.client.transport().within(time_limit, extending).await?);
        }
        Ok(results)
    }
}
