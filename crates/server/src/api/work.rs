//! Routes for workers.

use doggedly_core::{KeyHash, Receipt, Target, Verdict};
use doggedly_wire::limits::{self, check_label, check_lease, entries};
use doggedly_wire::{
    Claim, Claimed, Code, Confirm, Confirmed, Extend, Extended, Outcome, Report, Results, Settled,
    Span, State,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::access::Working;
use super::reply::{Json, results};
use super::request::{Payload, count, entry};
use crate::error::{Error, Result};
use crate::message;
use crate::queue::QueueHandle;

const LOOK_AGAIN_AFTER: std::time::Duration = std::time::Duration::from_millis(200);

/// Leases the messages that go next.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/claim", security(("token" = ["work"])),
    request_body = Claim, responses((status = OK, body = Claimed)),
)]
pub(super) async fn claim(call: Working, payload: Payload) -> Result<Json<Claimed>> {
    let (mut claim, wait) = checked_claim(payload.json()?)?;
    drop(payload);
    claim.max = claim.max.min(call.context().step_size());
    let deadline = Instant::now() + wait.duration();
    let parcels = match queue_by(&call, deadline).await? {
        Some(queue) => {
            queue.claim(claim, deadline.saturating_duration_since(Instant::now()).into()).await?
        }
        None => Vec::new(),
    };
    Ok(Json(Claimed {
        messages: parcels
            .into_iter()
            .map(|(granted, message)| message::delivery(&granted, message))
            .collect(),
    }))
}

fn checked_claim(claim: Claim) -> Result<(doggedly_core::Claim, Span)> {
    let wait = claim.wait.unwrap_or_default();
    if wait.duration() > limits::WAIT {
        return Err(Error::invalid(format!(
            "wait: {wait} is longer than the limit of {}s",
            limits::WAIT.as_secs()
        )));
    }
    claim.lease.map_or(Ok(()), check_lease).map_err(Error::invalid)?;
    claim
        .worker
        .iter()
        .try_for_each(|worker| check_label("worker", worker))
        .map_err(Error::invalid)?;
    claim
        .lanes
        .iter()
        .flatten()
        .try_for_each(|lane| check_label("lanes", lane))
        .map_err(Error::invalid)?;
    if claim.lanes.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::invalid("lanes: name at least one, or leave it out for all"));
    }
    let (max, worker) = (count("max", claim.max, 1)?, claim.worker.map(Into::into));
    Ok((
        doggedly_core::Claim {
            max,
            max_bytes: limits::REQUEST_BYTES,
            lease: claim.lease,
            worker,
            lanes: claim.lanes,
        },
        wait,
    ))
}

/// The queue, if a send has created it by `deadline`: workers may well start before producers.
async fn queue_by(call: &Working, deadline: Instant) -> Result<Option<QueueHandle>> {
    loop {
        let opened = call.registry.opened.notified();
        match call.queue().await {
            Err(error) if error.code == Code::NotFound && call.context().auto_create => {}
            queue => return queue.map(Some),
        }
        // Another node may create it, and tell nobody here.
        let look_again = call
            .context()
            .cluster
            .as_ref()
            .map_or(deadline, |_| deadline.min(Instant::now() + LOOK_AGAIN_AFTER));
        if call
            .context()
            .stopping
            .run_until_cancelled(timeout_at(look_again, opened))
            .await
            .is_none()
            || deadline <= Instant::now()
        {
            return Ok(None);
        }
    }
}

/// How deliveries ended.
#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "{\"results\": [...]}")]
struct Reports<'a> {
    #[schema(value_type = Vec<Report>, max_items = 1000)]
    #[serde(borrow, deserialize_with = "entries")]
    results: Vec<&'a RawValue>,
}

/// Reports how deliveries ended.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/settle", security(("token" = ["work"])),
    request_body = Reports, responses((status = OK, body = Results<Settled>)),
)]
pub(super) async fn settle(call: Working, payload: Payload) -> Result<Json<Results<Settled>>> {
    let reports: Vec<_> = payload
        .json::<Reports<'_>>()?
        .results
        .into_iter()
        .map(|json| checked_report(entry(json)?))
        .collect();
    let settled = call
        .queue()
        .await?
        .run(|live| {
            let settle = |report: Result<(Receipt, Verdict)>| {
                report.and_then(|(receipt, verdict)| Ok(live.core.settle(receipt, &verdict)?))
            };
            Ok(reports.into_iter().map(settle).collect::<Vec<_>>())
        })
        .await?;
    Ok(results(settled))
}

fn checked_report(report: Report) -> Result<(Receipt, Verdict)> {
    let Report { receipt, outcome, error, retry_after } = report;
    if !outcome.is_reportable() {
        return Err(Error::invalid(format!("outcome: a worker can't report {outcome}")));
    }
    Ok((parse_receipt(&receipt)?, Verdict { outcome, error, retry_after }))
}

fn parse_receipt(text: &str) -> Result<Receipt> {
    text.parse()
        .map_err(|()| Error::invalid(format!("receipt: {text:?} is not one that a claim gave")))
}

/// Extends leases.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/extend", security(("token" = ["work"])),
    request_body = Extend, responses((status = OK, body = Results<Extended>)),
)]
pub(super) async fn extend(call: Working, payload: Payload) -> Result<Json<Results<Extended>>> {
    let Extend { receipts, lease } = payload.json()?;
    lease.map_or(Ok(()), check_lease).map_err(Error::invalid)?;
    let extended = call
        .queue()
        .await?
        .run(move |live| {
            let extend = |receipt: &String| {
                Ok(Extended {
                    lease_expires_at: live.core.extend(parse_receipt(receipt)?, lease)?.timestamp(),
                })
            };
            Ok(receipts.iter().map(extend).collect::<Vec<_>>())
        })
        .await?;
    Ok(results(extended))
}

/// Says what became of messages, without a receipt.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/confirm", security(("token" = ["work"])),
    request_body = Confirm, responses((status = OK, body = Results<Confirmed>)),
)]
pub(super) async fn confirm(call: Working, payload: Payload) -> Result<Json<Results<Confirmed>>> {
    let Confirm { ids, dedup_keys, outcome, error } = payload.json()?;
    let targets: Vec<Option<Target>> = match (ids, dedup_keys) {
        (Some(ids), None) => ids.iter().map(|id| id.parse().ok().map(Target::Id)).collect(),
        (None, Some(keys)) => {
            keys.iter().map(|key| Some(Target::DedupKey(KeyHash::of(key)))).collect()
        }
        _ => return Err(Error::invalid("give either ids or dedup_keys")),
    };
    let verdict = match outcome.unwrap_or(Outcome::Done) {
        outcome @ (Outcome::Done | Outcome::Failed | Outcome::Rejected) => {
            Verdict { outcome, error, retry_after: None }
        }
        outcome => {
            return Err(Error::invalid(format!(
                "outcome: a confirmation is done, failed or rejected, not {outcome}"
            )));
        }
    };
    let confirmed = call
        .queue()
        .await?
        .run(move |live| {
            let confirm = |target: Option<Target>| {
                Ok(Confirmed {
                    state: target
                        .map_or(Ok(State::Gone), |target| live.core.confirm(target, &verdict))?,
                })
            };
            Ok(targets.into_iter().map(confirm).collect::<Vec<_>>())
        })
        .await?;
    Ok(results(confirmed))
}
