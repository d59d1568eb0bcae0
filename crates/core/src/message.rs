//! The part of a message that only a replacing send changes.

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use doggedly_wire::Timestamp;
use sha2::{Digest, Sha256};

use crate::{Id, Time};

/// No less than a delivery's field names, ids, numbers and times take in a reply.
pub(crate) const FIXED_REPLY_BYTES: usize = 600;

/// A message as it was sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// What the scheduler needs.
    pub metadata: Metadata,
    /// What only its receiver needs.
    pub content: Content,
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
}

impl Metadata {
    /// Whether this is all that is left of a message that was erased while it was leased.
    pub fn is_shell(&self) -> bool {
        self.reply_bytes == 0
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

    /// All three, in a fixed order.
    pub fn each(&self) -> [Option<KeyHash>; 3] {
        [self.order, self.dedup, self.tag]
    }
}

/// The first 128 bits of a key's SHA-256, which stand for the key in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyHash {
    // Two halves need less alignment than a `u128`, and so less padding in every index.
    high: u64,
    // The one hash in 2^64 whose half is 0 gets a 1 there, so that an `Option` of a hash takes no more room.
    low: NonZeroU64,
}

impl KeyHash {
    /// The hash of `text`.
    pub fn of(text: &str) -> Self {
        Self::of_parts(&[text.as_bytes()])
    }

    /// The hash of these bytes, one after the other.
    pub fn of_parts(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part);
        }
        let digest: [u8; 32] = hasher.finalize().into();
        Self::from_bytes(std::array::from_fn(|index| digest[index]))
    }

    /// The inverse of [`KeyHash::to_bytes`].
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let number = u128::from_be_bytes(bytes);
        Self {
            high: (number >> 64) as u64,
            low: NonZeroU64::new(number as u64).unwrap_or(NonZeroU64::MIN),
        }
    }

    /// The digest's first 16 bytes.
    pub fn to_bytes(self) -> [u8; 16] {
        ((u128::from(self.high) << 64) | u128::from(self.low.get())).to_be_bytes()
    }

    /// The digest's first 8 bytes, big-endian.
    pub fn prefix(self) -> u64 {
        self.high
    }
}
