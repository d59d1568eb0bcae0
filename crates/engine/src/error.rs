//! Why a call failed, and whether it had its effect all the same.

use doggedly_core::convert::BadMessage;
use doggedly_core::{PolicyError, Refused};
use doggedly_wire::{ApiError, Code};
use serde::{Deserialize, Serialize};

/// An error may quote what was sent, which can be of any length.
const MESSAGE_BYTES: usize = 1000;

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call, or one entry of it, has failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// There is no queue of this name. Nothing else that is missing says this.
    #[error("there is no queue named {0:?}")]
    NoSuchQueue(String),
    /// It was refused, and had no effect.
    #[error("{1}")]
    Refused(Code, String),
    /// It had no effect, since its queue is between two owners or two loads. The engine tries again by itself, and
    /// gives this error only once it has waited long enough.
    #[error("{0}")]
    Moving(String),
    /// It may have had its effect, or may yet have it.
    #[error("{0}")]
    Unknown(String),
    /// Its first steps had their effect, and a later one failed.
    #[error("{1}")]
    Unfinished(Code, String),
}

/// Whether a call that failed has changed anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applied {
    /// Certainly not, so it is safe to repeat.
    No,
    /// It has, in part or in whole.
    Yes,
    /// That can't be told.
    Unknown,
}

impl Error {
    /// A refusal with this code.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self::Refused(code, message.into())
    }

    /// A refusal of something that is malformed, or past its limit.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::Invalid, message)
    }

    /// A refusal that may pass by itself.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, message)
    }

    /// A refusal of a page's cursor.
    pub fn bad_cursor() -> Self {
        Self::invalid("cursor: not one that this route gave")
    }

    /// Its code in the API.
    pub fn code(&self) -> Code {
        match self {
            Self::NoSuchQueue(_) => Code::NotFound,
            Self::Refused(code, _) | Self::Unfinished(code, _) => *code,
            Self::Moving(_) | Self::Unknown(_) => Code::Unavailable,
        }
    }

    /// Whether the call has changed anything.
    pub fn applied(&self) -> Applied {
        match self {
            Self::NoSuchQueue(_) | Self::Refused(..) | Self::Moving(_) => Applied::No,
            Self::Unfinished(..) => Applied::Yes,
            Self::Unknown(_) => Applied::Unknown,
        }
    }

    /// The error of a later step, once earlier ones have had the effect that `done` describes.
    pub(crate) fn after(self, done: &str) -> Self {
        Self::Unfinished(self.code(), format!("{done}, but then: {self}"))
    }
}

impl From<Error> for ApiError {
    /// The middle of a long message is left out.
    fn from(error: Error) -> Self {
        let mut message = error.to_string();
        if message.len() > MESSAGE_BYTES {
            let start = message.floor_char_boundary(MESSAGE_BYTES / 2);
            let end = message.ceil_char_boundary(message.len() - MESSAGE_BYTES / 2);
            message.replace_range(start..end, "…");
        }
        Self::new(error.code(), message)
    }
}

impl From<ApiError> for Error {
    /// The refusal of one entry, as that of a whole request.
    fn from(error: ApiError) -> Self {
        Self::new(error.code.parse().unwrap_or(Code::Unavailable), error.message)
    }
}

impl From<doggedly_store::Error> for Error {
    fn from(error: doggedly_store::Error) -> Self {
        match error {
            doggedly_store::Error::Full => Self::new(Code::DiskFull, error.to_string()),
            doggedly_store::Error::Unknown(cause) => Self::Unknown(cause),
            doggedly_store::Error::Unavailable(_)
            | doggedly_store::Error::Refused(_)
            | doggedly_store::Error::TermLost => Self::unavailable(error.to_string()),
        }
    }
}

impl From<PolicyError> for Error {
    fn from(error: PolicyError) -> Self {
        Self::invalid(error.0)
    }
}

impl From<BadMessage> for Error {
    fn from(error: BadMessage) -> Self {
        match error {
            BadMessage::Invalid(cause) => Self::invalid(cause),
            BadMessage::TooLarge(..) => Self::new(Code::TooLarge, error.to_string()),
        }
    }
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        let code = match refused {
            Refused::QueueFull(_) | Refused::TooManyDedupKeys(_) => Code::QueueFull,
            Refused::StaleReceipt => Code::StaleReceipt,
            Refused::Cancelled => Code::Cancelled,
            Refused::NotAccepted => Code::NotAccepted,
            Refused::NotAMember(_) => Code::Invalid,
            Refused::NoSuchSchedule(_) | Refused::NoSuchSubscription(_) => Code::NotFound,
            Refused::ScheduleIsFromConfig(_)
            | Refused::TooManySchedules(_)
            | Refused::SubscriptionIsFromConfig(_)
            | Refused::TooManySubscriptions(_) => Code::Conflict,
        };
        Self::new(code, refused.to_string())
    }
}
