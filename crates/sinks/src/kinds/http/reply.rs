//! What a receiver's reply means for each message.

use std::collections::HashMap;
use std::time::SystemTime;

use doggedly_core::{Id, Verdict};
use doggedly_wire::lenient::error_text;
use doggedly_wire::limits::REPLY_BYTES;
use doggedly_wire::{Outcome, Span};
use http::header::LOCATION;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::retry_after;
use super::settings::Settings;
use crate::sink::verdict;

const OUTCOME_HEADER: &str = "doggedly-outcome";
/// How much of a reply's body is quoted in an error.
const QUOTED_BYTES: usize = 500;

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
    pub(super) missing: Missing,
}

/// What was not read of a reply.
#[derive(Debug)]
pub(super) enum Missing {
    Nothing,
    /// The part of a long body that is past the limit.
    Excess,
    /// The end of the body, for this reason.
    Body(String),
    /// All but the status, for this reason.
    Headers(String),
}

/// A reply to a batch. Each result is read by itself, so that a bad one spoils no other.
#[derive(Deserialize)]
struct BatchReply<'a> {
    #[serde(borrow)]
    results: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

/// What a reply to a batch says of one message.
#[derive(Deserialize)]
struct BatchResult {
    outcome: Outcome,
    #[serde(default, deserialize_with = "error_text")]
    error: Option<String>,
    retry_after: Option<Span>,
}

impl BatchResult {
    fn verdict(json: &RawValue) -> Verdict {
        let mut json = serde_json::Deserializer::from_str(json.get());
        match serde_path_to_error::deserialize(&mut json) {
            Ok(Self { outcome: Outcome::LeaseExpired, .. }) => verdict(
                Outcome::Failed,
                "the reply's result says lease_expired, which only the server says",
            ),
            Ok(Self { outcome: Outcome::Done, .. }) => Outcome::Done.into(),
            Ok(Self { outcome, error, retry_after }) => {
                Verdict { error, retry_after, ..outcome.into() }
            }
            Err(error) => {
                verdict(Outcome::Failed, format!("the reply's result can't be read: {error}"))
            }
        }
    }
}

impl Reply {
    pub(super) fn of_status_alone(status: StatusCode, cause: String) -> Self {
        Self {
            status,
            headers: HeaderMap::new(),
            body: Vec::new(),
            missing: Missing::Headers(cause),
        }
    }

    pub(super) fn start_of_body(&self) -> String {
        String::from_utf8_lossy(&self.body[..self.body.len().min(REPLY_BYTES)]).into()
    }

    pub(super) fn verdict(&self, settings: &Settings) -> Verdict {
        self.stated_verdict().filter(|_| settings.outcome_header).unwrap_or_else(|| {
            let by_table = match self.status.as_u16() {
                200..300 if settings.confirm => Outcome::Accepted,
                200..300 => Outcome::Done,
                410 => Outcome::Rejected,
                425 => Outcome::NotReady,
                429 | 503 => Outcome::Busy,
                408 | 502 | 504 | 520..=530 => Outcome::Unavailable,
                _ => Outcome::Failed,
            };
            self.with(settings.statuses.get(self.status.as_str()).copied().unwrap_or(by_table))
        })
    }

    /// The verdict that ends the delivery, or `None` to go on with it.
    pub(super) fn preflight_verdict(&self, settings: &Settings) -> Option<Verdict> {
        if self.status.is_success() { self.stated_verdict() } else { Some(self.verdict(settings)) }
    }

    pub(super) fn batch_verdicts(&self, settings: &Settings, ids: &[Id]) -> Vec<Verdict> {
        let (by_status, mut named) = match self.results() {
            Ok(named) => (self.verdict(settings), named),
            // The part that can't be read may have named any of them, so none is known to be done.
            Err(cause) => (
                verdict(Outcome::Failed, format!("the reply's results can't be read: {cause}")),
                HashMap::new(),
            ),
        };
        ids.iter().map(|id| named.remove(id).unwrap_or_else(|| by_status.clone())).collect()
    }

    fn results(&self) -> Result<HashMap<Id, Verdict>, String> {
        if !self.status.is_success() {
            return Ok(HashMap::new());
        }
        let mentions_results = self.body.windows(9).any(|window| window == b"\"results\"");
        match &self.missing {
            Missing::Body(cause) | Missing::Headers(cause) => return Err(cause.clone()),
            _ if !mentions_results => return Ok(HashMap::new()),
            Missing::Excess => return Err("they are too long".into()),
            Missing::Nothing => {}
        }
        let text = String::from_utf8_lossy(&self.body);
        let text = text.trim_start_matches('\u{feff}').trim_start();
        if !text.starts_with('{') {
            return Ok(HashMap::new()); // It is a page, or the like, which happens to have the word.
        }
        let reply: BatchReply<'_> =
            serde_json::from_str(text).map_err(|error| error.to_string())?;
        let named = reply.results.into_iter().flatten().filter_map(|entry| {
            let id = serde_json::from_str::<Named>(entry.get()).ok()?.id.parse().ok()?;
            Some((id, BatchResult::verdict(entry)))
        });
        Ok(named.collect())
    }

    fn stated_verdict(&self) -> Option<Verdict> {
        if let Missing::Headers(cause) = &self.missing {
            let cause =
                format!("the reply's headers, which may state an outcome, can't be read: {cause}");
            return Some(verdict(Outcome::Failed, cause));
        }
        let word = String::from_utf8_lossy(self.headers.get(OUTCOME_HEADER)?.as_bytes());
        Some(match word.parse() {
            Ok(outcome) if outcome != Outcome::LeaseExpired => self.with(outcome),
            _ => verdict(
                Outcome::Failed,
                format!("the reply's {OUTCOME_HEADER} header says {word:?}, which is no outcome"),
            ),
        })
    }

    fn with(&self, outcome: Outcome) -> Verdict {
        if outcome == Outcome::Done {
            return outcome.into();
        }
        let error = (outcome != Outcome::Accepted).then(|| self.in_words());
        let is_limited = self.status == StatusCode::TOO_MANY_REQUESTS;
        let retry_after = retry_after::asked(&self.headers, is_limited, SystemTime::now());
        Verdict { error, retry_after, ..outcome.into() }
    }

    fn in_words(&self) -> String {
        let status = self.status.as_u16();
        if let Some(location) = self.headers.get(LOCATION).filter(|_| self.status.is_redirection())
        {
            let place = without_secrets(&String::from_utf8_lossy(location.as_bytes()));
            return format!(
                "HTTP {status} to {place}; a sink follows no redirect, so set its url to that"
            );
        }
        match String::from_utf8_lossy(&self.body[..self.body.len().min(QUOTED_BYTES)]).trim() {
            "" => format!("HTTP {status}"),
            quoted => format!("HTTP {status}: {quoted}"),
        }
    }
}

/// A query or a login in a `Location` is often the sink's own, and may hold a secret. The place may be relative.
fn without_secrets(location: &str) -> String {
    let place = location.split('?').next().unwrap_or_default();
    let Some((scheme, rest)) = place.split_once("//") else { return place.into() };
    let authority = rest.split('/').next().unwrap_or_default();
    let host_starts_at = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}//{}", &rest[host_starts_at..])
}
