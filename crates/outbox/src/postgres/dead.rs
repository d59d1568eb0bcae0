//! `doggedly.outbox_dead`, the table for rows that can never become messages.
//!
//! An entry's `row` has the row's columns, and beside them these keys:
//!
//! | Key | Holds |
//! |---|---|
//! | `doggedly_order_key` | The row's queue and order key, whose later rows wait for it |
//! | `doggedly_kept_by` | The columns of the id, if the table keeps its rows |
//! | `doggedly_text` | The whole row as text, in place of columns that `jsonb` can't hold |
//! | `doggedly_earlier` | An earlier entry with the same `original_id` |

use std::collections::HashSet;

use serde_json::{Map, Value};
use tokio_postgres::types::Type;

use super::{Session, id};
use crate::error::{Result, may_be_of_one_row};
use crate::sweep::{DeadRow, OrderKey};

impl Session {
    /// The table, as the column `source` names it.
    pub(crate) fn source(&self) -> &str {
        &self.table.name
    }

    pub(crate) async fn find_dead_keys(&self, keys: &[OrderKey]) -> Result<HashSet<OrderKey>> {
        let keys: Vec<&str> = keys.iter().map(|key| &*key.0).collect();
        let find = "SELECT \"row\" ->> 'doggedly_order_key' FROM doggedly.outbox_dead
            WHERE source = $1 AND \"row\" ->> 'doggedly_order_key' = ANY($2)";
        let parameters = [(&self.table.name as _, Type::TEXT), (&keys as _, Type::TEXT_ARRAY)];
        let rows = self.connection.query_typed(find, &parameters).await?;
        Ok(rows.iter().map(|row| OrderKey(row.get::<_, &str>(0).into())).collect())
    }

    /// Copies rows to the dead table.
    pub(super) async fn bury(&self, rows: &[DeadRow]) -> Result<(), tokio_postgres::Error> {
        if rows.is_empty() {
            return Ok(());
        }
        let name = &self.table.name;
        let mut parts = vec![rows];
        while let Some(part) = parts.pop() {
            self.connection.batch_execute("SAVEPOINT burying").await?;
            match self.insert_dead(part, &format!("to_jsonb({name}.*)")).await {
                Ok(()) => {}
                // A json column can hold what jsonb can't, such as \u0000.
                Err(error) if may_be_of_one_row(&error) => {
                    self.connection.batch_execute("ROLLBACK TO burying").await?;
                    if part.len() == 1 {
                        let as_text =
                            format!("jsonb_build_object('doggedly_text', ROW({name}.*)::text)");
                        self.insert_dead(part, &as_text).await?;
                    } else {
                        let (first, second) = part.split_at(part.len() / 2);
                        parts.extend([second, first]);
                    }
                }
                Err(error) => return Err(error),
            }
            self.connection.batch_execute("RELEASE burying").await?;
        }
        Ok(())
    }

    /// Where ids were restarted and one is there already, the new entry takes in the old, so that neither is lost.
    async fn insert_dead(
        &self,
        rows: &[DeadRow],
        select_row: &str,
    ) -> Result<(), tokio_postgres::Error> {
        let table = &self.table;
        let original_id = if table.id.is_integer {
            "doggedly_text::bigint"
        } else {
            "(SELECT coalesce(max(original_id), 0) FROM doggedly.outbox_dead WHERE source = $1) + doggedly_place"
        };
        let insert = format!(
            "INSERT INTO doggedly.outbox_dead AS earlier (source, original_id, \"row\", error)
             SELECT $1, {original_id}, doggedly_row || doggedly_notes::jsonb, doggedly_error
             FROM unnest($2, $3, $4) WITH ORDINALITY AS dying (doggedly_text, doggedly_notes, doggedly_error, doggedly_place),
                 LATERAL (SELECT {select_row} AS doggedly_row FROM {} WHERE {} AND {} LIMIT 1) AS found
             ON CONFLICT (source, original_id) DO UPDATE SET error = excluded.error, dead_at = excluded.dead_at,
                 \"row\" = excluded.\"row\" || jsonb_build_object('doggedly_earlier', to_jsonb(earlier))",
            table.name,
            table.id.matches_text(),
            table.is_still_pending()
        );
        let ids = id::texts(rows.iter().map(|row| &row.id));
        let notes: Vec<String> = rows.iter().map(|row| self.notes(row).to_string()).collect();
        let errors: Vec<&str> = rows.iter().map(|row| row.error.as_str()).collect();
        let parameters = [
            (&table.name as _, Type::TEXT),
            (&ids as _, Type::TEXT_ARRAY),
            (&notes as _, Type::TEXT_ARRAY),
            (&errors as _, Type::TEXT_ARRAY),
        ];
        self.connection.query_typed(&insert, &parameters).await.map(drop)
    }

    fn notes(&self, row: &DeadRow) -> Value {
        let mut notes = Map::new();
        if let Some(key) = &row.order_key {
            notes.insert("doggedly_order_key".into(), (*key.0).into());
        }
        if self.table.set.is_some() {
            notes.insert("doggedly_kept_by".into(), self.table.id.columns().into());
        }
        notes.into()
    }
}
