//! Leasing messages to a worker, after settling those that it has finished.

use std::time::Duration;

use doggedly_core::{Claim, convert};
use doggedly_sinks::Outgoing;
use doggedly_wire::{self as wire, Delivery, Entry, RawJson, Report, Settled, limits};
use serde::{Deserialize, Serialize};

use super::settle::settle_each;
use super::stored_message::stored_json;
use crate::call::{Call, LocalQueue, USUAL_TIME_LIMIT};
use crate::error::{Error, Result};
use crate::queue::{Claimed, Leases, read_leased};

/// The reports and the first try of the claim are one job, and so share one commit.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ClaimMessages {
    /// It has been checked, and has no `settle`.
    pub(crate) claim: wire::Claim,
    /// They are taken out once they are applied, so a claim that is made again has none.
    pub(crate) reports: Vec<Result<Report>>,
    /// Set if it is part of a claim across queues.
    pub(crate) portion: Option<Portion>,
    /// Whether it has a turn among this node's waiting claims. One that comes from another node has none.
    #[serde(skip)]
    pub(crate) has_turn: bool,
}

/// What a claim across queues gives one of them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Portion {
    pub(crate) max_bytes: usize,
    /// The queue's next [ticket](crate::board::Work::ticket).
    pub(crate) ticket: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Deliveries {
    pub(crate) messages: Vec<Delivery>,
    /// One for each report.
    pub(crate) results: Vec<Entry<Settled>>,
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

        let claim = Claim {
            max: (self.claim.max.unwrap_or(1) as usize).min(queue.host.registry.setup.step_size()),
            max_bytes: self.portion.map_or(limits::REQUEST_BYTES, |portion| portion.max_bytes),
            lease: self.claim.lease,
            worker: self.claim.worker.as_deref().map(Into::into),
            lanes: self.claim.lanes.clone(),
        };
        let portion = self.portion;
        let first_step = queue.run_with(&mut self.reports, move |reports, queue| {
            queue.policy.check_claim(&queue.name, claim.worker.as_deref())?;
            let applied = settle_each(queue, reports);
            if !applied.results.is_empty() {
                queue.after_settling_for(&claim);
            }
            if let Some(portion) = portion {
                queue.set_ticket(portion.ticket);
            }
            Ok((applied, queue.claim(claim, wait)))
        });
        let (applied, claimed) = first_step.await?;
        // This comes first, so that leases are handed back if the caller hangs up meanwhile.
        let results = applied.into_results().await;
        let delivered = match claimed {
            Ok(claimed) => finish(queue, claimed, may_wait).await,
            Err(error) => Err(error),
        };
        match delivered {
            Ok(deliveries) => Ok(Deliveries { results, ..deliveries }),
            Err(error) if results.is_empty() => Err(error),
            // The reports have had their effect, so their results must reach the worker. Its next claim meets the error.
            Err(_) => Ok(Deliveries { results, ..Deliveries::default() }),
        }
    }
}

impl ClaimMessages {
    fn wait(&self) -> Duration {
        self.claim.wait.unwrap_or_default().duration()
    }
}

/// Waits for a claim's leases if it has none yet, and reads their messages.
async fn finish(queue: &LocalQueue<'_>, claimed: Claimed, may_wait: bool) -> Result<Deliveries> {
    let closing = &queue.host.registry.setup.shutdown.closing;
    let leases = match claimed {
        Claimed::Now(leases) => leases,
        Claimed::Later(answer) => match closing.run_until_cancelled(answer).await {
            Some(Ok(leases)) => leases?,
            Some(Err(_queue_has_stopped)) => {
                return Ok(Deliveries { should_ask_again: true, ..Deliveries::default() });
            }
            None => Leases::default(),
        },
    };
    match leases.granted() {
        [] if may_wait => Ok(Deliveries::default()),
        [] => Err(no_turn_to_wait()),
        _ => deliver(queue, leases).await,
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
    let mut checkpoints = read_checkpoints(queue, &read.sound).await?.into_iter();
    leases.deliver(&read.sound);
    let mut messages = Vec::with_capacity(read.sound.len());
    for Outgoing { granted, message } in read.sound {
        let created_at = message.metadata.created_at;
        let mut delivery = convert::delivery(&granted, message);
        delivery.created_at = Some(created_at);
        if granted.has_checkpoint {
            delivery.progress = checkpoints.next().flatten();
        }
        messages.push(delivery);
    }
    Ok(Deliveries { should_ask_again: messages.is_empty(), messages, results: Vec::new() })
}

/// The checkpoints of those messages that have one, in their order.
async fn read_checkpoints(
    queue: &LocalQueue<'_>,
    messages: &[Outgoing],
) -> Result<Vec<Option<RawJson>>> {
    let leases = messages.iter().map(|outgoing| &outgoing.granted);
    let seqs: Vec<_> =
        leases.filter(|granted| granted.has_checkpoint).map(|granted| granted.seq).collect();
    if seqs.is_empty() {
        return Ok(Vec::new());
    }
    let histories = queue.handle.store.histories(seqs).await?;
    Ok(histories.into_iter().map(|history| history.checkpoint.and_then(stored_json)).collect())
}
