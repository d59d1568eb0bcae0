//! Routes for workers.

use axum::response::Response;
use doggedly_engine::Error;
use doggedly_wire::limits::{entries, some_entries};
use doggedly_wire::{
    Claim, ClaimAcross, Claimed, Confirm, Confirmed, Extend, ExtendAcross, Extended, Report,
    Results, Settled, Span,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::access::{Caller, Working};
use crate::claim_reply::Presentation;
use crate::payload::Payload;
use crate::reply::{Json, Result};
use crate::reports::ReadReports;
use crate::request::{Body, Query};
use crate::tokens::Scope;

/// A [`Claim`] or a [`ClaimAcross`], with its reports left unread so that each can be refused alone.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a claim, such as {\"max\": 10}")]
struct AnyClaim<'a> {
    max: Option<u32>,
    wait: Option<Span>,
    lease: Option<Span>,
    worker: Option<String>,
    #[serde(default, deserialize_with = "some_entries")]
    lanes: Option<Vec<String>>,
    #[serde(default, deserialize_with = "some_entries")]
    queues: Option<Vec<String>>,
    #[serde(default, borrow, deserialize_with = "some_entries")]
    settle: Option<Vec<&'a RawValue>>,
}

/// Applies any reports, and leases the messages that go next.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/claim", security(("token" = ["work"])),
    params(Presentation), request_body = Claim, responses((status = OK, body = Claimed)),
)]
pub(crate) async fn claim(
    Query(presentation): Query<Presentation>,
    mut request: Working,
) -> Result<Response> {
    let AnyClaim { max, wait, lease, worker, lanes, queues, settle } = request.body.json()?;
    if queues.is_some() {
        return Err(Error::invalid("queues: this route is for one queue; use /v1/claim").into());
    }
    let read = settle.map(|entries| ReadReports::new(&request.grant, entries));
    drop(request.body);
    request.queue.make_room_for(read.as_ref().map_or(0, |read| read.follow_ups)).await?;
    let reports = read.map(|read| read.reports);
    let claim = Claim { max, wait, lease, worker, lanes, settle: None };
    Ok(presentation.of(&request.queue.claim(claim, reports).await?))
}

/// Applies any reports, and leases the messages that go next in several queues.
#[utoipa::path(
    post, path = "/v1/claim", security(("token" = ["work"])),
    params(Presentation), request_body = ClaimAcross, responses((status = OK, body = Claimed)),
)]
pub(crate) async fn claim_across(
    caller: Caller,
    Query(presentation): Query<Presentation>,
    body: axum::body::Body,
) -> Result<Response> {
    caller.require(Scope::Work)?;
    let mut payload = Payload::of_user(body, caller.service.memory()).await?;
    let body = Body(payload.bytes);
    let AnyClaim { max, wait, lease, worker, lanes, queues, settle } = body.json()?;
    if lanes.is_some() {
        return Err(Error::invalid(
            "lanes: lanes belong to one queue; use /v1/queues/{queue}/claim",
        )
        .into());
    }
    let queues = queues.unwrap_or_default();
    for name in queues.iter().filter(|text| !text.contains('*')) {
        caller.grant.require_queue(name)?;
    }
    let read = settle.map(|entries| ReadReports::new(&caller.grant, entries));
    drop(body);
    payload.memory.make_room_for(read.as_ref().map_or(0, |read| read.follow_ups)).await?;
    let reports = read.map(|read| read.reports);
    let claim = ClaimAcross { queues, max, wait, lease, worker, settle: None };
    let claimed =
        caller.service.claim_across(claim, reports, caller.grant.queues(), payload.memory).await?;
    Ok(presentation.of(&claimed))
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
pub(crate) async fn settle(mut request: Working) -> Result<Json<Results<Settled>>> {
    let read = ReadReports::new(&request.grant, request.body.json::<Reports<'_>>()?.results);
    drop(request.body);
    request.queue.make_room_for(read.follow_ups).await?;
    Ok(Json(Results { results: request.queue.settle(read.reports).await? }))
}

/// Reports how deliveries of several queues ended. Each report names its `queue`.
#[utoipa::path(
    post, path = "/v1/settle", security(("token" = ["work"])),
    request_body = Reports, responses((status = OK, body = Results<Settled>)),
)]
pub(crate) async fn settle_across(
    caller: Caller,
    body: axum::body::Body,
) -> Result<Json<Results<Settled>>> {
    caller.require(Scope::Work)?;
    let mut payload = Payload::of_user(body, caller.service.memory()).await?;
    let read = ReadReports::new(&caller.grant, Body(payload.bytes).json::<Reports<'_>>()?.results);
    payload.memory.make_room_for(read.follow_ups).await?;
    Ok(Json(Results { results: caller.service.settle_across(read.reports, payload.memory).await }))
}

/// Extends leases of several queues.
#[utoipa::path(
    post, path = "/v1/extend", security(("token" = ["work"])),
    request_body = ExtendAcross, responses((status = OK, body = Results<Extended>)),
)]
pub(crate) async fn extend_across(
    caller: Caller,
    body: axum::body::Body,
) -> Result<Json<Results<Extended>>> {
    caller.require(Scope::Work)?;
    let payload = Payload::of_user(body, caller.service.memory()).await?;
    let ExtendAcross { leases, lease } = Body(payload.bytes).into_json()?;
    let leases = leases
        .into_iter()
        .map(|held| caller.grant.require_queue(&held.queue).map(|()| held))
        .collect();
    Ok(Json(Results {
        results: caller.service.extend_across(leases, lease, payload.memory).await?,
    }))
}

/// Extends leases.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/extend", security(("token" = ["work"])),
    request_body = Extend, responses((status = OK, body = Results<Extended>)),
)]
pub(crate) async fn extend(request: Working) -> Result<Json<Results<Extended>>> {
    Ok(Json(Results { results: request.queue.extend(request.body.into_json()?).await? }))
}

/// Says what became of messages, without a receipt.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/confirm", security(("token" = ["work"])),
    request_body = Confirm, responses((status = OK, body = Results<Confirmed>)),
)]
pub(crate) async fn confirm(request: Working) -> Result<Json<Results<Confirmed>>> {
    Ok(Json(Results { results: request.queue.confirm(request.body.into_json()?).await? }))
}
