//! Leasing messages to a worker.

use std::time::Duration;

use doggedly_core::{Claim, convert};
use doggedly_wire::{self as wire, Delivery, limits};
use serde::{Deserialize, Serialize};

use crate::call::{Call, LocalQueue, USUAL_TIME_LIMIT};
use crate::error::{Error, Result};
use crate::queue::{Claimed, Leases, read_leased};

#[derive(Serialize, Deserialize)]
pub(crate) struct ClaimMessages {
    /// It has been checked.
    pub(crate) claim: wire::Claim,
    /// Whether it has a turn among this node's waiting claims. One that comes from another node has none.
    #[serde(skip)]
    pub(crate) has_turn: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Deliveries {
    pub(crate) messages: Vec<Delivery>,
    /// Set if there are none only because its queue has stopped, or because what it was given turned out to be
    /// damaged or erased.
    pub(crate) should_ask_again: bool,
}

pub(crate) fn no_turn_to_wait() -> Error {
    Error::unavailable(
        "nothing is due, and as many claims wait as this server has connections for; \
         try again, or raise its limit on open files",
    )
}

impl Call for ClaimMessages {
    type Output = Deliveries;
    const NAME: &str = "claim";

    fn time_limit(&self) -> Duration {
        USUAL_TIME_LIMIT + self.wait()
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Deliveries> {
        let needs_turn = !self.has_turn && !self.wait().is_zero();
        let turn = needs_turn.then(|| queue.host.waiting_claims.try_acquire());
        let may_wait = !matches!(turn, Some(Err(_)));
        let wait = if may_wait { self.wait() } else { Duration::ZERO };

        let setup = &queue.host.registry.setup;
        let claim = Claim {
            max: (self.claim.max.unwrap_or(1) as usize).min(setup.step_size()),
            max_bytes: limits::REQUEST_BYTES,
            lease: self.claim.lease,
            worker: self.claim.worker.as_deref().map(Into::into),
            lanes: self.claim.lanes.clone(),
        };
        let leases = match queue.run(move |queue| queue.claim(claim, wait)).await? {
            Claimed::Now(leases) => leases,
            Claimed::Later(answer) => {
                match setup.shutdown.closing.run_until_cancelled(answer).await {
                    Some(Ok(leases)) => leases?,
                    Some(Err(_queue_has_stopped)) => {
                        return Ok(Deliveries { messages: Vec::new(), should_ask_again: true });
                    }
                    None => Leases::default(),
                }
            }
        };
        match leases.granted() {
            [] if may_wait => Ok(Deliveries::default()),
            [] => Err(no_turn_to_wait()),
            _ => deliver(queue, leases).await,
        }
    }
}

impl ClaimMessages {
    fn wait(&self) -> Duration {
        self.claim.wait.unwrap_or_default().duration()
    }
}

async fn deliver(queue: &LocalQueue<'_>, leases: Leases) -> Result<Deliveries> {
    let read = read_leased(&queue.handle.name, &*queue.handle.store, leases.granted()).await?;
    if !read.damaged.is_empty() {
        let end_them = queue.run(move |queue| {
            for damage in &read.damaged {
                queue.end_as_damaged(damage);
            }
            Ok(())
        });
        // If the queue has stopped, the sound ones are leased all the same, and the damage is found again.
        let _ended = end_them.await;
    }
    leases.deliver(&read.sound);
    let messages: Vec<Delivery> = read
        .sound
        .into_iter()
        .map(|outgoing| convert::delivery(&outgoing.granted, outgoing.message))
        .collect();
    Ok(Deliveries { should_ask_again: messages.is_empty(), messages })
}
