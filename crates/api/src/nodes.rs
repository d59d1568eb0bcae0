//! Who owns what.

use doggedly_wire::Nodes;

use crate::access::Caller;
use crate::reply::{Json, Result};
use crate::tokens::Scope;

/// Lists the nodes with the queues that each owns.
#[utoipa::path(
    get, path = "/v1/nodes", operation_id = "list_nodes", security(("token" = ["read"])),
    responses((status = OK, body = Nodes)),
)]
pub(crate) async fn list(caller: Caller) -> Result<Json<Nodes>> {
    caller.require(Scope::Read)?;
    let mut nodes = caller.service.nodes().await?;
    for node in &mut nodes {
        node.queues.retain(|queue| caller.grant.covers(queue));
    }
    Ok(Json(Nodes { nodes }))
}
