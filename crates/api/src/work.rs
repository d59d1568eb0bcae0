//! Routes for workers.

use doggedly_wire::limits::entries;
use doggedly_wire::{
    Claim, Claimed, Confirm, Confirmed, Extend, Extended, Report, Results, Settled,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::access::Working;
use crate::reply::{Json, Result};
use crate::request::entry;

/// Leases the messages that go next.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/claim", security(("token" = ["work"])),
    request_body = Claim, responses((status = OK, body = Claimed)),
)]
pub(crate) async fn claim(request: Working) -> Result<Json<Claimed>> {
    Ok(Json(Claimed { messages: request.queue.claim(request.body.into_json()?).await? }))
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
pub(crate) async fn settle(request: Working) -> Result<Json<Results<Settled>>> {
    let reports = request.body.json::<Reports<'_>>()?.results.into_iter().map(entry).collect();
    drop(request.body);
    Ok(Json(Results { results: request.queue.settle(reports).await? }))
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
