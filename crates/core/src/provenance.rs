//! Where a message has come from, if not from a sender.

use std::sync::Arc;

use doggedly_wire::{Source, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Id, KeyHash};

/// How a message came to be. Its JSON is part of the export format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provenance {
    /// What the message is.
    pub kind: Descent,
    /// For a follow-up, the message that it follows. Otherwise its original in each topic that it has passed, the latest last.
    pub ancestors: Vec<Ancestor>,
}

/// The kinds of message that a queue makes for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Descent {
    /// A topic's copy of a message.
    Copy,
    /// A message that was sent because another was done.
    FollowUp,
    /// A notice, or a topic's copy of one.
    Notice,
    /// A message that has died in another queue, and has moved to that one's `dead_queue`.
    DeadLetter,
}

/// An earlier message, with what an erase may select it by and its copies don't share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ancestor {
    /// Its queue.
    pub queue: Arc<str>,
    /// Its id.
    pub id: Id,
    /// When it was sent.
    pub created_at: Timestamp,
    /// Its dedup key.
    pub dedup: Option<KeyHash>,
    /// Whether it was dead, and was cancelled for its copy. Otherwise it was done.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_dead: bool,
}

impl Provenance {
    /// The originals of which the message is a copy.
    pub(crate) fn originals(&self) -> &[Ancestor] {
        if self.kind == Descent::FollowUp { &[] } else { &self.ancestors }
    }

    /// The latest ancestor, as the API shows it.
    pub fn source(&self) -> Option<Source> {
        let latest = self.ancestors.last()?;
        Some(Source {
            queue: latest.queue.to_string(),
            id: latest.id.to_string(),
            dead_letter: (self.kind == Descent::DeadLetter).then_some(true),
        })
    }
}
