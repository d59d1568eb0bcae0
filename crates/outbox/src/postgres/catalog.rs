//! What the database's catalog says of a table.

use doggedly_store::database::Connection;
use tokio_postgres::types::Type;

use super::explain;
use crate::error::{Error, Result};
use crate::sql_text::{self, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Table,
    Partitioned,
    /// A view or a foreign table, whose rows have no `xmin` and no `ctid` here.
    View,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) type_name: String,
    pub(super) is_nullable: bool,
    pub(super) default: Option<String>,
    /// Whether it is a table's column, or a view's that only passes one on.
    pub(super) is_stored: bool,
    /// Whether it is a `timestamp` without a zone, or a domain over that.
    pub(super) is_zoneless: bool,
    /// The function that gives its value in binary, which no setting of a session changes. Only the built-in
    /// scalar types have one here, since the binary form of others holds numbers that a restore changes.
    send: Option<String>,
}

impl Column {
    /// SQL for its value as bytes.
    pub(super) fn bytes(&self) -> String {
        match &self.send {
            Some(send) => format!("{send}({})", quoted(&self.name)),
            None => format!("textsend({}::text)", quoted(&self.name)),
        }
    }
}

#[derive(Debug)]
pub(super) struct Relation {
    pub(super) oid: u32,
    /// With its schema, and quoted where it must be.
    pub(super) name: String,
    /// As the catalog has it.
    bare_name: String,
    pub(super) kind: Kind,
    /// Whether it is a table with no trigger, foreign key, rule, row-level security or child table.
    pub(super) is_bare: bool,
    pub(super) columns: Vec<Column>,
}

#[derive(Debug)]
pub(super) struct Sequence {
    pub(super) oid: u32,
    pub(super) name: String,
    pub(super) cache: i64,
    pub(super) increment: i64,
}

impl Relation {
    pub(super) async fn find(connection: &Connection, name: &str) -> Result<Self> {
        let relation = "SELECT oid, format('%s.%I', relnamespace::regnamespace, relname), relname::text, relkind::text,
                NOT (relhastriggers OR relhasrules OR relrowsecurity OR relhassubclass)
            FROM pg_class WHERE oid = $1::regclass";
        let relation = connection.query_typed_one(relation, &[(&name, Type::TEXT)]).await?;
        let oid: u32 = relation.get(0);
        let kind = match relation.get(3) {
            "r" => Kind::Table,
            "p" => Kind::Partitioned,
            "v" | "f" => Kind::View,
            _ => return Err(Error::Wrong(format!("{name} is neither a table nor a view"))),
        };
        let columns = "SELECT attname::text, typname::text, NOT attnotnull, pg_get_expr(adbin, adrelid),
                CASE WHEN typtype = 'b' AND typcategory <> 'A' AND typsend <> 0 AND typnamespace = 'pg_catalog'::regnamespace
                    THEN typsend::text END,
                pg_column_is_updatable(attrelid, attnum, false), 'timestamp'::regtype IN (atttypid, typbasetype)
            FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
                LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
            WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
        let columns = connection.query_typed(columns, &[(&oid, Type::OID)]).await?;
        let columns = columns.iter().map(|row| Column {
            name: row.get(0),
            type_name: row.get(1),
            is_nullable: row.get(2),
            default: row.get(3),
            send: row.get(4),
            is_stored: row.get(5),
            is_zoneless: row.get(6),
        });
        Ok(Self {
            oid,
            name: relation.get(1),
            bare_name: relation.get(2),
            kind,
            is_bare: kind == Kind::Table && relation.get(4),
            columns: columns.collect(),
        })
    }

    /// The column, if the expression is no more than the name of one.
    pub(super) fn column_named_by(&self, expression: &str) -> Option<&Column> {
        let name = sql_text::name_parts(expression)?.pop()?;
        self.columns.iter().find(|column| column.name == name)
    }

    /// The columns that an expression may read.
    pub(super) fn columns_in(&self, expression: &str) -> Vec<&Column> {
        let words = sql_text::words(expression);
        let is_named =
            |name: &str| words.iter().any(|word| word.name == name && !word.is_qualifier);
        // The table's name may stand for the whole row.
        let reads_all = is_named(&self.bare_name);
        self.columns.iter().filter(|column| reads_all || is_named(&column.name)).collect()
    }

    /// The sequences that fill these columns. For a view, those that fill the columns behind them.
    pub(super) async fn sequences(
        &self,
        connection: &Connection,
        columns: &[&Column],
    ) -> Result<Vec<Sequence>> {
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        // The catalog says only which columns a whole view reads. Its plan says which are behind these.
        let list: Vec<String> = names.iter().map(|name| quoted(name)).collect();
        let select = format!("SELECT {} FROM {}", list.join(", "), self.name);
        let plan = explain::verbose_plan(connection, &select).await?;
        let outputs = plan.lines().filter_map(|line| line.trim_start().strip_prefix("Output:"));
        let behind: Vec<String> = outputs.flat_map(sql_text::words).map(|word| word.name).collect();

        let sequences = "WITH RECURSIVE reached (relation, number) AS (
                SELECT attrelid, attnum::integer FROM pg_attribute WHERE attrelid = $1 AND attname = ANY($2)
                UNION
                SELECT refobjid, refobjsubid FROM reached
                    JOIN pg_rewrite ON ev_class = relation AND ev_type = '1'
                    JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
                WHERE refclassid = 'pg_class'::regclass AND refobjsubid > 0
            ),
            source AS (
                SELECT reached.* FROM reached JOIN pg_attribute ON (attrelid, attnum) = (relation, number) WHERE attname = ANY($3)
            )
            SELECT seqrelid, seqrelid::regclass::text, seqcache, seqincrement FROM pg_sequence WHERE seqrelid IN (
                SELECT objid FROM source JOIN pg_depend ON (refobjid, refobjsubid) = (relation, number)
                WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i'
                UNION
                SELECT refobjid FROM source
                    JOIN pg_attrdef ON (adrelid, adnum) = (relation, number)
                    JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = pg_attrdef.oid
                WHERE refclassid = 'pg_class'::regclass
            )";
        let rows = connection
            .query_typed(
                sequences,
                &[(&self.oid, Type::OID), (&names, Type::TEXT_ARRAY), (&behind, Type::TEXT_ARRAY)],
            )
            .await?;
        let sequence = |row: &tokio_postgres::Row| Sequence {
            oid: row.get(0),
            name: row.get(1),
            cache: row.get(2),
            increment: row.get(3),
        };
        Ok(rows.iter().map(sequence).collect())
    }

    /// The definitions of a view, and of all views behind it.
    pub(super) async fn view_definitions(&self, connection: &Connection) -> Result<String> {
        let definitions = "WITH RECURSIVE reached (relation) AS (
                SELECT $1
                UNION
                SELECT refobjid FROM reached
                    JOIN pg_rewrite ON ev_class = relation AND ev_type = '1'
                    JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
                WHERE refclassid = 'pg_class'::regclass
            )
            SELECT coalesce(string_agg(pg_get_viewdef(relation), ' '), '') FROM reached";
        Ok(connection.query_typed_one(definitions, &[(&self.oid, Type::OID)]).await?.get(0))
    }

    /// The columns of each unique index that covers the whole table and has no expression.
    pub(super) async fn unique_keys(&self, connection: &Connection) -> Result<Vec<Vec<String>>> {
        let keys = "SELECT ARRAY(
                SELECT attname::text FROM unnest(indkey) WITH ORDINALITY AS key (number, place)
                    JOIN pg_attribute ON attrelid = indrelid AND attnum = number
                WHERE place <= indnkeyatts ORDER BY place)
            FROM pg_index WHERE indrelid = $1 AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
            ORDER BY indisprimary DESC";
        let rows = connection.query_typed(keys, &[(&self.oid, Type::OID)]).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }
}
