//! A loop that claims messages, keeps their leases alive, and reports what became of them.

use std::pin::pin;
use std::time::Duration;

use doggedly_wire::{Claim, Code, Counts, Delivery, Page, Report, Span, Timestamp, limits};
use futures_util::StreamExt;
use futures_util::future::{Fuse, FusedFuture, FutureExt};
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::error::Error;
use crate::queue::Queue;
use crate::verdict::Verdict;

/// The worker never abandons a claim, or the claim's messages would wait out their leases. So a claim waits only
/// briefly, and the worker can stop soon.
const CLAIM_WAIT: Span = Span::from_secs(2);
const DRAINING_CLAIM_WAIT: Span = Span::from_millis(100);
/// A lease is extended after a third of its time, but no sooner than this.
const MIN_EXTEND_AFTER: Duration = Duration::from_millis(50);
/// A lease is extended at least this often, so that a cancel is noticed soon, and a wrong clock on this machine
/// can't cost the lease.
const MAX_EXTEND_AFTER: Duration = Duration::from_secs(2);
/// The pause before a call that failed is repeated.
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// What came of one claim.
enum Claimed {
    /// The messages to handle, of which there may be none.
    Messages(Vec<Delivery>),
    /// The worker drains, and nothing is left.
    Drained,
}

/// Runs a handler for each message of a queue.
pub struct Worker {
    queue: Queue,
    claim: Claim,
    concurrency: usize,
    drain: bool,
    grace: Duration,
    on_trouble: Box<dyn Fn(&Error) + Send + Sync>,
}

impl Worker {
    /// A worker that handles one message at a time, until it is stopped.
    pub fn new(queue: Queue) -> Self {
        Self {
            queue,
            claim: Claim::default(),
            concurrency: 1,
            drain: false,
            grace: Duration::from_secs(20),
            on_trouble: Box::new(|_| {}),
        }
    }

    /// Handles up to this many messages at once.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// Gives the server this name, for histories and pools.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.claim.worker = Some(name.into());
        self
    }

    /// Takes from these lanes only.
    pub fn lanes(mut self, lanes: Vec<String>) -> Self {
        self.claim.lanes = Some(lanes);
        self
    }

    /// Stops by itself once nothing is ready, retrying or leased. The worker's token then needs the scope `read` too.
    pub fn drain(self, drain: bool) -> Self {
        Self { drain, ..self }
    }

    /// Once stopped, gives handlers this long to finish before their messages are handed back. By default 20 s.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Calls `on_trouble` with each error after which the worker goes on.
    pub fn on_trouble(self, on_trouble: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { on_trouble: Box::new(on_trouble), ..self }
    }

    /// Works until `stop` returns, through restarts of the server. The worker fails if its first claim does,
    /// or if the server refuses a claim for good.
    ///
    /// A handler's future is dropped if its message is cancelled or its lease is lost. All handlers run on
    /// the calling task, so a handler that computes for long should spawn that work.
    pub async fn run<F: Future<Output = Verdict>>(
        self,
        stop: impl Future<Output = ()>,
        handler: impl Fn(Delivery) -> F,
    ) -> Result<(), Error> {
        let mut stop = pin!(stop.fuse());
        let mut claiming = pin!(Fuse::terminated());
        let mut grace = pin!(Fuse::terminated());
        let grace_is_over = CancellationToken::new();
        let mut running = FuturesUnordered::new();
        let mut is_first_claim = true;
        // What the worker will return. Once this is set, the worker only finishes what it has begun.
        let mut ending: Option<Result<(), Error>> = None;
        loop {
            if claiming.is_terminated() {
                if running.is_empty()
                    && let Some(result) = ending
                {
                    return result;
                }
                if ending.is_none() && running.len() < self.concurrency {
                    let free_slots = self.concurrency - running.len();
                    claiming.set(self.claim_or_pause(free_slots, is_first_claim).fuse());
                    is_first_claim = false;
                }
            }
            tokio::select! {
                () = &mut stop => {
                    ending.get_or_insert(Ok(()));
                    grace.set(sleep(self.grace).fuse());
                }
                () = &mut grace => grace_is_over.cancel(),
                Some(()) = running.next() => {}
                claimed = &mut claiming => match claimed {
                    Ok(Claimed::Messages(deliveries)) => {
                        let handler = if ending.is_none() { Some(&handler) } else { None };
                        for delivery in deliveries {
                            running.push(self.handle(delivery, handler, &grace_is_over));
                        }
                    }
                    Ok(Claimed::Drained) => {
                        ending.get_or_insert(Ok(()));
                    }
                    Err(error) => {
                        ending.get_or_insert(Err(error));
                    }
                },
            }
        }
    }

    /// Claims messages. After an error that may pass, this pauses and returns no messages. The first claim doesn't
    /// wait and forgives no error, so that a wrong URL or token shows at once.
    async fn claim_or_pause(&self, free_slots: usize, is_first: bool) -> Result<Claimed, Error> {
        let mut claim = self.claim.clone();
        claim.max = Some(free_slots.min(limits::ENTRIES) as u32);
        if !is_first {
            claim.wait = Some(if self.drain { DRAINING_CLAIM_WAIT } else { CLAIM_WAIT });
        }
        match self.claim_once(&claim).await {
            Err(error) if error.is_passing() && !is_first => {
                (self.on_trouble)(&error);
                sleep(RETRY_AFTER).await;
                Ok(Claimed::Messages(Vec::new()))
            }
            result => result,
        }
    }

    async fn claim_once(&self, claim: &Claim) -> Result<Claimed, Error> {
        let deliveries = self.queue.claim(claim).await?;
        if deliveries.is_empty() && self.drain && self.is_drained().await? {
            return Ok(Claimed::Drained);
        }
        Ok(Claimed::Messages(deliveries))
    }

    async fn is_drained(&self) -> Result<bool, Error> {
        let result = match &self.claim.lanes {
            Some(lanes) => self.lanes_are_idle(lanes).await,
            None => self.queue.info().await.map(|info| is_idle(info.counts)),
        };
        match result {
            Err(error) if error.is(Code::NotFound) => Ok(true),
            result => result,
        }
    }

    async fn lanes_are_idle(&self, lanes: &[String]) -> Result<bool, Error> {
        let mut page = Page::default();
        page.limit = Some(limits::ENTRIES as u32);
        loop {
            let found = self.queue.lanes(&page).await?;
            for lane in &found.lanes {
                if lanes.contains(&lane.lane) && !is_idle(lane.counts) {
                    return Ok(false);
                }
            }
            if found.cursor.is_none() {
                return Ok(true);
            }
            page.cursor = found.cursor;
        }
    }

    /// Runs the handler for one delivery, and reports its verdict. With no handler, the message is handed back.
    async fn handle<F: Future<Output = Verdict>>(
        &self,
        delivery: Delivery,
        handler: Option<&impl Fn(Delivery) -> F>,
        grace_is_over: &CancellationToken,
    ) {
        let receipt = delivery.receipt.clone();
        let expires_at = delivery.lease_expires_at;
        let verdict = match handler {
            None => Verdict::hand_back(),
            Some(handler) => tokio::select! {
                verdict = handler(delivery) => verdict,
                lost = self.keep_lease(&receipt, expires_at) => Verdict::failed(lost),
                () = grace_is_over.cancelled() => Verdict::hand_back(),
            },
        };
        let mut report = verdict.into_report(receipt);
        while let Err(error) = self.settle(&report).await {
            (self.on_trouble)(&error);
            if error.is(Code::TooLarge) && report.result.is_some() {
                // The lease would otherwise run out, with nothing in the record to say why.
                report = Verdict::failed(error).into_report(report.receipt);
                continue;
            }
            if !error.is_passing() {
                return;
            }
            let paused = grace_is_over.run_until_cancelled(sleep(RETRY_AFTER)).await;
            if paused.is_none() {
                return;
            }
        }
    }

    async fn settle(&self, report: &Report) -> Result<(), Error> {
        let mut results = self.queue.settle(std::slice::from_ref(report)).await?;
        results.remove(0)?;
        Ok(())
    }

    /// Extends a lease again and again. Returns only once the server has refused that for good.
    async fn keep_lease(&self, receipt: &str, expires_at: Timestamp) -> Error {
        let time_left = expires_at.duration_since(Timestamp::now());
        let time_left = Duration::try_from(time_left).unwrap_or_default();
        let interval = (time_left / 3).clamp(MIN_EXTEND_AFTER, MAX_EXTEND_AFTER);
        loop {
            sleep(interval).await;
            match self.extend(receipt).await {
                Ok(()) => {}
                Err(error) if error.is_passing() => (self.on_trouble)(&error),
                Err(error) => return error,
            }
        }
    }

    async fn extend(&self, receipt: &str) -> Result<(), Error> {
        let mut results = self.queue.extend(&[receipt], None).await?;
        results.remove(0)?;
        Ok(())
    }
}

fn is_idle(counts: Counts) -> bool {
    counts.ready + counts.retrying + counts.leased == 0
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Worker")
            .field("queue", &self.queue)
            .field("claim", &self.claim)
            .finish_non_exhaustive()
    }
}
