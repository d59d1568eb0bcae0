//! Where queues are kept. A store keeps records and decides nothing, so scheduling is the same on all.
//!
//! This crate is internal to Doggedly, and may change in any release.

pub mod database;
mod embedded;
mod encoding;
mod postgres;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use doggedly_core::{Attachment, Change, Loader, Message, Progress, Seq};
pub use doggedly_log::WriteKind;
use doggedly_net::tls;
use doggedly_wire::Attempt;
pub use embedded::{Embedded, QueueSummary, UNFINISHED_SALVAGE, live_messages_in, mend_salvaged};
use futures_util::future::BoxFuture;
pub use postgres::{Assignment, Joining, Member, NodeRow, Postgres, Round, Whereabouts};

/// All queues.
#[async_trait]
pub trait Store: Debug + Send + Sync {
    /// The names of all queues, in order.
    async fn queues(&self) -> Result<Vec<String>, Error>;

    /// Takes a queue for the caller alone, creating it first if need be and `create` is set. The
    /// caller opens a queue again only once it has given up the [`QueueStore`] that it had.
    async fn open(&self, name: &str, create: bool) -> Result<Opened, Error>;

    /// Why a commit of this kind would be refused now. Asking first spares a queue being loaded again.
    fn refusal(&self, kind: WriteKind) -> Option<Error>;

    /// The space that it takes.
    fn bytes(&self) -> u64;

    /// Shuts it down cleanly.
    async fn close(&self) -> Result<(), Error>;
}

/// Where a queue is.
#[derive(Debug)]
pub enum Opened {
    /// It is the caller's.
    Here(Arc<dyn QueueStore>, QueueRecord),
    /// Another node owns it.
    Elsewhere(Owner),
    /// There is no such queue.
    Missing,
}

/// The node that owns a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Its number, which is new each time that it takes a lease.
    pub node: i64,
    /// Where it is reached.
    pub address: String,
}

/// One queue, for its owner.
#[async_trait]
pub trait QueueStore: Debug + Send + Sync {
    /// Gives `loader` the notes, and the messages below `end`. Later ones may be committed meanwhile.
    async fn load(&self, loader: Loader, end: Seq) -> Result<Loader, Error>;

    /// Ends once all of `commit` is on stable storage. After an error, all or none of it is, and none of a
    /// later one.
    fn commit(self: Arc<Self>, commit: Commit) -> BoxFuture<'static, Result<(), Error>>;

    /// How many commits may be under way. They take effect in the order of the calls, and are awaited in it.
    fn commits_at_once(&self) -> usize {
        1
    }

    /// These messages, in the same order.
    async fn messages(&self, seqs: Vec<Seq>) -> Result<Vec<Found>, Error>;

    /// The histories of these messages. What can't be read of one is left out.
    async fn histories(&self, seqs: Vec<Seq>) -> Result<Vec<History>, Error>;

    /// Destroys what remains of deleted messages, as far as this store can.
    async fn scrub(&self) -> Result<(), Error>;

    /// Deletes the queue with all that is in it.
    async fn delete(&self) -> Result<(), Error>;

    /// Whether it is certain that no other node has taken the queue over, and what the store has of it. Nothing is answered otherwise.
    fn is_held(&self) -> bool {
        true
    }
}

/// What a store finds of one message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "nearly all are sound")]
pub enum Found {
    /// It is as it was stored.
    Sound(Message),
    /// It was deleted.
    Deleted,
    /// Its record can't be read, for this cause. Other records are not harmed by that.
    Damaged(String),
}

impl Found {
    /// The message, if it could be read.
    pub fn sound(self) -> Option<Message> {
        match self {
            Self::Sound(message) => Some(message),
            Self::Deleted | Self::Damaged(_) => None,
        }
    }
}

/// What is kept of a queue beside its messages and notes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueRecord {
    /// What its operator has set.
    pub settings: Settings,
    /// No message has ever had this sequence number, or a higher one.
    pub next_seq: Seq,
}

/// What an operator has set for a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Settings {
    /// The policy that it was given over the API.
    pub policy: serde_json::Map<String, serde_json::Value>,
    /// Whether it hands nothing out.
    pub paused: bool,
}

/// Writes that take effect all or not at all.
#[derive(Debug, Default)]
pub struct Commit {
    /// The queue's record, if it has changed.
    pub record: Option<QueueRecord>,
    /// The scheduler's changes, in order.
    pub changes: Vec<Change>,
}

/// What is kept of a message's deliveries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// The last ten that have ended, oldest first.
    pub attempts: Vec<Attempt>,
    /// The latest error.
    pub last_error: Option<String>,
    /// The first that counted as a failure. It may be among the last ten too.
    pub first_failure: Option<Attempt>,
    /// The JSON that a holder reported with its outcome.
    pub result: Option<String>,
    /// The JSON by which a holder last said how far it had come.
    pub checkpoint: Option<String>,
}

impl History {
    fn attach(&mut self, attachment: Attachment) {
        match attachment {
            Attachment::Result(json) => self.result = Some(json),
            Attachment::Checkpoint(json) => self.checkpoint = Some(json),
            Attachment::FirstFailure(attempt) => self.first_failure = Some(*attempt),
        }
    }

    /// Leaves out the deliveries that have ended since the message had this progress, and a result or checkpoint
    /// that no longer counted then.
    pub fn as_of(mut self, progress: &Progress) -> Self {
        let ended = progress.ended_deliveries();
        if let Some(later) = self.attempts.iter().position(|attempt| attempt.delivery > ended) {
            self.attempts.truncate(later);
            self.last_error = self.attempts.iter().rev().find_map(|attempt| attempt.error.clone());
        }
        self.first_failure.take_if(|attempt| attempt.delivery > ended);
        self.result.take_if(|_| progress.result_bytes == 0);
        self.checkpoint.take_if(|_| progress.checkpoint_bytes == 0);
        self
    }

    /// Takes out the first failure and the last ten deliveries, oldest first and each once.
    pub fn take_shown_attempts(&mut self) -> Vec<Attempt> {
        let mut attempts = std::mem::take(&mut self.attempts);
        if let Some(failure) = self.first_failure.take()
            && attempts.first().is_none_or(|oldest| failure.delivery < oldest.delivery)
        {
            attempts.insert(0, failure);
        }
        attempts
    }
}

/// Why a store could not do something. Each text says what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There is no room. Nothing was written.
    #[error("{}", doggedly_log::Error::Full)]
    Full,
    /// The store is away or busy. Nothing was written, and trying again may help.
    #[error("{0}")]
    Unavailable(String),
    /// The store refuses, and will until someone mends the cause. Nothing was written.
    #[error("{0}")]
    Refused(String),
    /// The queue has been opened again since, here or on another node, or was deleted. Nothing was written.
    #[error("the queue has been loaded again since, or deleted")]
    TermLost,
    /// A write may or may not have landed.
    #[error("{0}")]
    Unknown(String),
}

impl From<doggedly_log::Error> for Error {
    fn from(error: doggedly_log::Error) -> Self {
        match error {
            doggedly_log::Error::Full => Self::Full,
            doggedly_log::Error::Failed { .. } => Self::Unknown(error.to_string()),
            doggedly_log::Error::Io { .. } => Self::Unavailable(error.to_string()),
            _ => Self::Refused(error.to_string()),
        }
    }
}
