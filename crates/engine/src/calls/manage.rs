//! A queue's policy, its secrets, its pause, and its deletion.

use std::time::Duration;

use doggedly_sinks::{SinkSettings, rotate_secret};
use doggedly_store::WriteKind;
use doggedly_wire::{Code, Span};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::moves::FindNeighbours;
use crate::call::{Call, LocalQueue, USUAL_TIME_LIMIT};
use crate::error::{Error, Result};
use crate::policy::{Object, Resolved};
use crate::queue::QueueSetup;
use crate::queue::QueueState;

const LONGEST_WAIT_FOR_TRANSFERS: Duration = Duration::from_secs(10);

/// As long as the PostgreSQL store gives a deletion.
const LONGEST_DELETION: Duration = Duration::from_secs(600);

/// What becomes of the policy that a queue was given over the API.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum PolicyChange {
    /// This takes its place.
    Replace(Object),
    /// This JSON merge patch is applied to it.
    Patch(Object),
    /// This takes its place, if the queue is as good as new: it has no policy of its own, and no message.
    Initial(Object),
}

/// The policy to store, with the secrets of `before` in place of their masks, and all that follows from it.
pub(crate) fn checked_policy(
    setup: &QueueSetup,
    queue: &str,
    change: PolicyChange,
    stored: &Object,
    before: Option<&Resolved>,
) -> Result<(Object, Resolved)> {
    refuse_if_from_config(setup, queue)?;
    let mut policy = match change {
        PolicyChange::Replace(policy) | PolicyChange::Initial(policy) => policy,
        PolicyChange::Patch(patch) => {
            let mut policy = Value::from(stored.clone());
            json_patch::merge(&mut policy, &patch.into());
            Object::deserialize(policy).expect("objects merge into an object")
        }
    };
    Resolved::unmask(&mut policy, before)?;
    let resolved = setup.policies.get().resolve(queue, &policy, before)?;
    if let Some(sink) = &resolved.sink {
        sink.check_addresses(&setup.dialers.guard)?;
    }
    Ok((policy, resolved))
}

fn refuse_if_from_config(setup: &QueueSetup, queue: &str) -> Result<()> {
    if setup.policies.get().sets(queue) {
        let message =
            format!("queue {queue:?} is set in the config file; change it there, and send SIGHUP");
        return Err(Error::new(Code::Conflict, message));
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SetPolicy {
    pub(crate) change: PolicyChange,
    pub(crate) creates_queue: bool,
}

impl Call for SetPolicy {
    type Output = ();
    const NAME: &str = "set-policy";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Update);

    fn creates_queue(&self) -> bool {
        self.creates_queue
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        let change = self.change.clone();
        queue
            .run(|queue| {
                if matches!(change, PolicyChange::Initial(_)) && !is_as_new(queue) {
                    return Ok(());
                }
                let (stored, resolved) = checked_policy(
                    &queue.setup,
                    &queue.name,
                    change,
                    &queue.settings().policy,
                    Some(&queue.policy),
                )?;
                refuse_if_it_ends_a_topic(queue, &resolved)?;
                queue.set_policy(stored, resolved);
                Ok(())
            })
            .await
    }
}

fn is_as_new(queue: &QueueState) -> bool {
    let counts = queue.scheduler.figures().counts;
    !queue.policy.from_config && queue.policy.own.is_empty() && counts.live() + counts.dead == 0
}

/// A PUT that forgets the sink must not quietly stop all copies.
fn refuse_if_it_ends_a_topic(queue: &QueueState, next: &Resolved) -> Result<()> {
    if queue.policy.is_topic && !next.is_topic && queue.scheduler.figures().subscriptions > 0 {
        let message = "sink: the queue is a topic with subscriptions; keep sink.type = \"topic\", or delete those first";
        return Err(Error::new(Code::Conflict, message));
    }
    Ok(())
}

/// Gives the sink a new secret, and returns that. The old ones sign for this much longer.
#[derive(Serialize, Deserialize)]
pub(crate) struct RotateSecret(pub(crate) Span);

impl Call for RotateSecret {
    type Output = String;
    const NAME: &str = "rotate-secret";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Update);

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<String> {
        let overlap = self.0;
        queue
            .run(move |queue| {
                let policy = queue.policy.clone();
                if !policy.sink.as_ref().is_some_and(SinkSettings::can_sign) {
                    let message =
                        format!("queue {:?} has no HTTP sink, so it signs nothing", queue.name);
                    return Err(Error::new(Code::Conflict, message));
                }
                let own = policy.own.get("sink").unwrap_or(&Value::Null);
                let rotated = rotate_secret(own, &policy.merged["sink"], overlap)
                    .map_err(|cause| Error::new(Code::Conflict, cause))?;
                let change =
                    PolicyChange::Patch(Object::from_iter([("sink".into(), rotated.patch)]));
                let stored = &queue.settings().policy;
                let (stored, resolved) =
                    checked_policy(&queue.setup, &queue.name, change, stored, Some(&policy))?;
                queue.set_policy(stored, resolved);
                Ok(rotated.secret)
            })
            .await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SetPaused(pub(crate) bool);

impl Call for SetPaused {
    type Output = ();
    const NAME: &str = "set-paused";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        let paused = self.0;
        queue
            .run(move |queue| {
                // Or the queue would run without the sink or pool that it is meant to have.
                if !paused && let Some(misfit) = &queue.policy.misfit {
                    let message = format!(
                        "the queue's policy doesn't fit the defaults; mend one first: {misfit}"
                    );
                    return Err(Error::new(Code::Conflict, message));
                }
                queue.set_paused(paused);
                Ok(())
            })
            .await
    }
}

/// The messages that a queue has handed on belong to their destinations, and must not be deleted with it.
async fn let_transfers_leave(queue: &LocalQueue<'_>) -> Result<()> {
    let horizon = queue.run(|queue| Ok(queue.scheduler.horizon())).await?;
    if let Some(arrival) = queue.run(move |queue| Ok(queue.arrival_of(0..horizon))).await? {
        let _closed = tokio::time::timeout(LONGEST_WAIT_FOR_TRANSFERS, arrival).await;
    }
    let check = move |queue: &mut QueueState| {
        let name = &*queue.name;
        let Some(destination) = queue.scheduler.awaiting_destination(horizon) else {
            return Ok(());
        };
        let message = format!(
            "queue {name:?} has messages on their way to queue {destination:?}; `doggedly why {name}` says what they \
             wait for, and `doggedly erase {name} --all` drops them"
        );
        Err(Error::new(Code::Conflict, message))
    };
    queue.run(check).await
}

/// Refuses a deletion that the config file rules out, or that would lose transfers. Otherwise gives the queues that send to this one.
#[derive(Serialize, Deserialize)]
pub(crate) struct PrepareDeletion;

impl Call for PrepareDeletion {
    type Output = Vec<String>;
    const NAME: &str = "prepare-deletion";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Vec<String>> {
        let setup = &queue.host.registry.setup;
        let name = &queue.handle.name;
        refuse_if_from_config(setup, name)?;
        let policies = setup.policies.get();
        if !policies.schedules_of(name).is_empty() || policies.has_as_subscriber(name) {
            let message = format!(
                "queue {name:?} has a schedule or a subscription in the config file; take that out, and send SIGHUP"
            );
            return Err(Error::new(Code::Conflict, message));
        }
        match FindNeighbours.run(queue).await {
            Ok(neighbours) => let_transfers_leave(queue).await.map(|()| neighbours.sources),
            // A queue that can't be loaded can still be deleted.
            Err(_) if queue.handle.has_failed_to_load() => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Delete;

impl Call for Delete {
    type Output = ();
    const NAME: &str = "delete";

    fn time_limit(&self) -> Duration {
        USUAL_TIME_LIMIT + LONGEST_DELETION
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        queue.host.registry.delete(queue.handle.clone()).await
    }
}
