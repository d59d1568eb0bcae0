//! Routes for a queue's schedules.

use axum::extract::Path;
use doggedly_wire::{Page, Schedule, ScheduleInfo, SchedulePage, ScheduleRun, Timestamp};
use serde::Deserialize;

use crate::access::{Administering, Operating, Reading};
use crate::reply::{Empty, Json, Result};
use crate::request::{Query, page_length};

/// Lists a queue's schedules by name.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/schedules", operation_id = "list_schedules", security(("token" = ["read"])),
    params(Page), responses((status = OK, body = SchedulePage)),
)]
pub(crate) async fn list(Query(page): Query<Page>, request: Reading) -> Result<Json<SchedulePage>> {
    Ok(Json(request.queue.schedules(page.cursor, page_length(page.limit)?).await?))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct ScheduleQuery {
    /// Counts `next` from this time, and not from the present.
    after: Option<Timestamp>,
}

/// Gives a schedule with its next times.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/schedules/{name}", operation_id = "get_schedule", security(("token" = ["read"])),
    params(("name" = String, Path), ScheduleQuery), responses((status = OK, body = ScheduleInfo)),
)]
pub(crate) async fn show(
    Path((_, name)): Path<(String, String)>,
    Query(query): Query<ScheduleQuery>,
    request: Reading,
) -> Result<Json<ScheduleInfo>> {
    Ok(Json(request.queue.schedule(&name, query.after).await?))
}

/// Creates or replaces a schedule, creating the queue if need be. Putting the same again changes nothing.
#[utoipa::path(
    put, path = "/v1/queues/{queue}/schedules/{name}", operation_id = "set_schedule", security(("token" = ["admin"])),
    params(("name" = String, Path)), request_body = Schedule, responses((status = OK, body = ScheduleInfo)),
)]
pub(crate) async fn set(
    Path((_, name)): Path<(String, String)>,
    request: Administering,
) -> Result<Json<ScheduleInfo>> {
    Ok(Json(request.queue.set_schedule(&name, request.body.into_json()?).await?))
}

/// Deletes a schedule. The messages that it has sent stay.
#[utoipa::path(
    delete, path = "/v1/queues/{queue}/schedules/{name}", operation_id = "delete_schedule", security(("token" = ["admin"])),
    params(("name" = String, Path)), responses((status = OK, body = Empty)),
)]
pub(crate) async fn delete(
    Path((_, name)): Path<(String, String)>,
    request: Administering,
) -> Result<Json<Empty>> {
    request.queue.delete_schedule(&name).await?;
    Ok(Json(Empty {}))
}

/// A wish to run a schedule now.
#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct RunRequest {
    /// Makes the request safe to repeat: if the queue's last such request had this id, nothing more is sent.
    request_id: Option<String>,
}

/// Sends a schedule's message now.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/schedules/{name}/run", operation_id = "run_schedule", security(("token" = ["admin"])),
    params(("name" = String, Path)), request_body = Option<RunRequest>, responses((status = OK, body = ScheduleRun)),
)]
pub(crate) async fn run(
    Path((_, name)): Path<(String, String)>,
    request: Administering,
) -> Result<Json<ScheduleRun>> {
    let RunRequest { request_id } = request.body.into_json()?;
    Ok(Json(ScheduleRun { id: request.queue.run_schedule(&name, request_id).await? }))
}

/// Leaves a schedule's ticks out, until it is resumed.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/schedules/{name}/pause", operation_id = "pause_schedule",
    security(("token" = ["operate"]), ("token" = ["admin"])),
    params(("name" = String, Path)), responses((status = OK, body = Empty)),
)]
pub(crate) async fn pause(
    Path((_, name)): Path<(String, String)>,
    request: Operating,
) -> Result<Json<Empty>> {
    set_paused(request, &name, true).await
}

/// Ends a schedule's pause.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/schedules/{name}/resume", operation_id = "resume_schedule",
    security(("token" = ["operate"]), ("token" = ["admin"])),
    params(("name" = String, Path)), responses((status = OK, body = Empty)),
)]
pub(crate) async fn resume(
    Path((_, name)): Path<(String, String)>,
    request: Operating,
) -> Result<Json<Empty>> {
    set_paused(request, &name, false).await
}

async fn set_paused(request: Operating, name: &str, paused: bool) -> Result<Json<Empty>> {
    let Empty {} = request.body.into_json()?;
    request.queue.set_schedule_paused(name, paused).await?;
    Ok(Json(Empty {}))
}
