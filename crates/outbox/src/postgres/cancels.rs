//! The table of cancels, which all outboxes of a database share.

use std::sync::Arc;

use doggedly_wire::Timestamp;
use tokio_postgres::types::Type;

use super::Session;
use super::message::DatabaseTime;
use crate::error::{Error, Result};
use crate::sweep::Cancel;

/// The quickest of so many readings of the database's clock decides.
const CLOCK_READINGS: usize = 3;

impl Session {
    /// How many microseconds another clock is ahead of the database's, at the least. Each reading gives a range,
    /// since it takes time. Clocks that may agree are taken to.
    pub(crate) async fn how_far_ahead(&self, other_clock: impl Fn() -> Timestamp) -> Result<i64> {
        let mut at_least = i64::MIN;
        let mut at_most = i64::MAX;
        for _ in 0..CLOCK_READINGS {
            let before = other_clock().as_microsecond();
            let row = self.connection.query_typed_one("SELECT clock_timestamp()", &[]).await?;
            let after = other_clock().as_microsecond();
            let read = row.get::<_, DatabaseTime>(0).nearest().as_microsecond();
            at_least = at_least.max(before - read);
            at_most = at_most.min(after - read);
        }
        Ok(0.max(at_least).min(at_most))
    }

    /// This waits for another outbox's pass that has the same cancels, since they must come before our rows too.
    pub(crate) async fn read_cancels(
        &self,
        except: &[Arc<str>],
        limit: usize,
    ) -> Result<Vec<Cancel>> {
        let except: Vec<&str> = except.iter().map(|queue| &**queue).collect();
        let select = format!(
            "SELECT id, queue, tag, created_at FROM doggedly.outbox_cancels WHERE queue <> ALL($1)
             ORDER BY id LIMIT {limit} FOR UPDATE"
        );
        let rows = self.connection.query_typed(&select, &[(&except, Type::TEXT_ARRAY)]).await?;
        let cancel = |row: &tokio_postgres::Row| Cancel {
            id: row.get(0),
            queue: row.get::<_, &str>(1).into(),
            tag: row.get(2),
            before: row.get::<_, DatabaseTime>(3).nearest(),
        };
        Ok(rows.iter().map(cancel).collect())
    }

    pub(crate) async fn remove_cancels(&self, ids: &[i64]) -> Result<()> {
        let delete = "DELETE FROM doggedly.outbox_cancels WHERE id = ANY($1)";
        let deleted = self.connection.execute_typed(delete, &[(&ids, Type::INT8_ARRAY)]).await?;
        if deleted < ids.len() as u64 {
            return Err(Error::Wrong(
                "it can't delete from doggedly.outbox_cancels; remove the policy or trigger that keeps its rows".into(),
            ));
        }
        Ok(())
    }
}
