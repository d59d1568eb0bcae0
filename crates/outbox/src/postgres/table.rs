//! An outbox's table with its mapping, once that is checked, and the pieces of SQL that statements share.

use std::collections::BTreeMap;

use super::catalog::{Column, Kind};
use super::encoding::Encoding;
use super::id::Id;

/// Has a transaction's statements use the table's indexes, whatever the statistics say. The table is nearly
/// empty by those, and may be huge with the remains of removed rows.
pub(super) const PLANNER_SETTINGS: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_sort = off; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;";

#[derive(Debug)]
pub(super) struct Table {
    pub(super) oid: u32,
    /// With its schema, and quoted where it must be.
    pub(super) name: String,
    pub(super) kind: Kind,
    /// The encoding of the table's database.
    pub(super) encoding: Encoding,
    pub(super) columns: Vec<Column>,
    pub(super) id: Id,
    /// Whether a unique index vouches for the id. Either way, each removal is checked.
    pub(super) id_has_unique_index: bool,
    /// Whether nothing can keep a `DELETE` from deleting exactly the rows that a pass has locked.
    pub(super) deletes_are_sure: bool,
    /// For each field of a message, its expression with its cast.
    pub(super) fields: BTreeMap<&'static str, String>,
    /// For a standard outbox that lacks the job columns: the start of a `FROM` list, which gives each of them as null. A
    /// table's own column hides one of an outer query, so the very first row after `outbox install` is read whole.
    pub(super) stand_ins: String,
    /// The columns that those expressions read, but for the standard outbox's job columns.
    pub(super) sources: Vec<Column>,
    /// Whether a row with no body is sent with an empty one. In the standard table it is a mistake.
    pub(super) allows_null_body: bool,
    pub(super) max_body: usize,
    /// The whole order of sending, with what breaks ties.
    pub(super) order: String,
    /// The sequences that the order depends on.
    pub(super) sequences: Vec<u32>,
    pub(super) ids_count_up: bool,
    /// `where`.
    pub(super) pending: Option<String>,
    pub(super) set: Option<String>,
}

impl Table {
    /// True of pending rows, in a form that lets the planner use an index of those.
    pub(super) fn is_pending(&self) -> String {
        self.pending.as_ref().map_or("true".into(), |pending| format!("({pending})"))
    }

    /// The same for a statement that finds rows by id. It hides the condition from the planner, which might
    /// otherwise read the whole index of pending rows for each id.
    pub(super) fn is_still_pending(&self) -> String {
        self.pending
            .as_ref()
            .map_or("true".into(), |pending| format!("coalesce(({pending}), false)"))
    }

    /// Whether a removed row may be followed by one with its id and its fingerprint. A UUID or the time of the
    /// insert rules that out, unless the table keeps its rows, which can be made pending again.
    pub(super) fn rows_may_recur(&self) -> bool {
        let has_uuid = self.id.parts.iter().any(|part| part.type_name == "uuid");
        let is_time_of_insert =
            |column: &Column| column.type_name.starts_with("timestamp") && column.default.is_some();
        self.set.is_some() || !(has_uuid || self.sources.iter().any(is_time_of_insert))
    }

    /// What is done to a row once it is sent, as a verb.
    pub(super) fn removal_verb(&self) -> &'static str {
        if self.set.is_some() { "update" } else { "delete" }
    }

    /// Deletes or updates the pending rows for which `condition` holds.
    pub(super) fn removal(&self, condition: &str) -> String {
        let Self { name, .. } = self;
        let still_pending = self.is_still_pending();
        match &self.set {
            Some(set) => format!("UPDATE {name} SET {set} WHERE {condition} AND {still_pending}"),
            None => format!("DELETE FROM {name} WHERE {condition} AND {still_pending}"),
        }
    }
}

/// Selects the fingerprint of these columns. PostgreSQL keeps this hash the same from release to release,
/// since partitions depend on it.
pub(super) fn fingerprint<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    let values: Vec<String> = columns.into_iter().map(Column::bytes).collect();
    format!("hash_array_extended(ARRAY[{}]::bytea[], 0)", values.join(", "))
}
