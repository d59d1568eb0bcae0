//! A trigger that copies each row inserted into a table to the standard outbox.
//!
//! It is for an application that deletes each row in the transaction that inserts it, as is usual with Debezium.
//! No sweep could ever see such a row.

use std::collections::BTreeMap;

use super::install::OUTBOX_SQL;
use crate::settings::{FIELDS, STANDARD_TABLE, check_fields};
use crate::sql_text::{name_parts, quoted};

/// The mapping for the columns that Debezium's outbox router expects.
const DEBEZIUM: [(&str, &str); 4] = [
    ("queue", "'events.' || aggregatetype"),
    ("body", "payload"),
    ("order_key", "aggregateid"),
    ("headers", "jsonb_build_object('event-type', type)"),
];

/// SQL that creates the trigger on `table`, and the outbox if that is missing. `fields` has an expression for
/// each field of a message. If it is empty, the table is taken to be Debezium's.
pub fn copying_trigger(
    table: &str,
    mut fields: BTreeMap<String, String>,
) -> Result<String, String> {
    let parts = name_parts(table).filter(|parts| parts.len() <= 2);
    let parts = parts.ok_or_else(|| {
        format!(
            "--from: {table:?} is not a table's name, such as outbox_events or 'shop.\"Events\"'"
        )
    })?;
    if parts.join(".") == STANDARD_TABLE {
        return Err(format!(
            "--from: {STANDARD_TABLE} is where rows are copied to; name your own table"
        ));
    }
    if fields.is_empty() {
        fields = DEBEZIUM.map(|(field, sql)| (field.into(), sql.into())).into();
    }
    check_fields(&fields).map_err(|cause| format!("--column {cause}"))?;

    let (bare_name, schema) = parts.split_last().expect("a name has a part");
    let schema: String = schema.iter().map(|schema| format!("{}.", quoted(schema))).collect();
    let alias = quoted(bare_name);
    let table = format!("{schema}{alias}");
    let function = format!("{schema}{}", quoted(&format!("doggedly_copy_{bare_name}")));

    let mut columns = Vec::new();
    let mut values = Vec::new();
    let mut checks = String::new();
    for (field, cast) in FIELDS {
        let Some(expression) = fields.get(field) else { continue };
        let value = format!("({expression})::{cast}");
        columns.push(field);
        let misread = match (field, cast) {
            ("body", _) => Some(("bytea", "give it as --column body_bytes=…")),
            (_, "timestamptz") => Some(("timestamp", "say its zone by AT TIME ZONE")),
            _ => None,
        };
        if let Some((type_name, way_out)) = misread {
            checks += &format!(
                "    IF pg_typeof((SELECT coalesce(({expression}), NULL) FROM {table} LIMIT 0)) = '{type_name}'::regtype THEN
        RAISE '{field} is {type_name}; {way_out}';
    END IF;
"
            );
        }
        values.push(match field {
            // The event of a deletion often has no payload.
            "body" if !fields.contains_key("body_bytes") => format!("coalesce({value}, '')"),
            "body_bytes" if !fields.contains_key("body") => format!("coalesce({value}, '')"),
            // A row without a queue is to end in the dead table, and not to fail its transaction.
            "queue" => format!("coalesce({value}, '')"),
            "created_at" => format!("coalesce({value}, clock_timestamp())"),
            _ => value,
        });
    }
    let copy = format!(
        "INSERT INTO doggedly.outbox ({})\n    SELECT {}",
        columns.join(", "),
        values.join(", ")
    );

    Ok(format!(
        "-- Creates the standard outbox if it is missing. The trigger is at the end.
DO $install$ BEGIN IF to_regclass('doggedly.outbox') IS NULL THEN

{OUTBOX_SQL}
END IF; END $install$;

-- All or nothing: a wrong mapping fails here, and not in the application's next INSERT.
DO $trigger$
#variable_conflict use_column
BEGIN
    {copy}
    FROM {table} WHERE false;
{checks}
    -- The function runs with its owner's rights, so the application needs no new grant. With pg_temp last
    -- on its path, no caller can have it use a type or a table of the caller's own.
    PERFORM set_config('search_path', concat_ws(', ', nullif(current_setting('search_path'), ''), 'pg_temp'), true);
    CREATE OR REPLACE FUNCTION {function}() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $copy$
    #variable_conflict use_column
    BEGIN
    {copy}
    FROM (SELECT NEW.*) AS {alias};
    RETURN NULL;
    END
    $copy$;
    REVOKE ALL ON FUNCTION {function}() FROM PUBLIC;

    DROP TRIGGER IF EXISTS doggedly_copy ON {table};
    CREATE TRIGGER doggedly_copy AFTER INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION {function}();
END $trigger$;
"
    ))
}
