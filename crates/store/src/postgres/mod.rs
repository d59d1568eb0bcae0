//! The store on PostgreSQL, which several nodes may share. The database supplies all agreement.

mod commit;
mod lease;
mod pool;
mod queue;
mod recent;
mod schema;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use doggedly_wire::Timestamp;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio_postgres::types::Type;

use self::lease::Lease;
use self::pool::{Pool, Statement};
use self::queue::PostgresQueue;
use self::recent::Recent;
use crate::database::Database;
use crate::{Error, Need, Opened, Settings, Store};

const IDENTITY_TIMEOUT: Duration = Duration::from_secs(30);

/// One node's part in a database.
#[derive(Debug)]
pub struct Postgres {
    pool: Arc<Pool>,
    lease: Arc<Lease>,
    renewal: AbortHandle,
    recent: Arc<Mutex<Recent>>,
    secret: String,
    bytes: AtomicU64,
    live_nodes: AtomicU64,
}

/// A live node.
#[derive(Clone, Debug)]
pub struct NodeRow {
    /// Where other nodes reach it.
    pub address: String,
    /// Whether it is shutting down.
    pub leaving: bool,
    /// When its lease ends, unless it is renewed.
    pub expires_at: Timestamp,
    /// The queues that it owns, by name.
    pub queues: Vec<String>,
}

fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}

impl Postgres {
    /// Migrates the schema if need be, and joins as the node at `address`.
    pub async fn join(database: Database, address: String, lease: Duration) -> Result<Self, Error> {
        // Well within the lease, so that a frozen node's locks are gone before another takes over.
        let pool = Arc::new(Pool::new(database, lease / 2));
        schema::migrate(&pool).await?;
        let secret = pool.one(Statement::new("SELECT secret FROM doggedly.cluster")).await?.get(0);
        // No two processes have one address, so whoever had it has died, and its lease need not be waited out.
        let replace = Statement::new("DELETE FROM doggedly.nodes WHERE address = $1");
        pool.rows(replace.with(&address, Type::TEXT)).await?;
        let lease = Arc::new(Lease::take(pool.clone(), address, lease).await?);
        let renewal = tokio::spawn(lease.clone().keep()).abort_handle();
        Ok(Self {
            pool,
            lease,
            renewal,
            recent: Arc::default(),
            secret,
            bytes: AtomicU64::new(0),
            live_nodes: AtomicU64::new(1),
        })
    }

    /// Checks that a node could start on `database`, and changes nothing there.
    pub async fn check(database: Database) -> Result<(), Error> {
        schema::check(&Pool::new(database, IDENTITY_TIMEOUT)).await
    }

    /// A secret text that is the same for all nodes of the store in `database`, and differs for a restored dump.
    /// This migrates the schema if need be, but doesn't join.
    pub async fn identity(database: Database) -> Result<String, Error> {
        let pool = Pool::new(database, IDENTITY_TIMEOUT);
        schema::migrate(&pool).await?;
        let select = "SELECT secret || ' ' || oid FROM doggedly.cluster, pg_database WHERE datname = current_database()";
        let in_cluster: String = pool.one(Statement::new(select)).await?.get(0);
        let cluster =
            pool.alone(IDENTITY_TIMEOUT, async |connection| connection.system_identifier().await);
        Ok(format!("{in_cluster} {}", cluster.await?.unwrap_or_default()))
    }

    /// How many nodes held a lease at the last call of [`Postgres::assignments`].
    pub fn live_nodes(&self) -> u64 {
        self.live_nodes.load(Relaxed)
    }

    /// The database's clock.
    pub async fn now(&self) -> Result<Timestamp, Error> {
        Ok(timestamp(
            self.pool
                .one(Statement::new(
                    "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint",
                ))
                .await?
                .get(0),
        ))
    }

    /// What nodes of this cluster show each other.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// Ends the leases that have run out, and gives their queues to live nodes. Returns this node's queues,
    /// each with whether it should go to another.
    pub async fn assignments(&self) -> Result<Vec<(String, bool)>, Error> {
        let node = self.lease.node();
        let results = self.pool.transaction(&[
            Statement::new("DELETE FROM doggedly.nodes WHERE id IN (SELECT id FROM doggedly.nodes WHERE expires_at < clock_timestamp() FOR UPDATE SKIP LOCKED)"),
            Statement::new(
                "UPDATE doggedly.queues SET owner = doggedly.preferred_node(name)
                 WHERE name IN (SELECT name FROM doggedly.queues WHERE owner IS NULL FOR UPDATE SKIP LOCKED)",
            ),
            Statement::new("SELECT name, doggedly.preferred_node(name) IS DISTINCT FROM owner FROM doggedly.queues WHERE owner = $1").with(node, Type::INT8),
            Statement::new("SELECT pg_total_relation_size('doggedly.messages') + pg_total_relation_size('doggedly.notes'), count(*) FROM doggedly.nodes"),
        ]).await?;
        if let Some(figures) = results[3].first() {
            self.bytes.store(figures.get::<_, i64>(0) as u64, Relaxed);
            self.live_nodes.store(figures.get::<_, i64>(1) as u64, Relaxed);
        }
        Ok(results[2].iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    /// Gives a queue that this node has stopped serving to the node that should have it.
    pub async fn hand_over(&self, name: &str) -> Result<(), Error> {
        let (node, update) = (
            self.lease.node(),
            "UPDATE doggedly.queues SET owner = doggedly.preferred_node(name) WHERE name = $1 AND owner = $2",
        );
        self.pool
            .transaction(&[Statement::new(update).with(name, Type::TEXT).with(node, Type::INT8)])
            .await
            .map(drop)
    }

    /// From now on this node is given no queue. Returns whether there are others.
    pub async fn begin_leaving(&self) -> Result<bool, Error> {
        let leave = "WITH leaving AS (UPDATE doggedly.nodes SET leaving = true WHERE id = $1)
            SELECT EXISTS (SELECT FROM doggedly.nodes WHERE id <> $1)";
        Ok(self.pool.one(Statement::new(leave).with(self.lease.node(), Type::INT8)).await?.get(0))
    }

    /// The address of a queue's owner.
    pub async fn owner(&self, name: &str) -> Result<Option<String>, Error> {
        let select = "SELECT (SELECT address FROM doggedly.queues JOIN doggedly.nodes ON id = owner WHERE name = $1)";
        Ok(self.pool.one(Statement::new(select).with(name, Type::TEXT)).await?.get(0))
    }

    /// The live nodes.
    pub async fn nodes(&self) -> Result<Vec<NodeRow>, Error> {
        let select = "SELECT address, leaving, (extract(epoch FROM expires_at) * 1000000)::bigint,
            ARRAY(SELECT name FROM doggedly.queues WHERE owner = id ORDER BY name) FROM doggedly.nodes ORDER BY address";
        let rows = self.pool.rows(Statement::new(select)).await?;
        Ok(rows
            .iter()
            .map(|row| NodeRow {
                address: row.get(0),
                leaving: row.get(1),
                expires_at: timestamp(row.get(2)),
                queues: row.get(3),
            })
            .collect())
    }
}

#[async_trait]
impl Store for Postgres {
    async fn queues(&self) -> Result<Vec<String>, Error> {
        Ok(self
            .pool
            .rows(Statement::new("SELECT name FROM doggedly.queues ORDER BY name"))
            .await?
            .iter()
            .map(|row| row.get(0))
            .collect())
    }

    async fn open(&self, name: &str, create: bool) -> Result<Opened, Error> {
        let node = self.lease.node();
        let about = |sql| Statement::new(sql).with(name, Type::TEXT);
        let results = self.pool.transaction(&[
            about("INSERT INTO doggedly.queues (name) SELECT $1 WHERE $2 ON CONFLICT DO NOTHING").with(create, Type::BOOL),
            about("UPDATE doggedly.queues SET owner = doggedly.preferred_node(name) WHERE name = $1 AND owner IS NULL"),
            about("UPDATE doggedly.queues SET term = nextval('doggedly.terms') WHERE name = $1 AND owner = $2 RETURNING term, policy::text, paused").with(node, Type::INT8),
            about("SELECT address FROM doggedly.queues LEFT JOIN doggedly.nodes ON id = owner WHERE name = $1"),
        ]).await?;
        match (results[2].first(), results[3].first()) {
            (Some(row), _) => {
                let policy = serde_json::from_str(row.get(1)).map_err(|error| {
                    Error::Unknown(format!("the policy of queue {name:?} is no object: {error}"))
                })?;
                let queue = PostgresQueue {
                    pool: self.pool.clone(),
                    lease: self.lease.clone(),
                    recent: self.recent.clone(),
                    node,
                    name: name.into(),
                    term: row.get(0),
                };
                Ok(Opened::Here(
                    Arc::new(queue),
                    crate::QueueRecord {
                        settings: Settings { policy, paused: row.get(2) },
                        next_seq: 0,
                    },
                ))
            }
            (None, Some(row)) => row
                .get::<_, Option<String>>(0)
                .map(Opened::Elsewhere)
                .ok_or(Error::Unknown("every node is shutting down".into())),
            (None, None) => Ok(Opened::Missing),
        }
    }

    fn refusal(&self, _: Need) -> Option<Error> {
        self.lease.trouble()
    }

    fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    async fn close(&self) -> Result<(), Error> {
        self.renewal.abort();
        let node = self.lease.node();
        self.pool
            .transaction(&[
                Statement::new("DELETE FROM doggedly.nodes WHERE id = $1").with(node, Type::INT8)
            ])
            .await
            .map(drop)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}
