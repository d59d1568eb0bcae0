//! Drives a queue's sink: leases messages for it, and reports what became of them.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use doggedly_core::{Claim, Granted, PushTicket, Queue, Receipt, Seq, Verdict};
use doggedly_sinks::{OpenSink, Permit, Share, SinkSettings};
use doggedly_store::{QueueStore, WriteKind};
use doggedly_wire::{Span, limits};
use tokio::sync::oneshot;
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

use super::leases::{Damage, Read, find_messages};
use super::setup::QueueSetup;
use crate::clock::Clock;
use crate::policy::Resolved;

/// How soon a sink looks again whether the store has room for its leases.
pub(super) const STORE_RETRY: Duration = Duration::from_secs(1);
/// Pushes that were stored together have their messages read together, until one read has this many.
const MESSAGES_PER_READ: usize = 16;

#[derive(Default)]
pub(super) struct Pushes {
    configured: Option<Box<Configured>>,
    /// From the grant of their leases to their reports.
    under_way: usize,
    /// Those whose leases are stored, while their messages are read.
    reading: JoinSet<Vec<Loaded>>,
    /// Those that are being sent. They are cut off if the queue's task ends.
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

/// A push with its messages.
struct Loaded {
    push: Push,
    read: Read,
    clock: Arc<Clock>,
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

    /// Sends pushes whose leases are stored.
    pub(super) fn start(
        &mut self,
        pushes: Vec<Push>,
        queue: &Arc<str>,
        store: &Arc<dyn QueueStore>,
        clock: &Arc<Clock>,
    ) {
        let mut pushes = pushes.into_iter().peekable();
        while pushes.peek().is_some() {
            let mut group = Vec::new();
            let mut seqs = Vec::new();
            while let Some(push) = pushes.next_if(|_| seqs.len() < MESSAGES_PER_READ) {
                seqs.extend(push.granted.iter().map(|granted| granted.seq));
                group.push(push);
            }
            self.reading.spawn(load(group, seqs, queue.clone(), store.clone(), clock.clone()));
        }
    }

    /// Returns the reports of pushes that have ended; or none, when a connection that was asked for has come.
    pub(super) async fn next_news(&mut self) -> Vec<Report> {
        let connection = async {
            let Some(configured) = &mut self.configured else { return pending().await };
            let Some(promised) = &mut configured.promised else { return pending().await };
            configured.in_hand = promised.await.ok();
            configured.promised = None;
        };
        let mut connection = pin!(connection);
        let mut next = loop {
            tokio::select! {
                biased;
                Some(group) = self.reading.join_next() => {
                    for loaded in unless_panicked(group) {
                        self.running.spawn(loaded.send());
                    }
                }
                Some(ended) = self.running.join_next() => break Some(ended),
                () = &mut connection => break None,
            }
        };
        let mut reports = Vec::new();
        while let Some(ended) = next {
            self.under_way -= 1;
            reports.push(unless_panicked(ended));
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

/// The panic of a task that works for a queue is that queue's.
pub(super) fn unless_panicked<T>(ended: Result<T, JoinError>) -> T {
    ended.unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)))
}

/// If the store can't be read, the pushes get no messages, and so report all as unsent.
async fn load(
    pushes: Vec<Push>,
    seqs: Vec<Seq>,
    queue: Arc<str>,
    store: Arc<dyn QueueStore>,
    clock: Arc<Clock>,
) -> Vec<Loaded> {
    let mut found = find_messages(&queue, &*store, seqs).await.unwrap_or_default().into_iter();
    let with_messages = |push: Push| {
        let read = Read::of(&push.granted, &mut found);
        Loaded { push, read, clock: clock.clone() }
    };
    pushes.into_iter().map(with_messages).collect()
}

impl Loaded {
    async fn send(self) -> Report {
        let Self { push, mut read, clock } = self;
        // After a slow commit, a request could outlast its lease and meet the next holder's.
        let ends_by = clock.now() + push.longest;
        read.sound.retain(|outgoing| ends_by < outgoing.granted.expires_at);

        let sent: Vec<Receipt> =
            read.sound.iter().map(|outgoing| outgoing.granted.receipt).collect();
        let mut unsent = Vec::new();
        if sent.len() < push.granted.len() {
            unsent.extend(
                push.granted
                    .iter()
                    .map(|granted| granted.receipt)
                    .filter(|receipt| !sent.contains(receipt)),
            );
        }
        let mut verdicts = Vec::new();
        if !sent.is_empty() {
            let began = Instant::now();
            verdicts = sent.into_iter().zip(push.sink.push(read.sound).await).collect();
            push.permit.end_push(began.elapsed());
        }
        Report { ticket: push.ticket, verdicts, unsent, damaged: read.damaged }
    }
}
