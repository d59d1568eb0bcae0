//! The worker's loop. It has at most one claim, one settle and one extension under way.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use doggedly_wire::{ApiError, Delivery, Outcome, Report, Settled, Span};
use futures_util::StreamExt;
use futures_util::future::{Fuse, FusedFuture, FutureExt};
use futures_util::stream::FuturesUnordered;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::drain::{PassedOver, is_drained};
use super::holdings::Holdings;
use super::options::Worker;
use crate::claim_reply::ClaimReply;
use crate::error::Error;
use crate::verdict::Verdict;

/// The worker never abandons a claim, since that could leave messages to wait out their leases. So a claim waits only
/// briefly, and the worker can stop soon.
const CLAIM_WAIT: Span = Span::from_secs(2);
const DRAINING_CLAIM_WAIT: Span = Span::from_millis(100);
/// The pause before a request that failed is repeated.
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// An extension may take as long as the time between two, and at least this.
const MIN_EXTEND_TIME_LIMIT: Duration = Duration::from_secs(1);
/// How long the last reports are tried after the grace is over.
const FAREWELL: Duration = Duration::from_secs(5);

struct State<'a> {
    worker: &'a Worker,
    holdings: Holdings,
    has_reached_a_server: bool,
    /// No claim and no settle is made before this time.
    paused_until: Option<Instant>,
    /// While draining: the messages whose types the worker doesn't handle.
    passed_over: Arc<PassedOver>,
    /// What the worker will return. Once this is set, the worker only finishes what it has begun.
    ending: Option<Result<(), Error>>,
}

/// What came of one claim.
struct Claimed {
    reports: Vec<Report>,
    reply: Result<ClaimReply, Error>,
    is_drained: bool,
}

impl Worker {
    /// Works until `stop` returns, through restarts of the server. The worker fails if its first claim reaches no server,
    /// or if the server refuses a request for good.
    ///
    /// A handler's future is dropped if its message is cancelled or its lease is lost, and one that panics fails its message.
    /// All handlers run on the calling task, so a handler that computes for long should spawn that work.
    pub async fn run<F: Future<Output = Verdict>>(
        self,
        stop: impl Future<Output = ()>,
        handler: impl Fn(Delivery) -> F,
    ) -> Result<(), Error> {
        if self.source.lanes.is_some() && self.source.only_queue().is_none() {
            return Err(Error::Setup("lanes belong to one queue, so name only that queue".into()));
        }
        work(&self, stop, handler).await
    }
}

async fn work<F: Future<Output = Verdict>>(
    worker: &Worker,
    stop: impl Future<Output = ()>,
    handler: impl Fn(Delivery) -> F,
) -> Result<(), Error> {
    let mut state = State {
        worker,
        holdings: Holdings::default(),
        has_reached_a_server: false,
        paused_until: None,
        passed_over: Arc::default(),
        ending: None,
    };
    let mut stop = pin!(stop.fuse());
    let mut claiming = pin!(Fuse::terminated());
    let mut settling = pin!(Fuse::terminated());
    let mut extending = pin!(Fuse::terminated());
    let mut grace = pin!(Fuse::terminated());
    let mut farewell = pin!(Fuse::terminated());
    let grace_is_over = CancellationToken::new();
    let mut running = FuturesUnordered::new();
    let mut claim_carries_reports = false;
    loop {
        // Handlers that have ended together are reported together.
        while let Some(Some(report)) = running.next().now_or_never() {
            state.holdings.report(report);
        }
        let free_slots = worker.concurrency.saturating_sub(running.len());
        if state.paused_until.is_none() {
            if claiming.is_terminated() && state.ending.is_none() && free_slots > 0 {
                let reports = state.holdings.take_reports();
                claim_carries_reports = !reports.is_empty();
                claiming.set(state.claim(free_slots, reports, running.is_empty()).fuse());
            }
            // A claim that carries reports doesn't wait, so the next one comes soon. No report waits behind any other claim.
            let next_claim_is_near = claim_carries_reports && !claiming.is_terminated();
            if settling.is_terminated() && state.holdings.has_reports() && !next_claim_is_near {
                let reports = state.holdings.take_reports();
                settling.set(async { (worker.source.settle(&reports).await, reports) }.fuse());
            }
        }
        let is_idle = running.is_empty() && claiming.is_terminated() && settling.is_terminated();
        if is_idle
            && !state.holdings.has_reports()
            && let Some(result) = state.ending.take()
        {
            return result;
        }

        let extend_at = state.holdings.next_extension().filter(|_| extending.is_terminated());
        tokio::select! {
            () = &mut stop => {
                state.ending.get_or_insert(Ok(()));
                grace.set(sleep(worker.grace).fuse());
            }
            () = &mut grace => {
                grace_is_over.cancel();
                farewell.set(sleep(FAREWELL).fuse());
            }
            () = &mut farewell => return state.ending.unwrap_or(Ok(())),
            () = until(state.paused_until) => state.paused_until = None,
            Some(report) = running.next() => state.holdings.report(report),
            claimed = &mut claiming => {
                for delivery in state.end_claim(claimed) {
                    let lost = state.holdings.add(&delivery);
                    match state.verdict_without_handler(&delivery) {
                        Some(verdict) => state.holdings.report(verdict.into_report(queue_of(&delivery), delivery.receipt)),
                        None => running.push(handle(delivery, &handler, lost, &grace_is_over)),
                    }
                }
            }
            (results, reports) = &mut settling => state.end_settle(reports, results),
            () = until(extend_at) => {
                let (leases, interval) = state.holdings.begin_extension();
                let time_limit = interval.max(MIN_EXTEND_TIME_LIMIT);
                extending.set(async move { (worker.source.extend(&leases, time_limit).await, leases) }.fuse());
            }
            (results, leases) = &mut extending => match results {
                Ok(results) => state.holdings.end_extension(leases, results),
                Err(error) => (worker.on_trouble)(&error),
            },
        }
    }
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

fn queue_of(delivery: &Delivery) -> String {
    delivery.queue.clone().unwrap_or_default()
}

/// Runs the handler for one delivery, and gives the report to make.
async fn handle<F: Future<Output = Verdict>>(
    delivery: Delivery,
    handler: &impl Fn(Delivery) -> F,
    lost: oneshot::Receiver<ApiError>,
    grace_is_over: &CancellationToken,
) -> Report {
    let queue = queue_of(&delivery);
    let receipt = delivery.receipt.clone();
    let handling = AssertUnwindSafe(async { handler(delivery).await }).catch_unwind();
    let verdict = tokio::select! {
        biased;
        handled = handling => handled.unwrap_or_else(|panic| Verdict::of_panic(&*panic)),
        Ok(cause) = lost => Verdict::failed(cause),
        () = grace_is_over.cancelled() => Verdict::hand_back(),
    };
    verdict.into_report(queue, receipt)
}

impl<'a> State<'a> {
    /// The first claim doesn't wait, so that a wrong URL or token shows at once. Nor does one with reports, whose results
    /// come only with its reply.
    fn claim(
        &self,
        max: usize,
        reports: Vec<Report>,
        is_idle: bool,
    ) -> impl Future<Output = Claimed> + use<'a> {
        let Worker { source, drain, .. } = self.worker;
        let wait = if !reports.is_empty() || !self.has_reached_a_server {
            Span::ZERO
        } else if *drain {
            DRAINING_CLAIM_WAIT
        } else {
            CLAIM_WAIT
        };
        let may_be_drained = *drain && is_idle && reports.is_empty();
        let passed_over = self.passed_over.clone();
        async move {
            let reply = source.claim(max, wait, &reports).await;
            if !may_be_drained || !reply.as_ref().is_ok_and(|reply| reply.messages.is_empty()) {
                return Claimed { reports, reply, is_drained: false };
            }
            match is_drained(source, &passed_over).await {
                Ok(is_drained) => Claimed { reports, reply, is_drained },
                Err(error) => Claimed { reports, reply: Err(error), is_drained: false },
            }
        }
    }

    fn end_claim(&mut self, Claimed { reports, reply, is_drained }: Claimed) -> Vec<Delivery> {
        match reply {
            Ok(reply) => {
                self.has_reached_a_server = true;
                self.end_settle(reports, Ok(reply.results));
                if is_drained {
                    self.ending.get_or_insert(Ok(()));
                }
                return reply.messages;
            }
            Err(error @ Error::Unreachable { .. }) if !self.has_reached_a_server => {
                self.ending = Some(Err(error));
            }
            Err(error) if error.is_passing() => {
                self.has_reached_a_server = true;
                self.pause_after(&error);
            }
            Err(error) => drop(self.ending.get_or_insert(Err(error))),
        }
        self.holdings.put_back(reports);
        Vec::new()
    }

    fn end_settle(
        &mut self,
        reports: Vec<Report>,
        results: Result<Vec<Result<Settled, ApiError>>, Error>,
    ) {
        match results {
            Ok(results) => {
                for refusal in self.holdings.end_reports(reports, results) {
                    if refusal.is_passing() {
                        self.pause_after(&refusal);
                    } else {
                        (self.worker.on_trouble)(&refusal);
                    }
                }
            }
            Err(error) if error.is_passing() => {
                self.holdings.put_back(reports);
                self.pause_after(&error);
            }
            Err(error) => {
                self.holdings.give_up(reports);
                self.ending.get_or_insert(Err(error));
            }
        }
    }

    fn pause_after(&mut self, error: &Error) {
        (self.worker.on_trouble)(error);
        self.paused_until = Some(Instant::now() + RETRY_AFTER);
    }

    /// What becomes of a message that the handler is not to get.
    fn verdict_without_handler(&mut self, delivery: &Delivery) -> Option<Verdict> {
        if self.ending.is_some() {
            return Some(Verdict::hand_back());
        }
        let own_type = delivery.r#type.as_deref().unwrap_or_default();
        if self.worker.types.as_ref()?.iter().any(|known| known == own_type) {
            return None;
        }
        if self.worker.drain {
            Arc::make_mut(&mut self.passed_over).insert((queue_of(delivery), delivery.id.clone()));
        }
        let cause = format!("this worker has no handler for the type {own_type:?}");
        Some(Verdict::new(Outcome::NotReady).with_error(cause))
    }
}
