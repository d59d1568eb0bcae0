//! Locks and reads rows by their ids, so that a row on which an expression fails harms no other.

use std::collections::HashSet;
use std::pin::pin;

use doggedly_store::database::describe;
use futures_util::TryStreamExt;

use super::Session;
use super::encoding::is_of_conversion;
use super::message::{self, Accept};
use super::table::{Table, fingerprint};
use crate::error::{Result, may_be_of_one_row};
use crate::settings::FIELDS;
use crate::sweep::{Row, RowId};

/// A pass reads no further rows once it has this much.
const PASS_BYTES: usize = 16 << 20;

#[derive(Debug, Default)]
pub(crate) struct Read {
    pub(crate) rows: Vec<Row>,
    /// The ids that were left for another pass.
    pub(crate) unread: Vec<RowId>,
    bytes: usize,
    largest: usize,
}

/// How one statement is kept from sending more than [`PASS_BYTES`].
#[derive(Clone, Copy, Debug)]
pub(super) enum Budget {
    /// Each row has an equal share, and a larger one is left unread. This costs the database a third less.
    Shares,
    /// Rows are read until their sum is past the limit.
    Sum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Locking {
    /// Rows are locked, and those that another transaction has locked are left out.
    SkipLocked,
    None,
}

/// What a statement reads of each row.
#[derive(Clone, Copy)]
struct Wanted<'a> {
    /// The other fields are read as null.
    fields: &'a [&'a str],
    has_fingerprint: bool,
}

impl Session {
    /// Rows that another transaction has locked are read too, since later rows of their order keys must wait.
    pub(crate) async fn lock_and_read(
        &mut self,
        ids: &[RowId],
        accept: Accept<'_>,
    ) -> Result<Read> {
        let mut read = Read::default();
        if !self.has_large_rows {
            read = self.read(ids, Locking::SkipLocked, Budget::Shares, accept).await?;
        }
        if self.has_large_rows || !read.unread.is_empty() {
            read = self.read(ids, Locking::SkipLocked, Budget::Sum, accept).await?;
            self.has_large_rows = read.largest > PASS_BYTES / ids.len();
        }
        if read.rows.iter().map(|row| &row.id).eq(ids) {
            return Ok(read);
        }
        let found: HashSet<&RowId> =
            read.rows.iter().map(|row| &row.id).chain(&read.unread).collect();
        let missing: Vec<RowId> = ids.iter().filter(|id| !found.contains(id)).cloned().collect();
        let locked = self.read(&missing, Locking::None, Budget::Sum, accept).await?;
        read.rows.extend(locked.rows);
        read.unread.extend(locked.unread);
        Ok(read)
    }

    /// Reads rows in order, as far as a pass takes. Where an expression fails, the ids are halved until its row
    /// stands alone.
    pub(super) async fn read(
        &self,
        ids: &[RowId],
        locking: Locking,
        budget: Budget,
        accept: Accept<'_>,
    ) -> Result<Read> {
        let all_fields = FIELDS.map(|(name, _)| name);
        let everything = Wanted { fields: &all_fields, has_fingerprint: true };
        let mut read = Read::default();
        let mut parts = vec![ids];
        while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
            if read.bytes > PASS_BYTES {
                read.unread.extend_from_slice(part);
                continue;
            }
            let selecting = self.select(part, everything, locking, budget, accept);
            match self.attempt(selecting, Result::is_ok).await? {
                Ok(mut found) => {
                    read.rows.append(&mut found.rows);
                    read.unread.append(&mut found.unread);
                    read.bytes += found.bytes;
                    read.largest = read.largest.max(found.largest);
                }
                Err(error) if !may_be_of_one_row(&error) => return Err(error.into()),
                Err(error) if part.len() == 1 => {
                    let cause = if is_of_conversion(&error) {
                        format!("a column's text is not valid as UTF-8: {}", describe(&error))
                    } else {
                        format!("a column's expression failed: {}", describe(&error))
                    };
                    for row in self.read_address(part, locking, accept).await? {
                        read.rows.push(Row { message: Err(cause.clone()), ..row });
                    }
                }
                Err(_) => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                }
            }
        }
        Ok(read)
    }

    /// Reads as much of a row's queue and order key as can be read.
    async fn read_address(
        &self,
        id: &[RowId],
        locking: Locking,
        accept: Accept<'_>,
    ) -> Result<Vec<Row>> {
        // A row whose fingerprint can't be read is in no position, but must still hold up its order key.
        let tries = [
            Wanted { fields: &["queue", "order_key"], has_fingerprint: true },
            Wanted { fields: &["queue"], has_fingerprint: true },
            Wanted { fields: &["queue", "order_key"], has_fingerprint: false },
        ];
        for wanted in tries {
            let selecting = self.select(id, wanted, locking, Budget::Sum, accept);
            match self.attempt(selecting, Result::is_ok).await? {
                Ok(found) => return Ok(found.rows),
                Err(error) if may_be_of_one_row(&error) => {}
                Err(error) => return Err(error.into()),
            }
        }
        // A row without a queue is in no position, so it needs no fingerprint.
        let id_only = Wanted { fields: &[], has_fingerprint: false };
        Ok(self.select(id, id_only, locking, Budget::Sum, accept).await?.rows)
    }

    /// Turns each row into a message as it arrives, while the database works on the next.
    async fn select(
        &self,
        ids: &[RowId],
        wanted: Wanted<'_>,
        locking: Locking,
        budget: Budget,
        accept: Accept<'_>,
    ) -> Result<Read, tokio_postgres::Error> {
        let table = &self.table;
        let Table { name, id, max_body, stand_ins, .. } = table;
        let fields = FIELDS.map(|(field, cast)| match table.fields.get(field) {
            Some(expression) if wanted.fields.contains(&field) => {
                format!("{expression} AS doggedly_{field}")
            }
            _ => format!("NULL::{cast} AS doggedly_{field}"),
        });
        let sources: &[_] = if wanted.has_fingerprint { &table.sources } else { &[] };
        let fingerprint = fingerprint(sources);
        let lookup = id.lookup(ids);
        let sent = format!("least(bytes, {max_body})");
        let is_later = match budget {
            Budget::Shares => format!("{sent} > {}", PASS_BYTES / ids.len()),
            Budget::Sum => {
                format!("sum({sent}) OVER (ROWS UNBOUNDED PRECEDING) - {sent} > {PASS_BYTES}")
            }
        };
        let statement = format!(
            "SELECT {columns} FROM (
                 SELECT *, {is_later} AS is_later
                 FROM (
                     SELECT mapped.*, coalesce(octet_length(doggedly_body), octet_length(doggedly_body_bytes), 0) AS bytes
                     FROM {stand_ins} {from}, LATERAL (
                         SELECT {select_id} AS doggedly_id, {fingerprint} AS doggedly_fingerprint, {fields}
                         FROM {name} WHERE {matches} AND {pending} {order} OFFSET 0 {lock}
                     ) AS mapped
                 ) AS measured
             ) AS summed",
            columns = message::columns(table),
            from = lookup.from,
            select_id = id.select(),
            fields = fields.join(", "),
            matches = lookup.matches,
            pending = table.is_still_pending(),
            order = if id.is_integer { format!("ORDER BY {}", id.list()) } else { String::new() },
            lock = if locking == Locking::SkipLocked { "FOR UPDATE SKIP LOCKED" } else { "" },
        );
        let found = self.connection.query_typed_raw(&statement, lookup.parameters.borrowed());
        let mut found = pin!(found.await?);
        let mut read = Read { rows: Vec::with_capacity(ids.len()), ..Read::default() };
        while let Some(row) = found.try_next().await? {
            let selected = message::Selected::new(&row);
            if selected.is_later() {
                read.unread.push(selected.id(table));
            } else {
                let bytes = selected.bytes().min(*max_body);
                read.bytes += bytes;
                read.largest = read.largest.max(bytes);
                read.rows.push(selected.to_row(table, locking == Locking::SkipLocked, accept));
            }
        }
        Ok(read)
    }
}
