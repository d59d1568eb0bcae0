//! Numbered migrations. One that has been released never changes.

use std::time::Duration;

use super::pool::Pool;
use crate::Error;
use crate::database::{Connection, begin};

const MIGRATIONS: [&str; 1] = [include_str!("1.sql")];
const TIMEOUT: Duration = Duration::from_secs(30);

/// What there is of the store in a database.
struct Present {
    has_schema: bool,
    has_version_table: bool,
    version: usize,
}

impl Present {
    async fn find(connection: &Connection) -> Result<Self, tokio_postgres::Error> {
        let exists = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'doggedly'),
            EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = ('doggedly', 'store_version'))";
        let exists = connection.query_typed_one(exists, &[]).await?;
        let mut present =
            Self { has_schema: exists.get(0), has_version_table: exists.get(1), version: 0 };
        if present.has_version_table {
            let version = "SELECT coalesce(max(version), 0) FROM doggedly.store_version";
            present.version =
                connection.query_typed_one(version, &[]).await?.get::<_, i32>(0) as usize;
        }
        Ok(present)
    }

    fn refuse_if_newer(&self, pool: &Pool) -> Result<(), Error> {
        if self.version > MIGRATIONS.len() {
            return Err(pool.failure(format_args!(
                "its schema has version {}, and this release knows up to {}; run a newer doggedly",
                self.version,
                MIGRATIONS.len()
            )));
        }
        Ok(())
    }
}

/// Brings the schema up to date. The lock has nodes that start together take turns.
pub(super) async fn migrate(pool: &Pool) -> Result<(), Error> {
    let work = async |connection: Connection| {
        let turn =
            format!("{} SELECT pg_advisory_xact_lock(hashtext('doggedly'), 0)", begin(TIMEOUT));
        connection.batch_execute(&turn).await?;
        let present = Present::find(&connection).await?;
        if !present.has_schema {
            connection.batch_execute("CREATE SCHEMA doggedly").await?;
        }
        if !present.has_version_table {
            connection
                .batch_execute("CREATE TABLE doggedly.store_version (version integer PRIMARY KEY)")
                .await?;
        }
        for (migration, version) in MIGRATIONS.iter().zip(1..).skip(present.version) {
            let script =
                format!("{migration}; INSERT INTO doggedly.store_version VALUES ({version})");
            connection.batch_execute(&script).await?;
        }
        connection.batch_execute("COMMIT").await?;
        Ok(present)
    };
    let before = pool.alone(TIMEOUT, work).await?;
    if before.version == 0 {
        tracing::info!("created a new, empty store in the database at {}", pool.database);
    }
    before.refuse_if_newer(pool)
}

/// Checks that [`migrate`] could do its work, and that the database takes writes.
pub(super) async fn check(pool: &Pool) -> Result<(), Error> {
    let work = async |connection: Connection| {
        let present = Present::find(&connection).await?;
        let facts = "SELECT current_setting('transaction_read_only')::boolean,
            CASE WHEN $1 THEN has_schema_privilege('doggedly', 'CREATE') ELSE has_database_privilege(current_database(), 'CREATE') END";
        let parameters = [(&present.has_schema as _, tokio_postgres::types::Type::BOOL)];
        let facts = connection.query_typed_one(facts, &parameters).await?;
        Ok((present, facts))
    };
    let (present, facts) = pool.alone(TIMEOUT, work).await?;
    if facts.get(0) {
        return Err(pool.failure("it is a standby or is set to be read-only; name the primary"));
    }
    if present.version < MIGRATIONS.len() && !facts.get::<_, bool>(1) {
        return Err(pool.failure(
            "this role may not create the store's tables in the schema doggedly; grant it CREATE",
        ));
    }
    present.refuse_if_newer(pool)
}
