//! Export and import, one page of one queue at a time.

use doggedly_wire::{Affected, ExportPage, Import, Page};

use crate::access::Administering;
use crate::reply::{Json, Result};
use crate::request::Query;

/// Gives a page of all that a queue holds.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/export", operation_id = "export_queue", security(("token" = ["admin"])),
    params(("cursor" = Option<String>, Query)), responses((status = OK, body = ExportPage)),
)]
pub(crate) async fn export(
    Query(page): Query<Page>,
    request: Administering,
) -> Result<Json<ExportPage>> {
    Ok(Json(request.queue.export(page.cursor.as_deref()).await?))
}

/// Takes in items of an export.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/import", operation_id = "import_queue", security(("token" = ["admin"])),
    request_body = Import, responses((status = OK, body = Affected)),
)]
pub(crate) async fn import(request: Administering) -> Result<Json<Affected>> {
    let may_send_to = |name: &str| request.grant.require_queue(name);
    let count = request.queue.import(request.body.into_json()?, may_send_to).await?;
    Ok(Json(Affected::from(count)))
}
