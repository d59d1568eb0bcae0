//! Reads requests within the limits, and names whatever is wrong with them.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use doggedly_wire::lenient::in_plain_words;
use doggedly_wire::limits::{ENTRIES, REQUEST_BYTES};
use doggedly_wire::{Code, Size};
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;

use super::App;
use crate::error::{Error, Result};

/// All bodies together may take this much, beyond the first [`UNCOUNTED_BYTES`] of each.
pub(super) const MEMORY_KIB: usize = 512 << 10;
const UNCOUNTED_BYTES: usize = 16 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A request's body. It counts against the server's memory until it is dropped.
pub(super) struct Payload {
    bytes: Vec<u8>,
    memory: Vec<OwnedSemaphorePermit>,
}

impl FromRequest<App> for Payload {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let mut body = request.into_body();
        let read = tokio::time::timeout(BODY_TIMEOUT, Self::read(&mut body, app)).await;
        let read = read.map_err(|_| {
            Error::new(
                Code::Timeout,
                format!("the request's body took more than {BODY_TIMEOUT:?} to arrive"),
            )
        })?;
        if read.is_err() {
            // Many clients read no reply until they have sent everything, so let them, for a while.
            let mut rest = Limited::new(body, 4 * REQUEST_BYTES);
            tokio::spawn(tokio::time::timeout(BODY_TIMEOUT, async move {
                while let Some(Ok(_)) = rest.frame().await {}
            }));
        }
        read
    }
}

impl Payload {
    async fn read(body: &mut Body, app: &App) -> Result<Self> {
        let mut payload = Self { bytes: Vec::new(), memory: Vec::new() };
        loop {
            if body.size_hint().lower().saturating_add(payload.bytes.len() as u64)
                > REQUEST_BYTES as u64
            {
                return Err(Error::new(
                    Code::TooLarge,
                    format!(
                        "the request is larger than the limit of {}",
                        Size(REQUEST_BYTES as u64)
                    ),
                ));
            }
            let Some(frame) = body.frame().await else { return Ok(payload) };
            let chunk = frame
                .map_err(|error| {
                    Error::invalid(format!("the request's body can't be read: {error}"))
                })?
                .into_data()
                .unwrap_or_default();
            payload.bytes.extend_from_slice(&chunk);
            if payload.bytes.len() > UNCOUNTED_BYTES {
                let permit =
                    app.memory.clone().try_acquire_many_owned(chunk.len().div_ceil(1024) as u32);
                payload.memory.push(permit.map_err(|_| {
                    Error::unavailable("too many large requests are under way; try again")
                })?);
            }
        }
    }

    /// The bytes, and what must be held for as long as they are.
    pub(super) fn into_parts(self) -> (bytes::Bytes, Vec<OwnedSemaphorePermit>) {
        (self.bytes.into(), self.memory)
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The body as a JSON object. No body at all is an object with no fields.
    pub(super) fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let text = str::from_utf8(&self.bytes)
            .map_err(|error| Error::invalid(format!("the request is not UTF-8: {error}")))?;
        let text = text.trim_start_matches('\u{feff}');
        parse(if text.trim().is_empty() { "{}" } else { text }, true)
    }
}

/// One entry of a batch, read apart from the others so that it can be refused alone.
pub(super) fn entry<'a, T: Deserialize<'a>>(json: &'a serde_json::value::RawValue) -> Result<T> {
    parse(json.get(), false)
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str, whole_request: bool) -> Result<T> {
    let error = match serde_json::from_str(json) {
        // A struct would also be read from an array of its fields.
        _ if json.trim_start().starts_with('[') => {
            return Err(Error::invalid("expected a JSON object, not a list"));
        }
        Ok(value) => return Ok(value),
        Err(error) if !error.is_data() => {
            return Err(Error::invalid(format!("the request is not JSON: {error}")));
        }
        Err(error) => error,
    };
    // Keeping track of the path is slow, so it is done only for the sake of an error.
    let path =
        serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json))
            .err()
            .map(|error| error.path().to_string());
    let cause = error.to_string();
    let cause = in_plain_words(cause.rsplit_once(" at line ").map_or(&cause, |(cause, _)| cause));
    let code = if whole_request && cause.contains(&format!("the limit of {ENTRIES}")) {
        Code::TooLarge
    } else {
        Code::Invalid
    };
    Err(Error::new(
        code,
        path.filter(|path| path != ".").map_or(cause.clone(), |path| format!("{path}: {cause}")),
    ))
}

/// A request's query string.
pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut http::request::Parts, _: &App) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map(Self)
            .map_err(|error| Error::invalid(error.to_string()))
    }
}

/// A number of entries that was asked for in `field`.
pub(super) fn count(field: &str, asked: Option<u32>, default: usize) -> Result<usize> {
    match asked.map_or(default, |asked| asked as usize) {
        count @ 1..=ENTRIES => Ok(count),
        count => Err(Error::invalid(format!("{field}: {count} is not between 1 and {ENTRIES}"))),
    }
}

pub(super) fn page_length(asked: Option<u32>) -> Result<usize> {
    count("limit", asked, 100)
}

pub(super) fn bad_cursor() -> Error {
    Error::invalid("cursor: not one that this route gave")
}
