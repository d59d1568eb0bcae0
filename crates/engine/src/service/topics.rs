//! What is done to a topic's subscriptions, and to the messages that move between queues.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use doggedly_core::{Filter, Received};
use doggedly_wire::limits::{HOLD, check_label, check_queue_name};
use doggedly_wire::{self as wire, Hold, Span, Subscription, SubscriptionPage, Transfers};
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::routing::{QueueRef, Service, Shared};
use crate::calls::{
    CheckSubscription, FindNeighbours, FindUncopied, GetSubscription, LISTED_LINKS, ListLinks,
    ListSubscriptions, SetHold, Subscribe, Unsubscribe, policy_as_topic,
};
use crate::error::{Error, Result};
use crate::policy::Object;
use crate::queue::{OtherQueues, Receive};

const LONGEST_WAIT_FOR_COPYING: Duration = Duration::from_secs(10);

impl OtherQueues for Shared {
    fn ship_to(
        self: Arc<Self>,
        destination: &str,
        mut call: Receive,
    ) -> BoxFuture<'static, Result<Received>> {
        let queue = Service(self).queue(destination);
        Box::pin(async move { queue.call(&mut call).await })
    }
}

fn checked(subscriber: &str) -> Result<String> {
    check_queue_name(subscriber).map_err(Error::invalid)?;
    Ok(subscriber.into())
}

impl QueueRef {
    /// Has a queue get copies of this one's messages that match. Both queues are created if need be, and this one
    /// becomes a topic if it has no sink.
    pub async fn subscribe(&self, subscriber: &str, filter: wire::Filter) -> Result<Subscription> {
        let subscriber = checked(subscriber)?;
        let filter = Filter::try_from(filter).map_err(Error::invalid)?;
        if subscriber == self.name {
            return Err(Error::invalid("a topic can't subscribe to itself"));
        }
        // A subscription that is refused leaves no queue behind.
        match self.call(&mut CheckSubscription(subscriber.clone())).await {
            Err(Error::NoSuchQueue(_)) => {
                let setup = &self.shared().host.registry.setup;
                let inherited = setup.policies.get().resolve(&self.name, &Object::new(), None)?;
                policy_as_topic(setup, &self.name, &Object::new(), &inherited)?;
            }
            Err(error) => return Err(error),
            Ok(is_replaced) if is_replaced => self.let_due_messages_pass().await?,
            Ok(_) => {}
        }
        // The subscriber learns of its topic first, so that deleting it always ends the subscription.
        let mut introduction = Receive { source: self.name.as_str().into(), transfers: Vec::new() };
        self.service.queue(&subscriber).call(&mut introduction).await?;
        self.call(&mut Subscribe { subscriber, filter }).await
    }

    /// Ends a subscription. The copies that were made before still arrive.
    pub async fn unsubscribe(&self, subscriber: &str) -> Result<()> {
        let subscriber = checked(subscriber)?;
        self.let_due_messages_pass().await?;
        self.call(&mut Unsubscribe(subscriber)).await
    }

    /// Waits until the topic has copied the messages that are due now, by the subscriptions under which they were sent.
    async fn let_due_messages_pass(&self) -> Result<()> {
        let horizon = self.call(&mut FindUncopied { below: None }).await?;
        let deadline = Instant::now() + LONGEST_WAIT_FOR_COPYING;
        while horizon.is_some()
            && Instant::now() < deadline
            && self.call(&mut FindUncopied { below: horizon }).await?.is_some()
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    /// One queue's subscription to this one.
    pub async fn subscription(&self, subscriber: &str) -> Result<Subscription> {
        self.call(&mut GetSubscription(checked(subscriber)?)).await
    }

    /// Up to `limit` subscriptions, of the queues whose names come after `cursor`.
    pub async fn subscriptions(
        &self,
        cursor: Option<String>,
        limit: usize,
    ) -> Result<SubscriptionPage> {
        self.call(&mut ListSubscriptions { cursor, limit }).await
    }

    /// What waits to leave this queue for others, and what waits to enter it.
    pub async fn transfers(&self) -> Result<Transfers> {
        let outgoing = self.call(&mut ListLinks(None)).await?;
        let sources = self.call(&mut FindNeighbours).await?.sources;
        let link_from = |source: Self| {
            let mut list = ListLinks(Some(self.name.clone()));
            async move { source.call(&mut list).await }
        };
        let links = self.service.on_each(&sources, link_from).await?;
        let mut incoming: Vec<_> = links.into_iter().flatten().collect();
        incoming.sort_by_key(|link| Reverse(link.waiting));
        incoming.truncate(LISTED_LINKS);
        Ok(Transfers { outgoing, incoming })
    }

    /// Sets, renews or ends a hold on its transfers.
    pub async fn hold(&self, hold: Hold) -> Result<()> {
        check_label("export", &hold.export).map_err(Error::invalid)?;
        if hold.length.duration() > HOLD {
            let limit = Span::from(HOLD);
            return Err(Error::invalid(format!(
                "length: {} is longer than the limit of {limit}",
                hold.length
            )));
        }
        self.call(&mut SetHold(hold)).await
    }
}
