//! A loaded queue: its scheduler, its settings, and what waits for its next commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use doggedly_core::{Event, Metadata, Policy, Queue, Receipt, Seq, Verdict, View};
use doggedly_store::{Commit, WriteKind};
use doggedly_wire::{Outcome, QueueInfo, Span, Timestamp, Trend, WaitReason};
use tokio::sync::watch;
use tokio::time::Instant;

use super::commits::{COMMIT_BYTES, COMMIT_CHANGES, Waiting};
use super::dead_letters::DeadLetters;
use super::fan_out::FanOut;
use super::leases::{Damage, HandBack};
use super::posting::Poster;
use super::pushes::Pushes;
use super::record::Record;
use super::setup::QueueSetup;
use super::shipments::Shipments;
use super::status::Status;
use super::trend::Samples;
use super::waiters::Waiters;
use crate::error::Result;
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
    pub(super) hand_back: HandBack,
    outcomes: [u64; Outcome::ALL.len()],
    samples: Samples,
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

    /// The time by which a message that is sent now is dated.
    ///
    /// It stays within the scheduler's millisecond, though the clock may have left that since. The scheduler makes a
    /// message from the future due at once, and it would then be due at another time after a restart than before.
    pub fn timestamp(&self) -> Timestamp {
        let last_of_millisecond = self.scheduler.now().timestamp() + Duration::from_micros(999);
        self.setup.clock.timestamp().min(last_of_millisecond)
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

    // Leases that come to nothing.

    /// Ends the leases of messages that could not be read.
    pub(super) fn give_up_unread(&mut self, damaged: &[Damage], receipts: Vec<Receipt>) {
        for damage in damaged {
            self.end_as_damaged(damage);
        }
        // With a backoff, since the store may go on failing to read them.
        for receipt in receipts {
            let _stale = self.scheduler.settle(receipt, &Outcome::NotReady.into());
        }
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
