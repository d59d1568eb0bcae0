//! An outbox's table: its mapping checked against the database, and the statements that read it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::pin::pin;

use doggedly_store::database::{Connection, describe};
use futures_util::TryStreamExt;
use tokio_postgres::types::Type;

use super::row::{Row, address};
use super::settings::{COLUMNS, Outbox};
use super::{OutboxError, Result, class, is_lasting};

/// A pass reads no further rows once it has this much.
const PASS_BYTES: usize = 16 << 20;
/// From this length on, a run of ids is deleted faster by a statement of its own.
const LONG_RUN: usize = 100;
/// Gives a row for each span of the first two parameters. A lateral join to it leaves the planner no way but the index.
const SPANS: &str = "unnest($1, $2) AS span (doggedly_low, doggedly_high)";

#[derive(Debug)]
pub(super) struct Table {
    /// With its schema, and quoted where it must be.
    pub(super) name: String,
    pub(super) id: String,
    queue: String,
    read: String,
    pub(super) max_body: usize,
}

impl Table {
    /// Checks each column's expression by itself, so that an error can name it.
    pub(super) async fn check(
        connection: &Connection,
        outbox: &Outbox,
        max_body: usize,
    ) -> Result<Self> {
        let qualified = "SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = $1::regclass";
        let found = connection.query_typed_one(qualified, &[(&outbox.table, Type::TEXT)]).await;
        let name: String = found.map_err(|error| OutboxError::from(error).about("table"))?.get(0);

        let mut cast = BTreeMap::new();
        for (column, kind) in COLUMNS {
            let expression =
                format!("({})", outbox.columns.get(column).map_or("NULL", String::as_str));
            // An id is not cast, which would keep its index from being used.
            let kind = if column == "id" { "text" } else { kind };
            let probe = format!(
                "SELECT pg_typeof((SELECT {expression} FROM {name} WHERE {expression}::{kind} IS NULL LIMIT 0))::text"
            );
            let path = format!("columns.{column}");
            let found: String = connection
                .query_typed_one(&probe, &[])
                .await
                .map_err(|error| OutboxError::from(error).about(&path))?
                .get(0);
            match (column, found.as_str()) {
                ("id", "bigint" | "integer" | "smallint") => drop(cast.insert(column, expression)),
                ("id", _) => {
                    return Err(OutboxError::Wrong(format!(
                        "{path}: is {found}, and must be an integer that grows; add an identity column"
                    )));
                }
                ("body", "bytea") => {
                    return Err(OutboxError::Wrong(format!(
                        "{path}: is bytea; map it as body_bytes"
                    )));
                }
                _ => drop(cast.insert(column, format!("{expression}::{kind}"))),
            }
        }
        let (id, queue) = (cast["id"].clone(), cast["queue"].clone());
        let may_sweep = format!(
            "EXPLAIN DELETE FROM {name} WHERE {id} IN (SELECT {id} FROM {name} FOR UPDATE)"
        );
        connection.batch_execute(&may_sweep).await.map_err(|error| {
            OutboxError::from(error).about("it needs SELECT, UPDATE and DELETE")
        })?;

        let fields = cast
            .iter()
            .map(|(column, expression)| format!("{expression} AS {column}"))
            .collect::<Vec<_>>()
            .join(", ");
        // A body that is too large, or past what a pass takes, is measured and not sent.
        let read = format!(
            "SELECT id::bigint, later, bytes, queue, CASE WHEN NOT later AND bytes <= {max_body} THEN body END,
                 CASE WHEN NOT later AND bytes <= {max_body} THEN body_bytes END, left(headers::text, 100000), left(lane, 257),
                 left(order_key, 257), left(dedup_key, 257), left(tag, 257), run_at, expires_at, weight, size,
                 coalesce(created_at, statement_timestamp())
             FROM (SELECT *, sum(least(bytes, {max_body})) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - bytes > {PASS_BYTES} AS later
                 FROM (SELECT mapped.*, coalesce(octet_length(body), octet_length(body_bytes), 0) AS bytes FROM {SPANS}, LATERAL (
                     SELECT {fields} FROM {name} WHERE {id} BETWEEN doggedly_low AND doggedly_high OFFSET 0) AS mapped) AS measured) AS summed
             ORDER BY 1"
        );
        Ok(Self { name, id, queue, read, max_body })
    }

    /// The first `limit` ids within `spans`, in one snapshot, each with whether this transaction has locked it.
    /// It never waits for a user's lock.
    pub(super) async fn lock(
        &self,
        connection: &Connection,
        spans: &[RangeInclusive<i64>],
        queue: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(i64, bool)>> {
        let Self { name, id, .. } = self;
        let of_queue =
            if queue.is_some() { format!("{} = $3", self.queue) } else { "$3 IS NULL".into() };
        let rows = format!(
            "SELECT {id}::bigint AS doggedly_id FROM {name} WHERE {of_queue} AND {id} BETWEEN doggedly_low AND"
        );
        let statement = format!(
            "SELECT doggedly_seen, ARRAY(
                 SELECT doggedly_id FROM {SPANS}, LATERAL ({rows} least(doggedly_high, doggedly_seen[cardinality(doggedly_seen)])
                     FOR UPDATE SKIP LOCKED) AS held ORDER BY 1)
             FROM (SELECT ARRAY(
                 SELECT doggedly_id FROM {SPANS}, LATERAL ({rows} doggedly_high ORDER BY {id} LIMIT {limit}) AS found
                 ORDER BY 1 LIMIT {limit}) AS doggedly_seen OFFSET 0) AS seen"
        );
        let (lows, highs) = bounds(spans);
        let found = connection
            .query_typed_one(
                &statement,
                &[(&lows, Type::INT8_ARRAY), (&highs, Type::INT8_ARRAY), (&queue, Type::TEXT)],
            )
            .await?;
        let (seen, locked): (Vec<i64>, Vec<i64>) = (found.get(0), found.get(1));
        Ok(seen.into_iter().map(|id| (id, locked.binary_search(&id).is_ok())).collect())
    }

    /// The lowest id outside `spans` that is not of one of these queues. This scans from the start.
    pub(super) async fn first_stray(
        &self,
        connection: &Connection,
        spans: &[RangeInclusive<i64>],
        queues: &[&str],
    ) -> Result<Option<i64>> {
        let Self { name, id, .. } = self;
        let of_others = if queues.is_empty() {
            "$3 IS NOT NULL".into()
        } else {
            format!("coalesce({} <> ALL($3), true)", self.queue)
        };
        let statement = format!(
            "SELECT {id}::bigint FROM {name} WHERE {id} < $1[cardinality($1)] AND {of_others} AND NOT EXISTS (
                 SELECT FROM {SPANS} WHERE {id} BETWEEN doggedly_low AND doggedly_high)
             ORDER BY {id} LIMIT 1"
        );
        let (lows, highs) = bounds(spans);
        let rows = connection
            .query_typed(
                &statement,
                &[
                    (&lows, Type::INT8_ARRAY),
                    (&highs, Type::INT8_ARRAY),
                    (&queues, Type::TEXT_ARRAY),
                ],
            )
            .await?;
        Ok(rows.first().map(|row| row.get(0)))
    }

    /// Reads rows in order, as far as a pass takes, and returns the id of the first that it left. Where an
    /// expression fails, the ids are halved until that row stands alone.
    pub(super) async fn read(
        &self,
        connection: &Connection,
        ids: &[i64],
    ) -> Result<(Vec<Row>, Option<i64>)> {
        let (mut rows, mut parts, mut bytes) = (Vec::new(), vec![ids], 0);
        while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
            if bytes > PASS_BYTES {
                return Ok((rows, Some(part[0])));
            }
            let (saved, found) = tokio::join!(biased; connection.batch_execute("SAVEPOINT reading"), self.select(connection, part));
            saved?;
            connection
                .batch_execute(if found.is_ok() {
                    "RELEASE reading"
                } else {
                    "ROLLBACK TO reading; RELEASE reading"
                })
                .await?;
            match found {
                Ok((found, first_unread)) => {
                    bytes += found
                        .iter()
                        .flat_map(|row| &row.message)
                        .map(|row| row.message.content.body.len())
                        .sum::<usize>();
                    rows.extend(found);
                    if first_unread.is_some() {
                        return Ok((rows, first_unread));
                    }
                }
                // Class 42 is a column or a grant that has gone, which is no fault of any row.
                Err(error) if !is_lasting(&error) || class(&error) == Some("42") => {
                    return Err(error.into());
                }
                Err(error) if part.len() == 1 => rows.push(Row {
                    id: part[0],
                    message: Err(format!("a column's expression failed: {}", describe(&error))),
                }),
                Err(_) => parts.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
            }
        }
        Ok((rows, None))
    }

    /// Turns each row into a message as it arrives, while the database works on the next.
    async fn select(
        &self,
        connection: &Connection,
        ids: &[i64],
    ) -> Result<(Vec<Row>, Option<i64>), tokio_postgres::Error> {
        let (lows, highs): (Vec<_>, Vec<_>) = runs(ids).map(ends).unzip();
        let parameters = [(lows, Type::INT8_ARRAY), (highs, Type::INT8_ARRAY)];
        let mut found = pin!(connection.query_typed_raw(&self.read, parameters).await?);
        let (mut rows, mut first_unread) = (Vec::with_capacity(ids.len()), None);
        while let Some(row) = found.try_next().await? {
            if row.get(1) {
                first_unread.get_or_insert(row.get(0));
            } else {
                rows.push(Row { id: row.get(0), message: address(self, &row) });
            }
        }
        Ok((rows, first_unread))
    }

    pub(super) async fn delete(&self, connection: &Connection, mut ids: Vec<i64>) -> Result<()> {
        ids.sort_unstable();
        let (long, short): (Vec<_>, Vec<_>) = runs(&ids).partition(|run| run.len() >= LONG_RUN);
        let delete = format!("DELETE FROM {} WHERE {}", self.name, self.id);
        let of_runs = long
            .into_iter()
            .map(ends)
            .map(|(low, high)| format!("{delete} BETWEEN {low} AND {high}"));
        let of_runs: Vec<String> = of_runs.collect();
        if !of_runs.is_empty() {
            connection.batch_execute(&of_runs.join(";")).await?;
        }
        if !short.is_empty() {
            connection
                .query_typed(&format!("{delete} = ANY($1)"), &[(&short.concat(), Type::INT8_ARRAY)])
                .await?;
        }
        Ok(())
    }
}

/// Splits ascending ids where one is missing. A run takes one descent of the index, and not one for each id.
fn runs(ids: &[i64]) -> impl Iterator<Item = &[i64]> {
    ids.chunk_by(|one, next| one.abs_diff(*next) <= 1)
}

fn ends(run: &[i64]) -> (i64, i64) {
    (run[0], run[run.len() - 1])
}

fn bounds(spans: &[RangeInclusive<i64>]) -> (Vec<i64>, Vec<i64>) {
    spans.iter().map(|span| (*span.start(), *span.end())).unzip()
}
