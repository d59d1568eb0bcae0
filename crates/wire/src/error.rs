//! Refusals, of a whole request or of one entry of a batch.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

words! {
    /// The stable codes of [`ApiError`].
    Code {
        /// The request or entry is malformed, or a value is past its limit.
        Invalid = "invalid",
        /// There is no valid token.
        Unauthorized = "unauthorized",
        /// The token, origin or host is not allowed to do that.
        Forbidden = "forbidden",
        /// There is no such route, queue or message.
        NotFound = "not_found",
        /// The route doesn't take that method.
        MethodNotAllowed = "method_not_allowed",
        /// The request took too long to arrive.
        Timeout = "timeout",
        /// The queue's configuration rules that out.
        Conflict = "conflict",
        /// The request or body is too large.
        TooLarge = "too_large",
        /// The queue's backlog is at `limits.messages`.
        QueueFull = "queue_full",
        /// The receipt's lease has ended.
        StaleReceipt = "stale_receipt",
        /// The leased message was cancelled.
        Cancelled = "cancelled",
        /// That confirmation applies to an accepted message only.
        NotAccepted = "not_accepted",
        /// The store can't be reached or can't take a write. Try again.
        Unavailable = "unavailable",
        /// The disk is full. Try again once messages have ended.
        DiskFull = "disk_full",
    }
}

shapes! {
    /// Why a request, or one entry of it, was refused.
    #[derive(PartialEq, Eq)]
    ApiError {
        /// One of the stable codes; a later server may add more.
        code: String,
        /// The cause, in words for people.
        message: String,
    }

    /// The reply to a refused request.
    Refusal {
        /// Why it was refused.
        error: ApiError,
    }
}

impl ApiError {
    /// An error with a known code.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code: code.as_str().into(), message: message.into() }
    }

    /// Whether the error has this code.
    pub fn is(&self, code: Code) -> bool {
        self.code == code.as_str()
    }

    /// False if the error's code is one that a later server has added.
    pub fn has_known_code(&self) -> bool {
        Code::ALL.iter().any(|&code| self.is(code))
    }
}

/// The message, followed by the code if this release doesn't know it.
impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_known_code() {
            f.write_str(&self.message)
        } else {
            write!(f, "{} ({})", self.message, self.code)
        }
    }
}

impl std::error::Error for ApiError {}

/// The result of one entry of a batch.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internal", derive(utoipa::ToSchema))]
#[serde(untagged)]
pub enum Entry<T> {
    /// The entry was refused.
    Refused(Refusal),
    /// The entry went through.
    Ok(T),
}

impl<T> From<Result<T, ApiError>> for Entry<T> {
    fn from(result: Result<T, ApiError>) -> Self {
        match result {
            Ok(value) => Self::Ok(value),
            Err(error) => Self::Refused(Refusal { error }),
        }
    }
}

impl<T> From<Entry<T>> for Result<T, ApiError> {
    fn from(entry: Entry<T>) -> Self {
        match entry {
            Entry::Ok(value) => Ok(value),
            Entry::Refused(refusal) => Err(refusal.error),
        }
    }
}

impl<'de, T: de::DeserializeOwned> Deserialize<'de> for Entry<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(from)?;
        let error = match serde_json::from_str(json.get()) {
            Ok(value) => return Ok(Self::Ok(value)),
            Err(error) => error,
        };
        match serde_json::from_str(json.get()) {
            Ok(refusal) => Ok(Self::Refused(refusal)),
            // An entry that is neither is more likely a faulty result than a faulty refusal.
            Err(_) => Err(de::Error::custom(error)),
        }
    }
}

/// The reply to a batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: de::DeserializeOwned"))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
#[cfg_attr(feature = "internal", derive(utoipa::ToSchema))]
pub struct Results<T> {
    /// One result for each entry, in the entries' order.
    #[cfg_attr(feature = "internal", schema(inline))]
    pub results: Vec<Entry<T>>,
}
