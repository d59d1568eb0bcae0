//! What the three batch actions have in common: up to ten entries with ids, each of which succeeds or fails by itself.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::fault::{Kind, Result};
use crate::parameters::parse;
use crate::reply::Output;

const MOST_ENTRIES: usize = 10;
const LONGEST_ID: usize = 80;

/// Its entries are left unread until they have been counted.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Unread<'a> {
    queue_url: Option<String>,
    #[serde(borrow)]
    entries: Option<Vec<&'a RawValue>>,
}

/// The parameters of an action on one message, which a batch has with an `Id`.
pub(crate) trait Entry {
    fn take_id(&mut self) -> Option<String>;
}

pub(crate) struct Batch<T> {
    pub(crate) queue_url: Option<String>,
    pub(crate) ids: Ids,
    pub(crate) entries: Vec<T>,
}

/// The ids of a batch's entries, in their order.
pub(crate) struct Ids(Vec<String>);

impl<'a, T: Entry + Deserialize<'a>> Batch<T> {
    pub(crate) fn parse(json: &'a [u8]) -> Result<Self> {
        let Unread { queue_url, entries } = parse(json)?;
        let unread = entries.unwrap_or_default();
        if unread.is_empty() {
            return Err(Kind::EmptyBatchRequest.because("Entries: give at least one"));
        }
        if unread.len() > MOST_ENTRIES {
            let cause =
                format!("Entries: {} is more than the limit of {MOST_ENTRIES}", unread.len());
            return Err(Kind::TooManyEntriesInBatchRequest.because(cause));
        }

        let mut ids = Vec::with_capacity(unread.len());
        let mut entries = Vec::with_capacity(unread.len());
        for json in unread {
            let mut entry: T = parse(json.get().as_bytes())?;
            let id = entry.take_id().unwrap_or_default();
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            if !(1..=LONGEST_ID).contains(&id.len()) || !id.bytes().all(is_allowed) {
                let cause = format!("Id: {id:?} is not 1 to {LONGEST_ID} of A-Z a-z 0-9 _ -");
                return Err(Kind::InvalidBatchEntryId.because(cause));
            }
            if ids.contains(&id) {
                return Err(
                    Kind::BatchEntryIdsNotDistinct.because(format!("Id: two entries have {id:?}"))
                );
            }
            ids.push(id);
            entries.push(entry);
        }
        Ok(Self { queue_url, ids: Ids(ids), entries })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Results<T> {
    successful: Vec<Success<T>>,
    failed: Vec<Failure>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Success<T> {
    id: String,
    #[serde(flatten)]
    fields: T,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Failure {
    id: String,
    sender_fault: bool,
    code: String,
    message: String,
}

impl Ids {
    /// Takes one result for each entry.
    pub(crate) fn with_results(self, results: Vec<Result<impl Serialize>>) -> Output {
        let mut output =
            Results { successful: Vec::with_capacity(results.len()), failed: Vec::new() };
        for (id, result) in self.0.into_iter().zip(results) {
            match result {
                Ok(fields) => output.successful.push(Success { id, fields }),
                Err(fault) => output.failed.push(Failure {
                    id,
                    sender_fault: fault.kind.is_senders_fault(),
                    code: fault.kind.code(),
                    message: fault.message,
                }),
            }
        }
        Output::of(&output)
    }
}

/// The result of an action that is done as a batch of one.
pub(crate) fn only<T>(mut results: Vec<Result<T>>) -> Result<T> {
    results.pop().expect("each entry has a result")
}
