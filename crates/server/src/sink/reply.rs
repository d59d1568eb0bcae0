//! What a receiver's reply means for each message.

use std::collections::HashMap;
use std::time::SystemTime;

use doggedly_core::{Id, Verdict};
use doggedly_wire::{Outcome, Span};
use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::settings::Http;
use super::verdict;

const OUTCOME_HEADER: &str = "doggedly-outcome";
/// How much of a reply's body is quoted in an error.
const QUOTED_BYTES: usize = 500;

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
    /// Whether there was more of the body than is read.
    pub(super) cut_short: bool,
}

/// What a reply to a batch says of one message.
#[derive(Deserialize)]
struct BatchResult {
    outcome: Outcome,
    error: Option<String>,
    retry_after: Option<Span>,
}

impl Reply {
    pub(super) fn verdict(&self, settings: &Http) -> Verdict {
        self.stated_verdict().filter(|_| settings.outcome_header).unwrap_or_else(|| {
            let by_table = match self.status.as_u16() {
                200..300 if settings.confirm => Outcome::Accepted,
                200..300 => Outcome::Done,
                410 => Outcome::Rejected,
                425 => Outcome::NotReady,
                429 | 503 => Outcome::Busy,
                502 | 504 => Outcome::Unavailable,
                _ => Outcome::Failed,
            };
            self.with(settings.statuses.get(self.status.as_str()).copied().unwrap_or(by_table))
        })
    }

    /// The verdict that ends the delivery, or `None` to go on with it.
    pub(super) fn preflight_verdict(&self, settings: &Http) -> Option<Verdict> {
        if self.status.is_success() { self.stated_verdict() } else { Some(self.verdict(settings)) }
    }

    pub(super) fn batch_verdicts(&self, settings: &Http, ids: &[Id]) -> Vec<Verdict> {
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
        let mentions_results = self.body.windows(9).any(|window| window == b"\"results\"");
        if !(self.status.is_success() && mentions_results) {
            return Ok(HashMap::new());
        }
        if self.cut_short {
            return Err("they are too long".into());
        }
        let reply: Value = serde_json::from_slice(&self.body).map_err(|error| error.to_string())?;
        let entries = Option::<Vec<Value>>::deserialize(&reply["results"])
            .map_err(|error| error.to_string())?;
        let named = entries.into_iter().flatten().filter_map(|entry| {
            let id = entry["id"].as_str()?.parse().ok()?;
            Some((
                id,
                match serde_path_to_error::deserialize(entry) {
                    Ok(BatchResult { outcome, error, retry_after })
                        if outcome != Outcome::LeaseExpired =>
                    {
                        Verdict { outcome, error, retry_after }
                    }
                    Ok(_) => verdict(
                        Outcome::Failed,
                        "the reply's result says lease_expired, which only the server says",
                    ),
                    Err(error) => verdict(
                        Outcome::Failed,
                        format!("the reply's result can't be read: {error}"),
                    ),
                },
            ))
        });
        Ok(named.collect())
    }

    fn stated_verdict(&self) -> Option<Verdict> {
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
        let error = (!matches!(outcome, Outcome::Done | Outcome::Accepted)).then(|| {
            match String::from_utf8_lossy(&self.body[..self.body.len().min(QUOTED_BYTES)]).trim() {
                "" => format!("HTTP {}", self.status.as_u16()),
                quoted => format!("HTTP {}: {quoted}", self.status.as_u16()),
            }
        });
        let retry_after = self
            .headers
            .get(RETRY_AFTER)
            .and_then(|value| retry_after(value.to_str().ok()?, SystemTime::now()));
        Verdict { outcome, error, retry_after }
    }
}

/// Seconds or a date. One that asks for no wait at all leaves the backoff in force, since a receiver
/// that always says so would be flooded.
fn retry_after(value: &str, now: SystemTime) -> Option<Span> {
    let wait = if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        Span::from_secs(value.parse().unwrap_or(u64::MAX))
    } else {
        httpdate::parse_http_date(value).ok()?.duration_since(now).ok()?.into()
    };
    Some(wait).filter(|wait| !wait.is_zero())
}
