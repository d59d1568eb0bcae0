//! The calls that are about a topic's subscriptions, and about the messages that move between queues.

use doggedly_wire::limits::check_queue_name;
use doggedly_wire::{
    ApiError, Code, Filter, Hold, Page, Subscription, SubscriptionPage, Transfers,
};
use reqwest::Method;
use serde::de::IgnoredAny;

use crate::error::Error;
use crate::queue::Queue;
use crate::transport::{REQUEST_TIMEOUT, query};

fn path(subscriber: &str) -> Result<String, Error> {
    check_queue_name(subscriber).map_err(|cause| ApiError::new(Code::Invalid, cause))?;
    Ok(format!("/subscriptions/{subscriber}"))
}

impl Queue {
    /// Has another queue get copies of this one's messages that match. Both are created if need be, and this one
    /// becomes a topic if it has no sink.
    pub async fn subscribe(
        &self,
        subscriber: &str,
        filter: &Filter,
    ) -> Result<Subscription, Error> {
        self.call(Method::PUT, &path(subscriber)?, filter, Some(REQUEST_TIMEOUT)).await
    }

    /// Ends a subscription. The copies that were made before still arrive.
    pub async fn unsubscribe(&self, subscriber: &str) -> Result<(), Error> {
        self.call_without_body(Method::DELETE, &path(subscriber)?).await
    }

    /// One queue's subscription to this one.
    pub async fn subscription(&self, subscriber: &str) -> Result<Subscription, Error> {
        self.get(&path(subscriber)?).await
    }

    /// A page of the subscriptions to this queue, by their queues' names.
    pub async fn subscriptions(&self, page: &Page) -> Result<SubscriptionPage, Error> {
        self.get(&format!("/subscriptions?{}", query(page))).await
    }

    /// What waits to leave this queue for others, and what waits to enter it.
    pub async fn transfers(&self) -> Result<Transfers, Error> {
        self.get("/transfers").await
    }

    /// Sets, renews or ends a hold on the queue's transfers. An export or an import of several queues needs that.
    pub async fn hold(&self, hold: &Hold) -> Result<(), Error> {
        let _: IgnoredAny = self.call(Method::POST, "/hold", hold, Some(REQUEST_TIMEOUT)).await?;
        Ok(())
    }
}
