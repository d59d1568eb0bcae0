//! Notices when something that was checked of a table may no longer hold.

use std::time::Duration;

use doggedly_store::database::Connection;
use tokio::time::Instant;
use tokio_postgres::types::Type;

use super::table::Table;

/// Changes when ids may have gone back: the table or one of its sequences was truncated, restarted or altered,
/// or the database has restarted behind a pooler. It also changes when the schema `doggedly` is upgraded.
/// `$1` is the table's name, and `$2` has the oids of the sequences.
const FILES: &str = "concat_ws(' ', pg_postmaster_start_time(), to_regclass('doggedly.outbox_owner')::oid,
    ARRAY(SELECT coalesce(pg_relation_filenode(watched), watched) FROM unnest($2 || $1::regclass::oid) AS watched))";

/// Changes with the table's columns, grants, constraints and policies, and with the schema's version.
const DEFINITION: &str = "concat_ws(' ', (SELECT count(*) FROM doggedly.outbox_version),
    (SELECT xmin FROM pg_class WHERE oid = $1::regclass),
    (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = $1::regclass),
    (SELECT sum(xmin::text::bigint) FROM pg_constraint WHERE conrelid = $1::regclass),
    (SELECT sum(xmin::text::bigint) FROM pg_policy WHERE polrelid = $1::regclass))";

/// Looking at the definition in each pass would slow a sweep that has a backlog.
const DEFINITION_EVERY: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct Watch {
    files: String,
    definition: String,
    next_look_at_definition: Instant,
}

impl Watch {
    pub(super) async fn begin(
        connection: &Connection,
        table: &Table,
    ) -> Result<Self, tokio_postgres::Error> {
        let row = select(connection, table, DEFINITION).await?;
        Ok(Self {
            files: row.get(0),
            definition: row.get(1),
            next_look_at_definition: Instant::now(),
        })
    }

    pub(super) async fn has_changed(
        &mut self,
        connection: &Connection,
        table: &Table,
    ) -> Result<bool, tokio_postgres::Error> {
        let is_due = Instant::now() >= self.next_look_at_definition;
        if is_due {
            self.next_look_at_definition = Instant::now() + DEFINITION_EVERY;
        }
        let row = select(connection, table, if is_due { DEFINITION } else { "NULL::text" }).await?;
        let definition: Option<&str> = row.get(1);
        Ok(row.get::<_, &str>(0) != self.files
            || definition.is_some_and(|now| now != self.definition))
    }
}

async fn select(
    connection: &Connection,
    table: &Table,
    definition: &str,
) -> Result<tokio_postgres::Row, tokio_postgres::Error> {
    let parameters = [(&table.name as _, Type::TEXT), (&table.sequences as _, Type::OID_ARRAY)];
    connection.query_typed_one(&format!("SELECT {FILES}, {definition}"), &parameters).await
}
