//! A claim across several queues, which may have different owners.
//!
//! It waits on all nodes without leasing anything ([`scout`]), divides its `max` among the queues that have work ([`portions`]),
//! and claims from each only its part. So it leases nothing that it doesn't return. Each queue's [`reports`] travel with
//! that queue's part, and share its commit.

mod cutoff;
mod holding;
mod portions;
mod reports;
mod scout;

use std::collections::VecDeque;
use std::sync::Arc;

use doggedly_wire::limits::{PATTERNS, REQUEST_BYTES, check_queue_pattern};
use doggedly_wire::{Claim, ClaimAcross, Claimed, Code, Delivery, Report, Span};
use futures_util::future::join_all;
use tokio::time::{Instant, timeout};

use self::cutoff::{Cutoff, PATIENCE};
use self::portions::{Part, Round};
use self::reports::{Batch, Reports};
use self::scout::{Scout, Sighting};
use super::claiming::{check_claim, reply};
use super::routing::{QueueRef, Service};
use crate::allowed::AllowedQueues;
use crate::board::Offer;
use crate::calls::{ClaimMessages, Deliveries, no_turn_to_wait};
use crate::error::{Error, Result};
use crate::memory::Reservation;
use crate::survey::Survey;

struct Claiming<'a> {
    service: &'a Service,
    memory: Arc<Reservation>,
    /// The `lease` and the `worker` that each queue is told.
    template: Claim,
    max: usize,
    scout: Scout<'a>,
    reports: Reports,
    cutoff: Cutoff,
    /// Why the last queue that refused its part did so.
    last_refusal: Option<Error>,
}

impl Service {
    /// Applies the reports, and leases messages of the queues that the claim names or matches. `reports` stand in place of
    /// its `settle`. Patterns match only what is `allowed`. The caller has checked all names against that.
    pub async fn claim_across(
        &self,
        claim: ClaimAcross,
        mut reports: Option<Vec<Result<Report>>>,
        allowed: AllowedQueues,
        memory: Reservation,
    ) -> Result<Claimed> {
        let ClaimAcross { mut queues, max, wait, lease, worker, settle: _ } = claim;
        let template = Claim { max, wait, lease, worker: worker.clone(), ..Claim::default() };
        check_claim(&template)?;
        check_queues(&queues)?;
        queues.sort_unstable();
        queues.dedup();

        let max = max.unwrap_or(1);
        let survey = Survey {
            queues,
            allowed,
            worker,
            max: max.into(),
            settled: Vec::new(),
            since: 0,
            wait: Span::ZERO,
        };
        self.check_follow_ups(reports.as_deref_mut().unwrap_or_default()).await;
        let has_reports = reports.is_some();
        let mut claiming = Claiming {
            service: self,
            memory: Arc::new(memory),
            template: Claim { wait: None, ..template },
            max: max as usize,
            scout: Scout::new(&self.0, survey),
            reports: Reports::new(reports.unwrap_or_default()),
            cutoff: Cutoff::default(),
            last_refusal: None,
        };
        // Up to here nothing has had any effect.
        let sighting = claiming.scout.look(claiming.reports.queues()).await?;
        let messages = claiming.run(sighting, wait.unwrap_or_default()).await;
        reply(messages, has_reports.then(|| claiming.reports.into_results()))
    }
}

fn check_queues(queues: &[String]) -> Result<()> {
    if queues.is_empty() {
        return Err(Error::invalid("queues: name at least one, or give a pattern such as \"*\""));
    }
    let patterns = queues.iter().filter(|text| text.contains('*')).count();
    if patterns > PATTERNS {
        let cause = format!(
            "queues: {patterns} patterns are more than the limit of {PATTERNS}; give a wider one"
        );
        return Err(Error::new(Code::TooLarge, cause));
    }
    for text in queues {
        check_queue_pattern(text).map_err(|cause| Error::invalid(format!("queues: {cause}")))?;
    }
    Ok(())
}

impl Claiming<'_> {
    async fn run(&mut self, mut sighting: Sighting, wait: Span) -> Result<Vec<Delivery>> {
        let deadline = Instant::now() + wait.duration();
        // A report may have to wait for its queue's next owner. No lease must be running meanwhile.
        let astray = self.reports.take_if(|queue| !sighting.served.contains(queue));
        if !astray.is_empty() {
            self.settle_alone(astray).await;
            self.scout.forget_what_was_tried();
            sighting = self.scout.look(self.reports.queues()).await?;
        }

        let has_reports = !self.reports.queues().is_empty();
        let mut messages = self.take_turns(sighting.offers).await;
        if messages.is_empty() && has_reports {
            let freed = self.scout.look(Vec::new()).await?;
            messages = self.take_turns(freed.offers).await;
        }
        if messages.is_empty() && (wait.is_zero() || !self.service.creates_queues()) {
            let unseen = self
                .scout
                .names()
                .filter(|name| !sighting.served.contains(*name))
                .cloned()
                .collect();
            messages = self.ask_each(unseen).await?;
        }
        if messages.is_empty() && !wait.is_zero() && self.last_refusal.is_none() {
            messages = self.wait_for_work(deadline).await?;
        }
        match self.last_refusal.take() {
            Some(refusal) if messages.is_empty() => Err(refusal),
            _ => Ok(messages),
        }
    }

    async fn wait_for_work(&mut self, deadline: Instant) -> Result<Vec<Delivery>> {
        let _turn =
            self.service.0.host.waiting_claims.try_acquire().map_err(|_| no_turn_to_wait())?;
        while let Some(offers) = self.scout.watch(deadline).await? {
            let messages = self.take_turns(offers).await;
            if !messages.is_empty() || self.last_refusal.is_some() {
                return Ok(messages);
            }
        }
        Ok(Vec::new())
    }

    fn queue(&self, name: &str) -> QueueRef {
        self.service.queue_holding(name, &self.memory)
    }

    /// Claims from the queues that have work, and applies all reports that are left. Where a queue has less than its
    /// part, the others make up for that in another round.
    async fn take_turns(&mut self, offers: Vec<Offer>) -> Vec<Delivery> {
        let mut round = Round::new(offers, self.max, REQUEST_BYTES);
        let mut by_queue = Vec::new();
        loop {
            let parts = if self.cutoff.has_passed() { Vec::new() } else { round.next_parts() };
            let batches: Vec<Option<Batch>> =
                parts.iter().map(|part| self.reports.take(&part.offer.queue)).collect();
            let others = self.reports.take_if(|_| true);
            if parts.is_empty() && others.is_empty() {
                return interleave(by_queue);
            }

            let claims = join_all(
                parts.iter().zip(batches).map(|(part, batch)| self.claim_part(part, batch)),
            );
            let settles = join_all(others.into_iter().map(|batch| self.settle(batch)));
            let (claimed, settled) = tokio::join!(claims, settles);
            for batch in settled {
                self.reports.finish(batch);
            }
            for (part, (messages, batch)) in parts.into_iter().zip(claimed) {
                if let Some(batch) = batch {
                    self.reports.finish(batch);
                }
                let messages = messages.unwrap_or_else(|error| self.pass_over(error));
                round.note(part, messages.len());
                by_queue.push(messages.into());
            }
        }
    }

    /// A queue that fails harms no other. One that has gone or moved is no error at all.
    fn pass_over(&mut self, error: Error) -> Vec<Delivery> {
        if matches!(error, Error::Refused(..)) {
            self.last_refusal = Some(error);
        }
        Vec::new()
    }

    async fn claim_part(
        &self,
        part: &Part,
        mut batch: Option<Batch>,
    ) -> (Result<Vec<Delivery>>, Option<Batch>) {
        let queue = self.queue(&part.offer.queue);
        let mut call = ClaimMessages {
            claim: Claim { max: Some(part.max as u32), ..self.template.clone() },
            reports: batch.as_mut().map(Batch::take_reports).unwrap_or_default(),
            portion: Some(part.portion),
            has_turn: true,
        };
        // Only reports are worth waiting out a move for.
        let has_reports = batch.is_some();
        let claiming = async {
            if has_reports { queue.call(&mut call).await } else { queue.attempt(&mut call).await }
        };
        let claimed = self.cutoff.limit(claiming).await;
        if matches!(claimed, Err(Error::Moving(_))) {
            self.service.0.placement.forget(&queue.name);
        }
        let (messages, results) = match claimed {
            Ok(Deliveries { messages, results, .. }) => {
                self.cutoff.note_leases(&messages, self.service);
                (Ok(labelled(messages, &queue.name)), Ok(results))
            }
            Err(error) => (Err(error.clone()), Err(error)),
        };
        (messages, batch.map(|batch| batch.with_results(results)))
    }

    async fn settle(&self, mut batch: Batch) -> Batch {
        let queue = self.queue(&batch.queue);
        let results = self.cutoff.limit(queue.settle(batch.take_reports())).await;
        batch.with_results(results)
    }

    async fn settle_alone(&mut self, batches: Vec<Batch>) {
        for batch in join_all(batches.into_iter().map(|batch| self.settle(batch))).await {
            self.reports.finish(batch);
        }
    }

    /// Claims from queues that no node has said that it serves: they are missing, loading or between two owners. Each is
    /// treated as by a claim of its own.
    async fn ask_each(&self, names: Vec<String>) -> Result<Vec<Delivery>> {
        // They are looked for together, since in a cluster each search for a missing queue waits for the next query.
        let could_hold_up_others = names.len() < self.scout.names_and_patterns();
        let find = async |name: &String| {
            let queue = self.queue(name);
            if could_hold_up_others {
                timeout(PATIENCE, queue.describe()).await.ok()
            } else {
                Some(queue.describe().await)
            }
        };
        let found = join_all(names.iter().map(find)).await;
        for (name, found) in names.iter().zip(found) {
            match found {
                Some(Ok(_)) => {}
                None => continue,
                Some(Err(Error::NoSuchQueue(_))) if self.service.creates_queues() => continue,
                Some(Err(error)) if could_hold_up_others && error.code() == Code::Unavailable => {
                    continue;
                }
                Some(Err(error)) => return Err(error),
            }
            let claimed = self.queue(name).claim(self.template.clone(), None).await?;
            if !claimed.messages.is_empty() {
                return Ok(labelled(claimed.messages, name));
            }
        }
        Ok(Vec::new())
    }
}

fn labelled(mut messages: Vec<Delivery>, queue: &str) -> Vec<Delivery> {
    for message in &mut messages {
        message.queue = Some(queue.into());
    }
    messages
}

/// One message of each queue in turn, so that a worker which starts them in order is fair too.
fn interleave(by_queue: Vec<VecDeque<Delivery>>) -> Vec<Delivery> {
    let mut turns = VecDeque::from(by_queue);
    let mut messages = Vec::new();
    while let Some(mut of_one_queue) = turns.pop_front() {
        if let Some(message) = of_one_queue.pop_front() {
            messages.push(message);
            turns.push_back(of_one_queue);
        }
    }
    messages
}
