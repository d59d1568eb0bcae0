//! Reads dead rows for an operator, on a connection of its own.

use doggedly_wire::{DeadRow, Timestamp};
use tokio_postgres::types::Type;

use crate::Outbox;
use crate::error::{Result, within};

const SELECT: &str = "SELECT original_id::text, error, (extract(epoch FROM dead_at) * 1e6)::bigint, left(\"row\"::text, 2000)
    FROM doggedly.outbox_dead WHERE source = $1 AND ($2 IS NULL OR original_id > $2) ORDER BY outbox_dead.original_id LIMIT $3";

/// Up to `limit` dead rows of the table `source`, whose ids are above `after`.
pub async fn dead_rows(
    outbox: &Outbox,
    source: &str,
    after: Option<i64>,
    limit: usize,
) -> Result<Vec<DeadRow>> {
    let limit = limit as i64;
    let read = async {
        let connection = outbox.database.connect(outbox.timeout.duration()).await?;
        let parameters =
            [(&source as _, Type::TEXT), (&after as _, Type::INT8), (&limit as _, Type::INT8)];
        Ok(connection.query_typed(SELECT, &parameters).await?)
    };
    let rows = within(outbox.timeout, read).await?.into_iter().map(|row| DeadRow {
        id: row.get(0),
        error: row.get(1),
        dead_at: Timestamp::from_microsecond(row.get(2)).unwrap_or_default(),
        row: Some(row.get(3)),
    });
    Ok(rows.collect())
}
