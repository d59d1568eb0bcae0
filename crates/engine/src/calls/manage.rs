//! A queue's policy, its pause, and its deletion.

use std::time::Duration;

use doggedly_store::WriteKind;
use doggedly_wire::Code;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::{Call, LocalQueue, USUAL_TIME_LIMIT};
use crate::error::{Error, Result};
use crate::policy::{Object, Resolved};
use crate::queue::QueueSetup;

/// As long as the PostgreSQL store gives a deletion.
const LONGEST_DELETION: Duration = Duration::from_secs(600);

/// What becomes of the policy that a queue was given over the API.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum PolicyChange {
    /// This takes its place.
    Replace(Object),
    /// This JSON merge patch is applied to it.
    Patch(Object),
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
        PolicyChange::Replace(policy) => policy,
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
                let (stored, resolved) = checked_policy(
                    &queue.setup,
                    &queue.name,
                    change,
                    &queue.settings().policy,
                    Some(&queue.policy),
                )?;
                queue.set_policy(stored, resolved);
                Ok(())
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

#[derive(Serialize, Deserialize)]
pub(crate) struct Delete;

impl Call for Delete {
    type Output = ();
    const NAME: &str = "delete";

    fn time_limit(&self) -> Duration {
        USUAL_TIME_LIMIT + LONGEST_DELETION
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        let registry = &queue.host.registry;
        let name = &queue.handle.name;
        refuse_if_from_config(&registry.setup, name)?;
        if !registry.setup.policies.get().schedules_of(name).is_empty() {
            let message = format!(
                "queue {name:?} has a schedule in the config file; take that out, and send SIGHUP"
            );
            return Err(Error::new(Code::Conflict, message));
        }
        registry.delete(queue.handle.clone()).await
    }
}
