//! Who owns what.

use doggedly_wire::{Node, Nodes};

use super::access::Caller;
use super::reply::Json;
use crate::config::Scope;
use crate::error::Result;

/// Lists the nodes with the queues that each owns.
#[utoipa::path(
    get, path = "/v1/nodes", operation_id = "list_nodes", security(("token" = ["read"])),
    responses((status = OK, body = Nodes)),
)]
pub(super) async fn list(caller: Caller) -> Result<Json<Nodes>> {
    caller.require(Scope::Read)?;
    let context = &caller.registry.context;
    let mut nodes = match &context.cluster {
        None => vec![Node {
            address: context.address.clone(),
            leaving: false,
            queues: context.store.queues().await?,
            lease_expires_at: None,
        }],
        Some(cluster) => (cluster.store.nodes().await?.into_iter())
            .map(|row| Node {
                address: row.address,
                leaving: row.leaving,
                queues: row.queues,
                lease_expires_at: Some(row.expires_at),
            })
            .collect(),
    };
    nodes.iter_mut().for_each(|node| node.queues.retain(|queue| caller.grant.covers(queue)));
    Ok(Json(Nodes { nodes }))
}
