//! How many dead rows a table has. Counting them is slow, so the count is kept for a while.

use std::time::Duration;

use doggedly_store::database::Connection;
use tokio::time::Instant;
use tokio_postgres::types::Type;

use crate::error::Result;

/// Dead rows are counted at most this often, and for at most one part in so many of the time.
const COUNT_EVERY: Duration = Duration::from_secs(1);
const COUNT_SHARE: u32 = 100;

#[derive(Debug, Default)]
pub(super) struct DeadCount {
    count: u64,
    good_until: Option<Instant>,
}

impl DeadCount {
    pub(super) async fn get(&mut self, connection: &Connection, table: &str) -> Result<u64> {
        let began = Instant::now();
        if self.good_until.is_none_or(|until| until <= began) {
            let count = "SELECT count(*) FROM doggedly.outbox_dead WHERE source = $1";
            let row = connection.query_typed_one(count, &[(&table, Type::TEXT)]).await?;
            self.count = row.get::<_, i64>(0).cast_unsigned();
            self.good_until = Some(began + COUNT_EVERY.max(began.elapsed() * COUNT_SHARE));
        }
        Ok(self.count)
    }
}
