//! Checks a mapping against its table, and refuses one that can't be made safe.
//!
//! Each expression is tried by itself, so that an error can name its setting.

use std::collections::BTreeMap;

use doggedly_store::database::Connection;
use tokio_postgres::types::Type;

use super::catalog::{Column, Kind, Relation, Sequence};
use super::encoding::Encoding;
use super::explain;
use super::id::{Id, IdPart};
use super::table::Table;
use crate::Outbox;
use crate::error::{Error, Result};
use crate::settings::{FIELDS, JOB_FIELDS, STANDARD_TABLE};
use crate::sql_text::{self, quoted};

/// The keywords and functions that give the present time, and that the catalog doesn't call volatile.
const CLOCKS: [&str; 8] = [
    "now",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "statement_timestamp",
    "transaction_timestamp",
];

struct Checker<'a> {
    connection: &'a Connection,
    outbox: &'a Outbox,
    relation: &'a Relation,
}

fn refusal<T>(setting: &str, cause: impl std::fmt::Display) -> Result<T> {
    Err(Error::Wrong(format!("{setting}: {cause}")))
}

pub(super) async fn check(
    connection: &Connection,
    outbox: &Outbox,
    max_body: usize,
) -> Result<Table> {
    let relation =
        Relation::find(connection, &outbox.table).await.map_err(|error| error.about("table"))?;
    let checker = Checker { connection, outbox, relation: &relation };
    let id = checker.id().await?;
    let mut fields = checker.fields().await?;
    let stand_ins = checker.add_job_fields(&mut fields);
    checker.pending_and_set(&id).await?;
    let order = checker.order(&id).await?;
    let sequences = checker.sequences().await?;
    let id_has_unique_index = checker.uniqueness(&id).await?;
    checker.is_steady("columns.id", &outbox.id).await?;
    checker.is_steady("columns.queue", &outbox.fields["queue"]).await?;

    // A row that turns up behind the cursor is found a little later. Only an order key would mind that.
    let is_drawn_in_order =
        !sequences.is_empty() && relation.kind != Kind::View && id.columns().is_some();
    let ids_count_up = id.is_integer
        && outbox.order_by.is_none()
        && outbox.pending.is_none()
        && (is_drawn_in_order || !outbox.fields.contains_key("order_key"));
    Ok(Table {
        sources: checker.sources().await?,
        oid: relation.oid,
        name: relation.name,
        kind: relation.kind,
        encoding: Encoding::of(connection).await?,
        columns: relation.columns,
        id,
        id_has_unique_index,
        deletes_are_sure: relation.is_bare
            && id_has_unique_index
            && outbox.set.is_none()
            && outbox.pending.is_none(),
        fields,
        stand_ins,
        allows_null_body: outbox.is_mapped,
        max_body,
        order,
        sequences: sequences.iter().map(|sequence| sequence.oid).collect(),
        ids_count_up,
        pending: outbox.pending.clone(),
        set: outbox.set.clone(),
    })
}

impl Checker<'_> {
    /// Refuses a setting if the database can't plan a statement that uses it.
    async fn check_statement(&self, setting: &str, statement: &str) -> Result<()> {
        match explain::plan(self.connection, statement).await {
            Ok(_) => Ok(()),
            Err(error) => Err(Error::from(error).about(setting)),
        }
    }

    /// The type of an expression, which must be one that can be cast to `cast`.
    async fn type_of(&self, setting: &str, expression: &str, cast: &str) -> Result<String> {
        let probe = format!(
            "SELECT format_type(pg_typeof((SELECT ({expression}) FROM {} WHERE ({expression})::{cast} IS NULL LIMIT 0)), -1)",
            self.relation.name
        );
        let found = self.connection.query_typed_one(&probe, &[]).await;
        Ok(found.map_err(|error| Error::from(error).about(setting))?.get(0))
    }

    async fn id(&self) -> Result<Id> {
        let mut parts = Vec::new();
        for expression in sql_text::items(&self.outbox.id) {
            parts.push(IdPart {
                expression: expression.into(),
                type_name: self.type_of("columns.id", expression, "text").await?,
                column: self.relation.column_named_by(expression).map(|column| column.name.clone()),
            });
        }
        let id = Id::new(parts);
        if !id.is_integer && self.outbox.order_by.is_none() {
            let types: Vec<&str> = id.parts.iter().map(|part| part.type_name.as_str()).collect();
            return refusal(
                "columns.id",
                format!(
                    "is {}, and only one integer gives rows an order; say in which order they are sent, \
                     such as order_by = \"created_at\"",
                    types.join(" and ")
                ),
            );
        }
        let lookup = format!(
            "SELECT FROM {}, CAST(NULL AS text) AS doggedly_text WHERE {} ORDER BY {}",
            self.relation.name,
            id.matches_text(),
            id.list()
        );
        self.check_statement("columns.id", &lookup).await?;
        Ok(id)
    }

    async fn fields(&self) -> Result<BTreeMap<&'static str, String>> {
        let mut fields = BTreeMap::new();
        for (field, cast) in FIELDS {
            let Some(expression) = self.outbox.fields.get(field) else { continue };
            let setting = format!("columns.{field}");
            // Beside a NULL, a domain gives way to the type that it is made of.
            let bare = format!("coalesce(({expression}), NULL)");
            match (self.type_of(&setting, &bare, cast).await?.as_str(), cast) {
                ("bytea", _) if field == "body" => {
                    return refusal(&setting, "is bytea; map it as body_bytes");
                }
                ("timestamp without time zone", "timestamptz") => {
                    self.zone_is_utc(field, expression).await?;
                }
                (_, "timestamptz") => self.check_zone_inside(field, expression).await?,
                _ => {}
            }
            fields.insert(field, format!("({expression})::{cast}"));
        }
        Ok(fields)
    }

    /// Has the standard outbox's job columns read, and returns [`Table::stand_ins`]. If it has only some of them,
    /// those are its user's own, and none is read.
    fn add_job_fields(&self, fields: &mut BTreeMap<&'static str, String>) -> String {
        let columns = &self.relation.columns;
        let present =
            columns.iter().filter(|column| JOB_FIELDS.contains(&column.name.as_str())).count();
        let has_own = present != 0 && present != JOB_FIELDS.len();
        if self.relation.name != STANDARD_TABLE || self.outbox.is_mapped || has_own {
            return String::new();
        }
        let mut nulls = Vec::new();
        for (field, cast) in FIELDS.into_iter().filter(|(field, _)| JOB_FIELDS.contains(field)) {
            fields.insert(field, format!("{field}::{cast}"));
            nulls.push(format!("NULL::{cast} AS {field}"));
        }
        if present == 0 {
            format!("(SELECT {}) AS doggedly_stand_ins,", nulls.join(", "))
        } else {
            String::new()
        }
    }

    /// The database's zone, unless that is at UTC all year.
    async fn zone_unless_utc(&self) -> Result<Option<String>> {
        let zone = "SELECT current_setting('TimeZone'), bool_and(extract(timezone FROM now() + months * interval '1 month') = 0)
            FROM generate_series(0, 11) AS months";
        let zone = self.connection.query_typed_one(zone, &[]).await?;
        let is_utc: bool = zone.get(1);
        Ok((!is_utc).then(|| zone.get(0)))
    }

    /// In `coalesce(run_at, now())`, a column without a zone is given the database's in silence.
    async fn check_zone_inside(&self, field: &str, expression: &str) -> Result<()> {
        let words = sql_text::words(expression);
        let has = |name: &str| words.iter().any(|word| word.name == name);
        let names_a_zone = has("zone") || has("timezone") || has("epoch");
        let mut columns = self.relation.columns.iter();
        if let Some(column) = columns.find(|column| column.is_zoneless && has(&column.name))
            && !names_a_zone
            && let Some(zone) = self.zone_unless_utc().await?
        {
            let cause = format!(
                "reads {}, a timestamp without a zone, and the database's zone is {zone}; write AT TIME ZONE 'UTC' after \
                 that column if it holds UTC, and AT TIME ZONE '{zone}' if it holds local time",
                column.name
            );
            return refusal(&format!("columns.{field}"), cause);
        }
        Ok(())
    }

    /// A time without a zone is taken to be in the database's. Most programs mean UTC by it, and some don't.
    async fn zone_is_utc(&self, field: &str, expression: &str) -> Result<()> {
        let Some(zone) = self.zone_unless_utc().await? else { return Ok(()) };
        let operand = match self.relation.column_named_by(expression) {
            Some(_) => expression.to_string(),
            None => format!("({expression})"),
        };
        let mapping = |zone| format!("{field} = {:?}", format!("{operand} AT TIME ZONE '{zone}'"));
        refusal(
            &format!("columns.{field}"),
            format!(
                "is a timestamp without a zone, and the database's zone is {zone}; if it holds UTC, write {}, \
                 and if it holds local time, write {}",
                mapping("UTC"),
                mapping(&zone)
            ),
        )
    }

    async fn pending_and_set(&self, id: &Id) -> Result<()> {
        let name = &self.relation.name;
        let Some(pending) = &self.outbox.pending else { return Ok(()) };
        self.check_statement("where", &format!("SELECT FROM {name} WHERE ({pending})")).await?;
        let Some(set) = &self.outbox.set else { return Ok(()) };
        self.check_statement("set", &format!("UPDATE {name} SET {set} WHERE false")).await?;

        let assigned: Vec<String> = sql_text::items(set)
            .into_iter()
            .filter_map(|assignment| assignment.split('=').next())
            .flat_map(sql_text::words)
            .map(|word| word.name)
            .collect();
        let is_assigned = |name: &str| assigned.iter().any(|assigned| assigned == name);
        let Some(id_columns) = id.columns() else {
            return refusal(
                "columns.id",
                "is an expression, and with set it must be columns, by which a dead row is found again",
            );
        };
        if let Some(column) = id_columns.into_iter().find(|column| is_assigned(column)) {
            return refusal(
                "set",
                format!("changes {}, which is part of columns.id", quoted(column)),
            );
        }
        // A view, a trigger or a generated column may change other columns, and then only a removal can tell.
        let is_plain =
            "SELECT NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = $1 AND NOT tgisinternal)
            AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attgenerated <> '')";
        let is_plain =
            self.connection.query_typed_one(is_plain, &[(&self.relation.oid, Type::OID)]).await?;
        let has_effect =
            self.relation.columns_in(pending).iter().any(|column| is_assigned(&column.name));
        if !has_effect && self.relation.kind == Kind::Table && is_plain.get(0) {
            return refusal(
                "set",
                format!(
                    "changes no column that where ({pending}) reads, so a row would stay pending"
                ),
            );
        }
        Ok(())
    }

    async fn order(&self, id: &Id) -> Result<String> {
        let Some(order_by) = &self.outbox.order_by else { return Ok(id.list()) };
        let order_by = sql_text::items(order_by).join(", ");
        self.check_statement(
            "order_by",
            &format!("SELECT FROM {} ORDER BY {order_by}", self.relation.name),
        )
        .await?;
        if id.is_integer || self.relation.kind == Kind::View {
            return Ok(format!("{order_by}, {}", id.list()));
        }
        // Such an id is as good as random. Rows that tie go by transaction, statement and place in the table,
        // which is the order of their inserts unless they were changed since.
        Ok(format!("{order_by}, age(xmin) DESC, cmin::text::bigint, ctid"))
    }

    /// The sequences that the order of sending depends on. With an order key, each must count up by itself.
    async fn sequences(&self) -> Result<Vec<Sequence>> {
        let order = self.outbox.order_by.as_ref().unwrap_or(&self.outbox.id);
        let columns = self.relation.columns_in(order);
        let sequences = self.relation.sequences(self.connection, &columns).await?;
        if !self.outbox.fields.contains_key("order_key") {
            return Ok(sequences);
        }
        for Sequence { name, cache, increment, .. } in &sequences {
            if *cache > 1 {
                return refusal(
                    "columns.order_key",
                    format!(
                        "the sequence {name} has CACHE {cache}, so a later row can get a lower number and pass \
                         earlier rows of its key; run ALTER SEQUENCE {name} CACHE 1"
                    ),
                );
            }
            if *increment < 0 && self.outbox.order_by.is_none() {
                return refusal(
                    "columns.order_key",
                    format!(
                        "the sequence {name} counts down; write order_by = {:?}",
                        format!("{order} DESC")
                    ),
                );
            }
        }
        Ok(sequences)
    }

    /// Refuses an id that the table's own keys show not to be unique, and says whether one vouches for it.
    async fn uniqueness(&self, id: &Id) -> Result<bool> {
        let Some(id_columns) = id.columns() else { return Ok(false) };
        let keys = self.relation.unique_keys(self.connection).await?;
        if keys.iter().any(|key| key.iter().all(|column| id_columns.contains(&column.as_str()))) {
            return Ok(true);
        }
        let contains_id = |key: &&Vec<String>| {
            id_columns.iter().all(|column| key.iter().any(|part| part == column))
        };
        let Some(wider) = keys.iter().find(contains_id) else { return Ok(false) };

        // A partitioned table's keys must have the partition's columns too, even after an id that is unique.
        let is_for_partitions =
            self.relation.kind == Kind::Partitioned && wider[0] == id_columns[0];
        let columns: Vec<&Column> = self.relation.columns_in(&id.normalized());
        let is_generated =
            columns.iter().any(|column| column.type_name == "uuid" && column.default.is_some())
                || !self.relation.sequences(self.connection, &columns).await?.is_empty();
        if is_for_partitions || is_generated {
            return Ok(false);
        }
        let wider: Vec<String> = wider.iter().map(|column| quoted(column)).collect();
        refusal(
            "columns.id",
            format!(
                "{} is only part of the key of {}, so two rows can share it; write id = '{}', \
                 and give their order by order_by",
                self.outbox.id,
                self.relation.name,
                wider.join(", ")
            ),
        )
    }

    /// The columns by which a row is recognised after a crash: those that its message is made from. If a view's
    /// computed columns may change from one reading to the next, its stored ones must do.
    async fn sources(&self) -> Result<Vec<Column>> {
        let definitions = self.relation.view_definitions(self.connection).await?;
        if self.unsteady_function(&definitions, true).await?.is_some() {
            let stored = self.relation.columns.iter().filter(|column| column.is_stored);
            return Ok(stored.cloned().collect());
        }
        let expressions: Vec<&str> = self.outbox.fields.values().map(String::as_str).collect();
        Ok(self.relation.columns_in(&expressions.join(", ")).into_iter().cloned().collect())
    }

    /// After a crash, a row is looked for by its id in its queue's position. So neither may change by itself.
    async fn is_steady(&self, setting: &str, expression: &str) -> Result<()> {
        match self.unsteady_function(expression, false).await? {
            Some(function) => refusal(
                setting,
                format!(
                    "uses {function}, so it can differ from one reading of a row to the next, and a crash would \
                     send the row twice; compute it from the row's columns"
                ),
            ),
            None => Ok(()),
        }
    }

    /// A function in `sql` whose result can change by itself. Users' own functions are marked as volatile unless
    /// their authors thought of it, so they count only if `suspects_all` is set.
    async fn unsteady_function(&self, sql: &str, suspects_all: bool) -> Result<Option<String>> {
        let words = sql_text::words(sql);
        let calls: Vec<&str> =
            words.iter().filter(|word| word.is_call).map(|word| word.name.as_str()).collect();
        let volatile = "SELECT min(proname::text) FROM pg_proc
            WHERE proname = ANY($1) AND provolatile = 'v' AND ($2 OR pronamespace = 'pg_catalog'::regnamespace)";
        let parameters = [(&calls as _, Type::TEXT_ARRAY), (&suspects_all as _, Type::BOOL)];
        let volatile = self.connection.query_typed_one(volatile, &parameters).await?;
        let is_column = |name: &str| self.relation.columns.iter().any(|column| column.name == name);
        let clock = words.iter().find(|word| {
            CLOCKS.contains(&word.name.as_str()) && (word.is_call || !is_column(&word.name))
        });
        Ok(clock.map(|word| word.name.clone()).or(volatile.get(0)))
    }
}
