//! How each system is started, and spoken to.

mod beanstalkd;
mod doggedly;
mod nats;
mod redis;
mod sqs;
mod table;

use anyhow::Result;

pub(crate) use self::beanstalkd::Beanstalkd;
pub(crate) use self::doggedly::{Doggedly, Http, QUEUE, Settling};
pub(crate) use self::nats::Nats;
pub(crate) use self::redis::Redis;
pub(crate) use self::sqs::Sqs;
pub(crate) use self::table::Table;
use crate::postgres::{Postgres, connect};

/// A PostgreSQL that syncs, with the memory that a small server would be given.
pub(crate) async fn database() -> Postgres {
    let mut postgres = Postgres::start().await;
    postgres.restart(&["--fsync=on", "--shared_buffers=1GB", "--max_wal_size=4GB"]).await;
    postgres
}

/// A connection whose open transaction keeps every dead row from being removed.
pub(crate) async fn old_snapshot(postgres: &Postgres) -> Result<tokio_postgres::Client> {
    let client = connect(&postgres.url()).await;
    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await?;
    Ok(client)
}
