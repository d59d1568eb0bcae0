//! Creating the outbox, and the commands that need no server.

use doggedly_store::database::{Connection, Database, begin};
use doggedly_wire::Span;

use super::{OutboxError, Result, dead, within};

/// What creates the standard outbox.
pub const OUTBOX_SQL: &str = include_str!("schema.sql");
const VERSION: i32 = 1;
const TIMEOUT: Span = Span::from_secs(30);

/// Whether the schema is there. A newer one is an error.
pub(super) async fn is_installed(connection: &Connection) -> Result<bool> {
    if !connection
        .query_typed_one("SELECT to_regclass('doggedly.outbox_version') IS NOT NULL", &[])
        .await?
        .get::<_, bool>(0)
    {
        return Ok(false);
    }
    // A dump of the schema alone leaves the table empty.
    match connection
        .query_typed_one("SELECT coalesce(max(version), 1) FROM doggedly.outbox_version", &[])
        .await?
        .get(0)
    {
        ..=VERSION => Ok(true),
        newer => Err(OutboxError::Wrong(format!(
            "the outbox has version {newer}, and this release knows up to {VERSION}; run a newer doggedly"
        ))),
    }
}

/// Creates the schema unless it is there, so that a role which only sweeps needs no right to create.
pub(super) async fn ensure(connection: &Connection) -> Result<bool> {
    if is_installed(connection).await? {
        return Ok(false);
    }
    // The lock has servers that start together take turns.
    let script = format!(
        "{} SELECT pg_advisory_xact_lock(hashtext('doggedly'), 0); {OUTBOX_SQL} COMMIT",
        begin(TIMEOUT.duration())
    );
    let created = connection.batch_execute(&script).await.map_err(OutboxError::from);
    created.map(|()| true).map_err(|error| {
        error.about("the outbox can't be created; have its owner run `doggedly outbox install`")
    })
}

async fn connect(url: &str) -> Result<Connection> {
    let database = Database::new(url).map_err(OutboxError::Wrong)?;
    within(TIMEOUT, async { Ok(database.connect().await?) })
        .await
        .map_err(|error| error.about(&database.to_string()))
}

/// Creates the standard outbox, and says whether it was missing.
pub async fn install_outbox(url: &str) -> Result<bool> {
    ensure(&connect(url).await?).await
}

/// Moves dead rows back to their tables: all, or those of one source or with these ids. Returns how many.
pub async fn replay_outbox(url: &str, source: Option<&str>, ids: &[i64]) -> Result<u64> {
    dead::replay(&connect(url).await?, source, ids).await
}
