//! Who owns what.

use doggedly_wire::Nodes;
use serde::Deserialize;

use crate::access::Caller;
use crate::reply::{Json, Result};
use crate::request::Query;
use crate::tokens::Scope;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listing {
    /// Gives each node's `queue_count`, and leaves its `queues` empty.
    #[serde(default)]
    brief: bool,
}

/// Lists the nodes with the queues that each owns.
#[utoipa::path(
    get, path = "/v1/nodes", operation_id = "list_nodes", security(("token" = ["read"])),
    params(Listing), responses((status = OK, body = Nodes)),
)]
pub(crate) async fn list(caller: Caller, Query(query): Query<Listing>) -> Result<Json<Nodes>> {
    caller.require(Scope::Read)?;
    let mut nodes = caller.service.nodes().await?;
    for node in &mut nodes {
        node.queues.retain(|queue| caller.grant.covers(queue));
        if query.brief {
            node.queue_count = Some(std::mem::take(&mut node.queues).len() as u64);
        }
    }
    Ok(Json(Nodes { nodes }))
}
