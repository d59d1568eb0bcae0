//! The part of a message that only a replacing send changes.

use std::num::NonZeroU32;
use std::sync::Arc;

use doggedly_wire::Timestamp;

use crate::{Descent, Id, KeyHash, Provenance, Time};

/// No less than a delivery's field names, ids, numbers and times take in a reply.
pub(crate) const FIXED_REPLY_BYTES: usize = 600;
/// The same for its `source`, if it has one.
const SOURCE_REPLY_BYTES: u32 = 220;

/// A message as it was sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// What the scheduler needs.
    pub metadata: Metadata,
    /// What only its receiver needs.
    pub content: Content,
}

impl Message {
    /// Makes this a copy with a life of its own, which is due at once. It has no dedup key, since its original has that.
    pub(crate) fn clear_for_copy(&mut self, now: Time) {
        let metadata = &mut self.metadata;
        metadata.created_at = now.timestamp();
        metadata.is_dated_by_source = false;
        metadata.run_at = None;
        metadata.is_delayed = false;
        metadata.keys.dedup = None;
        metadata.replaces_duplicate = false;
        self.content.dedup_key = None;
    }

    /// Says where the message has come from, which a reply shows as its `source`.
    pub fn set_provenance(&mut self, provenance: Arc<Provenance>) {
        if self.metadata.provenance.replace(provenance).is_none() {
            self.metadata.reply_bytes += SOURCE_REPLY_BYTES;
        }
    }
}

/// What the scheduler needs to know of a message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    /// Set by [`Queue::send`](crate::Queue::send).
    pub id: Id,
    /// Kept to the microsecond, so that an outbox's cancel tells earlier rows from later ones.
    pub created_at: Timestamp,
    /// The message is not due before this time.
    pub run_at: Option<Time>,
    /// The message is dead at this time, in place of `max_age`.
    pub expires_at: Option<Time>,
    /// Empty for the default lane.
    pub lane: Arc<str>,
    /// At least 1.
    pub weight: u32,
    /// What the message counts against byte limits.
    pub size: u64,
    /// An upper bound on the message's length in a reply; never zero for a real message.
    pub reply_bytes: u32,
    /// Its keys and tag.
    pub keys: Keys,
    /// Whether `created_at` was read from its source's clock, as an outbox's database, and not from the server's.
    pub is_dated_by_source: bool,
    /// Whether `run_at` was sent as a `delay`. A step of the clock then moves it, so that the delay keeps its length.
    pub is_delayed: bool,
    /// What kind of message it is.
    pub message_type: Option<Arc<str>>,
    /// The highest goes first.
    pub priority: i8,
    /// In place of the queue's. The largest number stands for no limit.
    pub max_failures: Option<NonZeroU32>,
    /// Whether it was sent to take the place of the message that has its dedup key.
    pub replaces_duplicate: bool,
    /// Where it has come from, unless a sender has sent it.
    pub provenance: Option<Arc<Provenance>>,
    /// Set if this is no message of its queue, but a transfer on its way to these queues.
    pub destinations: Option<Arc<Vec<Arc<str>>>>,
}

impl Metadata {
    /// When the message is due for its first delivery.
    pub fn first_due(&self) -> Time {
        Time::floor(self.created_at).max(self.run_at.unwrap_or_default())
    }

    /// Gives it another time of creation. A `delay` counts from there.
    pub fn date(&mut self, created_at: Timestamp) {
        if let Some(run_at) = self.run_at.as_mut().filter(|_| self.is_delayed) {
            let delay = run_at.since(Time::ceil(self.created_at));
            *run_at = Time::ceil(created_at) + delay;
        }
        self.created_at = created_at;
    }

    /// Whether this is all that is left of a message that was erased while it was leased.
    pub fn is_shell(&self) -> bool {
        self.reply_bytes == 0
    }

    /// Whether this is a notice that its queue has just made. Those are few and small, and a full disk takes them.
    pub fn is_own_notice(&self) -> bool {
        let is_new_notice = |provenance: &Arc<Provenance>| {
            provenance.kind == Descent::Notice && provenance.ancestors.is_empty()
        };
        self.destinations.is_some() && self.provenance.as_ref().is_some_and(is_new_notice)
    }
}

/// What stays in the store until a message is delivered or looked at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content {
    /// The bytes to deliver.
    pub body: Vec<u8>,
    /// How the body was sent, and so how it comes back.
    pub form: Form,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// The text behind [`Keys::order`].
    pub order_key: Option<String>,
    /// The text behind [`Keys::dedup`].
    pub dedup_key: Option<String>,
    /// The text behind [`Keys::tag`].
    pub tag: Option<String>,
}

/// The form in which a body was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// A JSON string; the body is UTF-8.
    #[default]
    Text,
    /// Any other JSON value; the body is that JSON.
    Json,
    /// Base64; the body is any bytes.
    Bytes,
}

/// A message's keys and tag, as the scheduler holds them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Keys {
    /// The order key.
    pub order: Option<KeyHash>,
    /// The dedup key.
    pub dedup: Option<KeyHash>,
    /// The tag.
    pub tag: Option<KeyHash>,
}

impl Keys {
    /// The hashes of these texts.
    pub fn of(order: Option<&str>, dedup: Option<&str>, tag: Option<&str>) -> Self {
        Self {
            order: order.map(KeyHash::of),
            dedup: dedup.map(KeyHash::of),
            tag: tag.map(KeyHash::of),
        }
    }
}
