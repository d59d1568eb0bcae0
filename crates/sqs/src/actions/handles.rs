//! What is done with a receipt handle: `DeleteMessage`, `ChangeMessageVisibility`, and their batches.

use doggedly_api::Scope;
use doggedly_core::{Queue, Receipt, Verdict};
use doggedly_engine::{Call, Error, LocalQueue};
use doggedly_wire::limits::LEASE;
use doggedly_wire::{ApiError, Code, Outcome, Report, Span};
use serde::{Deserialize, Serialize};

use crate::batch::{Batch, Entry, only};
use crate::caller::Caller;
use crate::fault::{Kind, Result};
use crate::names::is_fifo;
use crate::parameters::{VISIBILITY_TIMEOUTS, invalid, parse, required, within};
use crate::reply::Output;

/// The name under which all SQS clients hold their leases.
pub(super) const WORKER: &str = "sqs";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameters {
    queue_url: Option<String>,
    id: Option<String>,
    receipt_handle: Option<String>,
    visibility_timeout: Option<i64>,
}

impl Entry for Parameters {
    fn take_id(&mut self) -> Option<String> {
        self.id.take()
    }
}

/// A handle names its queue. Otherwise a delete on the wrong queue would pass for one of a message that is gone.
pub(super) fn handle_of(receipt: &str, queue: &str) -> String {
    format!("{receipt}.{queue}")
}

fn receipt_in(handle: Option<String>, queue: &str) -> Result<String> {
    let handle = required("ReceiptHandle", handle)?;
    match handle.split_once('.') {
        Some((receipt, named)) if named == queue && receipt.parse::<Receipt>().is_ok() => {
            Ok(receipt.into())
        }
        _ => Err(Kind::ReceiptHandleIsInvalid
            .because(format!("{handle:?} is no receipt handle of queue {queue:?}"))),
    }
}

pub(super) async fn delete_one(caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let mut parameters: Parameters = parse(json)?;
    only(delete(caller, parameters.queue_url.take(), vec![parameters]).await?)
        .map(|()| Output::empty())
}

pub(super) async fn delete_batch(caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let Batch { queue_url, ids, entries } = Batch::parse(json)?;
    Ok(ids.with_results(delete(caller, queue_url, entries).await?))
}

async fn delete(
    mut caller: Caller<'_>,
    queue_url: Option<String>,
    entries: Vec<Parameters>,
) -> Result<Vec<Result<()>>> {
    let target = caller.target(Scope::Work, queue_url)?;
    let mut results = Vec::with_capacity(entries.len());
    let mut reports = Vec::with_capacity(entries.len());
    for entry in entries {
        let receipt = receipt_in(entry.receipt_handle, &target.name);
        results.push(receipt.map(|receipt| reports.push(Ok(Report::new(receipt, Outcome::Done)))));
    }
    let settled = target.queue.settle(reports).await?;
    for (result, settled) in results.iter_mut().filter(|result| result.is_ok()).zip(settled) {
        *result = match Result::<_, ApiError>::from(settled) {
            Ok(_) => Ok(()),
            Err(error) if !error.is(Code::StaleReceipt) => Err(Error::from(error).into()),
            Err(_) if is_fifo(&target.name) => {
                Err(invalid("ReceiptHandle", "The receipt handle has expired."))
            }
            // The message has been received again since. As in SQS, the request succeeds and the message stays.
            Err(_) => Ok(()),
        };
    }
    Ok(results)
}

pub(super) async fn change_one(caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let mut parameters: Parameters = parse(json)?;
    only(change(caller, parameters.queue_url.take(), vec![parameters]).await?)
        .map(|()| Output::empty())
}

pub(super) async fn change_batch(caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let Batch { queue_url, ids, entries } = Batch::parse(json)?;
    Ok(ids.with_results(change(caller, queue_url, entries).await?))
}

async fn change(
    mut caller: Caller<'_>,
    queue_url: Option<String>,
    entries: Vec<Parameters>,
) -> Result<Vec<Result<()>>> {
    let target = caller.target(Scope::Work, queue_url)?;
    let check = |entry: Parameters| {
        let receipt = receipt_in(entry.receipt_handle, &target.name)?;
        let seconds = within("VisibilityTimeout", entry.visibility_timeout, VISIBILITY_TIMEOUTS)?;
        Ok(NewTimeout {
            receipt,
            timeout: Span::from_secs(required("VisibilityTimeout", seconds)?),
        })
    };
    Ok(target.queue.call(&mut ChangeVisibility(entries.into_iter().map(check).collect())).await?)
}

#[derive(Serialize, Deserialize)]
struct NewTimeout {
    receipt: String,
    timeout: Span,
}

/// An entry that was refused when it was read keeps its place among the results.
#[derive(Serialize, Deserialize)]
pub(super) struct ChangeVisibility(Vec<Result<NewTimeout>>);

impl Call for ChangeVisibility {
    type Output = Vec<Result<()>>;
    const NAME: &str = "sqs-change-visibility";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output, Error> {
        queue
            .run_with(&mut self.0, |entries, queue| {
                Ok(entries.into_iter().map(|entry| entry?.apply(&mut queue.scheduler)).collect())
            })
            .await
    }
}

impl NewTimeout {
    fn apply(self, scheduler: &mut Queue) -> Result<()> {
        let receipt: Receipt = self.receipt.parse().expect("it has been checked");
        let Some(message) = scheduler.get(receipt.id).filter(|message| message.state.is_live())
        else {
            return Err(invalid(
                "ReceiptHandle",
                "Message does not exist or is not available for visibility timeout change.",
            ));
        };
        let Some(lease) = message.progress.lease.filter(|lease| lease.token == receipt.token)
        else {
            return Err(Kind::MessageNotInflight
                .because("the visibility timeout of that receive has ended"));
        };
        if (scheduler.now() + self.timeout).since(lease.granted_at).duration().as_secs()
            > LEASE.as_secs()
        {
            return Err(invalid(
                "VisibilityTimeout",
                "a message stays invisible for up to 12 hours from its receive",
            ));
        }

        if self.timeout.is_zero() {
            // It counts as a receive that has come to nothing, and the handle can still delete the message.
            let lapse = Verdict { retry_after: Some(Span::ZERO), ..Outcome::LeaseExpired.into() };
            scheduler.settle(receipt, &lapse).map_err(Error::from)?;
        } else {
            scheduler.extend(receipt, Some(self.timeout), None).map_err(Error::from)?;
        }
        Ok(())
    }
}
