//! Moves dead rows back to their tables. This needs no server, and knows no mapping.

use std::time::Duration;

use doggedly_store::database::{Connection, begin};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::install::{connect, owner_table_exists};
use super::locks::TABLE_LOCK;
use crate::error::{Error, Result};
use crate::settings::STANDARD_TABLE;
use crate::sql_text::quoted;

const TIMEOUT: Duration = Duration::from_secs(600);
/// True of the entries of the source `$1` with the ids `$2`, where each is given.
const IS_WANTED: &str =
    "($1 IS NULL OR source = $1) AND (cardinality($2) = 0 OR original_id = ANY($2))";

/// Entries of one table that go back in the same way.
struct Group<'a> {
    connection: &'a Connection,
    source: &'a str,
    ids: &'a [i64],
    table: &'a str,
    /// Whether later rows of their order keys may be waiting for them.
    has_order_key: bool,
    /// The columns by which a table that keeps its rows has them still.
    kept_by: Vec<String>,
}

/// Moves dead rows back: all, or those of one source or with these ids. Returns how many.
pub async fn replay(url: &str, source: Option<&str>, ids: &[i64]) -> Result<u64> {
    let connection = connect(url).await?;
    connection.batch_execute(&begin(TIMEOUT)).await?;
    let groups = format!(
        "SELECT DISTINCT source, source::regclass::text, \"row\" ? 'doggedly_order_key',
             ARRAY(SELECT jsonb_array_elements_text(\"row\" -> 'doggedly_kept_by'))
         FROM doggedly.outbox_dead WHERE {IS_WANTED} ORDER BY 1"
    );
    let groups =
        connection.query_typed(&groups, &[(&source, Type::TEXT), (&ids, Type::INT8_ARRAY)]).await?;
    let mut moved = 0;
    for row in &groups {
        let group = Group {
            connection: &connection,
            source: row.get(0),
            ids,
            table: row.get(1),
            has_order_key: row.get(2),
            kept_by: row.get(3),
        };
        moved += group.replay().await.map_err(|error| error.about(group.source))?;
    }
    if moved > 0 && owner_table_exists(&connection).await? {
        connection.batch_execute("UPDATE doggedly.outbox_owner SET replays = replays + 1").await?;
    }
    connection.batch_execute("COMMIT").await?;
    Ok(moved)
}

impl Group<'_> {
    async fn replay(&self) -> Result<u64> {
        // With the sweep's lock, no pass can see a dead row gone and yet miss the row that it has become.
        let lock = format!("SELECT pg_advisory_xact_lock({TABLE_LOCK})");
        self.connection.query_typed(&lock, &[(&self.source, Type::TEXT)]).await?;
        if self.has_order_key || !self.kept_by.is_empty() {
            self.connection.batch_execute("SAVEPOINT in_place").await?;
            match self.move_back(true).await {
                // Ids were restarted, and one is taken. That row has no place to go back to.
                Err(error) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => {
                    self.connection.batch_execute("ROLLBACK TO in_place").await?;
                }
                result => return result.map_err(Error::from),
            }
        }
        Ok(self.move_back(false).await?)
    }

    /// A row keeps its place in the order of sending if it keeps the numbers that sequences gave it. In the
    /// standard outbox it gets a new age either way.
    async fn move_back(&self, keeps_place: bool) -> Result<u64, tokio_postgres::Error> {
        let table = self.table;
        let columns = format!(
            "SELECT attname::text, attidentity <> '' OR coalesce(pg_get_expr(adbin, adrelid), '') LIKE 'nextval(%'
             FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
             WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
                 AND ($1, attname) <> ('{STANDARD_TABLE}', 'created_at')"
        );
        let mut inserted = Vec::new();
        let mut assignments = Vec::new();
        for column in self.connection.query_typed(&columns, &[(&self.source, Type::TEXT)]).await? {
            let name = quoted(column.get(0));
            let is_from_sequence: bool = column.get(1);
            if !is_from_sequence {
                assignments.push(format!("{name} = (doggedly_whole).{name}"));
            }
            if keeps_place || !is_from_sequence {
                inserted.push(name);
            }
        }
        let inserted = inserted.join(", ");

        // A row that was kept gets back all that it held when it died, and so is pending again.
        let restored = if self.kept_by.is_empty() {
            "SELECT NULL::bigint WHERE false".to_string()
        } else {
            let same = |name: &String| format!("kept.{0} = (doggedly_whole).{0}", quoted(name));
            format!(
                "UPDATE {table} AS kept SET {} FROM revived WHERE {} RETURNING doggedly_id",
                assignments.join(", "),
                self.kept_by.iter().map(same).collect::<Vec<_>>().join(" AND ")
            )
        };
        let statement = format!(
            "WITH revived AS (
                 DELETE FROM doggedly.outbox_dead
                 WHERE {IS_WANTED} AND \"row\" ? 'doggedly_order_key' = $3
                     AND ARRAY(SELECT jsonb_array_elements_text(\"row\" -> 'doggedly_kept_by')) = $4
                 RETURNING original_id AS doggedly_id, \"row\" -> 'doggedly_earlier' AS doggedly_earlier,
                     coalesce((\"row\" ->> 'doggedly_text')::{table}, jsonb_populate_record(NULL::{table}, \"row\")) AS doggedly_whole),
             still_dead AS (
                 INSERT INTO doggedly.outbox_dead
                 SELECT entry.* FROM revived, jsonb_populate_record(NULL::doggedly.outbox_dead, doggedly_earlier) AS entry
                 WHERE doggedly_earlier IS NOT NULL),
             restored (doggedly_id) AS ({restored}),
             inserted AS (
                 INSERT INTO {table} ({inserted}) OVERRIDING SYSTEM VALUE
                 SELECT {inserted} FROM (
                     SELECT (doggedly_whole).* FROM revived
                     WHERE NOT EXISTS (SELECT FROM restored WHERE restored.doggedly_id = revived.doggedly_id)
                     ORDER BY doggedly_id) AS gone)
             SELECT count(*) FROM revived"
        );
        let parameters = [
            (&self.source as _, Type::TEXT),
            (&self.ids as _, Type::INT8_ARRAY),
            (&self.has_order_key as _, Type::BOOL),
            (&self.kept_by as _, Type::TEXT_ARRAY),
        ];
        let count: i64 = self.connection.query_typed_one(&statement, &parameters).await?.get(0);
        Ok(count.cast_unsigned())
    }
}
