//! Creating and upgrading the schema `doggedly` in a user's database.

use std::path::Path;

use doggedly_store::database::{Connection, Database, begin};
use doggedly_wire::Span;
use tokio_postgres::error::SqlState;

use super::locks::INSTALL_LOCK;
use crate::error::{Error, Result};

/// What creates the standard outbox, or brings it up to date.
pub const OUTBOX_SQL: &str = include_str!("schema.sql");
pub(super) const VERSION: i32 = 2;
const TIMEOUT: Span = Span::from_secs(30);

/// What [`install`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Installed {
    /// There was no outbox.
    Created,
    /// It had an older version.
    Upgraded,
    /// It was up to date.
    Unchanged,
}

/// The version of the schema, if it is there. A newer one is an error.
pub(super) async fn version(connection: &Connection) -> Result<Option<i32>> {
    let tables = "SELECT to_regclass('doggedly.outbox_version') IS NOT NULL,
        to_regclass('doggedly.outbox_owner') IS NOT NULL";
    let tables = connection.query_typed_one(tables, &[]).await?;
    if !tables.get::<_, bool>(0) {
        return Ok(None);
    }
    let recorded =
        connection.query_typed_one("SELECT max(version) FROM doggedly.outbox_version", &[]);
    if let Some(newer) = recorded.await?.get::<_, Option<i32>>(0).filter(|&found| found > VERSION) {
        return Err(Error::Wrong(format!(
            "the outbox has version {newer}, and this release knows up to {VERSION}; run a newer doggedly"
        )));
    }
    // The tables tell, since a dump of the schema alone leaves no version recorded.
    Ok(Some(if tables.get(1) { 2 } else { 1 }))
}

/// Whether there is a `doggedly.outbox_owner`. This needs no grant, and sees what has just been committed.
pub(super) async fn owner_table_exists(
    connection: &Connection,
) -> Result<bool, tokio_postgres::Error> {
    let is_there = "SELECT EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = ('doggedly', 'outbox_owner'))";
    Ok(connection.query_typed_one(is_there, &[]).await?.get(0))
}

/// Runs [`OUTBOX_SQL`], unless another has since the caller looked. The lock has them take turns.
pub(super) async fn create(connection: &Connection) -> Result<(), tokio_postgres::Error> {
    let turn =
        format!("{} SELECT pg_advisory_xact_lock({INSTALL_LOCK})", begin(TIMEOUT.duration()));
    connection.batch_execute(&turn).await?;
    if !owner_table_exists(connection).await? {
        connection.batch_execute(OUTBOX_SQL).await?;
    }
    connection.batch_execute("COMMIT").await
}

/// Connects for a command that needs no server.
pub(super) async fn connect(url: &str) -> Result<Connection> {
    let database = Database::new(url, Path::new("")).map_err(Error::Wrong)?;
    let connection = database.connect(TIMEOUT.duration()).await;
    connection.map_err(|error| Error::from(error).about(&database.to_string()))
}

/// Creates the standard outbox, or brings it up to date.
pub async fn install(url: &str) -> Result<Installed> {
    let connection = connect(url).await?;
    let installed = match version(&connection).await? {
        None => Installed::Created,
        Some(VERSION) => return Ok(Installed::Unchanged),
        Some(_) => Installed::Upgraded,
    };
    create(&connection).await.map_err(|error| {
        let lacks_a_right = error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE);
        Error::from(error).about(if lacks_a_right {
            "the outbox can't be installed; run this as the role that owns the schema doggedly, or as one that may create it"
        } else {
            "the outbox can't be installed"
        })
    })?;
    Ok(installed)
}
