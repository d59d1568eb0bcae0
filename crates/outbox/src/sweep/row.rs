//! A row of an outbox, as the sweep sees it.

use std::fmt;
use std::sync::Arc;

use doggedly_core::Message;
use doggedly_wire::Timestamp;
use serde::{Deserialize, Serialize};

/// The value of a row's `columns.id`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum RowId {
    /// An id that is one integer.
    Number(i64),
    /// Any other id, as the database writes it.
    Text(Arc<str>),
}

impl RowId {
    /// The id, if it is an integer.
    pub fn number(&self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(_) => None,
        }
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}

/// A hash of the columns that a row's message is made from. It tells a row from a later one with its id.
pub type Fingerprint = i64;

/// An order key together with its queue, as `queue/key`. A queue's name has no slash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OrderKey(pub Arc<str>);

impl OrderKey {
    /// The order key `key` of the queue `queue`.
    pub fn new(queue: &str, key: &str) -> Self {
        Self(format!("{queue}/{key}").into())
    }

    /// Stands in for the order key of a row that has none and replaces by `dedup_key`. Such rows must keep their order too, or
    /// older content would replace newer.
    pub fn of_replacing(queue: &str, dedup_key: &str) -> Self {
        Self(format!("{queue}#/{dedup_key}").into())
    }

    /// Whether it is such a stand-in, which a dead row doesn't hold.
    pub fn is_of_replacing(&self) -> bool {
        self.0.split_once('/').is_some_and(|(queue, _)| queue.ends_with('#'))
    }
}

/// One pending row.
#[derive(Debug)]
pub struct Row {
    /// Its id.
    pub id: RowId,
    /// Whether this pass has locked it. If not, another transaction may be changing or deleting it.
    pub is_ours: bool,
    /// Its fingerprint.
    pub fingerprint: Fingerprint,
    /// Its queue, if the mapping gives a valid name.
    pub queue: Option<Arc<str>>,
    /// Its order key, if it has one and a queue.
    pub order_key: Option<OrderKey>,
    /// When it was created.
    pub created_at: Timestamp,
    /// Its message, or why it can never be one. A row without a queue has no message.
    pub message: Result<Message, String>,
}
