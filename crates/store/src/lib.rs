//! Where queues are kept. A store keeps records and decides nothing, so scheduling is the same on all.
//!
//! This crate is internal to Doggedly, and may change in any release.

pub mod database;
mod embedded;
mod encoding;
mod postgres;
pub mod tls;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use doggedly_core::{Change, Loader, Message, Progress, Seq};
pub use doggedly_log::Need;
use doggedly_wire::Attempt;
pub use embedded::{Embedded, QueueSummary, live_messages_in, mend_salvaged};
use futures_util::future::BoxFuture;
pub use postgres::{NodeRow, Postgres};

/// All queues.
#[async_trait]
pub trait Store: Debug + Send + Sync {
    /// The names of all queues, in order.
    async fn queues(&self) -> Result<Vec<String>, Error>;

    /// Takes a queue for the caller alone, creating it first if need be and `create` is set. The
    /// caller opens a queue again only once it has given up the [`QueueStore`] that it had.
    async fn open(&self, name: &str, create: bool) -> Result<Opened, Error>;

    /// Why a commit of this need would be refused now. Asking first spares a queue being loaded again.
    fn refusal(&self, need: Need) -> Option<Error>;

    /// The space that it takes.
    fn bytes(&self) -> u64;

    /// Shuts it down cleanly.
    async fn close(&self) -> Result<(), Error>;
}

/// Where a queue is.
#[derive(Debug)]
pub enum Opened {
    /// It is the caller's.
    Here(Arc<dyn QueueStore>, Settings),
    /// The node at this address owns it.
    Elsewhere(String),
    /// There is no such queue.
    Missing,
}

/// One queue, for its owner.
#[async_trait]
pub trait QueueStore: Debug + Send + Sync {
    /// Gives `loader` all that the scheduler needs.
    async fn load(&self, loader: Loader) -> Result<Loader, Error>;

    /// Ends once all of `commit` is on stable storage. After an error, all or none of it is, and none of a
    /// later one.
    fn commit(self: Arc<Self>, commit: Commit) -> BoxFuture<'static, Result<(), Error>>;

    /// How many commits may be under way. They take effect in the order of the calls, and are awaited in it.
    fn commits_at_once(&self) -> usize {
        1
    }

    /// These messages, with `None` for one that was deleted.
    async fn messages(&self, seqs: Vec<Seq>) -> Result<Vec<Option<Message>>, Error>;

    /// The histories of these messages.
    async fn histories(&self, seqs: Vec<Seq>) -> Result<Vec<History>, Error>;

    /// Destroys what remains of deleted messages, as far as this store can.
    async fn scrub(&self) -> Result<(), Error>;

    /// Deletes the queue with all that is in it.
    async fn delete(&self) -> Result<(), Error>;

    /// Whether it is certain that no other node has taken the queue over. Nothing is answered otherwise.
    fn is_held(&self) -> bool {
        true
    }
}

/// What is kept of a queue beside its messages.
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
    /// New settings.
    pub settings: Option<Settings>,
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
}

impl History {
    /// Leaves out the deliveries that have ended since the message had this progress.
    pub fn as_of(mut self, progress: &Progress) -> Self {
        let ended = progress.deliveries.saturating_sub(progress.lease.is_some().into());
        if let Some(later) = self.attempts.iter().position(|attempt| attempt.delivery > ended) {
            self.attempts.truncate(later);
            self.last_error = self.attempts.iter().rev().find_map(|attempt| attempt.error.clone());
        }
        self
    }
}

/// Why a store could not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There is no room.
    #[error("{}", doggedly_log::Error::Full)]
    Full,
    /// Anything else, in words that say what to do.
    #[error("{0}")]
    Failed(String),
}

impl From<doggedly_log::Error> for Error {
    fn from(error: doggedly_log::Error) -> Self {
        match error {
            doggedly_log::Error::Full => Self::Full,
            error => Self::Failed(error.to_string()),
        }
    }
}
