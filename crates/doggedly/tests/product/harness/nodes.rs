use futures_util::future::join_all;
use serde_json::Value;

use super::{Postgres, Proxy, Server, list, text, until};

/// For a test that waits for a node's lease to run out. A statement gets less than half of the lease, so with a
/// shorter one a busy machine would fail calls that have nothing to do with the test.
pub(crate) const SHORT_LEASE: &str = "4s";

/// A node on the database at `url`, not yet started. `more` is the start of its config file.
pub(crate) fn node(url: &str, lease: &str, more: &str) -> Server {
    Server::new(&format!("store = '{url}'\n{more}\n[cluster]\nlease = '{lease}'"))
}

/// Nodes that each reach one PostgreSQL through a proxy of their own.
pub(crate) struct Nodes {
    pub(crate) nodes: Vec<Server>,
    pub(crate) proxies: Vec<Proxy>,
    pub(crate) postgres: Postgres,
}

impl Nodes {
    /// They start at the same time, on an empty database.
    pub(crate) async fn start(count: usize, lease: &str, more: &str) -> Self {
        let postgres = Postgres::start().await;
        let proxies = join_all((0..count).map(|_| Proxy::to(postgres.port))).await;
        let mut nodes: Vec<_> =
            proxies.iter().map(|proxy| node(&Postgres::url_at(proxy.port), lease, more)).collect();
        join_all(nodes.iter_mut().map(Server::start)).await;
        Self { nodes, proxies, postgres }
    }

    /// The index of a queue's owner, as the node at `asked` has it.
    pub(crate) async fn owner(&self, asked: usize, queue: &str) -> usize {
        until("an owner", async || {
            // A node whose database is slow for a moment answers with an error.
            let (_, reply) = self.nodes[asked].raw("GET", "/v1/nodes", "").await;
            let nodes: Value = serde_json::from_str(&reply).unwrap();
            let owner = nodes["nodes"]
                .as_array()?
                .iter()
                .find(|node| list(&node["queues"]).contains(&queue.into()))?;
            self.nodes.iter().position(|node| node.url == text(&owner["address"]))
        })
        .await
    }
}
