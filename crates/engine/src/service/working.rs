//! What producers and workers do.

use std::sync::Arc;

use doggedly_core::{Message, convert};
use doggedly_wire::limits::{self, check_label, check_lease};
use doggedly_wire::{
    self as wire, ApiError, Claim, Confirm, Confirmed, Delivery, Entry, Extend, Extended, Outcome,
    Report, RequestNumber, Sent, Settled, Timestamp,
};
use tokio::time::{Instant, timeout_at};

use super::routing::{QueueRef, Service};
use crate::calls::{
    ClaimMessages, ConfirmMessages, ExtendLeases, SendMessages, SettleMessages, no_turn_to_wait,
};
use crate::error::{Error, Result};
use crate::portable::Portable;

/// A message is held as it was parsed, as a change, in the scheduler, and as its result.
const BYTES_BESIDE_BODY: usize = 1 << 10;

impl Service {
    /// The time on the clock by which messages are dated and scheduled.
    pub fn now(&self) -> Timestamp {
        self.0.host.registry.setup.clock.timestamp()
    }

    /// Whether a send creates its queue.
    pub fn creates_queues(&self) -> bool {
        self.0.auto_create
    }

    /// Checks a message that was sent at `created_at`, and puts it in the scheduler's terms.
    pub fn accept(&self, message: wire::Message, created_at: Timestamp) -> Result<Message> {
        Ok(convert::accept(message, created_at, self.0.max_body)?)
    }
}

impl QueueRef {
    /// Reserves what so many messages take beside their bodies, which for small ones is many times their length.
    /// Call it before they are parsed. It waits for room, which slows their sender.
    pub async fn make_room_for(&mut self, messages: usize) -> Result<()> {
        match self.memory.as_mut().and_then(Arc::get_mut) {
            // What every request counts as covers one.
            Some(memory) if messages > 1 => memory.grow(messages * BYTES_BESIDE_BODY).await,
            _ => Ok(()),
        }
    }

    /// Sends messages, each of which succeeds or fails by itself. An entry that could not be read keeps its place
    /// among the results. With a `request` number, a repeat adds nothing and gets the same results.
    pub async fn send(
        &self,
        messages: Vec<Result<wire::Message>>,
        request: Option<RequestNumber>,
    ) -> Result<Vec<Entry<Sent>>> {
        if let Some(request) = &request {
            check_label("request.sender", &request.sender).map_err(Error::invalid)?;
        }
        let now = self.service.now();
        let accept =
            |message: Result<wire::Message>| Ok(Portable(self.service.accept(message?, now)?));
        let messages: Vec<Result<Portable, ApiError>> = messages.into_iter().map(accept).collect();

        let auto_create = self.service.creates_queues();
        let creates_queue = auto_create && messages.iter().any(Result::is_ok);
        let mut send = SendMessages { messages, request, creates_queue };
        match self.call(&mut send).await {
            // No entry is valid, so no queue was made for them.
            Err(Error::NoSuchQueue(_)) if auto_create && !creates_queue => Ok(send
                .messages
                .into_iter()
                .filter_map(Result::err)
                .map(|error| Err(error).into())
                .collect()),
            result => result,
        }
    }

    /// Leases the messages that go next. It waits as long as the claim says for the first, and for its queue to be
    /// created, and goes on waiting through a change of owner.
    pub async fn claim(&self, claim: Claim) -> Result<Vec<Delivery>> {
        check_claim(&claim)?;
        let wait = claim.wait.unwrap_or_default().duration();
        let mut call = ClaimMessages { claim, has_turn: true };
        if wait.is_zero() {
            return self.claim_until(&mut call, Instant::now()).await;
        }
        match self.shared().host.waiting_claims.try_acquire() {
            Ok(_turn) => self.claim_until(&mut call, Instant::now() + wait).await,
            Err(_) => match self.claim_until(&mut call, Instant::now()).await? {
                none if none.is_empty() => Err(no_turn_to_wait()),
                messages => Ok(messages),
            },
        }
    }

    async fn claim_until(
        &self,
        call: &mut ClaimMessages,
        deadline: Instant,
    ) -> Result<Vec<Delivery>> {
        let shared = self.shared();
        loop {
            call.claim.wait = Some(deadline.saturating_duration_since(Instant::now()).into());
            match self.call(call).await {
                Ok(deliveries) if deliveries.should_ask_again && !self.is_closing() => {}
                Ok(deliveries) => return Ok(deliveries.messages),
                Err(Error::NoSuchQueue(_)) if shared.auto_create => {
                    if deadline <= Instant::now() {
                        return Ok(Vec::new());
                    }
                    let stopping = &shared.host.registry.setup.shutdown.stopping;
                    let created = stopping
                        .run_until_cancelled(shared.placement.wait_for_creation(&self.name));
                    if !matches!(timeout_at(deadline, created).await, Ok(Some(()))) {
                        return Ok(Vec::new());
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Reports how deliveries ended. An entry that could not be read keeps its place among the results.
    pub async fn settle(&self, reports: Vec<Result<Report>>) -> Result<Vec<Entry<Settled>>> {
        self.call(&mut SettleMessages(reports)).await
    }

    /// Extends leases.
    pub async fn extend(&self, extend: Extend) -> Result<Vec<Entry<Extended>>> {
        if let Some(lease) = extend.lease {
            check_lease(lease).map_err(Error::invalid)?;
        }
        self.call(&mut ExtendLeases(extend)).await
    }

    /// Says what became of messages, without a receipt.
    pub async fn confirm(&self, confirm: Confirm) -> Result<Vec<Entry<Confirmed>>> {
        if confirm.ids.is_some() == confirm.dedup_keys.is_some() {
            return Err(Error::invalid("give either ids or dedup_keys"));
        }
        match confirm.outcome {
            None | Some(Outcome::Done | Outcome::Failed | Outcome::Rejected) => {
                self.call(&mut ConfirmMessages(confirm)).await
            }
            Some(outcome) => Err(Error::invalid(format!(
                "outcome: a confirmation is done, failed or rejected, not {outcome}"
            ))),
        }
    }
}

fn check_claim(claim: &Claim) -> Result<()> {
    if let Some(wait) = claim.wait.filter(|wait| wait.duration() > limits::WAIT) {
        return Err(Error::invalid(format!(
            "wait: {wait} is longer than the limit of {}s",
            limits::WAIT.as_secs()
        )));
    }
    if let Some(lease) = claim.lease {
        check_lease(lease).map_err(Error::invalid)?;
    }
    if let Some(worker) = &claim.worker {
        check_label("worker", worker).map_err(Error::invalid)?;
    }
    for lane in claim.lanes.iter().flatten() {
        check_label("lanes", lane).map_err(Error::invalid)?;
    }
    if claim.lanes.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::invalid("lanes: name at least one, or leave it out for all"));
    }
    if let Some(max) = claim.max {
        limits::check_count("max", max).map_err(Error::invalid)?;
    }
    Ok(())
}
