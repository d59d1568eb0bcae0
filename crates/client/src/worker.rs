//! A loop that claims messages, keeps their leases alive, and reports what became of them.

use std::pin::pin;
use std::time::Duration;

use doggedly_wire::{
    Claim, Code, Counts, Delivery, Outcome, Page, Report, Span, Timestamp, limits,
};
use futures_util::StreamExt;
use futures_util::future::{Fuse, FusedFuture, FutureExt};
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{Error, Queue};

/// A claim is never abandoned, or its messages would wait out their leases. So it is kept short.
const CLAIM_WAIT: Span = Span::from_secs(2);
const DRAINING_CLAIM_WAIT: Span = Span::from_millis(100);
/// A lease is extended after a third of its time, within these bounds. The upper one keeps a cancel from
/// going unnoticed, and a wrong clock here from costing the lease.
const EXTEND_AFTER: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// How a handler says that a delivery ended.
#[derive(Clone, Debug)]
pub struct Verdict(Report);

impl Verdict {
    /// Any outcome that a worker may report.
    pub fn new(outcome: Outcome) -> Self {
        Self(Report::new("", outcome))
    }

    /// Finished.
    pub fn done() -> Self {
        Self::new(Outcome::Done)
    }

    /// It went wrong, and may work later.
    pub fn failed(error: impl ToString) -> Self {
        Self::new(Outcome::Failed).with_error(error)
    }

    /// The same, with what went wrong.
    pub fn with_error(mut self, error: impl ToString) -> Self {
        self.0.error = Some(error.to_string());
        self
    }

    /// The same, with a delay in place of the queue's.
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay.into());
        self
    }

    /// Its outcome.
    pub fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    fn hand_back() -> Self {
        Self::new(Outcome::NotReady).retry_after(Duration::ZERO)
    }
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

    /// Handles up to so many at once.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// Gives this name, for histories and pools.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.claim.worker = Some(name.into());
        self
    }

    /// Takes from these lanes only.
    pub fn lanes(mut self, lanes: Vec<String>) -> Self {
        self.claim.lanes = Some(lanes);
        self
    }

    /// Stops by itself once nothing is ready, retrying or leased. Its token needs the scope `read` too.
    pub fn drain(self, drain: bool) -> Self {
        Self { drain, ..self }
    }

    /// Once stopped, gives handlers so long to finish before their messages are handed back. By default 20 s.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Calls this on each error that it goes on from.
    pub fn on_trouble(self, on_trouble: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { on_trouble: Box::new(on_trouble), ..self }
    }

    /// Works until `stop` returns, through restarts of the server. It fails if its first claim does, or if
    /// the server refuses it for good.
    ///
    /// A handler's future is dropped if its message is cancelled or its lease is lost. All handlers run on
    /// the calling task, so one that computes for long should spawn that work.
    pub async fn run<F: Future<Output = Verdict>>(
        self,
        stop: impl Future<Output = ()>,
        handler: impl Fn(Delivery) -> F,
    ) -> Result<(), Error> {
        let (mut stop, mut claiming, mut grace) =
            (pin!(stop.fuse()), pin!(Fuse::terminated()), pin!(Fuse::terminated()));
        let out_of_time = CancellationToken::new();
        let mut running = FuturesUnordered::new();
        let (mut finished, mut first) = (None, true);
        loop {
            if finished.is_none() && claiming.is_terminated() && running.len() < self.concurrency {
                claiming.set(
                    self.next(self.concurrency - running.len(), std::mem::take(&mut first)).fuse(),
                );
            }
            if let Some(result) =
                finished.take_if(|_| claiming.is_terminated() && running.is_empty())
            {
                return result;
            }
            tokio::select! {
                () = &mut stop => {
                    finished.get_or_insert(Ok(()));
                    grace.set(sleep(self.grace).fuse());
                }
                () = &mut grace => out_of_time.cancel(),
                Some(()) = running.next() => {}
                claimed = &mut claiming => match claimed {
                    Ok(Some(deliveries)) => {
                        let handler = Some(&handler).filter(|_| finished.is_none());
                        running.extend(deliveries.into_iter().map(|delivery| self.handle(delivery, handler, &out_of_time)));
                    }
                    end => finished = finished.or(Some(end.map(drop))),
                },
            }
        }
    }

    /// The next messages, or `None` if the queue is drained.
    async fn next(&self, room: usize, first: bool) -> Result<Option<Vec<Delivery>>, Error> {
        let mut claim = self.claim.clone();
        claim.max = Some(room.min(limits::ENTRIES) as u32);
        claim.wait =
            Some(if self.drain { DRAINING_CLAIM_WAIT } else { CLAIM_WAIT }).filter(|_| !first);
        let next = async {
            let deliveries = self.queue.claim(&claim).await?;
            let drained = deliveries.is_empty() && self.drain && self.is_drained().await?;
            Ok::<_, Error>((!drained).then_some(deliveries))
        };
        match next.await {
            Err(error) if error.is_passing() && !first => {
                (self.on_trouble)(&error);
                sleep(RETRY_AFTER).await;
                Ok(Some(Vec::new()))
            }
            next => next,
        }
    }

    async fn is_drained(&self) -> Result<bool, Error> {
        let idle = |counts: Counts| counts.ready + counts.retrying + counts.leased == 0;
        let check = async {
            let Some(lanes) = &self.claim.lanes else {
                return Ok(idle(self.queue.info().await?.counts));
            };
            let mut page = Page::default();
            page.limit = Some(limits::ENTRIES as u32);
            loop {
                let found = self.queue.lanes(&page).await?;
                let busy =
                    found.lanes.iter().any(|lane| lanes.contains(&lane.lane) && !idle(lane.counts));
                if busy || found.cursor.is_none() {
                    return Ok(!busy);
                }
                page.cursor = found.cursor;
            }
        };
        check
            .await
            .or_else(|error: Error| if error.is(Code::NotFound) { Ok(true) } else { Err(error) })
    }

    /// Sees one delivery through. Without a handler it is handed back.
    async fn handle<F: Future<Output = Verdict>>(
        &self,
        delivery: Delivery,
        handler: Option<&impl Fn(Delivery) -> F>,
        out_of_time: &CancellationToken,
    ) {
        let (receipt, expires_at) = (delivery.receipt.clone(), delivery.lease_expires_at);
        let Verdict(mut report) = match handler {
            None => Verdict::hand_back(),
            Some(handler) => tokio::select! {
                verdict = handler(delivery) => verdict,
                lost = self.keep_lease(&receipt, expires_at) => Verdict::failed(lost),
                () = out_of_time.cancelled() => Verdict::hand_back(),
            },
        };
        report.receipt = receipt;
        while let Err(error) = self
            .queue
            .settle(std::slice::from_ref(&report))
            .await
            .and_then(|mut results| Ok(results.remove(0)?))
        {
            (self.on_trouble)(&error);
            if !error.is_passing()
                || out_of_time.run_until_cancelled(sleep(RETRY_AFTER)).await.is_none()
            {
                return;
            }
        }
    }

    /// Returns only once the server says that the lease is no longer worth having.
    async fn keep_lease(&self, receipt: &str, expires_at: Timestamp) -> Error {
        let length =
            Duration::try_from(expires_at.duration_since(Timestamp::now())).unwrap_or_default();
        loop {
            sleep((length / 3).clamp(EXTEND_AFTER.0, EXTEND_AFTER.1)).await;
            match self
                .queue
                .extend(&[receipt], None)
                .await
                .and_then(|mut results| Ok(results.remove(0)?))
            {
                Ok(_) => {}
                Err(error) if error.is_passing() => (self.on_trouble)(&error),
                Err(error) => return error,
            }
        }
    }
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Worker")
            .field("queue", &self.queue)
            .field("claim", &self.claim)
            .finish_non_exhaustive()
    }
}
