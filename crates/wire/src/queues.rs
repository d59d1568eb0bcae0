//! Queues and lanes as they are looked at.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::limits::ENTRIES;
use crate::word::Word;
use crate::{State, Timestamp, Trouble, Waiting};

shapes! {
    /// Which page of a list to get.
    #[derive(Default)]
    #[cfg_attr(feature = "internal", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    #[serde(deny_unknown_fields)]
    Page {} + optional {
        /// The `cursor` of the page before.
        cursor: String,
        /// How many entries at most: by default 100, and up to 1,000.
        limit: u32,
    }

    /// How many messages are in each state.
    #[derive(Copy, Default, PartialEq, Eq)]
    #[allow(missing_docs, reason = "each field is the state of its name")]
    Counts {
        scheduled: u64,
        blocked: u64,
        ready: u64,
        leased: u64,
        retrying: u64,
        accepted: u64,
        done: u64,
        cancelled: u64,
        dead: u64,
    }

    /// A queue's settings and figures.
    QueueInfo {
        /// Its name.
        name: String,
        /// Its own settings, with secrets masked.
        policy: Value,
        /// Its settings with all that it inherits.
        effective_policy: Value,
        /// Whether the config file sets its policy, so that the API can't.
        from_config: bool,
        /// Whether it hands nothing out.
        paused: bool,
        /// Its messages by state.
        counts: Counts,
        /// The summed weight of the messages that hold quota.
        in_flight: u64,
        /// Their summed size.
        in_flight_bytes: u64,
        /// The longest that a live message, not yet accepted, has waited since it was first due.
        oldest_age_seconds: f64,
        /// The longest that a live message has waited since it was first accepted.
        oldest_accepted_seconds: f64,
        /// How far the most overdue re-send is behind its time.
        resend_lag_seconds: f64,
        /// How many deliveries have ended with each outcome since the queue was last loaded.
        outcomes: BTreeMap<String, u64>,
        /// About how long a message that keeps failing is retried; `null` if without end.
        retry_span_seconds: Option<f64>,
    } + optional {
        /// The worst reason why it needs a look, if there is any.
        #[serde(deserialize_with = "Word::optional_in_reply")]
        trouble: Trouble,
        /// How its sink is doing, if it has one.
        sink: SinkHealth,
        /// How many schedules it has, if any.
        schedules: u64,
        /// How many queues subscribe to it, if any do.
        subscriptions: u64,
        /// How many copies, follow-ups and notices have yet to reach other queues from it, if any have.
        transfers_waiting: u64,
        /// Why it is paused, if it has paused itself.
        paused_reason: String,
        /// In a list of queues, true for one that is being loaded. Its figures are zero until then.
        loading: bool,
    }

    /// How a sink is doing.
    SinkHealth {
        /// False while an outage has stopped it.
        up: bool,
        /// The latest error of any of its requests.
        last_error: Option<String>,
    } + optional {
        /// While it is stopped, when it next probes.
        next_probe_at: Timestamp,
        /// Since when every delivery has gone wrong, if the last one has.
        failing_since: Timestamp,
    }

    /// A page of queues, by name.
    QueuePage {
        /// The queues.
        queues: Vec<QueueInfo>,
    } + optional {
        /// Where the next page starts. The last page has none.
        cursor: String,
    }

    /// Dead messages that have one thing in common.
    Cause {
        /// Their last error, with `*` for what looks like an id; or else their `dead_reason`.
        cause: String,
        /// How many there are.
        count: u64,
        /// The id of the first.
        example: String,
    }

    /// A queue's dead messages, by cause.
    Causes {
        /// Up to 100, the most frequent first.
        causes: Vec<Cause>,
        /// How many dead messages have none of those.
        others: u64,
    } + optional {
        /// How many dead messages were not looked at, if `among` has left any out.
        unread: u64,
    }

    /// A lane's figures.
    LaneInfo {
        /// Its name, which is empty for the default lane.
        lane: String,
        /// Its messages by state.
        counts: Counts,
        /// The summed weight of its messages that hold quota.
        in_flight: u64,
        /// Their summed size.
        in_flight_bytes: u64,
        /// The longest that a live message, not yet accepted, has waited since it was first due.
        oldest_age_seconds: f64,
        /// When its rest ends; `null` unless it rests.
        resting_until: Option<Timestamp>,
    } + optional {
        /// What keeps its next message from going, if the lane rests or is at a limit of its own.
        held: Waiting,
    }

    /// A page of lanes, largest backlog first.
    LanePage {
        /// The lanes.
        lanes: Vec<LaneInfo>,
    } + optional {
        /// Where the next page starts. The last page has none.
        cursor: String,
    }
}

impl Page {
    /// The first page, with as many entries as a page may have.
    pub fn largest() -> Self {
        Self { cursor: None, limit: Some(ENTRIES as u32) }
    }
}

impl Counts {
    /// The count of one state; `None` for [`State::Gone`], and for a state that this release doesn't know.
    pub fn of_mut(&mut self, state: State) -> Option<&mut u64> {
        Some(match state {
            State::Scheduled => &mut self.scheduled,
            State::Blocked => &mut self.blocked,
            State::Ready => &mut self.ready,
            State::Leased => &mut self.leased,
            State::Retrying => &mut self.retrying,
            State::Accepted => &mut self.accepted,
            State::Done => &mut self.done,
            State::Cancelled => &mut self.cancelled,
            State::Dead => &mut self.dead,
            State::Gone | State::Other(_) => return None,
        })
    }

    /// Each state with its count.
    pub fn iter(mut self) -> impl Iterator<Item = (State, u64)> {
        State::ALL.iter().filter_map(move |&state| Some((state, *self.of_mut(state)?)))
    }

    /// How many messages have yet to end: the backlog.
    pub fn live(&self) -> u64 {
        self.scheduled + self.blocked + self.ready + self.leased + self.retrying + self.accepted
    }
}
