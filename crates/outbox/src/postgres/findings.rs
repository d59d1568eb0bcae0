//! What a sweep assumes of the role, the database and the objects around a table.
//!
//! What would lose rows, or stop all of them, is refused. The rest are findings, which are logged.

use doggedly_store::database::{Connection, begin};
use tokio_postgres::types::Type;

use super::catalog::Kind;
use super::explain;
use super::table::{PLANNER_SETTINGS, Table};
use crate::Outbox;
use crate::error::{Error, Result};

/// How many pending rows are searched for two with one id, before a start.
const ROWS_SEARCHED_FOR_TWINS: usize = 100_000;

/// Something that should be mended, with the way to.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub(crate) text: String,
    /// Whether no row is sent until it is. `doggedly check` then fails.
    pub(crate) stops_rows: bool,
}

impl Finding {
    pub(super) fn advice(text: String) -> Self {
        Self { text, stops_rows: false }
    }
}

/// Refuses a database that is too old, and one that takes no writes at present.
pub(super) async fn check_database(connection: &Connection) -> Result<()> {
    let facts =
        "SELECT current_setting('server_version_num')::integer, current_setting('server_version'),
        current_setting('transaction_read_only')::boolean";
    let facts = connection.query_typed_one(facts, &[]).await?;
    if facts.get::<_, i32>(0) < 130_000 {
        let version: &str = facts.get(1);
        return Err(Error::Wrong(format!(
            "it is PostgreSQL {version}, and an outbox needs 13 or later"
        )));
    }
    if facts.get(2) {
        let cause = "it is a standby or is set to be read-only, so no row can be removed; name the primary in url";
        return Err(Error::Away(cause.into()));
    }
    Ok(())
}

/// Refuses a role that lacks a grant on the tables of the schema `doggedly` that every sweep uses.
pub(super) async fn check_schema_grants(connection: &Connection) -> Result<()> {
    let needs = [
        ("doggedly.outbox_cancels", vec!["SELECT", "UPDATE", "DELETE"]),
        ("doggedly.outbox_dead", vec!["SELECT", "INSERT", "UPDATE"]),
    ];
    for (table, rights) in needs {
        let lacking = "SELECT string_agg(right_to, ', ') FILTER (WHERE NOT CASE right_to
                WHEN 'DELETE' THEN has_table_privilege($1, right_to) ELSE has_any_column_privilege($1, right_to) END),
                quote_ident(current_user), row_security_active($1)
            FROM unnest($2) AS right_to";
        let lacking = connection
            .query_typed_one(lacking, &[(&table, Type::TEXT), (&rights, Type::TEXT_ARRAY)])
            .await?;
        let role: &str = lacking.get(1);
        if let Some(rights) = lacking.get::<_, Option<&str>>(0) {
            return Err(Error::Wrong(format!(
                "the role lacks a grant on {table}; run GRANT {rights} ON {table} TO {role}"
            )));
        }
        if lacking.get(2) && !has_policy(connection, table, "r").await? {
            return Err(Error::Wrong(missing_policy(table, "read", "ALL", role)));
        }
    }
    Ok(())
}

/// Whether a policy lets this role do something to a table. `command` is a letter of `pg_policy.polcmd`.
async fn has_policy(connection: &Connection, table: &str, command: &str) -> Result<bool> {
    let exists = "SELECT EXISTS (
        SELECT FROM pg_policy, unnest(polroles) AS role
        WHERE polrelid = $1::regclass AND polpermissive AND polcmd::text IN ($2, '*')
            AND CASE WHEN role = 0 THEN true ELSE pg_has_role(role, 'USAGE') END)";
    let exists =
        connection.query_typed_one(exists, &[(&table, Type::TEXT), (&command, Type::TEXT)]).await?;
    Ok(exists.get(0))
}

fn missing_policy(table: &str, verb: &str, command: &str, role: &str) -> String {
    format!(
        "this role can't {verb} rows of {table}, for want of a row-level security policy; \
         run CREATE POLICY doggedly_{verb} ON {table} FOR {command} TO {role} USING (true)"
    )
}

/// Refuses a table in which two pending rows share an id. This reads rows, so it is done only before a start.
pub(super) async fn check_ids_are_unique(connection: &Connection, table: &Table) -> Result<()> {
    if table.id_has_unique_index {
        return Ok(());
    }
    let twin = format!(
        "SELECT doggedly_id::text FROM (SELECT {} AS doggedly_id FROM {} WHERE {} LIMIT {ROWS_SEARCHED_FOR_TWINS}) AS pending
         GROUP BY doggedly_id HAVING count(doggedly_id) > 1 LIMIT 1",
        table.id.select(),
        table.name,
        table.is_pending()
    );
    match connection.query_typed_opt(&twin, &[]).await? {
        Some(twin) => Err(Error::Wrong(format!(
            "columns.id: two rows have the id {}, and removing one would remove the other; map a key that is unique",
            twin.get::<_, &str>(0)
        ))),
        None => Ok(()),
    }
}

pub(super) async fn examine(
    connection: &Connection,
    outbox: &Outbox,
    table: &Table,
) -> Result<Vec<Finding>> {
    let examiner = Examiner { connection, outbox, table };
    examiner.grants().await?;
    let mut findings = examiner.policies_and_logging().await?;
    findings.extend(examiner.foreign_keys().await?);
    findings.extend(examiner.indexes().await?);
    findings.extend(examiner.ties());
    Ok(findings)
}

struct Examiner<'a> {
    connection: &'a Connection,
    outbox: &'a Outbox,
    table: &'a Table,
}

impl Examiner<'_> {
    /// Planning the statements also finds a view that can't be locked or changed.
    async fn grants(&self) -> Result<()> {
        let name = &self.table.name;
        let rights = if self.table.set.is_some() {
            "SELECT and UPDATE"
        } else {
            "SELECT, UPDATE and DELETE"
        };
        for statement in [format!("SELECT * FROM {name} FOR UPDATE"), self.table.removal("false")] {
            if let Err(error) = explain::plan(self.connection, &statement).await {
                let verb = self.table.removal_verb();
                let need = format!("it needs {rights} on {name}, to lock and {verb} its rows");
                // A view that can't be changed is reported as a passing state, which it is not.
                return Err(match error.code().map(|code| code.code()) {
                    Some("55000") => Error::Wrong(format!("{need}: {}", Error::from(error))),
                    _ => Error::from(error).about(&need),
                });
            }
        }
        Ok(())
    }

    async fn policies_and_logging(&self) -> Result<Vec<Finding>> {
        let name = &self.table.name;
        let facts = "SELECT row_security_active(oid), quote_ident(current_user), relpersistence = 'u' FROM pg_class WHERE oid = $1";
        let facts = self.connection.query_typed_one(facts, &[(&self.table.oid, Type::OID)]).await?;
        let mut findings = Vec::new();
        if facts.get(2) {
            findings.push(Finding::advice(format!(
                "{name} is unlogged, so a crash of the database empties it; run ALTER TABLE {name} SET LOGGED"
            )));
        }
        if facts.get(0) {
            let mut needs = vec![("r", "read", "SELECT"), ("w", "lock", "UPDATE")];
            if self.table.set.is_none() {
                needs.push(("d", "delete", "DELETE"));
            }
            for (letter, verb, command) in needs {
                if !has_policy(self.connection, name, letter).await? {
                    let text = missing_policy(name, verb, command, facts.get(1));
                    findings.push(Finding { text, stops_rows: true });
                }
            }
        }
        Ok(findings)
    }

    async fn foreign_keys(&self) -> Result<Vec<Finding>> {
        if self.table.set.is_some() {
            return Ok(Vec::new());
        }
        let keys = "SELECT quote_ident(conname), conrelid::regclass::text, confdeltype::text, conrelid = confrelid
            FROM pg_constraint WHERE contype = 'f' AND confrelid = $1 AND conparentid = 0 ORDER BY 1";
        let mut findings = Vec::new();
        for key in self.connection.query_typed(keys, &[(&self.table.oid, Type::OID)]).await? {
            let constraint: &str = key.get(0);
            let other: &str = key.get(1);
            let way_out = "drop the constraint, or keep rows by where and set";
            match key.get(2) {
                "c" if key.get(3) => {
                    return Err(Error::Wrong(format!(
                        "by {constraint}, deleting a row of {other} deletes others that may not have been sent; {way_out}"
                    )));
                }
                "a" | "r" => findings.push(Finding::advice(format!(
                    "{other} refers to its rows by {constraint}, and a row that can't be deleted is not sent; {way_out}"
                ))),
                _ => {}
            }
        }
        Ok(findings)
    }

    /// Asks the planner how it would list the pending rows, and how it would find one by its id.
    async fn indexes(&self) -> Result<Vec<Finding>> {
        let Table { name, id, pending, .. } = self.table;
        let id_list =
            id.parts.iter().map(|part| part.expression.as_str()).collect::<Vec<_>>().join(", ");
        let order = self
            .outbox
            .order_by
            .as_ref()
            .map_or(id_list.clone(), |order| crate::sql_text::items(order).join(", "));
        let listing = format!(
            "SELECT FROM {name} WHERE {} ORDER BY {order} LIMIT 1000",
            self.table.is_pending()
        );
        let lookup = format!(
            "SELECT FROM (SELECT NULL::text OFFSET 0) AS doggedly_wanted (doggedly_text), LATERAL (SELECT FROM {name} WHERE {} OFFSET 0) AS found",
            id.matches_text()
        );
        let opening = format!("{} {PLANNER_SETTINGS}", begin(self.outbox.timeout.duration()));
        self.connection.batch_execute(&opening).await?;
        let listing = explain::plan(self.connection, &listing).await?;
        let lookup = explain::plan(self.connection, &lookup).await?;
        self.connection.batch_execute("ROLLBACK").await?;

        let mut findings = Vec::new();
        let is_sorted = listing.lines().any(|line| line.trim_start().starts_with("->  Sort"));
        let reads_sent_rows = pending.is_some()
            && listing.contains("Filter:")
            && !listing.contains("Index Cond:")
            && !self.uses_partial_index(&listing).await?;
        if listing.contains("Seq Scan") || is_sorted || reads_sent_rows {
            let condition =
                pending.as_ref().map(|pending| format!(" WHERE {pending}")).unwrap_or_default();
            findings.push(self.missing_index(
                "the pending rows in their order",
                &order,
                &condition,
            ));
        }
        let is_same_index = !findings.is_empty() && order == id_list && pending.is_none();
        if !lookup.contains("Index Cond:") && !lookup.contains("One-Time Filter") && !is_same_index
        {
            findings.push(self.missing_index("a row by its id", &id_list, ""));
        }
        Ok(findings)
    }

    async fn uses_partial_index(&self, plan: &str) -> Result<bool> {
        let uses = "SELECT EXISTS (SELECT FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
            WHERE indpred IS NOT NULL AND strpos($1, ' using ' || quote_ident(relname) || ' on ') > 0)";
        Ok(self.connection.query_typed_one(uses, &[(&plan, Type::TEXT)]).await?.get(0))
    }

    fn missing_index(&self, what: &str, columns: &str, condition: &str) -> Finding {
        let name = &self.table.name;
        let way_out = match self.table.kind {
            Kind::Table => {
                format!("run CREATE INDEX CONCURRENTLY ON {name} ({columns}){condition};")
            }
            Kind::Partitioned => format!("run CREATE INDEX ON {name} ({columns}){condition};"),
            Kind::View => format!("give the table behind it an index on ({columns}){condition}"),
        };
        Finding::advice(format!(
            "no index finds {what}, so the sweep slows as {name} grows; {way_out}"
        ))
    }

    /// An order key's rows can be kept in order only as far as `order_by` tells their order.
    fn ties(&self) -> Option<Finding> {
        let order_by = self.outbox.order_by.as_ref()?;
        let [only] = crate::sql_text::name_parts(order_by)?.try_into().ok()?;
        let column = self.table.columns.iter().find(|column| column.name == only)?;
        let default = column.default.as_deref()?.to_ascii_lowercase();
        if !self.outbox.fields.contains_key("order_key") {
            return None;
        }
        let fault = if default.contains("gen_random_uuid") || default.contains("uuid_generate_v4") {
            "is random"
        } else if default.contains("now()") || default.contains("current_timestamp") {
            "is when a row's transaction began, and not when the row was inserted"
        } else {
            return None;
        };
        Some(Finding::advice(format!(
            "order_by: {order_by} {fault}, so it doesn't tell the order of an order key's rows; run \
             ALTER TABLE {} ADD COLUMN position bigint GENERATED ALWAYS AS IDENTITY, and order by that",
            self.table.name
        )))
    }
}
