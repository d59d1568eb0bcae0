//! What holders and confirmers report.

use std::time::Duration;

use doggedly_core::{FollowUp, KeyHash, Queue, Receipt, Target, Verdict, convert};
use doggedly_store::WriteKind;
use doggedly_wire::limits::{BODY_BYTES, ERROR_BYTES, PROGRESS_BYTES, RESULT_BYTES};
use doggedly_wire::{
    self as wire, ApiError, Code, Confirm, Confirmed, Entry, Extend, Extended, Outcome, RawJson,
    Report, Settled, Size, Span, State,
};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::call::{Call, LocalQueue};
use crate::error::{Error, Result};
use crate::queue::QueueState;

/// How long a reply waits for its follow-ups to reach their queues.
const ARRIVAL_PATIENCE: Duration = Duration::from_millis(500);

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
        let applied = queue.run_with(&mut self.0, |reports, queue| Ok(settle_each(queue, reports)));
        Ok(applied.await?.into_results().await)
    }
}

/// Reports that have had their effect.
pub(super) struct Applied {
    pub(super) results: Vec<Entry<Settled>>,
    /// It is closed once their follow-ups have arrived, or have met an obstacle.
    arrival: Option<oneshot::Receiver<()>>,
}

impl Applied {
    /// The follow-ups are safe already. Waiting for them lets the next claim find them.
    pub(super) async fn into_results(self) -> Vec<Entry<Settled>> {
        if let Some(arrival) = self.arrival {
            let _late = tokio::time::timeout(ARRIVAL_PATIENCE, arrival).await;
        }
        self.results
    }
}

pub(super) fn settle_each(queue: &mut QueueState, reports: Vec<Result<Report>>) -> Applied {
    let first_transfer = queue.scheduler.horizon();
    let results = reports.into_iter().map(|report| entry(settle(queue, report))).collect();
    let transfers = first_transfer..queue.scheduler.horizon();
    let arrival = if transfers.is_empty() { None } else { queue.arrival_of(transfers) };
    Applied { results, arrival }
}

fn settle(queue: &mut QueueState, report: Result<Report>) -> Result<Settled> {
    let Report { receipt, outcome, error, retry_after, result, queue: named, then } = report?;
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
    let receipt = parse_receipt(&receipt)?;
    let verdict = Verdict { error, retry_after, result, ..outcome.into() };
    let Some(then) = then.filter(|then| !then.is_empty()) else {
        return Ok(queue.scheduler.settle(receipt, &verdict)?);
    };
    queue.setup.admit(WriteKind::Growth)?;
    let follow_ups =
        then.into_iter().map(|written| follow_up(queue, written)).collect::<Result<_>>()?;
    Ok(queue.scheduler.settle_then(receipt, &verdict, follow_ups)?)
}

/// The node that got the report has checked it.
fn follow_up(queue: &QueueState, mut written: wire::FollowUp) -> Result<FollowUp> {
    let destination = written.queue.take().map_or_else(|| queue.name.clone(), Into::into);
    let message = convert::accept(written.into(), queue.scheduler.now().timestamp(), BODY_BYTES)?;
    Ok(FollowUp { destination, message })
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
    let outcome = confirm.outcome.unwrap_or(Outcome::Done);
    let verdict = Verdict { error: confirm.error, ..outcome.into() };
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
