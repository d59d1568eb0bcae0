//! The part of a message that changes. Its JSON is part of the export format.

use std::sync::Arc;

use doggedly_wire::{DeadReason, Outcome, State};
use serde::{Deserialize, Serialize};

use crate::Time;

/// All that has happened to a message and bears on its scheduling. A message to which nothing has
/// happened yet has none, in memory or in the store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// When the message is next due, or last was.
    pub due: Time,
    /// From when the message's age counts. A replay moves this time.
    pub first_due: Time,
    /// How often the message was handed out.
    pub deliveries: u32,
    /// How many deliveries counted against `max_failures`.
    pub failures: u32,
    /// The latest outcome, and how often that came in a row.
    pub streak: Option<Streak>,
    /// When the message was last handed out, unless it has ended since. While this is set, the message holds
    /// its order key.
    pub started_at: Option<Time>,
    /// When the message was first accepted.
    pub accepted_at: Option<Time>,
    /// A message that was ended from outside keeps its lease, since the holder may still be running.
    pub lease: Option<Lease>,
    /// When a pool's turns began for the message.
    pub turns_from: Time,
    /// The index of the pool member whose turn is first, if not the one that its hash picks.
    pub first_member: Option<u8>,
    /// Whether the message was ever replayed.
    pub replayed: bool,
    /// How and when the message ended.
    pub ending: Option<Ending>,
    /// Whether the message had failed before it was replayed, so that its first failure is behind it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed_before_replay: bool,
    /// Once the message has been replaced: when it was first due, from which `replace_max` counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_due_unreplaced: Option<Time>,
    /// The length of the [result](crate::Attachment::Result) that counts, or 0 if none does.
    #[serde(skip)]
    pub result_bytes: u32,
    /// The same for the [checkpoint](crate::Attachment::Checkpoint).
    #[serde(skip)]
    pub checkpoint_bytes: u32,
}

/// One outcome, so many times in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Streak {
    /// The outcome.
    pub outcome: Outcome,
    /// At least 1.
    pub count: u32,
}

/// A holder's time with a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// What the receipt must show.
    pub token: u64,
    /// When the lease began.
    pub granted_at: Time,
    /// When the lease ends.
    pub expires_at: Time,
    /// The name that the holder gave.
    pub worker: Option<Arc<str>>,
}

/// How and when a message ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// How.
    pub end: End,
    /// When.
    pub at: Time,
}

/// The ways in which a message ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// It was delivered.
    Done,
    /// It was cancelled.
    Cancelled,
    /// It was given up on.
    Dead(DeadReason),
    /// It was erased while leased. An empty shell holds its quota and order key until the lease ends.
    Erased,
}

impl End {
    /// The state of a message that ended so.
    pub fn state(self) -> State {
        match self {
            Self::Done => State::Done,
            Self::Cancelled => State::Cancelled,
            Self::Dead(_) => State::Dead,
            Self::Erased => State::Gone,
        }
    }
}

impl Progress {
    /// How the message ended.
    pub fn end(&self) -> Option<End> {
        self.ending.map(|ending| ending.end)
    }

    /// Whether a scheduler could have made this progress. An import checks that first.
    pub fn is_coherent(&self) -> bool {
        self.end() != Some(End::Erased) && (self.ending.is_none() || self.started_at.is_none())
    }

    /// How many deliveries have ended.
    pub fn ended_deliveries(&self) -> u32 {
        self.deliveries.saturating_sub(self.lease.is_some().into())
    }

    pub(crate) fn has_ever_failed(&self) -> bool {
        self.failures > 0 || self.failed_before_replay
    }

    pub(crate) fn finish(&mut self, end: End, at: Time) {
        self.ending = Some(Ending { end, at });
        self.started_at = None;
    }
}
