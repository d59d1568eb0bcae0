//! The table for rows that can never become messages.

use doggedly_store::database::Connection;
use tokio_postgres::types::{ToSql, Type};

use super::settings::STANDARD_TABLE;
use super::table::Table;
use super::{Result, is_lasting};

/// Copies rows to the dead table. Where ids were restarted and one is there already, the new entry takes in
/// the old, so that neither is lost.
pub(super) async fn bury(
    connection: &Connection,
    table: &Table,
    rows: &[(i64, String)],
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let (ids, errors): (Vec<i64>, Vec<&str>) =
        rows.iter().map(|(id, error)| (*id, error.as_str())).unzip();
    let insert = async |row: &str| {
        let statement = format!(
            "INSERT INTO doggedly.outbox_dead AS earlier (source, original_id, \"row\", error)
             SELECT $1, doggedly_id, {row}, doggedly_error
             FROM unnest($2, $3) AS dying (doggedly_id, doggedly_error) JOIN {} AS doggedly_row ON {} = doggedly_id
             ON CONFLICT (source, original_id) DO UPDATE SET error = excluded.error, dead_at = excluded.dead_at,
                 \"row\" = excluded.\"row\" || jsonb_build_object('doggedly_earlier', to_jsonb(earlier))",
            table.name, table.id
        );
        connection
            .query_typed(
                &statement,
                &[(&table.name, Type::TEXT), (&ids, Type::INT8_ARRAY), (&errors, Type::TEXT_ARRAY)],
            )
            .await
    };
    connection.batch_execute("SAVEPOINT burying").await?;
    match insert("to_jsonb(doggedly_row)").await {
        // A json column can hold what jsonb can't, such as \u0000.
        Err(error) if is_lasting(&error) => {
            connection.batch_execute("ROLLBACK TO burying").await?;
            insert("jsonb_build_object('doggedly_text', doggedly_row::text)").await?
        }
        inserted => inserted?,
    };
    Ok(connection.batch_execute("RELEASE burying").await?)
}

pub(super) async fn replay(
    connection: &Connection,
    source: Option<&str>,
    ids: &[i64],
) -> Result<u64> {
    let wanted = "($1 IS NULL OR source = $1) AND (cardinality($2) = 0 OR original_id = ANY($2))";
    // A row gets a new id, which puts it ahead of the sweep, and in the standard outbox a new age.
    let sources = format!(
        "SELECT source, source::regclass::text, (
             SELECT string_agg(quote_ident(attname), ', ')
             FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
             WHERE attrelid = source::regclass AND attnum > 0 AND NOT attisdropped AND attidentity = '' AND attgenerated = ''
                 AND coalesce(pg_get_expr(adbin, adrelid), '') NOT LIKE 'nextval(%'
                 AND (source, attname) <> ('{STANDARD_TABLE}', 'created_at'))
         FROM doggedly.outbox_dead WHERE {wanted} GROUP BY source"
    );
    let mut moved = 0;
    for found in
        connection.query_typed(&sources, &[(&source, Type::TEXT), (&ids, Type::INT8_ARRAY)]).await?
    {
        let (source, table, columns): (&str, &str, &str) =
            (found.get(0), found.get(1), found.get(2));
        let statement = format!(
            "WITH revived AS (
                 DELETE FROM doggedly.outbox_dead WHERE {wanted}
                 RETURNING original_id, \"row\"->'doggedly_earlier' AS earlier,
                     coalesce((\"row\"->>'doggedly_text')::{table}, jsonb_populate_record(NULL::{table}, \"row\")) AS whole),
             still_dead AS (
                 INSERT INTO doggedly.outbox_dead
                 SELECT entry.* FROM revived, jsonb_populate_record(NULL::doggedly.outbox_dead, earlier) entry WHERE earlier IS NOT NULL)
             INSERT INTO {table} ({columns})
             SELECT {columns} FROM (SELECT (whole).* FROM revived ORDER BY original_id) AS revived RETURNING 1"
        );
        let parameters: [(&(dyn ToSql + Sync), Type); 2] =
            [(&source, Type::TEXT), (&ids, Type::INT8_ARRAY)];
        moved += connection.query_typed(&statement, &parameters).await?.len() as u64;
    }
    Ok(moved)
}
