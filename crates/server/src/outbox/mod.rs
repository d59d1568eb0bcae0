//! The outbox: rows that users insert in their own transactions, swept into queues.
//!
//! Waiting and retrying happen in the queues, so a row stays in its table only until it is stored.

mod cursor;
mod dead;
mod install;
mod pass;
mod relay;
mod row;
mod settings;
mod sweeper;
mod table;

use doggedly_store::database::describe;

pub use self::install::{OUTBOX_SQL, install_outbox, replay_outbox};
pub(crate) use self::relay::{CancelTag, Relay, Release};
pub(crate) use self::settings::{Outbox, Section};
pub(crate) use self::sweeper::{Sweeper, check};

/// Why work on an outbox failed.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OutboxError {
    /// Something must be mended first: a setting, a grant or the schema.
    #[error("{0}")]
    Wrong(String),
    /// It may pass by itself.
    #[error("{0}")]
    Away(String),
}

type Result<T, E = OutboxError> = std::result::Result<T, E>;

/// The class of an error that the database reported: the first two characters of its SQLSTATE.
fn class(error: &tokio_postgres::Error) -> Option<&str> {
    error.code()?.code().get(..2)
}

/// Whether an error comes of what was asked, and not of the connection, the load or the moment.
fn is_lasting(error: &tokio_postgres::Error) -> bool {
    class(error)
        .is_some_and(|class| !["08", "25", "40", "53", "55", "57", "58", "XX"].contains(&class))
}

impl From<tokio_postgres::Error> for OutboxError {
    fn from(error: tokio_postgres::Error) -> Self {
        if is_lasting(&error) {
            Self::Wrong(describe(&error))
        } else {
            Self::Away(describe(&error))
        }
    }
}

impl OutboxError {
    fn about(self, what: &str) -> Self {
        match self {
            Self::Wrong(cause) => Self::Wrong(format!("{what}: {cause}")),
            Self::Away(cause) => Self::Away(format!("{what}: {cause}")),
        }
    }
}

async fn within<T>(
    timeout: doggedly_wire::Span,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let result = tokio::time::timeout(timeout.duration(), work).await;
    result.unwrap_or_else(|_| {
        Err(OutboxError::Away(format!("not done within the timeout of {timeout}")))
    })
}
