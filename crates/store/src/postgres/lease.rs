//! A node's lease, on which its ownership of all its queues rests.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_postgres::types::Type;

use super::pool::Pool;
use super::statement::Statement;
use crate::Error;

const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Lease {
    pool: Arc<Pool>,
    address: String,
    protocol: u32,
    pub(super) length: Duration,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// A node that has lost its lease comes back as another.
    node: i64,
    /// What it shows other nodes, for as long as it is this node.
    pass: Arc<str>,
    /// Counted from before the renewal was sent, and a tenth short, so it ends before the database's does.
    held_until: Instant,
    trouble: Option<Error>,
}

impl Lease {
    /// Ends the lease of whoever had this address, in the same transaction. That one could otherwise join again in between.
    pub(super) async fn take(
        pool: Arc<Pool>,
        address: String,
        protocol: u32,
        length: Duration,
    ) -> Result<Self, Error> {
        let state =
            State { node: 0, pass: Arc::default(), held_until: Instant::now(), trouble: None };
        let lease = Self { pool, address, protocol, length, state: Mutex::new(state) };
        let evict = Statement::new("DELETE FROM doggedly.nodes WHERE address = $1");
        lease.renew(Some(evict.with(&lease.address, Type::TEXT))).await?;
        Ok(lease)
    }

    pub(super) fn node(&self) -> i64 {
        self.state.lock().node
    }

    pub(super) fn pass(&self) -> Arc<str> {
        self.state.lock().pass.clone()
    }

    pub(super) fn is_held_by(&self, node: i64) -> bool {
        let state = self.state.lock();
        state.node == node && Instant::now() < state.held_until
    }

    pub(super) fn trouble(&self) -> Option<Error> {
        let state = self.state.lock();
        match &state.trouble {
            Some(error) => Some(Error::Unavailable(error.to_string())),
            None if state.held_until <= Instant::now() => {
                Some(Error::Unavailable(self.pool.says("this node's lease has run out")))
            }
            None => None,
        }
    }

    pub(super) async fn keep(self: Arc<Self>) {
        loop {
            let troubled = self.state.lock().trouble.is_some();
            tokio::time::sleep(if troubled { RETRY_AFTER } else { self.length / 5 }).await;
            let trouble = self.renew(None).await.err();
            match &trouble {
                Some(error) if !troubled => tracing::error!(
                    "this node's lease can't be renewed, and is tried again until it can: {error}"
                ),
                None if troubled => tracing::info!("this node has its lease again"),
                _ => {}
            }
            self.state.lock().trouble = trouble;
        }
    }

    /// `beforehand` is run in the same transaction.
    async fn renew(&self, beforehand: Option<Statement<'_>>) -> Result<(), Error> {
        let renew_or_join = Statement::new(
            "WITH renewed AS (
                UPDATE doggedly.nodes SET expires_at = clock_timestamp() + $2 * interval '1 second' WHERE id = $1
                RETURNING id, pass
             ), joined AS (
                INSERT INTO doggedly.nodes (address, protocol, expires_at)
                SELECT $3, $4, clock_timestamp() + $2 * interval '1 second' WHERE NOT EXISTS (SELECT FROM renewed)
                    AND NOT EXISTS (SELECT FROM doggedly.nodes WHERE address = $3 AND expires_at > clock_timestamp())
                RETURNING id, pass
             )
             SELECT * FROM renewed UNION ALL SELECT * FROM joined",
        );
        let statement = renew_or_join
            .with(self.node(), Type::INT8)
            .with(self.length.as_secs_f64(), Type::FLOAT8)
            .with(&self.address, Type::TEXT)
            .with(self.protocol as i32, Type::INT4);
        let sent = Instant::now();
        let statements = match beforehand {
            Some(first) => vec![first, statement],
            None => vec![statement],
        };
        let results = self.pool.transaction_at_once(&statements).await?;
        let Some(row) = results.last().and_then(|rows| rows.first()) else {
            return Err(Error::Refused(self.pool.says(format_args!(
                "another node has joined as {}; give each node its own cluster.advertise",
                self.address
            ))));
        };
        *self.state.lock() = State {
            node: row.get("id"),
            pass: row.get::<_, &str>("pass").into(),
            held_until: sent + self.length.mul_f64(0.9),
            trouble: None,
        };
        Ok(())
    }
}
