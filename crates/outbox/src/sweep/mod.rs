//! The sweep as a state machine, with no I/O and no clock.
//!
//! A driver calls [`Sweep::begin_pass`], does what each [`Request`] asks, and gives the result to
//! [`Sweep::answer`] until that returns a [`Report`]. One pass is one transaction:
//!
//! 1. It lists the ids of pending rows, unless an earlier list has some left, and locks and reads a batch.
//! 2. It applies cancels. They come before the rows, since a row may have the dedup key of a cancelled message.
//! 3. It asks each queue for its [`Position`], and so learns which rows the queue has stored already.
//! 4. It removes the rows from the table. This comes before the send, so a row that can't be removed is never
//!    sent. It also shows that the transaction still has its locks, after the positions were read. A driver that
//!    knows that nothing can prevent the removal may show only that here, and make it beside the send.
//! 5. It has the queues store the messages, and undoes the removal of those that a queue didn't take.
//! 6. It commits.
//!
//! What a sweep knows is true only of one connection's database. After any error it is dropped, and a new one
//! starts from what the table and the positions say.

mod backlog;
mod cursor;
mod lister;
mod obstacle;
mod plan;
mod position;
mod reading;
mod recovery;
mod report;
mod request;
mod row;
mod sending;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use self::backlog::{Backlog, Taken};
use self::lister::{Asked, Lister};
use self::plan::{Entry, Facts};
pub use self::position::{
    ExportedPosition, Origin, Position, PositionNames, QueueView, Recipe, Relay, Relayed,
};
use self::recovery::{Ancestors, Doubt};
pub use self::report::{Complaint, Report};
pub use self::request::{
    Answer, Begun, Cancel, DeadRow, Inspection, Listed, Listing, Namesake, QueueError, Removal,
    Request,
};
pub use self::row::{Fingerprint, OrderKey, Row, RowId};

/// Rows may be huge, so the first pass takes only so many.
const FIRST_PASS_SIZE: usize = 100;

/// What a sweep is told of its table.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The names of the table's positions.
    pub names: PositionNames,
    /// The names of the positions of this server's other outboxes.
    pub siblings: Vec<String>,
    /// What the table's positions say of it.
    pub origin: Origin,
    /// Whether each new row has a higher integer id than all that were inserted before it.
    pub ids_count_up: bool,
    /// The most rows in a pass.
    pub batch: usize,
    /// The time between passes, when there is nothing to do.
    pub interval: Duration,
}

/// What a driver is to do next.
#[derive(Debug)]
pub enum Next {
    /// Do this, and give the result to [`Sweep::answer`].
    Do(Request),
    /// The pass has ended.
    Done(Report),
}

/// The sweep of one table. Times are durations since any fixed moment.
#[derive(Debug)]
pub struct Sweep {
    setup: Setup,
    random: fastrand::Rng,
    now: Duration,
    lister: Lister,
    backlog: Backlog,
    /// How many rows the next pass takes. It follows how many fit into the bytes of a pass.
    pass_size: usize,
    /// [`Begun::replays`] in the last pass.
    replays: i64,
    /// The queues whose cancels could not be applied.
    uncancelled: BTreeMap<Arc<str>, Uncancelled>,
    /// Whether the last reading of cancels stopped at its limit.
    had_more_cancels: bool,
    /// Each queue's position from the last pass that committed, without the rows that are removed by that.
    committed: BTreeMap<Arc<str>, Position>,
    ancestors: Ancestors,
    /// The complaints about the whole table that have been made.
    complained_of: Vec<String>,
    pass: Pass,
}

#[derive(Debug)]
struct Uncancelled {
    cause: String,
    retry_at: Duration,
}

/// What is kept between the steps of one pass.
#[derive(Debug, Default)]
struct Pass {
    began: Duration,
    has_lock: bool,
    has_dead_rows: bool,
    list: Option<Asked>,
    /// The rows that are being read.
    taken: Vec<Taken>,
    /// By ascending ticket.
    entries: Vec<Entry>,
    cancels: Vec<Cancel>,
    facts: Facts,
    /// The queues that the present request is for.
    asked_queues: Vec<Arc<str>>,
    doubts: Vec<(Arc<str>, Doubt)>,
    /// What has been removed, or is being removed.
    removal: Removal,
    has_relayed: bool,
    /// What [`Sweep::committed`] gains if this pass commits.
    positions: BTreeMap<Arc<str>, Position>,
    report: Report,
}

impl Sweep {
    /// A sweep that knows nothing yet. `seed` must be random: the numbers of its passes follow from it.
    pub fn new(setup: Setup, seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            now: Duration::ZERO,
            lister: Lister::new(setup.ids_count_up, setup.batch),
            backlog: Backlog::default(),
            pass_size: setup.batch.min(FIRST_PASS_SIZE),
            replays: 0,
            uncancelled: BTreeMap::new(),
            had_more_cancels: false,
            committed: BTreeMap::new(),
            ancestors: Ancestors::default(),
            complained_of: Vec::new(),
            pass: Pass::default(),
            setup,
        }
    }

    /// The first request of a pass. The pass before it must have ended.
    pub fn begin_pass(&mut self, now: Duration) -> Request {
        self.now = now;
        self.pass = Pass { began: now, ..Pass::default() };
        Request::Begin
    }

    /// Takes the result of the last request.
    pub fn answer(&mut self, answer: Answer, now: Duration) -> Next {
        self.now = now;
        Next::Do(match answer {
            Answer::Begun(begun) => self.on_begun(begun),
            Answer::Listed(listed) => self.on_listed(listed),
            Answer::Read { rows, unread } => self.on_read(rows, &unread),
            Answer::Cancels(cancels) => self.on_cancels(cancels),
            Answer::Cancelled(results) => self.on_cancelled(results),
            Answer::CancelsRemoved => self.find_dead_keys(),
            Answer::DeadKeys(keys) => self.on_dead_keys(keys),
            Answer::Looked(views) => self.on_looked(views),
            Answer::Inspected(inspections) => self.on_inspected(inspections),
            Answer::Stuck(rows) => self.on_stuck(rows),
            Answer::Removed { transaction } => self.on_removed(transaction),
            Answer::Relayed(results) => self.on_relayed(results),
            Answer::Committed => return Next::Done(self.on_committed()),
            Answer::RolledBack => return Next::Done(self.on_rolled_back()),
        })
    }

    /// Relays that have queues forget the rows whose removal has committed. They are for when the sweep is idle
    /// or stops. One that fails does no harm: the next pass that meets its position asks the database.
    pub fn releases(&mut self) -> Vec<(Arc<str>, Relay)> {
        let mut releases = Vec::new();
        for (queue, position) in std::mem::take(&mut self.committed) {
            let name = self.setup.names.own.clone();
            // The pass stays the same, so another node's pass that has seen the position is not outdated.
            let after = Some(position.pass);
            releases.push((
                queue,
                Relay { name, after, stamp: 0, position, replaces: None, rows: Vec::new() },
            ));
        }
        releases
    }
}
