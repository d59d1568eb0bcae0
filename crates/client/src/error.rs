//! Why a call failed, and whether to repeat it.

use doggedly_wire::{ApiError, Code};

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server's URL or the token can't be used.
    #[error("{0}")]
    Setup(String),

    /// There was no connection, so the request had no effect.
    #[error("no server answers at {server}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// The server's URL.
        server: String,
        /// What happened.
        cause: String,
    },

    /// The request may have taken effect, but no whole reply came.
    #[error("no whole reply came from {server}: {cause}")]
    #[non_exhaustive]
    Interrupted {
        /// The server's URL.
        server: String,
        /// What happened.
        cause: String,
    },

    /// The server refused the request, or its only entry.
    #[error(transparent)]
    Refused(#[from] ApiError),

    /// A later server refused the request with a code that this release doesn't know, and with an HTTP status
    /// that says to try again: 429, 502, 503, 504 or 507. With any other status, the error is [`Error::Refused`].
    #[error(transparent)]
    TryLater(ApiError),

    /// The reply was not Doggedly's.
    #[error("what answers at {server} doesn't look like Doggedly: {cause}")]
    #[non_exhaustive]
    Unexpected {
        /// The server's URL.
        server: String,
        /// What is wrong with the reply.
        cause: String,
    },
}

impl Error {
    /// Whether the server refused with this code.
    pub fn is(&self, code: Code) -> bool {
        matches!(self, Self::Refused(error) if error.is(code))
    }

    /// Whether the same call may well work later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Interrupted { .. } | Self::TryLater(_))
            || self.is(Code::Unavailable)
            || self.is(Code::DiskFull)
    }
}
