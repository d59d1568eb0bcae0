//! What producers do, and what workers report.

use std::sync::Arc;

use doggedly_core::{Message, convert};
use doggedly_wire::limits::{check_label, check_lease};
use doggedly_wire::{
    self as wire, ApiError, Confirm, Confirmed, Entry, Extend, Extended, Outcome, Report,
    RequestNumber, Sent, Settled, Timestamp,
};

use super::routing::{QueueRef, Service};
use crate::calls::{ConfirmMessages, ExtendLeases, SendMessages, SettleMessages};
use crate::error::{Error, Result};
use crate::portable::Portable;

impl Service {
    /// The time on the clock by which messages are dated and scheduled.
    pub fn now(&self) -> Timestamp {
        self.0.host.registry.setup.clock.timestamp()
    }

    /// Whether a send creates its queue.
    pub fn creates_queues(&self) -> bool {
        self.0.auto_create
    }

    /// The most bytes that a message's body may have.
    pub fn max_body(&self) -> usize {
        self.0.max_body
    }

    /// Checks a message that was sent at `created_at`, and puts it in the scheduler's terms.
    pub fn accept(&self, message: wire::Message, created_at: Timestamp) -> Result<Message> {
        Ok(convert::accept(message, created_at, self.0.max_body)?)
    }
}

impl QueueRef {
    /// Has the request's reservation [make room](crate::Reservation::make_room_for) for so many messages, which slows their sender.
    pub async fn make_room_for(&mut self, messages: usize) -> Result<()> {
        match self.memory.as_mut().and_then(Arc::get_mut) {
            Some(memory) => memory.make_room_for(messages).await,
            None => Ok(()),
        }
    }

    /// Checks messages that are sent now. An entry that could not be read, or is refused here, keeps its place.
    pub fn accept_each(
        &self,
        messages: impl IntoIterator<Item = Result<wire::Message>>,
    ) -> Vec<Result<Portable, ApiError>> {
        let now = self.service.now();
        let accept =
            |message: Result<wire::Message>| Ok(Portable(self.service.accept(message?, now)?));
        messages.into_iter().map(accept).collect()
    }

    /// Sends what [`QueueRef::accept_each`] has given. Each message succeeds or fails by itself. With a `request` number, a
    /// repeat adds nothing and gets the same results.
    pub async fn send(
        &self,
        messages: Vec<Result<Portable, ApiError>>,
        request: Option<RequestNumber>,
    ) -> Result<Vec<Entry<Sent>>> {
        if let Some(request) = &request {
            check_label("request.sender", &request.sender).map_err(Error::invalid)?;
        }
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

    /// Reports how deliveries ended. An entry that could not be read keeps its place among the results.
    pub async fn settle(&self, mut reports: Vec<Result<Report>>) -> Result<Vec<Entry<Settled>>> {
        self.service.check_follow_ups(&mut reports).await;
        self.call(&mut SettleMessages(reports)).await
    }

    /// Extends leases.
    pub async fn extend(&self, extend: Extend) -> Result<Vec<Entry<Extended>>> {
        if let Some(lease) = extend.lease {
            check_lease(lease).map_err(Error::invalid)?;
        }
        if let Some(progress) =
            extend.progress.as_ref().filter(|progress| progress.len() != extend.receipts.len())
        {
            return Err(Error::invalid(format!(
                "progress: {} entries for {} receipts; give one for each, and null where there is no news",
                progress.len(),
                extend.receipts.len()
            )));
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
