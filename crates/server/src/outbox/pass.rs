//! One pass over an outbox, which is one transaction: lock rows, store them in their queues, delete them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use doggedly_core::KeyHash;
use doggedly_store::database::{Connection, begin};
use doggedly_wire::limits::check_queue_name;
use doggedly_wire::{Code, Timestamp};
use futures_util::future::try_join_all;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_postgres::types::Type;

use super::cursor::Reading;
use super::relay::{CancelTag, Mark, Relay, Relayed};
use super::row::Addressed;
use super::table::Table;
use super::{Outbox, OutboxError, Result, dead};
use crate::cluster::Errand;
use crate::metrics::OutboxMeters;
use crate::queue::Registry;
use crate::travelling::Travelling;

const CANCELS_PER_PASS: usize = 200;

/// What a pass works with.
pub(super) struct Pass<'a> {
    pub(super) outbox: &'a Outbox,
    pub(super) registry: &'a Arc<Registry>,
    pub(super) meters: &'a OutboxMeters,
    pub(super) connection: &'a Connection,
    pub(super) table: &'a Table,
    pub(super) cluster: Option<i64>,
    /// For each queue, the last pass whose rows are known to be deleted.
    pub(super) settled: &'a HashMap<String, u64>,
}

/// Which rows a pass is to take.
pub(super) struct Scope<'a> {
    pub(super) spans: Vec<RangeInclusive<i64>>,
    /// Only those of this queue.
    pub(super) only: Option<&'a str>,
    /// Queues whose rows must stay, since earlier ones have.
    pub(super) but: Vec<&'a str>,
    /// Order keys of `only` whose rows must stay.
    pub(super) held_keys: HashSet<KeyHash>,
}

/// What a pass has committed.
pub(super) struct Swept {
    pub(super) reading: Reading,
    pub(super) queues: Vec<QueueResult>,
    /// Whether there is more to do at once.
    pub(super) more: bool,
}

#[derive(Default)]
pub(super) struct QueueResult {
    pub(super) queue: String,
    /// The pass that its mark now names.
    pub(super) marked: Option<u64>,
    /// The id and creation of its first row that stays.
    pub(super) first_left: Option<(i64, Timestamp)>,
    pub(super) held_keys: HashSet<KeyHash>,
    /// Whether it took no more.
    pub(super) full: bool,
    stored: Vec<i64>,
    dead: Vec<(i64, String)>,
    /// Rows that were dispatched, were duplicates and must be retried.
    counts: [u64; 3],
}

impl QueueResult {
    fn leave(&mut self, id: i64, row: &Addressed) {
        self.leave_from((id, row.message.terms.created_at));
        self.held_keys.extend(row.message.terms.keys.order);
    }

    fn leave_from(&mut self, row: (i64, Timestamp)) {
        self.first_left = Some(self.first_left.unwrap_or(row).min(row));
    }
}

impl Pass<'_> {
    /// `None` if another server is sweeping this table.
    pub(super) async fn run(&self, scope: Scope<'_>) -> Result<Option<Swept>> {
        let (connection, began) = (self.connection, Instant::now());
        let Some(oldest_running) = self.begin().await? else { return Ok(None) };
        let found =
            self.table.lock(connection, &scope.spans, scope.only, self.outbox.batch).await?;
        // Cancels are read after the rows and applied before them: a row that follows a cancel may have the
        // dedup key of a message that it cancels.
        let (uncancelled, more_cancels) = self.apply_cancels().await?;
        let mut ids: Vec<i64> = found.iter().map(|(id, _)| *id).collect();
        let (rows, first_unread) = if more_cancels {
            (Vec::new(), ids.first().copied())
        } else {
            self.table.read(connection, &ids).await?
        };
        let through = first_unread
            .map(|id| id - 1)
            .or(ids.last().copied().filter(|_| ids.len() == self.outbox.batch));
        ids.retain(|&id| through.is_none_or(|through| id <= through));
        let transaction = if ids.is_empty() {
            0
        } else {
            connection
                .query_typed_one("SELECT pg_current_xact_id()::text::bigint", &[])
                .await?
                .get(0)
        };
        self.meters.saw(
            rows.iter()
                .filter_map(|row| Some(row.message.as_ref().ok()?.message.terms.created_at))
                .min(),
        );

        let (mut by_queue, mut dead) =
            (BTreeMap::<String, (QueueResult, Vec<_>)>::new(), Vec::new());
        for row in rows {
            // One that a user has locked is about to be deleted or changed, and is looked at again.
            let locked = found.binary_search(&(row.id, true)).is_ok();
            match row.message {
                Err(cause) if locked => dead.push((row.id, cause)),
                Err(_) => ids.retain(|&id| id != row.id),
                Ok(addressed) => {
                    let (result, going) = by_queue.entry(addressed.queue.clone()).or_default();
                    let held = addressed.message.terms.keys.order.is_some_and(|key| {
                        scope.held_keys.contains(&key) || result.held_keys.contains(&key)
                    });
                    if !locked
                        || held
                        || scope.but.contains(&&*addressed.queue)
                        || uncancelled.contains(&addressed.queue)
                    {
                        result.leave(row.id, &addressed);
                    } else {
                        going.push((row.id, addressed));
                    }
                }
            }
        }
        // Queues are served together, so that their commits share a sync. They take turns at the connection.
        let turn = Mutex::new(());
        let relays = by_queue.into_iter().map(|(queue, (result, going))| {
            self.relay(QueueResult { queue, ..result }, going, transaction, &turn)
        });
        let mut queues = try_join_all(relays).await?;

        queues.iter_mut().for_each(|result| dead.append(&mut result.dead));
        dead::bury(connection, self.table, &dead).await?;
        let gone: Vec<i64> = queues
            .iter()
            .flat_map(|result| &result.stored)
            .chain(dead.iter().map(|(id, _)| id))
            .copied()
            .collect();
        self.table.delete(connection, gone).await?;
        connection.batch_execute("COMMIT").await?;
        if !dead.is_empty() {
            tracing::warn!(
                outbox = self.outbox.name,
                rows = dead.len(),
                "rows can never become messages; doggedly.outbox_dead has them, and says why"
            );
        }
        queues.iter().for_each(|result| self.meters.count(result.counts));
        self.meters.count_dead(dead.len() as u64);
        let reading = Reading {
            ids,
            through: through.unwrap_or(i64::MAX),
            oldest_running,
            transaction,
            began,
        };
        Ok(Some(Swept { reading, queues, more: more_cancels || through.is_some() }))
    }

    /// Begins the transaction, and returns the oldest one that runs, if this has the table's lock.
    pub(super) async fn begin(&self) -> Result<Option<i64>> {
        // The table is nearly empty by its statistics and may be huge with dead rows, so only its index will do.
        let settings = format!(
            "{} SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off",
            begin(self.outbox.timeout.duration())
        );
        let lock = "SELECT pg_try_advisory_xact_lock(hashtext('doggedly'), hashtext($1)), pg_snapshot_xmin(pg_current_snapshot())::text::bigint";
        let parameters = [(&self.table.name as _, Type::TEXT)];
        let ((), lock) = tokio::try_join!(biased; self.connection.batch_execute(&settings), self.connection.query_typed_one(lock, &parameters))?;
        if !lock.get::<_, bool>(0) {
            return Ok(self.connection.batch_execute("ROLLBACK").await.map(|()| None)?);
        }
        Ok(Some(lock.get(1)))
    }

    /// Applies cancel markers. Returns the queues whose markers must stay, and whether more are waiting.
    async fn apply_cancels(&self) -> Result<(HashSet<String>, bool)> {
        let select = format!(
            "SELECT id, queue, tag, (extract(epoch FROM created_at) * 1000000)::bigint FROM doggedly.outbox_cancels
             ORDER BY id LIMIT {CANCELS_PER_PASS} FOR UPDATE"
        );
        let markers = self.connection.query_typed(&select, &[]).await?;
        let (mut applied, mut uncancelled) = (Vec::<i64>::new(), HashSet::new());
        for marker in &markers {
            let (queue, cancel) = (
                marker.get(1),
                CancelTag {
                    tag: marker.get(2),
                    before: Timestamp::from_microsecond(marker.get(3)).unwrap_or_default(),
                },
            );
            match if check_queue_name(queue).is_ok() {
                cancel.run(self.registry, queue).await
            } else {
                Ok(0)
            } {
                Err(error) if error.code != Code::NotFound => {
                    uncancelled.insert(marker.get(1));
                }
                _ => applied.push(marker.get(0)),
            }
        }
        if !applied.is_empty() {
            self.connection
                .query_typed(
                    "DELETE FROM doggedly.outbox_cancels WHERE id = ANY($1)",
                    &[(&applied, Type::INT8_ARRAY)],
                )
                .await?;
        }
        if markers.len() == CANCELS_PER_PASS && applied.is_empty() {
            return Err(OutboxError::Away("cancels can't be stored".into()));
        }
        Ok((uncancelled, markers.len() == CANCELS_PER_PASS))
    }

    /// Stores rows in their queue, as far as it takes them.
    async fn relay(
        &self,
        mut result: QueueResult,
        going: Vec<(i64, Addressed)>,
        transaction: i64,
        turn: &Mutex<()>,
    ) -> Result<QueueResult> {
        if going.is_empty() {
            return Ok(result);
        }
        let pass = crate::random_u64();
        let mut pending: Vec<(i64, Timestamp)> =
            going.iter().map(|(id, row)| (*id, row.message.terms.created_at)).collect();
        let mut relay = Relay {
            outbox: self.outbox.name.clone(),
            after: self.settled.get(&result.queue).copied().unwrap_or(0),
            mark: Mark { pass, cluster: self.cluster, transaction, rows: Vec::new() },
            rows: going
                .into_iter()
                .map(|(id, row)| ((id, row.fingerprint), Travelling(row.message)))
                .collect(),
        };
        loop {
            let carried: Vec<i64> = relay.mark.rows.iter().map(|(id, _)| *id).collect();
            match relay.run(self.registry, &result.queue).await {
                Ok(Relayed::Behind(mark, refused)) => {
                    let stored_before = self.undeleted(&mark, turn).await?;
                    relay = refused;
                    relay.rows.retain(|(row, _)| !stored_before.contains(row));
                    pending = relay
                        .rows
                        .iter()
                        .map(|((id, _), message)| (*id, message.0.terms.created_at))
                        .collect();
                    (relay.after, relay.mark.rows) =
                        (mark.pass, stored_before.into_iter().collect());
                    continue;
                }
                Ok(Relayed::Stored(duplicates)) => {
                    let repeated = duplicates.iter().filter(|&&duplicate| duplicate).count();
                    result.counts = [duplicates.len() - repeated, repeated + carried.len(), 0]
                        .map(|count| count as u64);
                    result.stored = pending
                        .drain(..duplicates.len())
                        .map(|(id, _)| id)
                        .chain(carried)
                        .collect();
                    result.marked = Some(pass);
                }
                Err(error) if error.code == Code::NotFound => {
                    result.dead =
                        pending.drain(..).map(|(id, _)| (id, error.message.clone())).collect()
                }
                Err(error) if error.misplaced.is_some() || error.code == Code::DiskFull => {}
                // It may have landed. If this transaction committed, its mark would pass for that of deleted rows.
                Err(error) => {
                    return Err(OutboxError::Away(format!("queue {:?}: {error}", result.queue)));
                }
            }
            (result.counts[2], result.full) = (pending.len() as u64, !pending.is_empty());
            pending.first().into_iter().for_each(|&row| result.leave_from(row));
            return Ok(result);
        }
    }

    /// The rows that a mark names and that are still in the table. It always asks the database, which also
    /// shows that this pass has not timed out and still has its lock.
    async fn undeleted(&self, mark: &Mark, turn: &Mutex<()>) -> Result<HashSet<(i64, u64)>> {
        let _turn = turn.lock().await;
        // Where ids were restarted, a new row can be just like a deleted one. The delete's fate tells them apart.
        let fate = "SELECT CASE WHEN $1 < pg_current_xact_id()::text::bigint THEN pg_xact_status($1::text::xid8) END";
        let fate: Option<String> =
            self.connection.query_typed_one(fate, &[(&mark.transaction, Type::INT8)]).await?.get(0);
        if mark.cluster.is_some()
            && mark.cluster == self.cluster
            && fate.as_deref() == Some("committed")
        {
            return Ok(HashSet::new());
        }
        let marked: HashSet<(i64, u64)> = mark.rows.iter().copied().collect();
        let mut ids: Vec<i64> = mark.rows.iter().map(|(id, _)| *id).collect();
        ids.sort_unstable();
        let mut undeleted = HashSet::new();
        while !ids.is_empty() {
            let (rows, first_unread) = self.table.read(self.connection, &ids).await?;
            undeleted.extend(
                rows.into_iter()
                    .filter_map(|row| Some((row.id, row.message.ok()?.fingerprint)))
                    .filter(|row| marked.contains(row)),
            );
            ids.retain(|&id| first_unread.is_some_and(|first| id >= first));
        }
        Ok(undeleted)
    }
}
