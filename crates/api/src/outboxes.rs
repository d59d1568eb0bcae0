//! Routes that look at outboxes. A row may be for any queue, so they need a token for all.

use axum::extract::{Path, State};
use doggedly_engine::Error;
use doggedly_wire::{DeadRowPage, Outboxes, Page};

use crate::access::Caller;
use crate::app::App;
use crate::reply::{Json, Result};
use crate::request::{Query, page_length};
use crate::tokens::Scope;

/// Lists the outboxes that this server sweeps.
#[utoipa::path(
    get, path = "/v1/outboxes", operation_id = "list_outboxes", security(("token" = ["read"])),
    responses((status = OK, body = Outboxes)),
)]
pub(crate) async fn list(caller: Caller, State(app): State<App>) -> Result<Json<Outboxes>> {
    caller.require_for_all(Scope::Read)?;
    Ok(Json(Outboxes { outboxes: app.outboxes.list() }))
}

/// Lists an outbox's dead rows by id. It reads them from that outbox's database.
#[utoipa::path(
    get, path = "/v1/outboxes/{name}/dead", operation_id = "list_dead_rows", security(("token" = ["read"])),
    params(("name" = String, Path), Page), responses((status = OK, body = DeadRowPage)),
)]
pub(crate) async fn dead_rows(
    caller: Caller,
    State(app): State<App>,
    Path(name): Path<String>,
    Query(page): Query<Page>,
) -> Result<Json<DeadRowPage>> {
    caller.require_for_all(Scope::Read)?;
    let limit = page_length(page.limit)?;
    let after = page.cursor.map(|id| id.parse()).transpose().map_err(|_| Error::bad_cursor())?;
    let mut rows = app.outboxes.dead_rows(&name, after, limit + 1).await?;
    let cursor = (rows.len() > limit).then(|| rows[limit - 1].id.clone());
    rows.truncate(limit);
    if caller.require(Scope::Admin).is_err() {
        for row in &mut rows {
            row.row = None;
        }
    }
    Ok(Json(DeadRowPage { rows, cursor }))
}
