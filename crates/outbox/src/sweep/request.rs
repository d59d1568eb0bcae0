//! What a sweep asks of the database and of the queues, and what it is told.
//!
//! The variants are in the order in which a pass uses them. A pass leaves out those that it doesn't need.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use doggedly_wire::Timestamp;

use super::position::{Position, QueueView, Relay, Relayed};
use super::row::{Fingerprint, OrderKey, Row, RowId};

/// Something that the driver must do. If the database fails, the driver drops the whole sweep.
#[derive(Debug)]
pub enum Request {
    /// Begin a transaction, and try to take the table's lock.
    Begin,
    /// List the ids of pending rows in the order of sending, all from one snapshot.
    List(Listing),
    /// Lock and read these rows, without waiting for any lock.
    Read(Vec<RowId>),
    /// Lock and read the oldest cancels.
    ReadCancels {
        /// Leave out those of these queues.
        except: Vec<Arc<str>>,
        /// How many at most.
        limit: usize,
    },
    /// Have the queues apply these cancels.
    Cancel(Vec<Cancel>),
    /// Delete the cancels with these ids.
    RemoveCancels(Vec<i64>),
    /// Find which of these order keys a dead row has.
    FindDeadKeys(Vec<OrderKey>),
    /// Ask these queues for their positions.
    Look(Vec<Arc<str>>),
    /// Find out what became of the transactions and the rows that these positions name.
    Inspect(Vec<Position>),
    /// Undo this pass's earlier removal, if there was one, and make this one: all of it, or nothing.
    Remove(Removal),
    /// Have each of these queues apply its relay.
    Relay(Vec<(Arc<str>, Relay)>),
    /// Commit, durably.
    Commit,
    /// Roll back.
    Rollback,
}

/// The result of a [`Request`]. Where that was a list, each entry has its result in the same place.
#[derive(Debug)]
pub enum Answer {
    /// To [`Request::Begin`].
    Begun(Begun),
    /// To [`Request::List`].
    Listed(Listed),
    /// To [`Request::Read`]. An id that is in neither list has no pending row.
    Read {
        /// The rows that were read.
        rows: Vec<Row>,
        /// The ids of rows that were left, because the pass has as many bytes as it may.
        unread: Vec<RowId>,
    },
    /// To [`Request::ReadCancels`].
    Cancels(Vec<Cancel>),
    /// To [`Request::Cancel`].
    Cancelled(Vec<Result<(), QueueError>>),
    /// To [`Request::RemoveCancels`].
    CancelsRemoved,
    /// To [`Request::FindDeadKeys`].
    DeadKeys(HashSet<OrderKey>),
    /// To [`Request::Look`]. `None` is a queue that doesn't exist, and is not created on demand.
    Looked(Vec<Result<Option<QueueView>, QueueError>>),
    /// To [`Request::Inspect`].
    Inspected(Vec<Inspection>),
    /// To [`Request::Remove`], if every row is pending no longer once the pass commits.
    Removed {
        /// This pass's transaction.
        transaction: i64,
    },
    /// To [`Request::Remove`], if nothing was removed because of these rows. Each has the cause, or `None` if
    /// there was no time left to try it.
    Stuck(Vec<(RowId, Option<String>)>),
    /// To [`Request::Relay`].
    Relayed(Vec<Result<Relayed, QueueError>>),
    /// To [`Request::Commit`].
    Committed,
    /// To [`Request::Rollback`].
    RolledBack,
}

/// Why a call to a queue failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueueError {
    /// It had no effect.
    #[error("{0}")]
    NotApplied(String),
    /// It may have had its effect, or may yet have it.
    #[error("{0}")]
    Unknown(String),
}

/// How a pass has begun.
#[derive(Clone, Copy, Debug)]
pub struct Begun {
    /// False while another node is in a pass.
    pub has_lock: bool,
    /// Every transaction below this has ended.
    pub oldest_running: i64,
    /// Whether the dead table has any row of this table.
    pub has_dead_rows: bool,
    /// Changes whenever a dead row has been replayed.
    pub replays: i64,
}

/// Which ids to list.
#[derive(Clone, Debug)]
pub struct Listing {
    /// Only integers in these ranges. Without any, the list is from the start of the table.
    pub ranges: Option<Vec<RangeInclusive<i64>>>,
    /// How many at most.
    pub limit: usize,
}

/// The ids that were found.
#[derive(Clone, Debug, Default)]
pub struct Listed {
    /// In the order of sending.
    pub ids: Vec<RowId>,
    /// A transaction that began after the snapshot. It is needed only if ids count up and some were found.
    pub transaction: i64,
    /// Whether a list from the start passed over a pending row whose id is null.
    pub has_null_id: bool,
}

/// A row of the table of cancels.
#[derive(Clone, Debug)]
pub struct Cancel {
    /// Its id in that table.
    pub id: i64,
    /// The queue, which may be no valid name.
    pub queue: Arc<str>,
    /// The tag of the messages to cancel.
    pub tag: String,
    /// Messages that were created at this time or later are spared.
    pub before: Timestamp,
}

/// What the database knows of one position.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// Whether a transaction with the position's number has committed in this database cluster.
    pub has_committed: bool,
    /// The cluster's present [run](super::Origin::run).
    pub run: String,
    /// The pending rows that have the position's ids.
    pub rows: Vec<RowWithSameId>,
}

/// A pending row with an id that a position names.
#[derive(Clone, Debug)]
pub struct RowWithSameId {
    /// The place of that id in [`Position::rows`].
    pub place: usize,
    /// Its id, as the database writes it now.
    pub id: RowId,
    /// Its fingerprint.
    pub fingerprint: Fingerprint,
    /// Its fingerprint, made as the position's were, unless one of the columns for that has been dropped or changed since.
    pub fingerprint_as_then: Option<Fingerprint>,
    /// Whether it may have been inserted after the position's transaction began. A view can't tell, and says false.
    pub is_newer: bool,
}

/// Rows that are to be pending no longer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Removal {
    /// All of them.
    pub ids: Vec<RowId>,
    /// Those that are first copied to the dead table.
    pub dead: Vec<DeadRow>,
}

/// A row that can never become a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadRow {
    /// Its id.
    pub id: RowId,
    /// Why not.
    pub error: String,
    /// Later rows with this order key wait until it is replayed or deleted.
    pub order_key: Option<OrderKey>,
}
