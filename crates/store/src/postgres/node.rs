//! One node's part in a database: its lease, and the queues that it opens.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::AbortHandle;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::journal::{Journal, Shared};
use super::lease::Lease;
use super::pool::Pool;
use super::queue::PostgresQueue;
use super::statement::Statement;
use crate::{Error, Opened, Owner, QueueRecord, Settings, Store, WriteKind};

/// A node that has joined.
#[derive(Debug)]
pub struct Postgres {
    pub(super) pool: Arc<Pool>,
    pub(super) lease: Arc<Lease>,
    pub(super) secret: String,
    /// The size of the tables, as of the last round.
    pub(super) bytes: AtomicU64,
    renewal: AbortHandle,
    shared: Arc<Shared>,
}

impl Postgres {
    pub(super) async fn join(
        pool: Arc<Pool>,
        address: String,
        protocol: u32,
        lease: Duration,
    ) -> Result<Self, Error> {
        let secret = pool.one(Statement::new("SELECT secret FROM doggedly.cluster")).await?.get(0);
        let lease = Arc::new(Lease::take(pool.clone(), address, protocol, lease).await?);
        let renewal = tokio::spawn(lease.clone().keep()).abort_handle();
        let shared = Arc::new(Shared::new(pool.clone(), lease.clone()));
        Ok(Self { pool, lease, secret, bytes: AtomicU64::new(0), renewal, shared })
    }

    /// A queue for which `node` has just begun a term.
    fn opened_here(&self, name: &str, node: i64, row: &Row, found: &Row) -> Result<Opened, Error> {
        let policy = serde_json::from_str(row.get("policy")).map_err(|error| {
            Error::Refused(format!("the policy of queue {name:?} is no object: {error}"))
        })?;
        let journal = Journal::new(
            self.shared.clone(),
            name.into(),
            row.get("term"),
            node,
            found.get("has_entries"),
        );
        let queue = PostgresQueue { journal: Arc::new(journal) };
        let next_seq: i64 = found.get("next_seq");
        let settings = Settings { policy, paused: row.get("paused") };
        Ok(Opened::Here(Arc::new(queue), QueueRecord { settings, next_seq: next_seq as u64 }))
    }
}

#[async_trait]
impl Store for Postgres {
    async fn queues(&self) -> Result<Vec<String>, Error> {
        let rows = self
            .pool
            .read(Statement::new("SELECT name FROM doggedly.queues ORDER BY name"))
            .await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    async fn open(&self, name: &str, create: bool) -> Result<Opened, Error> {
        let node = self.lease.node();
        let about = |sql| Statement::new(sql).with(name, Type::TEXT);
        let insert =
            about("INSERT INTO doggedly.queues (name) SELECT $1 WHERE $2 ON CONFLICT DO NOTHING");
        let assign = about(
            "UPDATE doggedly.queues SET owner = doggedly.preferred_owner(name) WHERE name = $1 AND owner IS NULL",
        );
        let begin_term = about(
            "UPDATE doggedly.queues SET term = nextval('doggedly.terms') WHERE name = $1 AND owner = $2
             RETURNING term, policy::text, paused",
        );
        // A statement of its own, so that it sees the last commit that the new term has waited for.
        let find = about(
            "SELECT id, address, greatest(next_seq, (SELECT max(seq) + 1 FROM doggedly.folded WHERE queue = $1)) AS next_seq,
                EXISTS (SELECT FROM doggedly.journal WHERE queue = $1) AS has_entries
             FROM doggedly.queues LEFT JOIN doggedly.nodes ON id = owner WHERE name = $1",
        );
        let statements =
            [insert.with(create, Type::BOOL), assign, begin_term.with(node, Type::INT8), find];
        let results = self.pool.transaction(&statements).await?;
        let Some(found) = results[3].first() else { return Ok(Opened::Missing) };
        if let Some(term) = results[2].first() {
            return self.opened_here(name, node, term, found);
        }
        match found.get("id") {
            Some(node) => Ok(Opened::Elsewhere(Owner { node, address: found.get("address") })),
            None => Err(Error::Unavailable("every node is shutting down".into())),
        }
    }

    fn refusal(&self, _: WriteKind) -> Option<Error> {
        self.lease.trouble()
    }

    fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    async fn close(&self) -> Result<(), Error> {
        self.renewal.abort();
        let leave = Statement::new("DELETE FROM doggedly.nodes WHERE id = $1");
        self.pool.transaction(&[leave.with(self.lease.node(), Type::INT8)]).await.map(drop)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}
