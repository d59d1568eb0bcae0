//! Which nodes there are, and which of them owns each queue.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use doggedly_wire::Timestamp;
use tokio::time::Instant;
use tokio_postgres::types::Type;

use super::node::Postgres;
use super::patience::patiently;
use super::statement::Statement;
use crate::{Error, Owner};

const NOW: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint";
const READINGS_OF_CLOCK: usize = 3;

/// What a node learns each time that it looks for changes of ownership.
#[derive(Clone, Debug)]
pub struct Round {
    /// The queues that are this node's.
    pub assignments: Vec<Assignment>,
    /// The nodes that hold a lease, this one too.
    pub members: Vec<Member>,
    /// The database's clock.
    pub now: Timestamp,
}

/// A queue that is this node's.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// Its name.
    pub queue: String,
    /// Whether an even spread would have it on another node.
    pub belongs_elsewhere: bool,
}

/// A node, as the others need to know it.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its number, which is new each time that it takes a lease.
    pub node: i64,
    /// Where it is reached.
    pub address: String,
    /// What it shows with its calls.
    pub pass: String,
    /// What it has last given to [`Postgres::publish_settings`].
    pub settings_hash: Option<String>,
}

/// A node, as an operator sees it.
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

/// Where a queue that exists is.
#[derive(Clone, Debug)]
pub enum Whereabouts {
    /// It is this node's, or nobody's yet. Opening it settles which.
    MayBeHere,
    /// Another node owns it.
    Elsewhere(Owner),
}

fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}

impl Postgres {
    /// This node's number.
    pub fn node(&self) -> i64 {
        self.lease.node()
    }

    /// How long a node's lease lasts.
    pub fn lease_length(&self) -> Duration {
        self.lease.length
    }

    /// What the nodes of this store, and of any copy of it, show each other.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// What this node shows beside the secret. No node of a copy of this database knows it.
    pub fn pass(&self) -> Arc<str> {
        self.lease.pass()
    }

    /// Whether a node of this very database has this pass.
    pub async fn knows_pass(&self, pass: &str) -> Result<bool, Error> {
        let select = Statement::new("SELECT EXISTS (SELECT FROM doggedly.nodes WHERE pass = $1)");
        Ok(self.pool.one(select.with(pass, Type::TEXT)).await?.get(0))
    }

    /// Ends the lease of a node that has said that it doesn't know `own_pass`. If that pass is still in this
    /// database, then the other node serves another, and its row here came with a dump. Returns whether that was so.
    pub async fn drop_stranger(&self, node: i64, own_pass: &str) -> Result<bool, Error> {
        let delete = Statement::new(
            "DELETE FROM doggedly.nodes WHERE id = $1 AND EXISTS (SELECT FROM doggedly.nodes WHERE pass = $2) RETURNING id",
        );
        let results = self
            .pool
            .transaction(&[delete.with(node, Type::INT8).with(own_pass, Type::TEXT)])
            .await?;
        Ok(!results[0].is_empty())
    }

    /// The database's clock. This waits for as long as the database is away.
    pub async fn now(&self) -> Result<Timestamp, Error> {
        // A reading is behind by the time that its reply took, so the one that is furthest ahead is the best.
        let mut readings = Vec::new();
        for _ in 0..READINGS_OF_CLOCK {
            let row = patiently(|| self.pool.one(Statement::new(NOW))).await?;
            readings.push((timestamp(row.get(0)), Instant::now()));
        }
        let by_now = readings.iter().map(|(reading, came_at)| *reading + came_at.elapsed());
        Ok(by_now.max().expect("there is a reading"))
    }

    /// Ends the leases that have run out, gives their queues to live nodes, and says how things stand then.
    pub async fn round(&self) -> Result<Round, Error> {
        let end_leases = Statement::new(
            "DELETE FROM doggedly.nodes
             WHERE id IN (SELECT id FROM doggedly.nodes WHERE expires_at < clock_timestamp() FOR UPDATE SKIP LOCKED)",
        );
        let assign = Statement::new(
            "UPDATE doggedly.queues SET owner = doggedly.preferred_owner(name)
             WHERE name IN (SELECT name FROM doggedly.queues WHERE owner IS NULL FOR UPDATE SKIP LOCKED)",
        );
        let own = Statement::new(
            "SELECT name, doggedly.preferred_owner(name) IS DISTINCT FROM owner FROM doggedly.queues WHERE owner = $1",
        );
        let members = Statement::new("SELECT id, address, pass, settings_hash FROM doggedly.nodes");
        let size = Statement::new(
            "SELECT pg_total_relation_size('doggedly.folded') + pg_total_relation_size('doggedly.journal')
                + pg_total_relation_size('doggedly.notes')",
        );
        // The size comes first: it may wait for a lock on a table, and must hold none on a row meanwhile.
        let statements = [
            size,
            end_leases,
            assign,
            own.with(self.node(), Type::INT8),
            members,
            Statement::new(NOW),
        ];
        let results = self.pool.transaction(&statements).await?;
        let [size, _, _, own, members, now] = &results[..] else {
            unreachable!("each statement has its rows")
        };

        self.bytes.store(size[0].get::<_, i64>(0) as u64, Relaxed);
        let assignments =
            own.iter().map(|row| Assignment { queue: row.get(0), belongs_elsewhere: row.get(1) });
        let members = members.iter().map(|row| Member {
            node: row.get("id"),
            address: row.get("address"),
            pass: row.get("pass"),
            settings_hash: row.get("settings_hash"),
        });
        Ok(Round {
            assignments: assignments.collect(),
            members: members.collect(),
            now: timestamp(now[0].get(0)),
        })
    }

    /// Where those of these queues are that exist.
    pub async fn find(&self, queues: &[&str]) -> Result<HashMap<String, Whereabouts>, Error> {
        let select = Statement::new(
            "SELECT name, id, address FROM doggedly.queues LEFT JOIN doggedly.nodes ON id = owner WHERE name = ANY($1)",
        );
        let results = self.pool.transaction(&[select.with(queues, Type::TEXT_ARRAY)]).await?;
        let found = results[0].iter().map(|row| {
            let whereabouts = match row.get("id") {
                Some(node) if node != self.node() => {
                    Whereabouts::Elsewhere(Owner { node, address: row.get("address") })
                }
                _ => Whereabouts::MayBeHere,
            };
            (row.get("name"), whereabouts)
        });
        Ok(found.collect())
    }

    /// Gives a queue that this node has stopped serving to the node that should have it.
    pub async fn hand_over(&self, queue: &str) -> Result<(), Error> {
        let update = Statement::new(
            "UPDATE doggedly.queues SET owner = doggedly.preferred_owner(name) WHERE name = $1 AND owner = $2",
        );
        self.pool
            .transaction(&[update.with(queue, Type::TEXT).with(self.node(), Type::INT8)])
            .await
            .map(drop)
    }

    /// From now on this node is given no queue. Returns whether there are others.
    pub async fn begin_leaving(&self) -> Result<bool, Error> {
        let leave = "WITH leaving AS (UPDATE doggedly.nodes SET leaving = true WHERE id = $1)
            SELECT EXISTS (SELECT FROM doggedly.nodes WHERE id <> $1)";
        Ok(self.pool.one(Statement::new(leave).with(self.node(), Type::INT8)).await?.get(0))
    }

    /// Shows other nodes a hash of each of this node's settings, by its path, and one of all of them.
    pub async fn publish_settings(
        &self,
        hashes: &BTreeMap<String, String>,
        hash: &str,
    ) -> Result<(), Error> {
        let update = Statement::new(
            "UPDATE doggedly.nodes SET settings = $2::json, settings_hash = $3 WHERE id = $1",
        )
        .with(self.node(), Type::INT8)
        .with(serde_json::json!(hashes).to_string(), Type::TEXT)
        .with(hash, Type::TEXT);
        self.pool.transaction(&[update]).await.map(drop)
    }

    /// What a node has published, unless it has gone.
    pub async fn settings_of(&self, node: i64) -> Result<Option<BTreeMap<String, String>>, Error> {
        let select =
            Statement::new("SELECT (SELECT settings::text FROM doggedly.nodes WHERE id = $1)");
        let row = self.pool.one(select.with(node, Type::INT8)).await?;
        Ok(row.get::<_, Option<&str>>(0).and_then(|json| serde_json::from_str(json).ok()))
    }

    /// The live nodes.
    pub async fn nodes(&self) -> Result<Vec<NodeRow>, Error> {
        let select = "SELECT address, leaving, (extract(epoch FROM expires_at) * 1000000)::bigint,
            ARRAY(SELECT name FROM doggedly.queues WHERE owner = id ORDER BY name) FROM doggedly.nodes ORDER BY address";
        let rows = self.pool.read(Statement::new(select)).await?;
        let nodes = rows.iter().map(|row| NodeRow {
            address: row.get(0),
            leaving: row.get(1),
            expires_at: timestamp(row.get(2)),
            queues: row.get(3),
        });
        Ok(nodes.collect())
    }
}
