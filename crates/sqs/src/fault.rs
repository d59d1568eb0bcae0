//! Errors, under the names by which SQS's clients tell them apart.

use doggedly_engine::Error;
use doggedly_wire::{ApiError, Code};
use http::StatusCode;
use serde::{Deserialize, Serialize};

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// Why a request, or one entry of a batch, has failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub(crate) kind: Kind,
    pub(crate) message: String,
}

/// Each has the name of its shape in AWS's model, less any `Exception`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    AccessDenied,
    BatchEntryIdsNotDistinct,
    BatchRequestTooLong,
    EmptyBatchRequest,
    IncompleteSignature,
    InvalidAction,
    InvalidAddress,
    InvalidAttributeName,
    InvalidAttributeValue,
    InvalidBatchEntryId,
    InvalidClientTokenId,
    InvalidMessageContents,
    InvalidParameterValue,
    MessageNotInflight,
    MissingAuthenticationToken,
    MissingParameter,
    QueueDoesNotExist,
    QueueNameExists,
    ReceiptHandleIsInvalid,
    RequestExpired,
    RequestThrottled,
    RequestTimeout,
    Serialization,
    ServiceUnavailable,
    SignatureDoesNotMatch,
    TooManyEntriesInBatchRequest,
    UnsupportedOperation,
}

impl Kind {
    /// An error of this kind. The middle of a long message is left out, since it may quote what was sent.
    pub(crate) fn because(self, message: impl Into<String>) -> Fault {
        Fault { kind: self, message: ApiError::from(Error::invalid(message)).message }
    }

    /// Its name in the JSON protocol.
    pub(crate) fn shape(self) -> String {
        match self {
            Self::AccessDenied | Self::InvalidParameterValue | Self::Serialization => {
                format!("{self:?}Exception")
            }
            Self::MissingParameter => "MissingRequiredParameterException".into(),
            _ => format!("{self:?}"),
        }
    }

    /// Its name in the older Query protocol, which most clients still give as the error's code.
    pub(crate) fn code(self) -> String {
        match self {
            Self::QueueDoesNotExist => "AWS.SimpleQueueService.NonExistentQueue".into(),
            Self::QueueNameExists => "QueueAlreadyExists".into(),
            Self::Serialization => "MalformedInput".into(),
            Self::BatchEntryIdsNotDistinct
            | Self::BatchRequestTooLong
            | Self::EmptyBatchRequest
            | Self::InvalidBatchEntryId
            | Self::MessageNotInflight
            | Self::TooManyEntriesInBatchRequest
            | Self::UnsupportedOperation => format!("AWS.SimpleQueueService.{self:?}"),
            _ => format!("{self:?}"),
        }
    }

    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::AccessDenied
            | Self::InvalidClientTokenId
            | Self::MissingAuthenticationToken
            | Self::RequestThrottled
            | Self::SignatureDoesNotMatch => StatusCode::FORBIDDEN,
            Self::InvalidAddress | Self::ReceiptHandleIsInvalid => StatusCode::NOT_FOUND,
            Self::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::ServiceUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    /// Whether the same request would fail again.
    pub(crate) fn is_senders_fault(self) -> bool {
        !matches!(self, Self::ServiceUnavailable | Self::RequestThrottled)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match error.code() {
            Code::NotFound => Kind::QueueDoesNotExist,
            Code::Invalid | Code::TooLarge => Kind::InvalidParameterValue,
            Code::Unauthorized | Code::Forbidden => Kind::AccessDenied,
            Code::Timeout => Kind::RequestTimeout,
            // Clients try this again after a pause.
            Code::QueueFull => Kind::RequestThrottled,
            Code::StaleReceipt | Code::Cancelled => Kind::MessageNotInflight,
            Code::Conflict | Code::MethodNotAllowed | Code::NotAccepted => {
                Kind::UnsupportedOperation
            }
            Code::Unavailable | Code::DiskFull | Code::Other(_) => Kind::ServiceUnavailable,
        };
        kind.because(error.to_string())
    }
}
