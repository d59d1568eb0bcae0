//! What a queue's task publishes of itself, so that lists and metrics need not ask it.

use std::sync::Arc;

use doggedly_core::{Figures, Time};
use doggedly_wire::{Outcome, QueueInfo, Trouble};

use crate::policy::Resolved;

/// A queue whose ready messages no worker takes is stalled after so many seconds.
const STALLED_AFTER: f64 = 60.0;
/// A message, a re-send or a transfer that has waited so many seconds is worth a look.
const OLD_AFTER: f64 = 300.0;

/// A queue as of its last commit.
#[derive(Clone, Debug)]
pub(crate) struct Status {
    pub(super) policy: Arc<Resolved>,
    pub(super) is_paused: bool,
    /// `None` while it loads.
    pub(super) figures: Option<Figures>,
    /// How many deliveries have ended with each outcome since it was loaded.
    pub(super) outcomes: [u64; Outcome::ALL.len()],
}

impl Status {
    /// How many messages, remembered keys, schedules, subscriptions and transfers a load of it would read. `None` while it loads.
    pub(crate) fn size(&self) -> Option<u64> {
        let figures = self.figures.as_ref()?;
        Some(
            figures.counts.iter().map(|(_, count)| count).sum::<u64>()
                + figures.remembered_keys
                + figures.schedules
                + figures.subscriptions
                + figures.transfers_waiting,
        )
    }

    /// How many of its messages are done or cancelled, and kept only for the record.
    pub(crate) fn finished(&self) -> u64 {
        self.figures.as_ref().map_or(0, |figures| figures.finished)
    }

    /// How many of its messages have yet to end.
    pub(crate) fn live(&self) -> u64 {
        self.figures.as_ref().map_or(0, |figures| figures.counts.live())
    }

    /// Whether a deletion would lose messages that belong to other queues.
    pub(crate) fn has_transfers_for_others(&self) -> bool {
        self.figures.as_ref().is_some_and(|figures| figures.has_transfers_for_others)
    }

    /// Whether its sink has requests under way.
    pub(crate) fn is_pushing(&self) -> bool {
        self.policy.sink.is_some()
            && self.figures.as_ref().is_some_and(|figures| figures.counts.leased > 0)
    }

    /// Its figures, without its policies and outcomes.
    pub(crate) fn brief_info(&self, name: &str, now: Time) -> QueueInfo {
        let mut info = QueueInfo {
            name: name.into(),
            policy: Default::default(),
            effective_policy: Default::default(),
            from_config: self.policy.from_config,
            paused: self.is_paused,
            counts: Default::default(),
            in_flight: 0,
            in_flight_bytes: 0,
            oldest_age_seconds: 0.0,
            oldest_accepted_seconds: 0.0,
            resend_lag_seconds: 0.0,
            outcomes: Default::default(),
            retry_span_seconds: None,
            trouble: None,
            sink: None,
            schedules: None,
            subscriptions: None,
            transfers_waiting: None,
            paused_reason: None,
            loading: None,
        };
        let Some(figures) = &self.figures else { return QueueInfo { loading: Some(true), ..info } };
        let seconds_since =
            |time: Option<Time>| time.map_or(0.0, |time| now.since(time).millis() as f64 / 1000.0);
        info.counts = figures.counts;
        info.in_flight = figures.in_flight;
        info.in_flight_bytes = figures.in_flight_bytes;
        info.oldest_age_seconds = seconds_since(figures.oldest_due_at);
        info.oldest_accepted_seconds = seconds_since(figures.oldest_accepted_at);
        info.resend_lag_seconds = seconds_since(figures.oldest_resend_at);
        info.schedules = (figures.schedules > 0).then_some(figures.schedules);
        info.subscriptions = (figures.subscriptions > 0).then_some(figures.subscriptions);
        info.transfers_waiting =
            (figures.transfers_waiting > 0).then_some(figures.transfers_waiting);
        info.paused_reason = figures.disabled_by.as_ref().map(|cause| {
            format!("its sink is disabled, since every delivery went wrong for sink.disable_after: {cause}")
        });
        info.sink = self.policy.has_no_workers().then(|| figures.sink.clone());
        info.trouble = worst_trouble(&info, seconds_since(figures.oldest_transfer_at));
        info
    }

    pub(crate) fn info(&self, name: &str, now: Time) -> QueueInfo {
        QueueInfo {
            policy: self.policy.shown(),
            effective_policy: self.policy.shown_in_full(),
            outcomes: Outcome::ALL.iter().map(ToString::to_string).zip(self.outcomes).collect(),
            retry_span_seconds: self
                .policy
                .scheduling
                .retry_span()
                .map(|span| span.millis() as f64 / 1000.0),
            ..self.brief_info(name, now)
        }
    }
}

fn worst_trouble(queue: &QueueInfo, oldest_transfer_seconds: f64) -> Option<Trouble> {
    let is_running = !queue.paused;
    let is_unattended = queue.sink.is_none() && queue.counts.ready > 0 && queue.counts.leased == 0;
    let has = |trouble: &Trouble| match trouble {
        Trouble::SinkDisabled => queue.paused_reason.is_some(),
        Trouble::SinkDown => queue.sink.as_ref().is_some_and(|sink| !sink.up),
        Trouble::Stalled => is_running && is_unattended && queue.oldest_age_seconds > STALLED_AFTER,
        Trouble::Ageing => is_running && queue.oldest_age_seconds > OLD_AFTER,
        Trouble::ResendsLate => is_running && queue.resend_lag_seconds > OLD_AFTER,
        Trouble::TransfersHeld => oldest_transfer_seconds > OLD_AFTER,
        Trouble::DeadLetters => queue.counts.dead > 0,
        Trouble::Paused => queue.paused,
        Trouble::Other(_) => false,
    };
    Trouble::ALL.iter().copied().find(has)
}
