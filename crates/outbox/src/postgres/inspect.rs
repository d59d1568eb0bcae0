//! Finds out what became of the transaction and the rows that a position names.

use std::collections::HashMap;

use doggedly_core::{KeyHash, Message};
use tokio_postgres::types::Type;

use super::catalog::{Column, Kind};
use super::identity::RUN;
use super::message::Accept;
use super::read::{Budget, Locking};
use super::table::{Table, fingerprint};
use super::{Session, id};
use crate::error::Result;
use crate::settings::STANDARD_TABLE;
use crate::sweep::{Fingerprint, FingerprintSource, Inspection, Position, RowId, RowWithSameId};

impl Session {
    pub(crate) async fn inspect(
        &self,
        position: &Position,
        accept: Accept<'_>,
    ) -> Result<Inspection> {
        // Asking about a transaction that has yet to begin is an error.
        let fate = format!(
            "SELECT CASE WHEN $1 BETWEEN 3 AND pg_current_xact_id()::text::bigint THEN pg_xact_status($1::text::xid8) END, {RUN}"
        );
        let fate =
            self.connection.query_typed_one(&fate, &[(&position.transaction, Type::INT8)]).await?;
        let mut rows = Vec::new();
        if self.identity.origin.has_ids_of(&position.origin) {
            rows = self.find_rows_with_same_ids(position).await?;
        }
        if position.origin.fingerprint_source == FingerprintSource::Body {
            self.add_fingerprints_of_bodies(&mut rows, accept).await?;
        }
        Ok(Inspection {
            has_committed: fate.get::<_, Option<&str>>(0) == Some("committed"),
            run: fate.get(1),
            rows,
        })
    }

    async fn find_rows_with_same_ids(&self, position: &Position) -> Result<Vec<RowWithSameId>> {
        let table = &self.table;
        let Table { name, id, .. } = table;
        let is_newer = if table.kind != Kind::View && table.rows_may_recur() {
            format!("age(xmin) < age('{}'::xid)", position.transaction.rem_euclid(1 << 32))
        } else {
            "false".into()
        };
        let statement = format!(
            "SELECT doggedly_place - 1, found.* FROM unnest($1) WITH ORDINALITY AS doggedly_wanted (doggedly_text, doggedly_place),
                 LATERAL (SELECT {}, {}, {}, {is_newer} FROM {name} WHERE {} AND {} OFFSET 0) AS found",
            id.select(),
            fingerprint(&table.sources),
            self.columns_of(&position.origin.fingerprint_source).map_or("NULL::bigint".into(), fingerprint),
            id.matches_text(),
            table.is_still_pending()
        );
        let ids = id::texts(position.rows().map(|(id, _)| id));
        let rows = self.connection.query_typed(&statement, &[(&ids, Type::TEXT_ARRAY)]).await?;
        let read_row = |row: &tokio_postgres::Row| RowWithSameId {
            place: row.get::<_, i64>(0) as usize,
            id: id.get(row, 1),
            fingerprint: row.get(2),
            fingerprint_as_then: row.get(3),
            is_newer: row.get(4),
        };
        Ok(rows.iter().map(read_row).collect())
    }

    /// The columns that fingerprints were made from, if the table still has each with its type.
    fn columns_of(&self, source: &FingerprintSource) -> Option<Vec<&Column>> {
        let FingerprintSource::Columns(columns) = source else { return None };
        let find = |(name, type_name): &(String, String)| {
            self.table
                .columns
                .iter()
                .find(|column| column.name == *name && column.type_name == *type_name)
        };
        columns.iter().map(find).collect()
    }

    /// For a position of version 1.
    async fn add_fingerprints_of_bodies(
        &self,
        rows: &mut [RowWithSameId],
        accept: Accept<'_>,
    ) -> Result<()> {
        let mut fingerprints: HashMap<RowId, Fingerprint> = HashMap::new();
        let mut ids: Vec<RowId> = rows.iter().map(|row| row.id.clone()).collect();
        while !ids.is_empty() {
            let read = self.read(&ids, Locking::None, Budget::Sum, accept).await?;
            for row in read.rows {
                if let Ok(message) = &row.message {
                    fingerprints.insert(row.id, self.fingerprint_of_body(message));
                }
            }
            ids = read.unread;
        }
        for row in rows {
            row.fingerprint_as_then = fingerprints.get(&row.id).copied();
        }
        Ok(())
    }

    fn fingerprint_of_body(&self, message: &Message) -> Fingerprint {
        let is_standard = self.table.name == STANDARD_TABLE;
        let time = if is_standard { message.metadata.created_at.as_microsecond() } else { 0 };
        KeyHash::of_parts(&[&time.to_le_bytes(), &message.content.body]).prefix().cast_signed()
    }
}
