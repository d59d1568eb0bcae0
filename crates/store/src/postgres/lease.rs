//! A node's lease, on which its ownership of all its queues rests.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_postgres::types::Type;

use super::pool::{Pool, Statement};
use crate::Error;

const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Lease {
    pool: Arc<Pool>,
    address: String,
    length: Duration,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// A node that has lost its lease comes back as another.
    node: i64,
    /// Counted from before the renewal was sent, and a tenth short, so it ends before the database's does.
    held_until: Instant,
    trouble: Option<Error>,
}

impl Lease {
    pub(super) async fn take(
        pool: Arc<Pool>,
        address: String,
        length: Duration,
    ) -> Result<Self, Error> {
        let lease = Self {
            pool,
            address,
            length,
            state: Mutex::new(State { node: 0, held_until: Instant::now(), trouble: None }),
        };
        lease.renew().await.map(|()| lease)
    }

    pub(super) fn node(&self) -> i64 {
        self.state.lock().node
    }

    pub(super) fn is_held_by(&self, node: i64) -> bool {
        let state = self.state.lock();
        state.node == node && Instant::now() < state.held_until
    }

    pub(super) fn trouble(&self) -> Option<Error> {
        let state = self.state.lock();
        state.trouble.clone().or_else(|| {
            (state.held_until <= Instant::now())
                .then(|| self.pool.failure("this node's lease has run out"))
        })
    }

    pub(super) async fn keep(self: Arc<Self>) {
        loop {
            let troubled = self.state.lock().trouble.is_some();
            tokio::time::sleep(if troubled { RETRY_AFTER } else { self.length / 5 }).await;
            let trouble = self.renew().await.err();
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

    async fn renew(&self) -> Result<(), Error> {
        let (node, seconds, sent) = (self.node(), self.length.as_secs_f64(), Instant::now());
        let renew_or_join = Statement::new(
            "WITH renewed AS (UPDATE doggedly.nodes SET expires_at = clock_timestamp() + $2 * interval '1 second' WHERE id = $1 RETURNING id),
                joined AS (INSERT INTO doggedly.nodes (address, expires_at)
                    SELECT $3, clock_timestamp() + $2 * interval '1 second' WHERE NOT EXISTS (SELECT FROM renewed)
                        AND NOT EXISTS (SELECT FROM doggedly.nodes WHERE address = $3 AND expires_at > clock_timestamp())
                    RETURNING id)
             SELECT id FROM renewed UNION ALL SELECT id FROM joined",
        );
        let statement = renew_or_join
            .with(node, Type::INT8)
            .with(seconds, Type::FLOAT8)
            .with(&self.address, Type::TEXT);
        let rows = self.pool.transaction_at_once(&[statement], self.pool.timeout).await?;
        let row = rows[0].first().ok_or_else(|| {
            self.pool.failure(format_args!(
                "another node has joined as {}; give each node its own cluster.advertise",
                self.address
            ))
        })?;
        *self.state.lock() =
            State { node: row.get(0), held_until: sent + self.length.mul_f64(0.9), trouble: None };
        Ok(())
    }
}
