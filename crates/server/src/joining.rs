//! This node's address in its cluster, and the steps before it joins.

use std::net::SocketAddr;
use std::time::Duration;

use doggedly_store::Joining;
use doggedly_store::database::Database;

use crate::config::Config;
use crate::error::{Error, because};

/// A node that is frozen, or has gone with its machine, gives no answer at all.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn url_of(config: &Config, address: SocketAddr) -> String {
    format!("{}://{address}", if config.tls.is_some() { "https" } else { "http" })
}

/// Where others reach a server that listens on `address`.
pub(crate) async fn advertised(config: &Config, address: SocketAddr) -> String {
    if let Some(url) = &config.advertise {
        return url.clone();
    }
    let mut reachable = address;
    if address.ip().is_unspecified()
        && let Some(database) = &config.store
        && let Some(own) = own_address_towards(database, address).await
    {
        reachable.set_ip(own.ip().to_canonical());
    }
    url_of(config, reachable)
}

/// The address by which this machine reaches the database. Connecting a UDP socket finds it, and sends nothing.
async fn own_address_towards(database: &Database, listening: SocketAddr) -> Option<SocketAddr> {
    let socket = tokio::net::UdpSocket::bind((listening.ip(), 0)).await.ok()?;
    socket.connect(database.address()?).await.ok()?;
    socket.local_addr().ok()
}

/// Waits for the database, makes sure that this node takes no other's place, and brings the schema up to date.
/// This node must not listen yet, or it would take its own socket for the other's.
pub(crate) async fn prepare(
    config: &Config,
    database: &Database,
    address: SocketAddr,
) -> Result<Joining, Error> {
    let joining =
        Joining::reach(database.clone(), config.cluster_lease.duration()).await.map_err(because)?;
    let own = advertised(config, address).await;
    if joining.has_node_at(&own) && answers(&own).await {
        return Err(because(format!(
            "cluster.advertise: a node of this cluster holds a lease as {own}, and still answers there; \
             stop that one, or give this one an address of its own"
        )));
    }
    joining.migrate(Some(&own)).await.map_err(because)?;
    Ok(joining)
}

/// Whether a server runs at this URL. A proxy in front of one that is down answers with a 5xx.
async fn answers(url: &str) -> bool {
    let Ok(uri) = format!("{url}/healthz").parse() else { return false };
    let response =
        tokio::time::timeout(PROBE_TIMEOUT, doggedly_net::http_client(None).get(uri)).await;
    matches!(response, Ok(Ok(response)) if response.status().is_success())
}
