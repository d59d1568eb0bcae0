//! What holders and confirmers report.

use doggedly_core::{KeyHash, Queue, Receipt, Target, Verdict};
use doggedly_store::WriteKind;
use doggedly_wire::limits::{ERROR_BYTES, PROGRESS_BYTES, RESULT_BYTES};
use doggedly_wire::{
    ApiError, Code, Confirm, Confirmed, Entry, Extend, Extended, Outcome, RawJson, Report, Settled,
    Size, Span, State,
};
use serde::{Deserialize, Serialize};

use crate::call::{Call, LocalQueue};
use crate::error::{Error, Result};
use crate::queue::QueueState;

fn entry<T>(result: Result<T>) -> Entry<T> {
    result.map_err(ApiError::from).into()
}

fn parse_receipt(text: &str) -> Result<Receipt> {
    text.parse()
        .map_err(|()| Error::invalid(format!("receipt: {text:?} is not one that a claim gave")))
}

/// An entry that was refused when it was read keeps its place among the results.
#[derive(Serialize, Deserialize)]
pub(crate) struct SettleMessages(pub(crate) Vec<Result<Report>>);

impl Call for SettleMessages {
    type Output = Vec<Entry<Settled>>;
    const NAME: &str = "settle";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output> {
        queue.run_with(&mut self.0, |reports, queue| Ok(settle_each(queue, reports))).await
    }
}

pub(super) fn settle_each(
    queue: &mut QueueState,
    reports: Vec<Result<Report>>,
) -> Vec<Entry<Settled>> {
    reports.into_iter().map(|report| entry(settle(queue, report))).collect()
}

fn settle(queue: &mut QueueState, report: Result<Report>) -> Result<Settled> {
    let Report { receipt, outcome, error, retry_after, result, queue: named } = report?;
    if !outcome.is_reportable() {
        return Err(Error::invalid(format!("outcome: a worker can't report {outcome}")));
    }
    if let Some(other) = named.filter(|name| **name != *queue.name) {
        return Err(Error::invalid(format!(
            "queue: this request is for {:?}, and not for {other:?}; use /v1/settle",
            queue.name
        )));
    }
    let result = checked(queue, "result", result, RESULT_BYTES)?;
    Ok(queue
        .scheduler
        .settle(parse_receipt(&receipt)?, &Verdict { outcome, error, retry_after, result })?)
}

/// The text of a holder's JSON, if it is within its limit and the store has room for it.
fn checked(
    queue: &QueueState,
    field: &str,
    json: Option<RawJson>,
    limit: usize,
) -> Result<Option<String>> {
    let Some(text) = json.map(String::from) else { return Ok(None) };
    if text.len() > limit {
        let cause = format!(
            "{field}: {} bytes of JSON is more than the limit of {}; store it elsewhere, and give a reference",
            text.len(),
            Size(limit as u64)
        );
        return Err(Error::new(Code::TooLarge, cause));
    }
    // On a full disk, what is no longer than an error is still taken, so that messages can end and free their space.
    if text.len() > ERROR_BYTES {
        queue.setup.admit(WriteKind::Growth)?;
    }
    Ok(Some(text))
}

/// It has been checked.
#[derive(Serialize, Deserialize)]
pub(crate) struct ExtendLeases(pub(crate) Extend);

impl Call for ExtendLeases {
    type Output = Vec<Entry<Extended>>;
    const NAME: &str = "extend";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output> {
        queue
            .run_with(&mut self.0, |Extend { receipts, lease, progress }, queue| {
                let mut progress = progress.unwrap_or_default().into_iter();
                let extend_one = |receipt: &String| {
                    entry(extend(queue, receipt, lease, progress.next().flatten()))
                };
                Ok(receipts.iter().map(extend_one).collect())
            })
            .await
    }
}

fn extend(
    queue: &mut QueueState,
    receipt: &str,
    lease: Option<Span>,
    progress: Option<RawJson>,
) -> Result<Extended> {
    let checkpoint = checked(queue, "progress", progress, PROGRESS_BYTES)?;
    let ends_at = queue.scheduler.extend(parse_receipt(receipt)?, lease, checkpoint)?;
    Ok(Extended { lease_expires_at: ends_at.timestamp() })
}

/// It has been checked.
#[derive(Serialize, Deserialize)]
pub(crate) struct ConfirmMessages(pub(crate) Confirm);

impl Call for ConfirmMessages {
    type Output = Vec<Entry<Confirmed>>;
    const NAME: &str = "confirm";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output> {
        queue
            .run_with(&mut self.0, |confirm, queue| Ok(confirm_each(&mut queue.scheduler, confirm)))
            .await
    }
}

fn confirm_each(scheduler: &mut Queue, confirm: Confirm) -> Vec<Entry<Confirmed>> {
    let verdict = Verdict {
        outcome: confirm.outcome.unwrap_or(Outcome::Done),
        error: confirm.error,
        retry_after: None,
        result: None,
    };
    let by_id = confirm.ids.iter().flatten().map(|id| id.parse().ok().map(Target::Id));
    let by_key =
        confirm.dedup_keys.iter().flatten().map(|key| Some(Target::DedupKey(KeyHash::of(key))));
    let confirm_one = |target| {
        let state = match target {
            Some(target) => scheduler.confirm(target, &verdict)?,
            None => State::Gone, // What is no id names nothing.
        };
        Ok(Confirmed { state })
    };
    by_id.chain(by_key).map(confirm_one).map(entry).collect()
}
