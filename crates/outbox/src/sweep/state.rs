//! What a sweep keeps between its passes, and between the steps of one pass.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::backlog::{Backlog, Taken};
use super::lister::{Asked, Lister};
use super::plan::{Entry, Facts};
use super::position::Position;
use super::recovery::{Ancestors, Doubt};
use super::report::Report;
use super::request::{Cancel, Removal};
use super::setup::Setup;

/// Rows may be huge, so the first pass takes only so many.
const FIRST_PASS_SIZE: usize = 100;

/// The sweep of one table. Times are durations since any fixed moment.
#[derive(Debug)]
pub struct Sweep {
    pub(super) setup: Setup,
    pub(super) random: fastrand::Rng,
    pub(super) now: Duration,
    pub(super) lister: Lister,
    pub(super) backlog: Backlog,
    /// How many rows the next pass takes. It follows how many fit into the bytes of a pass.
    pub(super) pass_size: usize,
    /// [`Begun::replays`](super::request::Begun::replays) in the last pass.
    pub(super) replays: i64,
    /// The queues whose cancels could not be applied.
    pub(super) uncancelled: BTreeMap<Arc<str>, Uncancelled>,
    /// Whether the last reading of cancels stopped at its limit.
    pub(super) had_more_cancels: bool,
    /// When a pass last sent rows.
    pub(super) relayed_at: Option<Duration>,
    /// Each queue's position from the last pass that committed, without the rows that are removed by that.
    pub(super) committed: BTreeMap<Arc<str>, Position>,
    pub(super) ancestors: Ancestors,
    /// The complaints about the whole table that have been made.
    pub(super) complained_of: Vec<String>,
    pub(super) pass: Pass,
}

#[derive(Debug)]
pub(super) struct Uncancelled {
    pub(super) cause: String,
    pub(super) retry_at: Duration,
}

/// What is kept between the steps of one pass.
#[derive(Debug, Default)]
pub(super) struct Pass {
    pub(super) began: Duration,
    pub(super) has_lock: bool,
    pub(super) has_dead_rows: bool,
    pub(super) list: Option<Asked>,
    /// The rows that are being read.
    pub(super) taken: Vec<Taken>,
    /// By ascending ticket.
    pub(super) entries: Vec<Entry>,
    pub(super) cancels: Vec<Cancel>,
    pub(super) facts: Facts,
    /// The queues that the present request is for.
    pub(super) asked_queues: Vec<Arc<str>>,
    pub(super) doubts: Vec<(Arc<str>, Doubt)>,
    /// What has been removed, or is being removed.
    pub(super) removal: Removal,
    pub(super) has_relayed: bool,
    /// What [`Sweep::committed`] gains if this pass commits.
    pub(super) positions: BTreeMap<Arc<str>, Position>,
    pub(super) report: Report,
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
            relayed_at: None,
            committed: BTreeMap::new(),
            ancestors: Ancestors::default(),
            complained_of: Vec::new(),
            pass: Pass::default(),
            setup,
        }
    }
}
