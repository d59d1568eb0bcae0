use doggedly_core::{PolicyError, Refused};
use doggedly_wire::{ApiError, Code, Entry};

/// Why a request, or one entry of it, is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Error {
    pub(crate) code: Code,
    pub(crate) message: String,
    /// Set if the request has had no effect, because its queue is not served here.
    pub(crate) misplaced: Option<Misplaced>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Misplaced {
    /// The node at this address owns it.
    At(String),
    /// It is between two owners, or two loads.
    Moving,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// An error may quote what was sent, which can be of any length.
const MESSAGE_BYTES: usize = 1000;

/// The result of one entry of a batch, as it goes into a reply.
pub(crate) fn into_entry<T>(result: Result<T>) -> Entry<T> {
    result.map_err(|error| error.shortened().into()).into()
}

impl Error {
    /// With the middle of a long message left out, as it goes into a reply.
    pub(crate) fn shortened(mut self) -> Self {
        if self.message.len() > MESSAGE_BYTES {
            let (head, tail) = (MESSAGE_BYTES / 2, self.message.len() - MESSAGE_BYTES / 2);
            let middle =
                self.message.floor_char_boundary(head)..self.message.ceil_char_boundary(tail);
            self.message.replace_range(middle, "…");
        }
        self
    }

    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), misplaced: None }
    }

    pub(crate) fn moving(self) -> Self {
        Self { misplaced: Some(Misplaced::Moving), ..self }
    }

    pub(crate) fn elsewhere(owner: String) -> Self {
        Self {
            misplaced: Some(Misplaced::At(owner)),
            ..Self::unavailable("another node owns the queue")
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, message)
    }

    pub(crate) fn no_queue(name: &str) -> Self {
        Self::new(Code::NotFound, format!("there is no queue named {name:?}"))
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self::new(error.code, error.message)
    }
}

impl From<doggedly_store::Error> for Error {
    fn from(error: doggedly_store::Error) -> Self {
        Self::new(
            if error == doggedly_store::Error::Full { Code::DiskFull } else { Code::Unavailable },
            error.to_string(),
        )
    }
}

impl From<PolicyError> for Error {
    fn from(error: PolicyError) -> Self {
        Self::invalid(error.0)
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
        };
        Self::new(code, refused.to_string())
    }
}

/// An error with all of its causes, which libraries tend to keep out of their own text.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
