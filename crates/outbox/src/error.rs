//! Why work on an outbox failed, and whether that can pass by itself.

use doggedly_store::database::{ConnectError, describe};
use doggedly_wire::Span;

/// Why work on an outbox failed.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// Something must be mended first: a setting, a grant or the schema.
    #[error("{0}")]
    Wrong(String),
    /// It may pass by itself.
    #[error("{0}")]
    Away(String),
    /// The database's outboxes feed another store.
    #[error(
        "this database's outboxes feed another store, {store}; stop that server first, \
         or give both servers one --store"
    )]
    FeedsAnotherStore {
        /// What that store says of itself.
        store: String,
        /// Changes whenever it renews its claim.
        renewal: String,
    },
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Says first what the error is about.
    pub(crate) fn about(self, what: &str) -> Self {
        match self {
            Self::Away(cause) => Self::Away(format!("{what}: {cause}")),
            other => Self::Wrong(format!("{what}: {other}")),
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        if is_lasting(&error) {
            Self::Wrong(describe(&error))
        } else {
            Self::Away(describe(&error))
        }
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Refused(cause) => Self::Wrong(cause),
            ConnectError::Away(cause) | ConnectError::Mismatch(cause) => Self::Away(cause),
        }
    }
}

/// The class of an error that the database reported: the first two characters of its SQLSTATE.
fn class(error: &tokio_postgres::Error) -> Option<&str> {
    error.code()?.code().get(..2)
}

/// Whether an error comes of the connection, the load or the moment, whatever was asked.
pub(crate) fn is_of_the_moment(error: &tokio_postgres::Error) -> bool {
    class(error).is_none_or(|class| ["08", "25", "40", "53", "57", "58", "XX"].contains(&class))
}

/// Whether an error will come again. Class 55 is an object that is locked or not ready.
fn is_lasting(error: &tokio_postgres::Error) -> bool {
    !is_of_the_moment(error) && class(error) != Some("55")
}

/// Whether one row may be the cause of an error in reading. Class 42 is a column or a grant that has gone.
pub(crate) fn may_be_of_one_row(error: &tokio_postgres::Error) -> bool {
    is_lasting(error) && class(error) != Some("42")
}

/// Gives up on `work` after `timeout`.
pub(crate) async fn within<T>(timeout: Span, work: impl Future<Output = Result<T>>) -> Result<T> {
    match tokio::time::timeout(timeout.duration(), work).await {
        Ok(result) => result,
        Err(_) => Err(Error::Away(format!("not done within the timeout of {timeout}"))),
    }
}
