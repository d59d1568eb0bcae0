//! A topic's subscriptions.

use doggedly_core::{Filter, Seq};
use doggedly_store::WriteKind;
use doggedly_wire::{Code, Subscription, SubscriptionPage};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::manage::{PolicyChange, checked_policy};
use crate::call::{Call, LocalQueue};
use crate::error::{Error, Result};
use crate::policy::{Object, Resolved};
use crate::queue::{QueueSetup, QueueState};

/// A page ends early once its filters take this much.
const PAGE_BYTES: usize = 4 << 20;

/// The policy that makes a queue a topic, or `None` if it is one. `stored` and `policy` are those that it has now.
pub(crate) fn policy_as_topic(
    setup: &QueueSetup,
    name: &str,
    stored: &Object,
    policy: &Resolved,
) -> Result<Option<(Object, Resolved)>> {
    if policy.is_topic {
        return Ok(None);
    }
    if policy.sink.is_some() || policy.misfit.is_some() {
        let message = format!(
            "queue {name:?} has another sink, so it is no topic; set its sink.type to \"topic\", or use another name"
        );
        return Err(Error::new(Code::Conflict, message));
    }
    let patch = Object::from_iter([("sink".into(), json!({ "type": "topic" }))]);
    let checked = checked_policy(setup, name, PolicyChange::Patch(patch), stored, Some(policy));
    let explain = |error: Error| {
        Error::new(error.code(), format!("queue {name:?} can't become a topic: {error}"))
    };
    checked.map(Some).map_err(explain)
}

fn check(queue: &QueueState, subscriber: &str) -> Result<Option<(Object, Resolved)>> {
    queue.scheduler.check_subscription(subscriber)?;
    let change =
        policy_as_topic(&queue.setup, &queue.name, &queue.settings().policy, &queue.policy)?;
    // Its messages were meant for workers, and a topic would end those that match no subscription.
    if change.is_some() && queue.scheduler.figures().counts.live() > 0 {
        let message = format!(
            "queue {:?} has live messages and is no topic; the topic's name comes first. To have them copied, \
             pause the queue, set its sink.type to \"topic\", subscribe, and resume it",
            queue.name
        );
        return Err(Error::new(Code::Conflict, message));
    }
    Ok(change)
}

/// If a topic has due messages that it has yet to copy, this gives a number that is above them all.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindUncopied {
    /// Only the messages below this number count.
    pub(crate) below: Option<Seq>,
}

impl Call for FindUncopied {
    type Output = Option<Seq>;
    const NAME: &str = "find-uncopied";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Option<Seq>> {
        let below = self.below;
        let find = move |queue: &mut QueueState| {
            let horizon = below.unwrap_or(queue.scheduler.horizon());
            let is_found = queue.policy.is_topic && queue.scheduler.has_uncopied_below(horizon);
            Ok(is_found.then_some(horizon))
        };
        queue.run(find).await
    }
}

/// Says why this queue could not subscribe, if it could not. Otherwise says whether it has a subscription already.
#[derive(Serialize, Deserialize)]
pub(crate) struct CheckSubscription(pub(crate) String);

impl Call for CheckSubscription {
    type Output = bool;
    const NAME: &str = "check-subscription";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<bool> {
        let subscriber = self.0.clone();
        let look = move |queue: &mut QueueState| {
            check(queue, &subscriber)?;
            Ok(queue.scheduler.subscription(&subscriber).is_ok())
        };
        queue.run(look).await
    }
}

/// Sets a subscription, and makes its queue a topic if that has no sink.
#[derive(Serialize, Deserialize)]
pub(crate) struct Subscribe {
    pub(crate) subscriber: String,
    pub(crate) filter: Filter,
}

impl Call for Subscribe {
    type Output = Subscription;
    const NAME: &str = "subscribe";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Growth);

    fn creates_queue(&self) -> bool {
        true
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Subscription> {
        let subscriber = self.subscriber.clone();
        let filter = self.filter.clone();
        queue
            .run(move |queue| {
                if let Some((stored, resolved)) = check(queue, &subscriber)? {
                    queue.set_policy(stored, resolved);
                }
                queue.scheduler.subscribe(&subscriber, &filter)?;
                Ok(queue.scheduler.subscription(&subscriber)?)
            })
            .await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Unsubscribe(pub(crate) String);

impl Call for Unsubscribe {
    type Output = ();
    const NAME: &str = "unsubscribe";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        let subscriber = self.0.clone();
        queue.run(move |queue| Ok(queue.scheduler.unsubscribe(&subscriber)?)).await
    }
}

/// Ends any subscription of a queue that is being deleted, and waits for the shipment that is under way to it. That would
/// create the queue again.
#[derive(Serialize, Deserialize)]
pub(crate) struct ForgetSubscriber(pub(crate) String);

impl Call for ForgetSubscriber {
    type Output = ();
    const NAME: &str = "forget-subscriber";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        let subscriber = self.0.clone();
        let step = queue.run(move |queue| {
            queue.scheduler.forget_subscriber(&subscriber);
            Ok(queue.end_of_shipment_to(&subscriber))
        });
        if let Some(shipment) = step.await? {
            shipment.cancelled().await;
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetSubscription(pub(crate) String);

impl Call for GetSubscription {
    type Output = Subscription;
    const NAME: &str = "get-subscription";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Subscription> {
        let subscriber = self.0.clone();
        queue.run(move |queue| Ok(queue.scheduler.subscription(&subscriber)?)).await
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ListSubscriptions {
    /// The last queue of the page before.
    pub(crate) cursor: Option<String>,
    pub(crate) limit: usize,
}

impl Call for ListSubscriptions {
    type Output = SubscriptionPage;
    const NAME: &str = "list-subscriptions";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<SubscriptionPage> {
        let list = self.clone();
        queue.run(move |queue| list.page(queue)).await
    }
}

impl ListSubscriptions {
    fn page(&self, queue: &QueueState) -> Result<SubscriptionPage> {
        let mut subscriptions: Vec<Subscription> = Vec::new();
        let mut bytes = 0;
        for (subscriber, filter) in queue.scheduler.subscribers(self.cursor.as_deref()) {
            let Some(filter) = filter else { continue };
            if subscriptions.len() == self.limit || bytes > PAGE_BYTES {
                let cursor = subscriptions.last().map(|last| last.queue.clone());
                return Ok(SubscriptionPage { subscriptions, cursor });
            }
            bytes += filter.json().len();
            subscriptions.push(queue.scheduler.subscription(subscriber)?);
        }
        Ok(SubscriptionPage { subscriptions, cursor: None })
    }
}
