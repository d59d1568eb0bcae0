use std::time::Duration;

use doggedly_wire::limits::check_queue_name;
use doggedly_wire::{
    Affected, ApiError, Claim, Claimed, Code, Confirm, Confirmed, Delivery, ExportPage, Extend,
    Extended, Import, LanePage, Message, Page, QueueInfo, Record, RecordPage, Report,
    RequestNumber, Results, Selection, Sent, Settled,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::client::{PATIENCE, query, with_json};
use crate::{Client, Error};

/// One queue of a server. A call on a batch gives a result for each entry, in the entries' order.
#[derive(Clone, Debug)]
pub struct Queue {
    pub(crate) client: Client,
    pub(crate) name: String,
}

#[derive(Serialize)]
struct Sending<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<&'a RequestNumber>,
    messages: &'a [Message],
}

impl Queue {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its settings and figures.
    pub async fn info(&self) -> Result<QueueInfo, Error> {
        self.get("").await
    }

    /// Replaces its policy, and creates it if need be.
    pub async fn set_policy(&self, policy: &Value) -> Result<QueueInfo, Error> {
        self.call(Method::PUT, "", policy, Some(PATIENCE)).await
    }

    /// Changes its policy by a JSON merge patch, and creates it if need be.
    pub async fn patch_policy(&self, patch: &Value) -> Result<QueueInfo, Error> {
        self.call(Method::PATCH, "", patch, Some(PATIENCE)).await
    }

    /// Deletes it with all of its messages.
    pub async fn delete(&self) -> Result<(), Error> {
        self.bare(Method::DELETE, "").await
    }

    /// Stops it handing messages out.
    pub async fn pause(&self) -> Result<(), Error> {
        self.bare(Method::POST, "/pause").await
    }

    /// Lets it hand messages out again.
    pub async fn resume(&self) -> Result<(), Error> {
        self.bare(Method::POST, "/resume").await
    }

    /// A page of its lanes, largest backlog first.
    pub async fn lanes(&self, page: &Page) -> Result<LanePage, Error> {
        self.get(&format!("/lanes?{}", query(page))).await
    }

    /// Sends up to 1,000 messages. Those with a result are on stable storage.
    pub async fn send(&self, messages: &[Message]) -> Result<Vec<Result<Sent, ApiError>>, Error> {
        self.batch("/messages", &Sending { request: None, messages }, messages.len()).await
    }

    /// Sends as [`Queue::send`] does. A repeat of the sender's last request adds nothing, and gets the same
    /// results. With no messages, it has the queue drop the results that it keeps for that.
    pub async fn send_once(
        &self,
        request: &RequestNumber,
        messages: &[Message],
    ) -> Result<Vec<Result<Sent, ApiError>>, Error> {
        self.batch("/messages", &Sending { request: Some(request), messages }, messages.len()).await
    }

    /// Sends one message.
    pub async fn send_one(&self, message: Message) -> Result<Sent, Error> {
        Ok(self.send(&[message]).await?.remove(0)?)
    }

    /// Leases messages. Each must be settled or extended before its lease ends.
    pub async fn claim(&self, claim: &Claim) -> Result<Vec<Delivery>, Error> {
        let timeout = PATIENCE + claim.wait.unwrap_or_default().duration();
        Ok(self.call::<Claimed>(Method::POST, "/claim", claim, Some(timeout)).await?.messages)
    }

    /// Reports how deliveries ended. Repeating a call is harmless.
    pub async fn settle(
        &self,
        results: &[Report],
    ) -> Result<Vec<Result<Settled, ApiError>>, Error> {
        #[derive(Serialize)]
        struct Batch<'a> {
            results: &'a [Report],
        }
        self.batch("/settle", &Batch { results }, results.len()).await
    }

    /// Makes leases end `lease` from now, by default the queue's.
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

    /// Says what became of messages, without a receipt.
    pub async fn confirm(
        &self,
        confirm: &Confirm,
    ) -> Result<Vec<Result<Confirmed, ApiError>>, Error> {
        self.batch(
            "/confirm",
            confirm,
            confirm.ids.iter().chain(&confirm.dedup_keys).map(Vec::len).sum(),
        )
        .await
    }

    /// A page of the selected messages, in the order sent.
    pub async fn list(&self, selection: &Selection, page: &Page) -> Result<RecordPage, Error> {
        if selection.ids.is_some() {
            return Err(ApiError::new(
                Code::Invalid,
                "ids: a list takes none; get each message by its id",
            )
            .into());
        }
        self.get(&format!("/messages?{}&{}", query(selection), query(page))).await
    }

    /// One message.
    pub async fn message(&self, id: &str) -> Result<Record, Error> {
        if id.trim_matches('.').is_empty() {
            return Err(
                ApiError::new(Code::NotFound, format!("{id:?} is not a message's id")).into()
            );
        }
        self.get(&format!("/messages/{}", utf8_percent_encode(id, NON_ALPHANUMERIC))).await
    }

    /// Ends the selected messages, and counts them.
    pub async fn cancel(&self, selection: &Selection) -> Result<u64, Error> {
        self.act("/cancel", selection).await
    }

    /// Makes the selected scheduled, retrying and accepted messages due now, and counts them.
    pub async fn retry(&self, selection: &Selection) -> Result<u64, Error> {
        self.act("/retry", selection).await
    }

    /// Makes the selected dead messages, or done ones named by id, due again, and counts them.
    pub async fn replay(&self, selection: &Selection) -> Result<u64, Error> {
        self.act("/replay", selection).await
    }

    /// Cancels and deletes the selected messages, has the store destroy their remains, and counts them.
    pub async fn erase(&self, selection: &Selection) -> Result<u64, Error> {
        self.act("/erase", selection).await
    }

    /// A page of all that it holds, secrets included, from the start or from the last page's cursor.
    pub async fn export(&self, cursor: Option<String>) -> Result<ExportPage, Error> {
        let mut page = Page::default();
        page.cursor = cursor;
        self.get(&format!("/export?{}", query(&page))).await
    }

    /// Takes in items of an export, and counts the messages that were added. Repeating a call is harmless.
    pub async fn import(&self, import: &Import) -> Result<u64, Error> {
        Ok(self.call::<Affected>(Method::POST, "/import", import, Some(PATIENCE)).await?.count)
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Error> {
        check_queue_name(&self.name).map_err(|cause| ApiError::new(Code::Invalid, cause))?;
        Ok(self.client.request(method, &format!("/v1/queues/{}{path}", self.name)))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.client.json(self.request(Method::GET, path)?.timeout(PATIENCE)).await
    }

    async fn bare(&self, method: Method, path: &str) -> Result<(), Error> {
        self.client.json::<IgnoredAny>(self.request(method, path)?).await.map(drop)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
        timeout: Option<Duration>,
    ) -> Result<T, Error> {
        self.client
            .json(
                timeout
                    .into_iter()
                    .fold(with_json(self.request(method, path)?, body), RequestBuilder::timeout),
            )
            .await
    }

    async fn act(&self, path: &str, selection: &Selection) -> Result<u64, Error> {
        Ok(self.call::<Affected>(Method::POST, path, selection, None).await?.count)
    }

    async fn batch<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
        entries: usize,
    ) -> Result<Vec<Result<T, ApiError>>, Error> {
        let results =
            self.call::<Results<T>>(Method::POST, path, body, Some(PATIENCE)).await?.results;
        if results.len() != entries {
            return Err(self
                .client
                .unexpected(format!("{} results for {entries} entries", results.len())));
        }
        Ok(results.into_iter().map(Into::into).collect())
    }
}
