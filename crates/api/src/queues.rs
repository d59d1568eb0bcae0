//! Routes for queues and their policies.

use doggedly_engine::{Error, Object, PolicyChange};
use doggedly_wire::{Causes, Code, NewSecret, QueueInfo, QueuePage, Rotation, Span, Trend};
use serde::Deserialize;

use crate::access::{Administering, Caller, Operating, Reading};
use crate::openapi::Policy;
use crate::reply::{Empty, Json, Result};
use crate::request::{Body, Query, page_length};
use crate::tokens::{Grant, Scope};

/// A policy is read into a tree of values, which takes many times its length.
const POLICY_BYTES: usize = 1 << 20;
const USUAL_OVERLAP: Span = Span::from_secs(24 * 3600);

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listing {
    /// The `cursor` of the page before.
    cursor: Option<String>,
    /// How many queues at most: by default 100, and up to 1,000.
    limit: Option<u32>,
    /// Leaves the policies, `outcomes` and `retry_span_seconds` empty.
    #[serde(default)]
    brief: bool,
}

/// Lists queues by name.
#[utoipa::path(
    get, path = "/v1/queues", operation_id = "list_queues", security(("token" = ["read"])),
    params(Listing), responses((status = OK, body = QueuePage)),
)]
pub(crate) async fn list(caller: Caller, Query(page): Query<Listing>) -> Result<Json<QueuePage>> {
    caller.require(Scope::Read)?;
    let limit = page_length(page.limit)?;
    let is_covered = |name: &str| caller.grant.covers(name);
    Ok(Json(caller.service.queues(page.cursor.as_deref(), limit, page.brief, is_covered).await?))
}

/// Gives a queue's settings and figures.
#[utoipa::path(
    get, path = "/v1/queues/{queue}", operation_id = "get_queue", security(("token" = ["read"])),
    responses((status = OK, body = QueueInfo)),
)]
pub(crate) async fn show(request: Reading) -> Result<Json<QueueInfo>> {
    Ok(Json(request.queue.describe().await?))
}

/// Replaces a queue's policy, creating the queue if need be.
#[utoipa::path(
    put, path = "/v1/queues/{queue}", operation_id = "set_policy", security(("token" = ["admin"])),
    request_body = Policy, responses((status = OK, body = QueueInfo)),
)]
pub(crate) async fn replace(request: Administering) -> Result<Json<QueueInfo>> {
    Ok(Json(
        request
            .queue
            .set_policy(PolicyChange::Replace(policy_of(request.body, &request.grant)?))
            .await?,
    ))
}

/// Applies a JSON merge patch to a queue's policy, creating the queue if need be.
#[utoipa::path(
    patch, path = "/v1/queues/{queue}", operation_id = "patch_policy", security(("token" = ["admin"])),
    request_body = Policy, responses((status = OK, body = QueueInfo)),
)]
pub(crate) async fn patch(request: Administering) -> Result<Json<QueueInfo>> {
    Ok(Json(
        request
            .queue
            .set_policy(PolicyChange::Patch(policy_of(request.body, &request.grant)?))
            .await?,
    ))
}

fn policy_of(body: Body, grant: &Grant) -> Result<Object> {
    if body.0.len() > POLICY_BYTES {
        return Err(
            Error::new(Code::TooLarge, "the policy is larger than the limit of 1MiB").into()
        );
    }
    let policy: Object = body.into_json()?;
    for (key, name) in doggedly_engine::destinations_in(&policy) {
        let refused = |error: Error| Error::new(error.code(), format!("{key}: {error}"));
        grant.require_queue(name).map_err(refused)?;
    }
    Ok(policy)
}

/// Gives a queue's HTTP sink a new secret to sign with. The old ones go on signing for a time, and then stop.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/rotate-secret", security(("token" = ["admin"])),
    request_body = Rotation, responses((status = OK, body = NewSecret)),
)]
pub(crate) async fn rotate_secret(request: Administering) -> Result<Json<NewSecret>> {
    let Rotation { overlap } = request.body.into_json()?;
    Ok(Json(NewSecret {
        secret: request.queue.rotate_secret(overlap.unwrap_or(USUAL_OVERLAP)).await?,
    }))
}

/// Deletes a queue with all that is in it.
#[utoipa::path(
    delete, path = "/v1/queues/{queue}", operation_id = "delete_queue", security(("token" = ["admin"])),
    responses((status = OK, body = Empty)),
)]
pub(crate) async fn delete(request: Administering) -> Result<Json<Empty>> {
    request.queue.delete().await?;
    Ok(Json(Empty {}))
}

/// Stops a queue from handing messages out.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/pause", security(("token" = ["operate"]), ("token" = ["admin"])),
    responses((status = OK, body = Empty)),
)]
pub(crate) async fn pause(request: Operating) -> Result<Json<Empty>> {
    // Someone who names a lane here must not find the whole queue paused.
    let Empty {} = request.body.into_json()?;
    request.queue.set_paused(true).await?;
    Ok(Json(Empty {}))
}

/// Ends a pause.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/resume", security(("token" = ["operate"]), ("token" = ["admin"])),
    responses((status = OK, body = Empty)),
)]
pub(crate) async fn resume(request: Operating) -> Result<Json<Empty>> {
    let Empty {} = request.body.into_json()?;
    request.queue.set_paused(false).await?;
    Ok(Json(Empty {}))
}

/// Gives a queue's figures over the last hour.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/trend", operation_id = "get_trend", security(("token" = ["read"])),
    responses((status = OK, body = Trend)),
)]
pub(crate) async fn trend(request: Reading) -> Result<Json<Trend>> {
    Ok(Json(request.queue.trend().await?))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grouping {
    /// Reads only so many of the earliest dead messages. By default it reads all.
    among: Option<u64>,
}

/// Groups a queue's dead messages by their last error.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/causes", operation_id = "list_causes", security(("token" = ["read"])),
    params(Grouping), responses((status = OK, body = Causes)),
)]
pub(crate) async fn causes(
    Query(query): Query<Grouping>,
    request: Reading,
) -> Result<Json<Causes>> {
    Ok(Json(request.queue.causes(query.among).await?))
}
