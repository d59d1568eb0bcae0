//! `nodes`.

use anyhow::Result;
use doggedly_wire::{Node, Nodes};

use crate::options::Remote;
use crate::output;

pub(crate) async fn nodes(remote: &Remote) -> Result<()> {
    let nodes = remote.client()?.nodes().await?;
    if remote.json {
        return output::json(&Nodes { nodes });
    }
    output::headed("NODE STATUS LEASE_ENDS QUEUES NAMES", nodes.iter().map(row))
}

fn row(node: &Node) -> Vec<String> {
    let status = if node.leaving { "leaving" } else { "serving" };
    vec![
        node.address.clone(),
        status.into(),
        node.lease_expires_at.map_or("-".into(), output::relative),
        node.queues.len().to_string(),
        output::excerpt(&node.queues.join(" "), 200),
    ]
}
