//! Export and import, one page of one queue at a time.

use doggedly_store::Need;
use doggedly_wire::{Affected, ExportPage, Import, Page};

use super::access::Administering;
use super::reply::Json;
use super::request::{Payload, Query, bad_cursor};
use crate::error::Result;
use crate::transfer;

/// Gives a page of all that a queue holds.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/export", operation_id = "export_queue", security(("token" = ["admin"])),
    params(("cursor" = Option<String>, Query)), responses((status = OK, body = ExportPage)),
)]
pub(super) async fn export(
    call: Administering,
    Query(page): Query<Page>,
) -> Result<Json<ExportPage>> {
    let position = page
        .cursor
        .map(|cursor| serde_json::from_str(&cursor).map_err(|_| bad_cursor()))
        .transpose()?;
    let (items, next) = transfer::export(&call.queue().await?, position).await?;
    let items = items
        .iter()
        .map(|item| serde_json::value::to_raw_value(item).expect("an item is JSON"))
        .collect();
    Ok(Json(ExportPage { items, cursor: next.map(|next| serde_json::json!(next).to_string()) }))
}

/// Takes in items of an export.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/import", operation_id = "import_queue", security(("token" = ["admin"])),
    request_body = Import, responses((status = OK, body = Affected)),
)]
pub(super) async fn import(call: Administering, payload: Payload) -> Result<Json<Affected>> {
    call.context().admit(Need::Growth)?;
    let import: Import = payload.json()?;
    let items = transfer::read(&import)?;
    let queue = call.registry.get(&call.name, true).await?;
    let policies = call.context().policies();
    queue
        .run(move |live| transfer::import(live, &policies, &import.export, items))
        .await
        .map(|count| Json(Affected { count }))
}
