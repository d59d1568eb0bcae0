//! The calls that are about one queue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use doggedly_wire::limits::{self, check_queue_name};
use doggedly_wire::{
    Affected, ApiError, Claim, Code, Confirm, Confirmed, Delivery, ExportPage, Extend, Extended,
    Import, LanePage, Message, NewSecret, Page, QueueInfo, RawJson, Record, RecordPage, Report,
    RequestNumber, Rotation, Selection, Sent, Settled, Span,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::claim_reply::ClaimReply;
use crate::error::Error;
use crate::sender::Sender;
use crate::transport::{REQUEST_TIMEOUT, Transport, query, with_json};

/// One queue of a server. A call on a batch gives a result for each entry, in the entries' order.
#[derive(Clone, Debug)]
pub struct Queue {
    pub(crate) transport: Transport,
    pub(crate) sender: Arc<Sender>,
    name: String,
}

#[derive(Serialize)]
struct SendRequest<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<&'a RequestNumber>,
    messages: &'a [Message],
}

#[derive(Serialize)]
pub(crate) struct SettleRequest<'a> {
    pub(crate) results: &'a [Report],
}

impl Queue {
    pub(crate) fn new(transport: Transport, sender: Arc<Sender>, name: &str) -> Self {
        Self { transport, sender, name: name.into() }
    }

    /// The queue's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The queue's settings and figures.
    pub async fn info(&self) -> Result<QueueInfo, Error> {
        self.get("").await
    }

    /// Replaces the queue's policy, and creates the queue if need be.
    pub async fn set_policy(&self, policy: &Value) -> Result<QueueInfo, Error> {
        self.call(Method::PUT, "", policy, Some(REQUEST_TIMEOUT)).await
    }

    /// Changes the queue's policy by a JSON merge patch, and creates the queue if need be.
    pub async fn patch_policy(&self, patch: &Value) -> Result<QueueInfo, Error> {
        self.call(Method::PATCH, "", patch, Some(REQUEST_TIMEOUT)).await
    }

    /// Gives the queue's HTTP sink a new secret to sign with, and returns that. The old ones go on signing for `overlap`.
    pub async fn rotate_secret(&self, overlap: Duration) -> Result<String, Error> {
        let mut rotation = Rotation::default();
        rotation.overlap = Some(overlap.into());
        let reply: NewSecret =
            self.call(Method::POST, "/rotate-secret", &rotation, Some(REQUEST_TIMEOUT)).await?;
        Ok(reply.secret)
    }

    /// Deletes the queue with all of its messages.
    pub async fn delete(&self) -> Result<(), Error> {
        // It takes as long as its messages do, so it has no timeout.
        let _: IgnoredAny = self.transport.send(self.request(Method::DELETE, "")?).await?;
        Ok(())
    }

    /// Stops the queue from handing messages out.
    pub async fn pause(&self) -> Result<(), Error> {
        self.call_without_body(Method::POST, "/pause").await
    }

    /// Lets the queue hand messages out again.
    pub async fn resume(&self) -> Result<(), Error> {
        self.call_without_body(Method::POST, "/resume").await
    }

    /// A page of the queue's lanes, largest backlog first.
    pub async fn lanes(&self, page: &Page) -> Result<LanePage, Error> {
        self.get(&format!("/lanes?{}", query(page))).await
    }

    /// Sends up to 1,000 messages. Those with a result are on stable storage.
    pub async fn send(&self, messages: &[Message]) -> Result<Vec<Result<Sent, ApiError>>, Error> {
        self.batch("/messages", &SendRequest { request: None, messages }, messages.len()).await
    }

    /// Sends as [`Queue::send`] does. A repeat of the sender's last request adds nothing, and gets the same
    /// results. A call with no messages has the queue drop the results that it keeps for such a repeat.
    pub async fn send_once(
        &self,
        request: &RequestNumber,
        messages: &[Message],
    ) -> Result<Vec<Result<Sent, ApiError>>, Error> {
        self.batch("/messages", &SendRequest { request: Some(request), messages }, messages.len())
            .await
    }

    /// Sends one message. Sends that are made at the same time share a request, and each gets its own result.
    ///
    /// Once the client has reached a server, a send is repeated for up to 30 s through a restart or a failover, and is never doubled by that.
    pub async fn send_one(&self, message: Message) -> Result<Sent, Error> {
        self.check_name()?;
        self.sender.send(&self.name, &message).await
    }

    /// Leases messages. Each must be settled or extended before its lease ends.
    pub async fn claim(&self, claim: &Claim) -> Result<Vec<Delivery>, Error> {
        Ok(self.settle_and_claim(claim).await?.messages)
    }

    /// Applies the claim's `settle`, and leases messages, in one request and one commit.
    pub async fn settle_and_claim(&self, claim: &Claim) -> Result<ClaimReply, Error> {
        let request = with_json(self.request(Method::POST, "/claim")?, claim);
        ClaimReply::to(&self.transport, request, claim.wait, claim.settle.as_deref()).await
    }

    /// Reports how deliveries ended. Repeating a call is harmless.
    pub async fn settle(
        &self,
        results: &[Report],
    ) -> Result<Vec<Result<Settled, ApiError>>, Error> {
        self.batch("/settle", &SettleRequest { results }, results.len()).await
    }

    /// Makes leases end `lease` from now, or by default the queue's own `lease` from now.
    pub async fn extend(
        &self,
        receipts: &[&str],
        lease: Option<Duration>,
    ) -> Result<Vec<Result<Extended, ApiError>>, Error> {
        let mut extend = Extend::default();
        extend.receipts.extend(receipts.iter().map(ToString::to_string));
        extend.lease = lease.map(Into::into);
        self.batch("/extend", &extend, receipts.len()).await
    }

    /// Says how far the work on a delivery has come, and extends its lease. The record shows that, and the message's
    /// next delivery carries it.
    pub async fn report_progress(
        &self,
        receipt: &str,
        progress: RawJson,
    ) -> Result<Extended, Error> {
        let mut extend = Extend::default();
        extend.receipts = vec![receipt.into()];
        extend.progress = Some(vec![Some(progress)]);
        Ok(self.batch("/extend", &extend, 1).await?.remove(0)?)
    }

    /// Says what became of messages, without a receipt.
    pub async fn confirm(
        &self,
        confirm: &Confirm,
    ) -> Result<Vec<Result<Confirmed, ApiError>>, Error> {
        let ids = confirm.ids.as_ref().map_or(0, Vec::len);
        let dedup_keys = confirm.dedup_keys.as_ref().map_or(0, Vec::len);
        self.batch("/confirm", confirm, ids + dedup_keys).await
    }

    /// A page of the selected messages, in the order sent.
    pub async fn list(&self, selection: &Selection, page: &Page) -> Result<RecordPage, Error> {
        check_listable(selection)?;
        self.get(&format!("/messages?{}&{}", query(selection), query(page))).await
    }

    /// One message.
    pub async fn message(&self, id: &str) -> Result<Record, Error> {
        self.get(&message_path(id)?).await
    }

    /// One message, with its result, once it has ended; or as it is when `timeout` is up.
    pub async fn wait_for_end(&self, id: &str, timeout: Duration) -> Result<Record, Error> {
        let path = message_path(id)?;
        let began = Instant::now();
        loop {
            let wait = timeout.saturating_sub(began.elapsed()).min(limits::WAIT);
            let request =
                self.request(Method::GET, &format!("{path}?wait={}", Span::from(wait)))?;
            let record: Record =
                self.transport.send(request.timeout(REQUEST_TIMEOUT + wait)).await?;
            if !record.state.is_live() || began.elapsed() >= timeout {
                return Ok(record);
            }
        }
    }

    /// Ends the selected messages, and counts them.
    pub async fn cancel(&self, selection: &Selection) -> Result<u64, Error> {
        self.act("/cancel", selection).await
    }

    /// Makes the selected scheduled, retrying and accepted messages due now, and counts them.
    pub async fn retry(&self, selection: &Selection) -> Result<u64, Error> {
        self.act("/retry", selection).await
    }

    /// Makes the selected dead messages, or done ones named by id or by their state, due again, and counts them.
    pub async fn replay(&self, selection: &Selection) -> Result<u64, Error> {
        self.act("/replay", selection).await
    }

    /// Cancels and deletes the selected messages with their copies, has the store destroy their remains, and counts them.
    pub async fn erase(&self, selection: &Selection) -> Result<u64, Error> {
        self.act("/erase", selection).await
    }

    /// A page of all that the queue holds, secrets included, from the start or from the last page's cursor.
    pub async fn export(&self, cursor: Option<String>) -> Result<ExportPage, Error> {
        let mut page = Page::default();
        page.cursor = cursor;
        self.get(&format!("/export?{}", query(&page))).await
    }

    /// Takes in items of an export, and counts the messages that were added. Repeating a call is harmless.
    pub async fn import(&self, import: &Import) -> Result<u64, Error> {
        let reply: Affected =
            self.call(Method::POST, "/import", import, Some(REQUEST_TIMEOUT)).await?;
        Ok(reply.count)
    }

    fn check_name(&self) -> Result<(), ApiError> {
        check_queue_name(&self.name).map_err(|cause| ApiError::new(Code::Invalid, cause))
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Error> {
        self.check_name()?;
        Ok(self.transport.request(method, &format!("/v1/queues/{}{path}", self.name)))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        let request = self.request(Method::GET, path)?.timeout(REQUEST_TIMEOUT);
        self.transport.send(request).await
    }

    pub(crate) async fn call_without_body(&self, method: Method, path: &str) -> Result<(), Error> {
        let request = self.request(method, path)?.timeout(REQUEST_TIMEOUT);
        let _: IgnoredAny = self.transport.send(request).await?;
        Ok(())
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
        timeout: Option<Duration>,
    ) -> Result<T, Error> {
        let mut request = with_json(self.request(method, path)?, body);
        if let Some(timeout) = timeout {
            request = request.timeout(timeout);
        }
        self.transport.send(request).await
    }

    /// An action may apply to any number of messages, so its request has no timeout.
    async fn act(&self, path: &str, selection: &Selection) -> Result<u64, Error> {
        let reply: Affected = self.call(Method::POST, path, selection, None).await?;
        Ok(reply.count)
    }

    async fn batch<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
        entries: usize,
    ) -> Result<Vec<Result<T, ApiError>>, Error> {
        self.transport.batch(self.request(Method::POST, path)?, body, entries).await
    }
}

pub(crate) fn check_listable(selection: &Selection) -> Result<(), ApiError> {
    if selection.ids.is_some() {
        return Err(ApiError::new(
            Code::Invalid,
            "ids: a list takes none; get each message by its id",
        ));
    }
    Ok(())
}

fn message_path(id: &str) -> Result<String, Error> {
    // In a URL, an id that is empty, "." or ".." would lead to another route.
    if id.trim_matches('.').is_empty() {
        return Err(ApiError::new(Code::NotFound, format!("{id:?} is not a message's id")).into());
    }
    Ok(format!("/messages/{}", utf8_percent_encode(id, NON_ALPHANUMERIC)))
}
