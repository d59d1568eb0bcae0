//! Drives a queue's sink: leases messages for it, and reports what became of them.

use std::sync::Arc;

use doggedly_core::{Claim, Granted, PushTicket, Receipt, Time, Verdict};
use doggedly_store::Need;
use doggedly_wire::{Outcome, Span, limits};
use tokio::sync::oneshot;

use super::{Live, QueueHandle};
use crate::config::Resolved;
use crate::context::Context;
use crate::sink::{Permit, Share, Sink, SinkSettings};

/// How soon a sink looks again whether the store has room for its leases.
const STORE_RETRY: Span = Span::from_secs(1);

pub(super) struct Pushes {
    outlet: Option<Outlet>,
    pub(super) under_way: usize,
    share: Share,
    /// A connection that was asked for, and one that has come.
    promised: Option<oneshot::Receiver<Permit>>,
    in_hand: Option<Permit>,
    pub(super) retry_at: Option<Time>,
}

struct Outlet {
    settings: SinkSettings,
    sink: Arc<Sink>,
    claim: Claim,
}

impl Pushes {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            outlet: None,
            under_way: 0,
            share: context.outlets.budget.share(),
            promised: None,
            in_hand: None,
            retry_at: None,
        }
    }

    pub(super) fn configure(&mut self, queue: &QueueHandle, policy: &Resolved) {
        let before = self.outlet.take();
        self.outlet = policy.sink.clone().map(|settings| {
            let unchanged =
                before.filter(|before| before.settings == settings).map(|before| before.sink);
            let sink = unchanged.unwrap_or_else(|| {
                Arc::new(Sink::new(&queue.name, &settings, &queue.context.outlets))
            });
            let worker = Some(policy.scheduling.pool_me().unwrap_or("sink").into());
            let claim = Claim {
                max: settings.batch,
                max_bytes: limits::REQUEST_BYTES,
                lease: Some(settings.lease()),
                worker,
                lanes: None,
            };
            Outlet { settings, sink, claim }
        });
    }

    /// Returns when a connection that was asked for has come.
    pub(super) async fn connection(&mut self) {
        let Some(promised) = &mut self.promised else { return std::future::pending().await };
        self.in_hand = promised.await.ok();
        self.promised = None;
    }

    fn permit(&mut self) -> Option<Permit> {
        if self.in_hand.is_some() || self.promised.is_some() {
            return self.in_hand.take();
        }
        self.share.take().map_err(|promised| self.promised = Some(promised)).ok()
    }
}

impl Live {
    /// Begins as many pushes as may go. Each is sent once its lease is stored.
    pub(super) fn start_pushes(&mut self) {
        self.pushes.retry_at = None;
        while self.core.has_due()
            && self
                .pushes
                .outlet
                .as_ref()
                .is_some_and(|outlet| self.pushes.under_way < outlet.settings.concurrency)
        {
            if self.handle.context.admit(Need::Update).is_err() {
                self.pushes.retry_at = Some(self.core.now() + STORE_RETRY);
                break;
            }
            let (Some(permit), Some(outlet)) = (self.pushes.permit(), &self.pushes.outlet) else {
                break;
            };
            let Some((ticket, granted)) = self.core.begin_push(&outlet.claim) else { break };
            self.pushes.under_way += 1;
            let push = Push {
                queue: self.handle.clone(),
                sink: outlet.sink.clone(),
                longest: outlet.settings.longest_push(),
                ticket,
            };
            // Shutdown waits for it from now on, and not only from when its lease is stored.
            let counted = self.handle.context.under_way.token();
            self.after_commit.push(Box::new(move |committed| {
                if committed.is_ok() {
                    tokio::spawn(async move { (push.run(granted, permit).await, counted) });
                }
            }));
        }
        self.pushes.in_hand = None;
    }
}

struct Push {
    queue: QueueHandle,
    sink: Arc<Sink>,
    longest: Span,
    ticket: PushTicket,
}

impl Push {
    async fn run(self, granted: Vec<Granted>, permit: Permit) {
        let receipts: Vec<Receipt> = granted.iter().map(|granted| granted.receipt).collect();
        let verdicts = self.send(granted).await;
        drop(permit);
        let (ticket, name) = (self.ticket, self.queue.name.clone());
        let report = self.queue.run(move |live| {
            live.pushes.under_way -= 1;
            let was_up = live.core.sink_is_up();
            live.core.end_push(ticket, &verdicts);
            match (was_up, live.core.sink_is_up()) {
                (true, false) => tracing::warn!(
                    queue = &*name,
                    "the sink is down, and only probes until it gets an answer"
                ),
                (false, true) => tracing::info!(queue = &*name, "the sink is up again"),
                _ => {}
            }
            if verdicts.len() < receipts.len() {
                for receipt in receipts
                    .into_iter()
                    .filter(|receipt| verdicts.iter().all(|(sent, _)| sent != receipt))
                {
                    drop(live.core.settle(receipt, &Outcome::NotReady.into()));
                }
            }
            Ok(())
        });
        // If the report is lost with the queue's task, the leases end by themselves.
        drop(report.await);
    }

    /// A verdict for each message that was sent.
    async fn send(&self, granted: Vec<Granted>) -> Vec<(Receipt, Verdict)> {
        let mut parcels = self.queue.parcels(granted).await.unwrap_or_default();
        // After a slow commit, a request could outlast its lease and meet the next holder's.
        let ends_by = self.queue.context.clock.now() + self.longest;
        parcels.retain(|(granted, _)| ends_by < granted.expires_at);
        if parcels.is_empty() {
            return Vec::new();
        }
        let receipts: Vec<Receipt> = parcels.iter().map(|(granted, _)| granted.receipt).collect();
        receipts.into_iter().zip(self.sink.push(parcels).await).collect()
    }
}
