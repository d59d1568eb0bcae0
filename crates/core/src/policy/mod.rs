//! A queue's settings, with their defaults and checks.

mod backoff;
mod bound;
mod count;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::{Arc, LazyLock};

use doggedly_wire::lenient::{any_case, in_plain_words};
use doggedly_wire::limits::{check_label, check_lease, check_queue_name};
use doggedly_wire::{Rate, Size, Span};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::backoff::Backoff;
use crate::pool::Pool;

const MAX_PRIORITY_SPARE: u16 = 10_000;
const MAX_SHARE: u16 = 1000;

/// The settings that the scheduler acts on: all of a policy but its sink.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub(crate) lease: Span,
    #[serde(with = "bound::unlimited")]
    pub(crate) max_failures: Option<NonZeroU32>,
    #[serde(with = "bound::forever")]
    pub(crate) max_age: Option<Span>,
    pub(crate) dedup_window: Span,
    #[serde(deserialize_with = "any_case")]
    pub(crate) dedup_from: DedupFrom,
    #[serde(with = "bound::forever")]
    pub(crate) replace_max: Option<Span>,
    #[serde(deserialize_with = "count::up_to::<MAX_PRIORITY_SPARE, _>")]
    pub(crate) priority_spare: u16,
    pub(crate) keep_result: Span,
    pub(crate) keep_done: Span,
    #[serde(with = "bound::unlimited")]
    pub(crate) keep_done_count: Option<usize>,
    #[serde(with = "bound::forever")]
    pub(crate) keep_dead: Option<Span>,
    #[serde(deserialize_with = "any_case")]
    pub(crate) on_dead: OnDead,
    pub(crate) retry: Retry,
    pub(crate) resend: Resend,
    pub(crate) limits: Limits,
    pub(crate) lane_limits: Limits,
    pub(crate) lanes: BTreeMap<String, Limits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pool: Option<Pool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) notify: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dead_queue: Option<Arc<str>>,
}

/// `resend.interval`, where no policy gives one.
pub const DEFAULT_RESEND_INTERVAL: &str = "1h";

fn defaults() -> Value {
    json!({
        "lease": "30s",
        "max_failures": 25,
        "max_age": "7d",
        "dedup_window": "10m",
        "dedup_from": "end",
        "replace_max": "1h",
        "priority_spare": 10,
        "keep_result": "10m",
        "keep_done": "1h",
        "keep_done_count": 1000,
        "keep_dead": "forever",
        "on_dead": "block",
        "retry": {
            "failed": { "base": "2s", "max": "1h" },
            "not_ready": { "base": "1s", "max": "1m" },
            "busy": { "base": "1s", "max": "1m" },
            "contended": "1m",
            "jitter": 0.2,
            "after_max": "1d",
        },
        "resend": { "interval": DEFAULT_RESEND_INTERVAL, "backoff": "1m", "rate": "500/30s", "hold_quota": false },
        "limits": {},
        "lane_limits": {},
        "lanes": {},
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnDead {
    Block,
    Continue,
}

/// From when `dedup_window` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DedupFrom {
    /// A key is taken for as long as its message lives, and then for the window.
    End,
    /// A key is taken for the window alone, however long its message lives.
    Send,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of retry settings")]
pub(crate) struct Retry {
    pub(crate) failed: Backoff,
    pub(crate) not_ready: Backoff,
    pub(crate) busy: Backoff,
    pub(crate) contended: Span,
    /// Without this, there is no delay after one such outcome, and that of `failed` after more in a row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lease_expired: Option<Span>,
    pub(crate) jitter: f64,
    pub(crate) after_max: Span,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of re-send settings")]
pub(crate) struct Resend {
    pub(crate) interval: Span,
    pub(crate) backoff: Span,
    pub(crate) rate: Rate,
    pub(crate) hold_quota: bool,
}

impl Resend {
    /// The delay after a re-send that didn't get through.
    pub(crate) fn short_delay(&self) -> Span {
        self.backoff.min(self.interval)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of limits")]
pub(crate) struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) in_flight: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) in_flight_bytes: Option<Size>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rate: Option<Rate>,
    /// For the queue as a whole only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) messages: Option<u64>,
    /// For a lane only: how many turns it gets in a round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "count::some_up_to::<MAX_SHARE, _>")]
    pub(crate) share: Option<u16>,
}

impl Limits {
    fn check_for_lane(&self, path: &str) -> Result<(), String> {
        if self.messages.is_some() {
            return Err(format!(
                "{path}.messages: only the queue has a backlog limit; set limits.messages"
            ));
        }
        Ok(())
    }
}

/// A setting that can't be used. The text starts with the setting's path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(pub String);

impl<E: std::fmt::Display> From<serde_path_to_error::Error<E>> for PolicyError {
    fn from(error: serde_path_to_error::Error<E>) -> Self {
        Self(in_plain_words(&error.to_string()))
    }
}

impl Policy {
    /// The names of its settings and tables.
    pub fn keys() -> &'static [String] {
        static KEYS: LazyLock<Vec<String>> = LazyLock::new(|| {
            let with_defaults = defaults()
                .as_object()
                .into_iter()
                .flat_map(|table| table.keys().cloned())
                .collect();
            [with_defaults, vec!["pool".into(), "notify".into(), "dead_queue".into()]].concat()
        });
        &KEYS
    }

    /// The defaults, with `settings` in their place key by key.
    pub fn new(settings: &Value) -> Result<Self, PolicyError> {
        let mut merged = defaults();
        // Whoever asks for done messages to be kept for a month doesn't mean only the last thousand.
        if !settings["keep_done"].is_null() {
            merged["keep_done_count"] = "unlimited".into();
        }
        Self::overlay(&mut merged, settings);
        let mut policy: Self = serde_path_to_error::deserialize(merged)?;
        if let Some(pool) = &mut policy.pool {
            pool.members.sort();
        }
        policy.check().map_err(PolicyError)?;
        Ok(policy)
    }

    /// Lays settings over those that they inherit, key by key. A backoff's `base` raises an inherited `max`
    /// that is in its way, and a `max` lowers such a `base`.
    pub fn overlay(inherited: &mut Value, settings: &Value) {
        json_patch::merge(inherited, settings);
        for outcome in ["failed", "not_ready", "busy"] {
            let given = &settings["retry"][outcome];
            let Some(backoff) = inherited.pointer_mut(&format!("/retry/{outcome}")) else {
                continue;
            };
            if Backoff::deserialize(&*backoff).is_ok_and(|backoff| backoff.base > backoff.max) {
                match (&given["base"], &given["max"]) {
                    (base, Value::Null) if !base.is_null() => backoff["max"] = base.clone(),
                    (Value::Null, max) if !max.is_null() => backoff["base"] = max.clone(),
                    _ => {}
                }
            }
        }
    }

    fn check(&self) -> Result<(), String> {
        check_lease(self.lease)?;
        if !(0.0..=1.0).contains(&self.retry.jitter) {
            return Err(format!("retry.jitter: {} is not between 0 and 1", self.retry.jitter));
        }
        if self.max_age == Some(Span::ZERO) {
            return Err(
                "max_age: 0s would expire every message unsent; for no limit, use \"forever\""
                    .into(),
            );
        }
        if self.dedup_from == DedupFrom::Send && self.dedup_window.is_zero() {
            return Err(
                "dedup_from: with a dedup_window of 0s from the send, no key would ever be taken"
                    .into(),
            );
        }
        for name in self.lanes.keys() {
            check_label("lanes", name)?;
        }
        if self.limits.share.is_some() {
            return Err("limits.share: only a lane has a share; set lanes.NAME.share".into());
        }
        self.lane_limits.check_for_lane("lane_limits")?;
        for (name, limits) in &self.lanes {
            limits.check_for_lane(&format!("lanes.{name}"))?;
        }
        if let Some(queue) = &self.notify {
            check_queue_name(queue).map_err(|cause| format!("notify: {cause}"))?;
        }
        if let Some(queue) = &self.dead_queue {
            check_queue_name(queue).map_err(|cause| format!("dead_queue: {cause}"))?;
        }
        if let Some(pool) = &self.pool {
            pool.check()?;
        }
        Ok(())
    }

    pub(crate) fn limits_of(&self, lane: &str) -> Limits {
        let Some(own) = self.lanes.get(lane) else { return self.lane_limits };
        Limits {
            in_flight: own.in_flight.or(self.lane_limits.in_flight),
            in_flight_bytes: own.in_flight_bytes.or(self.lane_limits.in_flight_bytes),
            rate: own.rate.or(self.lane_limits.rate),
            messages: None,
            share: own.share.or(self.lane_limits.share),
        }
    }

    pub(crate) fn share_of(&self, lane: &str) -> u16 {
        self.limits_of(lane).share.unwrap_or(1)
    }

    /// A worker's index in the pool; or else the pool's members, of which it is none. Without a pool, all are member 0.
    pub fn member_index(&self, worker: Option<&str>) -> Result<u8, Vec<String>> {
        let Some(pool) = &self.pool else { return Ok(0) };
        worker.and_then(|worker| pool.index_of(worker)).ok_or_else(|| pool.members.clone())
    }

    /// How many views of the due messages there are: one for each pool member, or else one.
    pub(crate) fn members(&self) -> u8 {
        self.pool.as_ref().map_or(1, Pool::size)
    }

    /// How long a claim that doesn't say holds its messages.
    pub fn lease(&self) -> Span {
        self.lease
    }

    /// The queue to which messages move that have died of failures or a rejection.
    pub fn dead_queue(&self) -> Option<&str> {
        self.dead_queue.as_deref()
    }

    /// Whether workers take turns.
    pub fn has_pool(&self) -> bool {
        self.pool.is_some()
    }

    /// Whether done and cancelled messages are kept for any time at all.
    pub(crate) fn keeps_done(&self) -> bool {
        self.keep_done_count != Some(0) && !self.keep_done.is_zero()
    }

    /// The pool member that the queue's sink is.
    pub fn pool_me(&self) -> Option<&str> {
        self.pool.as_ref()?.me.as_deref()
    }

    /// How long a message that keeps failing is retried, jitter aside; `None` if without end.
    pub fn retry_span(&self) -> Option<Span> {
        let by_failures =
            self.max_failures.map(|failures| self.retry.failed.total(failures.get() - 1));
        match (by_failures, self.max_age) {
            (Some(by_failures), Some(max_age)) => Some(by_failures.min(max_age)),
            _ => by_failures.or(self.max_age),
        }
    }
}
