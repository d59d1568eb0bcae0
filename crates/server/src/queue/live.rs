//! A loaded queue: its scheduler, its settings, and the replies that wait for its next commit.

use doggedly_core::{Claim, Event, Granted, Queue, Time};
use doggedly_store::{Commit, Need, Settings};
use doggedly_wire::{Code, Outcome, QueueInfo, Span};

use super::pushes::Pushes;
use super::waiters::Waiters;
use super::{QueueHandle, Reply};
use crate::config::{Object, Resolved};
use crate::error::{Error, Result};

/// What is done once a commit has succeeded or failed.
pub(super) type AfterCommit = Box<dyn FnOnce(Result<(), &Error>) + Send>;

pub(crate) struct Live {
    pub(crate) core: Queue,
    pub(crate) policy: Resolved,
    pub(super) handle: QueueHandle,
    pub(super) waiters: Waiters,
    pub(super) pushes: Pushes,
    pub(super) after_commit: Vec<AfterCommit>,
    /// Once set, nothing more is handed out, and the task ends when no push is under way or at this time.
    pub(super) stop_by: Option<Time>,
    /// Indexed by [`Outcome`].
    outcomes: [u64; Outcome::ALL.len()],
    settings: Settings,
    settings_changed: bool,
}

impl Live {
    pub(super) fn new(
        handle: QueueHandle,
        mut core: Queue,
        settings: Settings,
        policy: Resolved,
    ) -> Self {
        core.set_paused(settings.paused);
        core.resume_after_absence(handle.context.clock.now(), policy.sink.is_some());
        let mut pushes = Pushes::new(&handle.context);
        pushes.configure(&handle, &policy);
        let (waiters, after_commit) = Default::default();
        let mut live = Self {
            core,
            policy,
            handle,
            waiters,
            pushes,
            after_commit,
            stop_by: None,
            outcomes: Default::default(),
            settings,
            settings_changed: false,
        };
        live.store_policy_as_mended();
        live
    }

    fn store_policy_as_mended(&mut self) {
        if !self.policy.from_config && self.policy.own != self.settings.policy {
            self.settings.policy = self.policy.own.clone();
            self.settings_changed = true;
        }
    }

    pub(super) fn reply<T: Send + 'static>(&mut self, reply: Reply<T>, result: Result<T>) {
        self.after_commit.push(Box::new(|committed| {
            drop(reply.send(committed.map_err(Error::clone).and(result)))
        }));
    }

    pub(super) fn has_changes(&self) -> bool {
        self.settings_changed || self.core.pending_changes() > 0
    }

    pub(super) fn take_commit(&mut self) -> Commit {
        let settings = std::mem::take(&mut self.settings_changed).then(|| self.settings.clone());
        Commit {
            record: settings.map(|settings| doggedly_store::QueueRecord {
                settings,
                next_seq: self.core.horizon(),
            }),
            changes: self.core.take_changes(),
        }
    }

    /// What has happened since the last commit began.
    pub(super) fn take_events(&mut self) -> Vec<Event> {
        let events = self.core.take_events();
        for event in &events {
            if let Event::Outcome(outcome) = event {
                self.outcomes[outcome.index()] += 1;
            }
        }
        events
    }

    pub(super) fn claim(&mut self, claim: Claim, wait: Span, reply: Reply<Vec<Granted>>) {
        match self.try_claim(&claim) {
            Ok(granted) if granted.is_empty() && !wait.is_zero() => {
                self.waiters.add(claim, self.core.now() + wait, reply)
            }
            result => self.reply(reply, result),
        }
    }

    pub(super) fn try_claim(&mut self, claim: &Claim) -> Result<Vec<Granted>> {
        if self.policy.sink.is_some() {
            let message = format!(
                "queue {:?} has a sink, which pushes its messages; remove that to claim them",
                self.handle.name
            );
            return Err(Error::new(Code::Conflict, message));
        }
        self.handle.context.admit(Need::Update)?;
        Ok(self.core.claim(claim)?)
    }

    pub(super) fn stop_within(&mut self, grace: Span) {
        let time = self.core.now() + grace;
        self.stop_by = Some(self.stop_by.map_or(time, |earlier| earlier.min(time)));
    }

    pub(crate) fn name(&self) -> &str {
        &self.handle.name
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn set_paused(&mut self, paused: bool) {
        self.core.set_paused(paused);
        self.settings.paused = paused;
        self.settings_changed = true;
    }

    /// Ends a pause, unless the queue would run without the sink or pool that it is meant to have.
    pub(crate) fn resume(&mut self) -> Result<()> {
        if let Some(misfit) = &self.policy.misfit {
            let message =
                format!("the queue's policy doesn't fit the defaults; mend one first: {misfit}");
            return Err(Error::new(Code::Conflict, message));
        }
        self.set_paused(false);
        Ok(())
    }

    /// Replaces the policy that the queue was given over the API.
    pub(crate) fn set_policy(&mut self, stored: Object, resolved: Resolved) {
        self.apply(resolved);
        self.settings.policy = stored;
        self.settings_changed = true;
    }

    /// Takes up what the config file says now.
    pub(super) fn reload_policy(&mut self) -> Result<()> {
        let resolved = self
            .handle
            .context
            .policies()
            .resolve_stored(&self.handle.name, &self.settings.policy)?;
        self.apply(resolved);
        self.store_policy_as_mended();
        Ok(())
    }

    fn apply(&mut self, policy: Resolved) {
        if policy.scheduling != self.policy.scheduling {
            self.core.set_policy(policy.scheduling.clone());
        }
        if policy.sink != self.policy.sink {
            self.core.reset_sink();
        }
        self.pushes.configure(&self.handle, &policy);
        self.policy = policy;
    }

    pub(crate) fn info(&self) -> QueueInfo {
        let retry_span_seconds = self.policy.scheduling.retry_span().map(seconds);
        QueueInfo {
            policy: self.policy.shown(),
            effective_policy: self.policy.shown_in_full(),
            outcomes: Outcome::ALL.iter().map(ToString::to_string).zip(self.outcomes).collect(),
            retry_span_seconds,
            ..self.figures()
        }
    }

    /// The part of [`Live::info`] that is cheap enough for every scrape.
    pub(crate) fn figures(&self) -> QueueInfo {
        let figures = self.core.figures();
        QueueInfo {
            name: self.handle.name.to_string(),
            policy: Default::default(),
            effective_policy: Default::default(),
            from_config: self.policy.from_config,
            paused: self.settings.paused,
            counts: figures.counts,
            in_flight: figures.in_flight,
            in_flight_bytes: figures.in_flight_bytes,
            oldest_age_seconds: seconds(self.core.age(figures.oldest_due_at)),
            oldest_accepted_seconds: seconds(self.core.age(figures.oldest_accepted_at)),
            resend_lag_seconds: seconds(self.core.age(figures.oldest_resend_at)),
            outcomes: Default::default(),
            retry_span_seconds: None,
            loading: None,
            sink: self.policy.sink.is_some().then_some(figures.sink),
        }
    }
}

fn seconds(span: Span) -> f64 {
    span.millis() as f64 / 1000.0
}
