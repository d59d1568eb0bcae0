//! Messages between their shapes in the API and in the scheduler.

use std::collections::BTreeMap;

use doggedly_core::Message;
use doggedly_core::convert::{self, BadMessage};
pub(crate) use doggedly_core::convert::{as_sent, delivery, record};
use doggedly_wire::{self as wire, Code, Timestamp, limits};
use http::{HeaderName, HeaderValue};

use crate::error::{Error, Result};

pub(crate) fn accept(
    message: wire::Message,
    created_at: Timestamp,
    max_body: usize,
) -> Result<Message> {
    convert::accept(message, created_at, max_body).map_err(|error| match error {
        BadMessage::Invalid(cause) => Error::invalid(cause),
        BadMessage::TooLarge(..) => Error::new(Code::TooLarge, error.to_string()),
    })
}

pub(crate) fn check_headers(headers: &BTreeMap<String, String>) -> Result<(), String> {
    limits::check_headers(headers.iter().map(|(name, value)| (name.as_str(), value.as_str())))
}

pub(crate) fn http_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), ()> {
    Ok((name.parse().map_err(drop)?, HeaderValue::from_bytes(value.as_bytes()).map_err(drop)?))
}
