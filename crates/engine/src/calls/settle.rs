//! What holders and confirmers report.

use doggedly_core::{KeyHash, Queue, Receipt, Target, Verdict};
use doggedly_wire::{
    ApiError, Confirm, Confirmed, Entry, Extend, Extended, Outcome, Report, Settled, State,
};
use serde::{Deserialize, Serialize};

use crate::call::{Call, LocalQueue};
use crate::error::{Error, Result};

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
        queue
            .run_with(&mut self.0, |reports, queue| {
                Ok(reports
                    .into_iter()
                    .map(|report| entry(settle(&mut queue.scheduler, report)))
                    .collect())
            })
            .await
    }
}

fn settle(scheduler: &mut Queue, report: Result<Report>) -> Result<Settled> {
    let Report { receipt, outcome, error, retry_after } = report?;
    if !outcome.is_reportable() {
        return Err(Error::invalid(format!("outcome: a worker can't report {outcome}")));
    }
    Ok(scheduler.settle(parse_receipt(&receipt)?, &Verdict { outcome, error, retry_after })?)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ExtendLeases(pub(crate) Extend);

impl Call for ExtendLeases {
    type Output = Vec<Entry<Extended>>;
    const NAME: &str = "extend";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output> {
        queue
            .run_with(&mut self.0, |Extend { receipts, lease }, queue| {
                let extend = |receipt: &String| {
                    let ends_at = queue.scheduler.extend(parse_receipt(receipt)?, lease)?;
                    Ok(Extended { lease_expires_at: ends_at.timestamp() })
                };
                Ok(receipts.iter().map(extend).map(entry).collect())
            })
            .await
    }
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
