//! Numbered migrations. One that has been released never changes.

use std::time::Duration;

use super::pool::Pool;
use crate::Error;
use crate::database::{begin, describe};

const MIGRATIONS: [&str; 1] = [include_str!("1.sql")];
const TIMEOUT: Duration = Duration::from_secs(30);

/// Brings the schema up to date. The lock has nodes that start together take turns.
pub(super) async fn migrate(pool: &Pool) -> Result<(), Error> {
    let work = async {
        let connection = pool.database.connect().await?;
        connection
            .batch_execute(&format!(
                "{} SELECT pg_advisory_xact_lock(hashtext('doggedly'), 0)",
                begin(TIMEOUT)
            ))
            .await?;
        let exists = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'doggedly'),
            EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = ('doggedly', 'store_version'))";
        let exists = connection.query_typed_one(exists, &[]).await?;
        for (column, create) in [
            "CREATE SCHEMA doggedly",
            "CREATE TABLE doggedly.store_version (version integer PRIMARY KEY)",
        ]
        .into_iter()
        .enumerate()
        {
            if !exists.get::<_, bool>(column) {
                connection.batch_execute(create).await?;
            }
        }
        let found: i32 = connection
            .query_typed_one("SELECT coalesce(max(version), 0) FROM doggedly.store_version", &[])
            .await?
            .get(0);
        for (migration, version) in MIGRATIONS.iter().zip(1..).skip(found as usize) {
            connection
                .batch_execute(&format!(
                    "{migration}; INSERT INTO doggedly.store_version VALUES ({version})"
                ))
                .await?;
        }
        connection.batch_execute("COMMIT").await.map(|()| found as usize)
    };
    match tokio::time::timeout(TIMEOUT, work)
        .await
        .map_err(|_| pool.failure(format_args!("no answer within {TIMEOUT:?}")))?
    {
        Ok(found) if found <= MIGRATIONS.len() => Ok(()),
        Ok(found) => Err(pool.failure(format_args!(
            "its schema has version {found}, and this release knows up to {}; run a newer doggedly",
            MIGRATIONS.len()
        ))),
        Err(error) => Err(pool.failure(describe(&error))),
    }
}
