//! What is done to a topic's subscriptions, and to the messages that move between queues.

use std::cmp::Reverse;
use std::sync::Arc;

use doggedly_core::{Filter, Received};
use doggedly_wire::limits::{HOLD, check_label, check_queue_name};
use doggedly_wire::{
    self as wire, Hold, HoldPurpose, Span, Subscription, SubscriptionPage, Transfers,
};
use futures_util::future::BoxFuture;

use super::routing::{QueueRef, Service, Shared};
use crate::calls::{
    CheckSubscription, FindNeighbours, GetSubscription, LISTED_LINKS, ListLinks, ListSubscriptions,
    SetHold, Subscribe, Unsubscribe, policy_as_topic,
};
use crate::error::{Error, Result};
use crate::policy::Object;
use crate::queue::{Cargo, Carrier};

impl Carrier for Shared {
    fn carry(
        self: Arc<Self>,
        destination: &str,
        mut cargo: Cargo,
    ) -> BoxFuture<'static, Result<Received>> {
        let queue = Service(self).queue(destination);
        Box::pin(async move { queue.call(&mut cargo).await })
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
            result => result?,
        }
        // The subscriber learns of its topic first, so that deleting it always ends the subscription.
        let mut introduction = Cargo { source: self.name.as_str().into(), transfers: Vec::new() };
        self.service.queue(&subscriber).call(&mut introduction).await?;
        self.call(&mut Subscribe { subscriber, filter }).await
    }

    /// Ends a subscription. The copies that were made before still arrive.
    pub async fn unsubscribe(&self, subscriber: &str) -> Result<()> {
        self.call(&mut Unsubscribe(checked(subscriber)?)).await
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

    /// Sets, renews or ends a hold on its transfers. One for an import creates the queue.
    pub async fn hold(&self, hold: Hold) -> Result<()> {
        check_label("export", &hold.export).map_err(Error::invalid)?;
        if hold.length.duration() > HOLD {
            let limit = Span::from(HOLD);
            return Err(Error::invalid(format!(
                "length: {} is longer than the limit of {limit}",
                hold.length
            )));
        }
        let creates_queue = hold.during == HoldPurpose::Import && !hold.length.is_zero();
        self.call(&mut SetHold { hold, creates_queue }).await
    }
}
