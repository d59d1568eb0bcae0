//! A loaded queue: its scheduler, its settings, and what waits for its next commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use doggedly_core::{Claim, Event, Granted, Metadata, Policy, Queue, Receipt, Seq, Verdict, View};
use doggedly_store::{Commit, WriteKind};
use doggedly_wire::{Outcome, QueueInfo, Span, Trend, WaitReason};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use super::commits::{COMMIT_BYTES, COMMIT_CHANGES, Waiting};
use super::dead_letters::DeadLetters;
use super::fan_out::FanOut;
use super::leases::{Damage, HandBack, Leases};
use super::posting::Poster;
use super::pushes::{Pushes, Report};
use super::record::Record;
use super::setup::QueueSetup;
use super::shipments::Shipments;
use super::status::Status;
use super::trend::Samples;
use super::waiters::{WaiterReply, Waiters};
use crate::error::{Error, Result};
use crate::policy::Resolved;

/// A queue as a call sees it, on that queue's task.
pub struct QueueState {
    /// Its scheduler. Whatever a call changes here is stored before the call's result is passed on.
    pub scheduler: Queue,
    pub(crate) name: Arc<str>,
    pub(crate) policy: Arc<Resolved>,
    pub(crate) setup: Arc<QueueSetup>,
    pub(super) waiters: Waiters,
    pub(super) pushes: Pushes,
    pub(super) fan_out: FanOut,
    pub(super) dead_letters: DeadLetters,
    pub(super) shipments: Shipments,
    pub(super) poster: Poster,
    /// For each live message whose end is awaited, the channel that is closed then.
    ends: BTreeMap<Seq, watch::Sender<()>>,
    pub(super) waiting: Waiting,
    /// A policy that the scheduler has yet to take up. That may take long, so it is left to the task.
    pub(super) next_scheduling: Option<Box<Policy>>,
    /// Once set, no waiting claim is served and nothing is pushed. The task ends when no push is under way, or at
    /// this time.
    pub(super) stop_by: Option<Instant>,
    pub(super) record: Record,
    hand_back: HandBack,
    outcomes: [u64; Outcome::ALL.len()],
    samples: Samples,
}

/// What a claim has come to at once.
pub(crate) enum Claimed {
    Now(Leases),
    /// It waits. If the queue stops first, the channel is closed.
    Later(oneshot::Receiver<Result<Leases>>),
}

impl QueueState {
    pub(super) fn new(
        name: Arc<str>,
        mut scheduler: Queue,
        record: Record,
        policy: Arc<Resolved>,
        setup: Arc<QueueSetup>,
        hand_back: HandBack,
    ) -> Self {
        scheduler.set_name(name.clone());
        scheduler.set_paused(record.settings().paused);
        let mut state = Self {
            scheduler,
            name,
            policy: policy.clone(),
            setup,
            waiters: Waiters::default(),
            pushes: Pushes::default(),
            fan_out: FanOut::default(),
            dead_letters: DeadLetters::default(),
            shipments: Shipments::default(),
            poster: Poster::default(),
            ends: BTreeMap::new(),
            waiting: Waiting::default(),
            next_scheduling: None,
            stop_by: None,
            record,
            hand_back,
            outcomes: Default::default(),
            samples: Samples::default(),
        };
        state.apply_policy(policy);
        state.store_policy_as_mended();
        state.apply_config();
        if state.setup.must_start_paused(&state.name) {
            state.set_paused(true);
        }
        for (name, cause) in state.scheduler.unreadable_schedules() {
            tracing::error!(
                queue = &*state.name,
                "schedule {name:?} doesn't fire; set it again, or delete it: {cause}"
            );
        }
        state
    }

    /// Whether the task serves no more waiting claims, and begins no more pushes.
    pub(super) fn is_stopping(&self) -> bool {
        self.stop_by.is_some() || self.setup.shutdown.has_begun()
    }

    // Commits.

    /// Refuses a job that adds messages, if the disk has filled up while the job waited in line.
    pub fn check_room_to_grow(&self) -> Result<()> {
        self.setup.admit(WriteKind::Growth)
    }

    pub(super) fn has_changes(&self) -> bool {
        self.record.has_changed() || self.scheduler.pending_changes() > 0
    }

    /// Whether the next commit can take the changes of one more job.
    pub(super) fn has_room(&self) -> bool {
        self.scheduler.pending_bytes() < COMMIT_BYTES
            && self.scheduler.pending_changes() < COMMIT_CHANGES
    }

    pub(super) fn take_commit(&mut self) -> Commit {
        // The changes come first, since the notices among them take numbers.
        let changes = self.scheduler.take_changes();
        Commit { record: self.record.take_change(self.scheduler.horizon()), changes }
    }

    /// What has happened since the last commit began.
    pub(super) fn take_events(&mut self) -> Vec<Event> {
        let events = self.scheduler.take_events();
        for event in &events {
            if let Event::Outcome(outcome) = event {
                self.outcomes[outcome.index()] += 1;
            }
        }
        events
    }

    // Claims.

    pub(crate) fn claim(&mut self, claim: Claim, wait: Duration) -> Result<Claimed> {
        let granted =
            try_claim(&self.name, &self.policy, &self.setup, &mut self.scheduler, &claim)?;
        if granted.is_empty() {
            self.poster.news = self.poster.news.saturating_sub(1);
        }
        if !granted.is_empty() || wait.is_zero() {
            return Ok(Claimed::Now(Leases::new(granted, &self.hand_back)));
        }
        let (reply, receiver) = oneshot::channel();
        self.waiters.add(claim, Instant::now() + wait, reply);
        Ok(Claimed::Later(receiver))
    }

    /// Says that a claim has just settled leases, and is about to take their room. If it is for some lanes only, the
    /// claims that wait go first. Otherwise it could keep that room from all other lanes for ever.
    pub(crate) fn after_settling_for(&mut self, claim: &Claim) {
        self.poster.news += 1;
        if claim.lanes.is_some() && !self.is_stopping() {
            self.serve_waiters();
        }
    }

    /// Sends the queue to the back of those that claims across queues take from.
    pub(crate) fn set_ticket(&mut self, ticket: u64) {
        self.poster.ticket = self.poster.ticket.max(ticket);
    }

    /// Gives waiting claims whatever may go now. Their leases join the commit of whatever freed them.
    pub(super) fn serve_waiters(&mut self) {
        let Self { name, policy, setup, .. } = self;
        let served = self.waiters.serve(&mut self.scheduler, |scheduler, claim| {
            try_claim(name, policy, setup, scheduler, claim)
        });
        for (reply, granted) in served {
            self.answer_waiter(reply, granted.map(|granted| Leases::new(granted, &self.hand_back)));
        }
    }

    /// Sends away, with nothing, the claims whose wait is over.
    pub(super) fn dismiss_waiters(&mut self) {
        while let Some(reply) = self.waiters.take_expired() {
            self.answer_waiter(reply, Ok(Leases::default()));
        }
    }

    fn answer_waiter(&mut self, reply: WaiterReply, result: Result<Leases>) {
        self.waiting.replies.push(Box::new(|committed| {
            let _unheard = reply.send(committed.map_err(Error::clone).and(result));
        }));
    }

    /// Ends leases whose messages never reached a holder. Each keeps its place, and is charged no failure.
    pub(super) fn take_back(&mut self, receipts: Vec<Receipt>) {
        let untouched = Verdict { retry_after: Some(Span::ZERO), ..Outcome::NotReady.into() };
        for receipt in receipts {
            let _stale = self.scheduler.settle(receipt, &untouched);
        }
    }

    /// Makes a message dead whose record can't be read. Returns what is still known of it, unless it is gone.
    pub(crate) fn end_as_damaged(&mut self, damage: &Damage) -> Option<Metadata> {
        let changes_before = self.scheduler.pending_changes();
        let metadata = self.scheduler.end_as_damaged(damage.id, &damage.cause)?;
        if self.scheduler.pending_changes() > changes_before {
            tracing::error!(
                queue = &*self.name,
                "message {} can't be read: {}",
                damage.id,
                damage.cause
            );
        }
        Some(metadata)
    }

    // Those who wait outside the task.

    /// A channel that is closed when this watched message ends, or the queue stops.
    pub(crate) fn end_of(&mut self, seq: Seq) -> watch::Receiver<()> {
        self.ends.entry(seq).or_default().subscribe()
    }

    /// Ends a watch whose channel has been dropped.
    pub(crate) fn unwatch(&mut self, seq: Seq) {
        self.scheduler.unwatch(seq);
        if self.ends.get(&seq).is_some_and(watch::Sender::is_closed) {
            self.ends.remove(&seq);
        }
    }

    /// Wakes those who wait for a message's end, or for work in any of several queues. That needs no commit, since each
    /// comes back with a call of its own.
    pub(super) fn tell_watchers(&mut self) {
        for seq in self.scheduler.take_ended_watched() {
            self.ends.remove(&seq);
        }
        if self.is_stopping() {
            self.poster.take_down(&self.setup.board, &self.name);
        } else {
            self.poster.post(&self.setup.board, &self.name, &self.scheduler, &self.policy);
        }
    }

    // Pushes.

    /// Begins as many pushes as may go. Each is sent once its leases are stored.
    pub(super) fn begin_pushes(&mut self) {
        while let Some(push) = self.pushes.begin_next(&mut self.scheduler, &self.setup) {
            self.waiting.pushes.push(push);
        }
    }

    pub(super) fn end_push(&mut self, report: Report) {
        let was_up = self.scheduler.sink_is_up();
        self.scheduler.end_push(report.ticket, &report.verdicts);
        let queue = &*self.name;
        match (was_up, self.scheduler.sink_is_up()) {
            (true, false) => {
                tracing::warn!(queue, "the sink is down, and only probes until it gets an answer")
            }
            (false, true) => tracing::info!(queue, "the sink is up again"),
            _ => {}
        }
        if self.scheduler.is_paused() && !self.settings().paused {
            tracing::warn!(
                queue,
                "the queue is paused, since its sink has failed for sink.disable_after"
            );
            self.set_paused(true);
        }
        for damage in &report.damaged {
            self.end_as_damaged(damage);
        }
        // With a backoff, since the store may go on failing to read them.
        for receipt in report.unsent {
            let _stale = self.scheduler.settle(receipt, &Outcome::NotReady.into());
        }
    }

    // Looking.

    /// What the scheduler knows of a message, with the one cause for waiting that only the server knows.
    pub(crate) fn view(&self, seq: Seq) -> Option<View> {
        let mut view = self.scheduler.view(seq)?;
        if let Some(waiting) = &mut view.waiting
            && waiting.reason == WaitReason::Worker
            && self.pushes.wait_for_a_connection()
        {
            waiting.reason = WaitReason::QueueLimit;
            waiting.limit = Some("sinks.max_connections".into());
        }
        Some(view)
    }

    pub(super) fn status(&self) -> Status {
        Status {
            policy: self.policy.clone(),
            is_paused: self.settings().paused,
            figures: Some(self.scheduler.figures()),
            outcomes: self.outcomes,
        }
    }

    /// Takes a status that is stored into the trend.
    pub(super) fn sample(&mut self, status: &Status) {
        if let Some(figures) = &status.figures {
            self.samples.record(self.setup.clock.elapsed(), figures, &status.outcomes);
        }
    }

    pub(crate) fn trend(&self) -> Trend {
        self.samples.trend(self.setup.clock.elapsed(), self.scheduler.now())
    }

    pub(crate) fn info(&self) -> QueueInfo {
        self.status().info(&self.name, self.scheduler.now())
    }
}

fn try_claim(
    name: &str,
    policy: &Resolved,
    setup: &QueueSetup,
    scheduler: &mut Queue,
    claim: &Claim,
) -> Result<Vec<Granted>> {
    policy.check_claim(name, claim.worker.as_deref())?;
    setup.admit(WriteKind::Update)?;
    Ok(scheduler.claim(claim)?)
}
