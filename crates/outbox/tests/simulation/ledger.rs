//! The checker. It is told what the application did and what came of it, and knows nothing of the sweep.

use std::collections::{BTreeMap, BTreeSet};

/// Numbers all rows that were ever inserted, in that order. It is no column of theirs.
pub(crate) type Serial = u64;

/// What a row holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Values {
    pub(crate) id: i64,
    pub(crate) queue: &'static str,
    pub(crate) order_key: Option<u8>,
    pub(crate) content: i64,
}

#[derive(Debug)]
struct Entry {
    values: Values,
    transaction: u64,
    inserted_at: u64,
    committed_at: Option<u64>,
    messages: u32,
    is_dead: bool,
    /// It was rolled back, deleted by its owner or lost in a crash, so it needs no message.
    is_withdrawn: bool,
    /// Nothing is promised of its order.
    is_unordered: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    clock: u64,
    rows: BTreeMap<Serial, Entry>,
    /// The cancels that have yet to reach their queues, each with its row and the time of its commit.
    cancels: BTreeMap<i64, (Serial, u64)>,
    /// The rows whose cancels have.
    cancelled: BTreeSet<Serial>,
    complained_of: BTreeSet<i64>,
}

impl Ledger {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn entry(&mut self, serial: Serial) -> &mut Entry {
        self.rows.get_mut(&serial).unwrap()
    }

    pub(crate) fn inserted(&mut self, serial: Serial, values: Values, transaction: u64) {
        let entry = Entry {
            values,
            transaction,
            inserted_at: self.tick(),
            committed_at: None,
            messages: 0,
            is_dead: false,
            is_withdrawn: false,
            is_unordered: false,
        };
        self.rows.insert(serial, entry);
    }

    pub(crate) fn committed(&mut self, serial: Serial) {
        self.entry(serial).committed_at = Some(self.tick());
    }

    pub(crate) fn withdrawn(&mut self, serial: Serial) {
        let entry = self.entry(serial);
        entry.is_withdrawn = true;
        entry.is_dead = false;
    }

    pub(crate) fn unordered(&mut self, serial: Serial) {
        self.entry(serial).is_unordered = true;
    }

    pub(crate) fn replayed(&mut self, serial: Serial, id: i64) {
        let entry = self.entry(serial);
        entry.is_dead = false;
        entry.values.id = id;
    }

    pub(crate) fn cancel_committed(&mut self, id: i64, row: Serial) {
        let now = self.tick();
        self.cancels.insert(id, (row, now));
    }

    pub(crate) fn cancel_applied(&mut self, id: i64) {
        self.cancelled.extend(self.cancels.remove(&id).map(|(row, _)| row));
    }

    pub(crate) fn complained_of(&mut self, id: i64) {
        self.complained_of.insert(id);
    }

    pub(crate) fn buried(&mut self, serial: Serial) -> Result<(), String> {
        let entry = self.entry(serial);
        if entry.messages > 0 || entry.is_dead {
            return Err(format!("row {serial} is accounted for twice: {entry:?}"));
        }
        entry.is_dead = true;
        Ok(())
    }

    /// A queue has stored a message that was made from this row.
    pub(crate) fn message(&mut self, serial: Serial) -> Result<(), String> {
        self.entry(serial).messages += 1;
        let row = &self.rows[&serial];
        if row.messages > 1 || row.is_dead {
            return Err(format!("row {serial} is accounted for twice: {row:?}"));
        }
        if row.committed_at.is_none() {
            return Err(format!("row {serial} was sent, and never committed"));
        }
        if self.cancelled.contains(&serial) {
            return Err(format!("row {serial} has come back after its cancel"));
        }
        for (id, (cancelled, at)) in &self.cancels {
            if self.rows[cancelled].values.queue == row.values.queue && *at < row.inserted_at {
                return Err(format!("row {serial} has passed cancel {id}"));
            }
        }
        for (&earlier, entry) in self.rows.range(..serial) {
            if must_precede(entry, row) && !entry.is_withdrawn && !self.has_message(entry) {
                return Err(format!("row {serial} has passed row {earlier}: {row:?}, {entry:?}"));
            }
        }
        Ok(())
    }

    /// Nobody can tell a row from one with all its values that was withdrawn, so that one's message stands for it.
    fn has_message(&self, row: &Entry) -> bool {
        let stands_in =
            |other: &Entry| other.is_withdrawn && other.messages > 0 && other.values == row.values;
        row.messages > 0 || self.rows.values().any(stands_in)
    }

    /// Checks the end state, once all faults are over. `pending` has the rows that are still in the table.
    pub(crate) fn close(&self, pending: &BTreeSet<Serial>) -> Result<(), String> {
        if let Some(id) = self.cancels.keys().next() {
            return Err(format!("cancel {id} never reached its queue"));
        }
        // A complaint names the first row of an order key, and stands for those behind it. Rows that share an id
        // wait as one.
        let waiting = || pending.iter().map(|serial| &self.rows[serial]);
        let is_named = |row: &Entry| self.complained_of.contains(&row.values.id);
        let is_explained = |row: &Entry| {
            is_named(row) || waiting().any(|other| has_key_of(other, row) && is_named(other))
        };
        for (serial, row) in self.rows.iter().filter(|(_, row)| !row.is_withdrawn) {
            if pending.contains(serial) {
                if !waiting().any(|twin| twin.values.id == row.values.id && is_explained(twin)) {
                    return Err(format!("row {serial} stays in the table, in silence: {row:?}"));
                }
            } else if !row.is_dead && !self.has_message(row) {
                return Err(format!("row {serial} is lost: {row:?}"));
            }
        }
        Ok(())
    }
}

fn has_key_of(one: &Entry, other: &Entry) -> bool {
    one.values.order_key.is_some()
        && one.values.order_key == other.values.order_key
        && one.values.queue == other.values.queue
}

/// The manual's promise, for two rows of which `earlier` was inserted first.
fn must_precede(earlier: &Entry, later: &Entry) -> bool {
    let is_before = earlier.transaction == later.transaction
        || earlier.committed_at.is_some_and(|at| at < later.inserted_at);
    is_before && has_key_of(earlier, later) && !earlier.is_unordered && !later.is_unordered
}
