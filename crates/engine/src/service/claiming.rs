//! A claim on one queue.

use doggedly_wire::limits::{check_count, check_label, check_lease, check_wait};
use doggedly_wire::{ApiError, Claim, Claimed, Delivery, Entry, Report, Settled};
use tokio::time::{Instant, timeout_at};

use super::routing::QueueRef;
use crate::calls::{ClaimMessages, no_turn_to_wait};
use crate::error::{Error, Result};

/// A claim that is under way.
struct Claiming {
    call: ClaimMessages,
    /// Those of its reports, once they are applied.
    results: Vec<Entry<Settled>>,
}

impl QueueRef {
    /// Applies the reports, and leases the messages that go next. It waits as long as the claim says for the first, and for
    /// its queue to be created, and goes on waiting through a change of owner.
    ///
    /// `reports` stand in place of the claim's `settle`, so that one which could not be read keeps its place among the results.
    pub async fn claim(
        &self,
        claim: Claim,
        mut reports: Option<Vec<Result<Report>>>,
    ) -> Result<Claimed> {
        check_claim(&claim)?;
        self.service.check_follow_ups(reports.as_deref_mut().unwrap_or_default()).await;
        let wait = claim.wait.unwrap_or_default().duration();
        let has_reports = reports.is_some();
        let call = ClaimMessages {
            claim,
            reports: reports.unwrap_or_default(),
            portion: None,
            has_turn: true,
        };
        let mut claiming = Claiming { call, results: Vec::new() };

        let turn = (!wait.is_zero()).then(|| self.shared().host.waiting_claims.try_acquire());
        let messages = if matches!(turn, Some(Err(_))) {
            match self.claim_until(&mut claiming, Instant::now()).await {
                Ok(none) if none.is_empty() => Err(no_turn_to_wait()),
                claimed => claimed,
            }
        } else {
            self.claim_until(&mut claiming, Instant::now() + wait).await
        };
        reply(messages, has_reports.then_some(claiming.results))
    }

    async fn claim_until(
        &self,
        claiming: &mut Claiming,
        deadline: Instant,
    ) -> Result<Vec<Delivery>> {
        let shared = self.shared();
        let Claiming { call, results } = claiming;
        let shutdown = &shared.host.registry.setup.shutdown;
        let mut has_waited = false;
        loop {
            call.claim.wait = Some(deadline.saturating_duration_since(Instant::now()).into());
            match self.call(call).await {
                Ok(deliveries) => {
                    call.reports.clear(); // Another node has applied only its copy.
                    results.extend(deliveries.results);
                    if !deliveries.should_ask_again || self.is_closing() {
                        return Ok(deliveries.messages);
                    }
                    has_waited = true;
                }
                // The last node has let go of the queue, and no other is there to take it.
                Err(_) if has_waited && shutdown.has_begun() => return Ok(Vec::new()),
                Err(missing @ Error::NoSuchQueue(_)) if shared.auto_create => {
                    results.extend(refuse_each(call.reports.drain(..), &missing));
                    if deadline <= Instant::now() {
                        return Ok(Vec::new());
                    }
                    let created = shutdown
                        .stopping
                        .run_until_cancelled(shared.placement.wait_for_creation(&self.name));
                    if !matches!(timeout_at(deadline, created).await, Ok(Some(()))) {
                        return Ok(Vec::new());
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// The results of reports that never reached their queue.
pub(super) fn refuse_each(
    reports: impl Iterator<Item = Result<Report>>,
    cause: &Error,
) -> impl Iterator<Item = Entry<Settled>> {
    reports.map(|report| Err(ApiError::from(report.err().unwrap_or_else(|| cause.clone()))).into())
}

/// Once reports have their results, those must reach the worker. If the claim itself failed, the next one meets that error.
pub(super) fn reply(
    messages: Result<Vec<Delivery>>,
    results: Option<Vec<Entry<Settled>>>,
) -> Result<Claimed> {
    let has_results = results.as_ref().is_some_and(|results| !results.is_empty());
    let messages = if has_results { messages.unwrap_or_default() } else { messages? };
    Ok(Claimed { messages, results })
}

pub(super) fn check_claim(claim: &Claim) -> Result<()> {
    if let Some(wait) = claim.wait {
        check_wait(wait).map_err(Error::invalid)?;
    }
    if let Some(lease) = claim.lease {
        check_lease(lease).map_err(Error::invalid)?;
    }
    if let Some(worker) = &claim.worker {
        check_label("worker", worker).map_err(Error::invalid)?;
    }
    for lane in claim.lanes.iter().flatten() {
        check_label("lanes", lane).map_err(Error::invalid)?;
    }
    if claim.lanes.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::invalid("lanes: name at least one, or leave it out for all"));
    }
    if let Some(max) = claim.max {
        check_count("max", max).map_err(Error::invalid)?;
    }
    Ok(())
}
