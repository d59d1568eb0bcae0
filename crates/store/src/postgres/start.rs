//! What a node does before it joins: it waits for the database, and for the nodes of an earlier release to go.

use std::sync::Arc;
use std::time::Duration;

use super::node::Postgres;
use super::patience::{TRY_AGAIN_AFTER, patiently};
use super::pool::Pool;
use super::schema::{self, Migration, Present};
use super::statement::Statement;
use crate::Error;
use crate::database::Database;

/// A database that has answered, and that this node has not joined yet.
#[derive(Debug)]
pub struct Joining {
    pool: Arc<Pool>,
    lease: Duration,
    live_nodes: Vec<String>,
}

impl Joining {
    /// Checks that a node could start on `database` now, and changes nothing there.
    pub async fn check(database: Database) -> Result<(), Error> {
        schema::check(&Pool::new(database, schema::TIMEOUT)).await
    }

    /// Waits until the database answers. One that refuses this node is an error.
    pub async fn reach(database: Database, lease: Duration) -> Result<Self, Error> {
        // Well within the lease, so that a frozen node's locks are gone before another takes over.
        let pool = Arc::new(Pool::new(database, lease / 2));
        let present = patiently(|| Present::inspect(&pool)).await?;
        patiently(|| schema::check_rights(&pool, &present)).await?;
        Ok(Self { pool, lease, live_nodes: present.live_nodes })
    }

    /// Whether a node at this address held a lease when the database was reached.
    pub fn has_node_at(&self, address: &str) -> bool {
        self.live_nodes.iter().any(|live| live == address)
    }

    /// Brings the schema up to date, once no node of an earlier release holds a lease. The caller has made sure that
    /// none runs at `own_address`.
    pub async fn migrate(&self, own_address: Option<&str>) -> Result<(), Error> {
        let mut logged = Vec::new();
        while let Migration::WaitsFor(nodes) =
            patiently(|| schema::migrate(&self.pool, own_address)).await?
        {
            if nodes != logged {
                tracing::warn!(
                    "waiting until these nodes of an earlier release have stopped, to upgrade the store: {}",
                    nodes.join(", ")
                );
                logged = nodes;
            }
            tokio::time::sleep(TRY_AGAIN_AFTER).await;
        }
        Ok(())
    }

    /// A secret text that is the same for all nodes of this store, and differs for a restored dump.
    pub async fn identity(&self) -> Result<String, Error> {
        let select = "SELECT secret || ' ' || oid FROM doggedly.cluster, pg_database WHERE datname = current_database()";
        let in_cluster: String = patiently(|| self.pool.one(Statement::new(select))).await?.get(0);
        let cluster = patiently(|| {
            self.pool
                .alone(schema::TIMEOUT, async |connection| connection.system_identifier().await)
        });
        Ok(format!("{in_cluster} {}", cluster.await?.unwrap_or_default()))
    }

    /// Joins as the node at `address`, whose calls have the version `protocol`. Whoever had that address is taken
    /// to have died, and loses its lease at once.
    pub async fn join(self, address: String, protocol: u32) -> Result<Postgres, Error> {
        patiently(|| Postgres::join(self.pool.clone(), address.clone(), protocol, self.lease)).await
    }
}
