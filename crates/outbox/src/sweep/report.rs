//! What a pass has done, for the metrics and the log.

use std::time::Duration;

use doggedly_wire::Timestamp;

use super::row::RowId;

/// The result of one pass.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Rows that became messages.
    pub dispatched: usize,
    /// Rows that added no message: their dedup key was in use, or an earlier pass had stored them.
    pub duplicates: usize,
    /// Rows that their queue didn't take, and that are tried again.
    pub retried: usize,
    /// Rows that moved to the dead table.
    pub buried: usize,
    /// What a person should know. Each is reported once.
    pub complaints: Vec<Complaint>,

    /// The table, as the dead table's `source` names it. The driver fills this in.
    pub source: String,
    /// How many of the table's rows are in the dead table. The driver fills this in.
    pub dead_rows: u64,
    /// How many rows wait for something that has been complained of.
    pub stuck_rows: usize,
    /// When the oldest row that is known to wait was created.
    pub oldest: Option<Timestamp>,
    /// When the next pass is due.
    pub next_pass: Duration,
}

/// Something that keeps rows in the table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Complaint {
    /// The first row that it keeps there, unless no id can name that.
    pub row: Option<RowId>,
    /// The cause and the way out.
    pub cause: String,
}
