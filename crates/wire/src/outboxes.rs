//! A server's outboxes as they are looked at.

use crate::Timestamp;

shapes! {
    /// How an outbox is doing, as the node that answers sees it.
    OutboxInfo {
        /// Its name.
        name: String,
        /// How many of its rows are in the dead table.
        dead_rows: u64,
        /// How many rows can't leave its table.
        stuck_rows: u64,
        /// The latest causes for that.
        complaints: Vec<String>,
        /// How long the oldest row that is known to wait has waited.
        oldest_age_seconds: f64,
    } + optional {
        /// Its table, as the dead table's `source` names it. It is missing until a pass has succeeded.
        source: String,
        /// Why it can't be swept, if it can't.
        error: String,
    }

    /// The outboxes that a server sweeps.
    Outboxes {
        /// In the order of the config file.
        outboxes: Vec<OutboxInfo>,
    }

    /// A row that can never become a message.
    DeadRow {
        /// Its `original_id`, as text.
        id: String,
        /// Why it can't.
        error: String,
        /// When it was given up on.
        dead_at: Timestamp,
    } + optional {
        /// The first 2,000 characters of its columns' JSON. Only the scope `admin` gets it, since those may hold more than a message would.
        row: String,
    }

    /// A page of dead rows, by id.
    DeadRowPage {
        /// The rows.
        rows: Vec<DeadRow>,
    } + optional {
        /// Where the next page starts. The last page has none.
        cursor: String,
    }
}
