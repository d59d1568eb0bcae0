//! Numbered migrations. One that has been released never changes.

use std::time::Duration;

use tokio_postgres::types::Type;

use super::pool::Pool;
use super::upgrade;
use crate::Error;
use crate::database::{Connection, begin};

const MIGRATIONS: [&str; 2] = [include_str!("1.sql"), include_str!("2.sql")];
pub(super) const TIMEOUT: Duration = Duration::from_secs(30);

/// What there is of the store in a database.
pub(super) struct Present {
    has_schema: bool,
    has_version_table: bool,
    /// 0 if there is no store yet.
    version: usize,
    encoding: String,
    is_read_only: bool,
    /// The addresses of the nodes that hold a lease.
    pub(super) live_nodes: Vec<String>,
}

/// How an attempt to migrate has ended.
pub(super) enum Migration {
    Done,
    /// Nothing was changed, since nodes of an earlier release hold leases at these addresses.
    WaitsFor(Vec<String>),
}

impl Present {
    async fn find(connection: &Connection) -> Result<Self, tokio_postgres::Error> {
        let facts =
            "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'doggedly') AS has_schema,
            ARRAY(SELECT tablename::text FROM pg_tables WHERE schemaname = 'doggedly') AS tables,
            EXISTS (SELECT FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
                WHERE nspname = 'doggedly' AND proname = 'preferred_owner') AS is_past_1,
            current_setting('server_encoding') AS encoding,
            current_setting('transaction_read_only')::boolean AS is_read_only";
        let facts = connection.query_typed_one(facts, &[]).await?;
        let tables: Vec<&str> = facts.get("tables");
        let mut present = Self {
            has_schema: facts.get("has_schema"),
            has_version_table: tables.contains(&"store_version"),
            version: 0,
            encoding: facts.get("encoding"),
            is_read_only: facts.get("is_read_only"),
            live_nodes: Vec::new(),
        };
        if present.has_version_table && tables.contains(&"nodes") {
            let rows = "SELECT (SELECT max(version) FROM doggedly.store_version),
                ARRAY(SELECT address FROM doggedly.nodes WHERE expires_at > clock_timestamp() ORDER BY address)";
            let rows = connection.query_typed_one(rows, &[]).await?;
            // A dump of the schema alone has the tables, and no row that says of which version they are.
            let by_its_shape = if facts.get("is_past_1") { 2 } else { 1 };
            present.version = rows.get::<_, Option<i32>>(0).unwrap_or(by_its_shape) as usize;
            present.live_nodes = rows.get(1);
        }
        Ok(present)
    }

    /// Looks at a database, and refuses one on which this release can't run.
    pub(super) async fn inspect(pool: &Pool) -> Result<Self, Error> {
        let present = pool.alone(TIMEOUT, async |connection| Self::find(&connection).await).await?;
        if present.version > MIGRATIONS.len() {
            return Err(Error::Refused(pool.says(format_args!(
                "its schema has version {}, and this release knows up to {}; run a newer doggedly",
                present.version,
                MIGRATIONS.len()
            ))));
        }
        // SQL_ASCII keeps whatever bytes it is given.
        if !["UTF8", "SQL_ASCII"].contains(&present.encoding.as_str()) {
            let how_to_move = match present.version {
                0 => "",
                _ => ", and move the store there with `pg_dump --schema doggedly` and `psql`",
            };
            return Err(Error::Refused(pool.says(format_args!(
                "its encoding is {}, which can't hold every key, header or error; \
                 make one by `createdb --encoding UTF8 --template template0`{how_to_move}",
                present.encoding
            ))));
        }
        if present.is_read_only {
            return Err(Error::Unavailable(
                pool.says("it is a standby or is set to be read-only; name the primary"),
            ));
        }
        Ok(present)
    }

    /// The nodes of an earlier release that hold a lease, but for one at `own_address`.
    pub(super) fn older_nodes(&self, own_address: Option<&str>) -> Vec<String> {
        let is_old = self.version < MIGRATIONS.len();
        let others = self
            .live_nodes
            .iter()
            .filter(|address| is_old && Some(address.as_str()) != own_address);
        others.cloned().collect()
    }
}

/// Brings the schema up to date in one transaction. The lock has nodes that start together take turns.
pub(super) async fn migrate(pool: &Pool, own_address: Option<&str>) -> Result<Migration, Error> {
    let work = async |connection: Connection| {
        let turn =
            format!("{} SELECT pg_advisory_xact_lock(hashtext('doggedly'), 0)", begin(TIMEOUT));
        connection.batch_execute(&turn).await?;
        let mut present = Present::find(&connection).await?;
        if (1..MIGRATIONS.len()).contains(&present.version)
            && present.older_nodes(own_address).is_empty()
        {
            // From here on no lease can be renewed, so the second look is the last word.
            connection.batch_execute("LOCK doggedly.nodes").await?;
            present = Present::find(&connection).await?;
        }
        let older_nodes = present.older_nodes(own_address);
        if !older_nodes.is_empty() {
            return Ok(Migration::WaitsFor(older_nodes));
        }
        apply_migrations(&connection, &present).await?;
        let loose_ends = match present.version {
            1 => upgrade::loose_ends(&connection).await?,
            _ => Vec::new(),
        };
        connection.batch_execute("COMMIT").await?;
        for loose_end in loose_ends {
            tracing::warn!("{loose_end}");
        }
        match present.version {
            0 => tracing::info!("created a new, empty store in the database at {}", pool.database),
            version if version < MIGRATIONS.len() => {
                tracing::info!("brought the store from schema {version} to {}", MIGRATIONS.len());
            }
            _ => {}
        }
        Ok(Migration::Done)
    };
    pool.alone(TIMEOUT, work).await
}

async fn apply_migrations(
    connection: &Connection,
    present: &Present,
) -> Result<(), tokio_postgres::Error> {
    if !present.has_schema {
        connection.batch_execute("CREATE SCHEMA doggedly").await?;
    }
    if !present.has_version_table {
        connection
            .batch_execute("CREATE TABLE doggedly.store_version (version integer PRIMARY KEY)")
            .await?;
    }
    for migration in MIGRATIONS.iter().skip(present.version) {
        connection.batch_execute(migration).await?;
    }
    // A role that only serves may have no right to add these rows, so they are added only where they are missing.
    let missing = "SELECT NOT EXISTS (SELECT FROM doggedly.store_version WHERE version = $1),
        NOT EXISTS (SELECT FROM doggedly.cluster)";
    let latest = MIGRATIONS.len() as i32;
    let missing = connection.query_typed_one(missing, &[(&latest, Type::INT4)]).await?;
    if missing.get(0) {
        let versions = format!(
            "INSERT INTO doggedly.store_version SELECT generate_series(1, {latest}) ON CONFLICT DO NOTHING"
        );
        connection.batch_execute(&versions).await?;
    }
    if missing.get(1) {
        let secret = "INSERT INTO doggedly.cluster VALUES (gen_random_uuid()::text || gen_random_uuid()::text)";
        connection.batch_execute(secret).await?;
    }
    Ok(())
}

/// Checks that [`migrate`] could do its work, and that the database takes writes.
pub(super) async fn check(pool: &Pool) -> Result<(), Error> {
    check_rights(pool, &Present::inspect(pool).await?).await
}

/// A node must be refused before the nodes of an earlier release are stopped for it.
pub(super) async fn check_rights(pool: &Pool, present: &Present) -> Result<(), Error> {
    if present.version == 1 {
        let owners =
            pool.alone(TIMEOUT, async |connection| upgrade::other_owners(&connection).await);
        if let Some(owner) = owners.await?.first() {
            return Err(Error::Refused(pool.says(format_args!(
                "the store must be upgraded, and its tables belong to the role {owner}; \
                 until it is, nodes must connect as that role, or as a member of it"
            ))));
        }
    }
    let may_create = async |connection: Connection| {
        let select = "SELECT CASE WHEN $1 THEN has_schema_privilege('doggedly', 'CREATE')
            ELSE has_database_privilege(current_database(), 'CREATE') END";
        Ok(connection
            .query_typed_one(select, &[(&present.has_schema, Type::BOOL)])
            .await?
            .get::<_, bool>(0))
    };
    if present.version < MIGRATIONS.len() && !pool.alone(TIMEOUT, may_create).await? {
        let cause =
            "this role may not create the store's tables in the schema doggedly; grant it CREATE";
        return Err(Error::Refused(pool.says(cause)));
    }
    Ok(())
}
