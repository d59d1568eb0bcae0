//! Drives a queue's sink: leases messages for it, and reports what became of them.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use doggedly_core::{Claim, Granted, PushTicket, Queue, Receipt, Verdict};
use doggedly_sinks::{OpenSink, Permit, Share, SinkSettings};
use doggedly_store::{QueueStore, WriteKind};
use doggedly_wire::{Span, limits};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::leases::{Damage, read_leased};
use super::setup::QueueSetup;
use crate::clock::Clock;
use crate::policy::Resolved;

/// How soon a sink looks again whether the store has room for its leases.
const STORE_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Pushes {
    configured: Option<Box<Configured>>,
    /// From the grant of their leases to their reports.
    under_way: usize,
    /// Those whose leases are stored. They are cut off if the queue's task ends.
    running: JoinSet<Report>,
    pub(super) retry_at: Option<Instant>,
}

/// A queue's present sink.
struct Configured {
    settings: SinkSettings,
    sink: Arc<dyn OpenSink>,
    claim: Claim,
    share: Share,
    /// A connection that was asked for, and one that has come.
    promised: Option<oneshot::Receiver<Permit>>,
    in_hand: Option<Permit>,
}

/// One request's messages, which may be sent once their leases are stored.
pub(super) struct Push {
    sink: Arc<dyn OpenSink>,
    longest: Span,
    ticket: PushTicket,
    granted: Vec<Granted>,
    permit: Permit,
}

/// What became of a push.
pub(super) struct Report {
    pub(super) ticket: PushTicket,
    /// For the messages that were sent.
    pub(super) verdicts: Vec<(Receipt, Verdict)>,
    /// The leases of all others.
    pub(super) unsent: Vec<Receipt>,
    pub(super) damaged: Vec<Damage>,
}

impl Pushes {
    /// Takes up a policy. A sink whose settings are unchanged keeps its connections.
    pub(super) fn configure(&mut self, queue: &str, policy: &Resolved, setup: &QueueSetup) {
        let Some(settings) = &policy.sink else {
            self.configured = None;
            return;
        };
        let claim = Claim {
            max: settings.batch,
            max_bytes: limits::REQUEST_BYTES,
            lease: Some(settings.lease()),
            worker: Some(policy.scheduling.pool_me().unwrap_or("sink").into()),
            lanes: None,
        };
        match &mut self.configured {
            Some(configured) if configured.settings == *settings => configured.claim = claim,
            _ => {
                self.configured = Some(Box::new(Configured {
                    settings: settings.clone(),
                    sink: settings.open(queue, &setup.dialers),
                    claim,
                    share: setup.sink_budget.share(),
                    promised: None,
                    in_hand: None,
                }));
            }
        }
    }

    pub(super) fn are_under_way(&self) -> bool {
        self.under_way > 0
    }

    /// Whether it is `sinks.max_connections` that holds the sink back.
    pub(super) fn wait_for_a_connection(&self) -> bool {
        self.configured.as_ref().is_some_and(|configured| configured.promised.is_some())
    }

    /// Leases the messages of one more push, if one may go.
    pub(super) fn begin_next(&mut self, scheduler: &mut Queue, setup: &QueueSetup) -> Option<Push> {
        self.retry_at = None;
        let configured = self.configured.as_mut()?;
        let in_hand = configured.in_hand.take();
        if !scheduler.may_grant() || self.under_way >= configured.settings.concurrency {
            return None;
        }
        if setup.admit(WriteKind::Update).is_err() {
            self.retry_at = Some(Instant::now() + STORE_RETRY);
            return None;
        }
        let permit = in_hand.or_else(|| configured.ask_for_permit())?;
        let (ticket, granted) = scheduler.begin_push(&configured.claim)?;
        self.under_way += 1;
        Some(Push {
            sink: configured.sink.clone(),
            longest: configured.settings.longest_push(),
            ticket,
            granted,
            permit,
        })
    }

    /// Gives back a connection that has come and won't be used.
    pub(super) fn stop_asking(&mut self) {
        self.retry_at = None;
        if let Some(configured) = &mut self.configured {
            configured.promised = None;
            configured.in_hand = None;
        }
    }

    /// Sends a push whose leases are stored.
    pub(super) fn start(
        &mut self,
        push: Push,
        queue: Arc<str>,
        store: Arc<dyn QueueStore>,
        clock: Arc<Clock>,
    ) {
        self.running.spawn(async move { push.run(&queue, &*store, &clock).await });
    }

    /// Returns the reports of pushes that have ended; or none, when a connection that was asked for has come.
    pub(super) async fn next_news(&mut self) -> Vec<Report> {
        let connection = async {
            let Some(configured) = &mut self.configured else { return pending().await };
            let Some(promised) = &mut configured.promised else { return pending().await };
            configured.in_hand = promised.await.ok();
            configured.promised = None;
        };
        let mut next = tokio::select! {
            biased;
            Some(ended) = self.running.join_next() => Some(ended),
            () = connection => None,
        };
        let mut reports = Vec::new();
        while let Some(ended) = next {
            self.under_way -= 1;
            // A sink's panic is its queue's.
            reports.push(ended.unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error))));
            next = self.running.try_join_next();
        }
        reports
    }
}

impl Configured {
    fn ask_for_permit(&mut self) -> Option<Permit> {
        if self.promised.is_some() {
            return None;
        }
        match self.share.take() {
            Ok(permit) => Some(permit),
            Err(promised) => {
                self.promised = Some(promised);
                None
            }
        }
    }
}

impl Push {
    async fn run(self, queue: &str, store: &dyn QueueStore, clock: &Clock) -> Report {
        let mut read = read_leased(queue, store, &self.granted).await.unwrap_or_default();
        // After a slow commit, a request could outlast its lease and meet the next holder's.
        let ends_by = clock.now() + self.longest;
        read.sound.retain(|outgoing| ends_by < outgoing.granted.expires_at);

        let sent: Vec<Receipt> =
            read.sound.iter().map(|outgoing| outgoing.granted.receipt).collect();
        let mut unsent = Vec::new();
        if sent.len() < self.granted.len() {
            unsent.extend(
                self.granted
                    .iter()
                    .map(|granted| granted.receipt)
                    .filter(|receipt| !sent.contains(receipt)),
            );
        }
        let mut verdicts = Vec::new();
        if !sent.is_empty() {
            let began = Instant::now();
            verdicts = sent.into_iter().zip(self.sink.push(read.sound).await).collect();
            self.permit.end_push(began.elapsed());
        }
        Report { ticket: self.ticket, verdicts, unsent, damaged: read.damaged }
    }
}
