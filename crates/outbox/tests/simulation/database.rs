//! A model of PostgreSQL, and of the application that writes to it.

use std::collections::{BTreeMap, BTreeSet};

use crate::ledger::{Ledger, Serial, Values};

/// Why a row can't be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstruction {
    /// The statement fails, as with a foreign key.
    Error,
    /// The statement passes over it, as with row-level security.
    Silent,
}

#[derive(Clone, Debug)]
pub(crate) struct TableRow {
    pub(crate) values: Values,
    /// The number of the transaction that wrote it last.
    pub(crate) xmin: i64,
    pub(crate) is_committed: bool,
    /// Whether a crash leaves it.
    is_flushed: bool,
    /// Whether it can never be a message.
    pub(crate) is_poison: bool,
    pub(crate) obstruction: Option<Obstruction>,
}

#[derive(Debug)]
pub(crate) struct DeadEntry {
    pub(crate) row: TableRow,
    pub(crate) order_key: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Transaction {
    /// Tells it from all others, which its number doesn't after a crash.
    pub(crate) handle: u64,
    pub(crate) number: Option<i64>,
    pub(crate) is_sweep: bool,
    pub(crate) has_table_lock: bool,
    inserted: Vec<Serial>,
    pub(crate) locked: BTreeSet<Serial>,
    pub(crate) deleted: BTreeSet<Serial>,
    pub(crate) buried: Vec<(Serial, Option<String>)>,
    new_cancels: Vec<(&'static str, Serial)>,
    pub(crate) deleted_cancels: Vec<i64>,
}

#[derive(Debug, Default)]
pub(crate) struct Database {
    pub(crate) rows: BTreeMap<Serial, TableRow>,
    pub(crate) dead: BTreeMap<Serial, DeadEntry>,
    pub(crate) cancels: BTreeMap<i64, &'static str>,
    pub(crate) open: BTreeMap<u64, Transaction>,
    pub(crate) committed: BTreeSet<i64>,
    pub(crate) replays: i64,
    pub(crate) last_number: i64,
    last_id: i64,
    /// The last transaction number and id that a crash would leave.
    flushed: (i64, i64),
    /// Counts serials, handles and cancels, none of which is ever used again.
    counter: u64,
    /// Changes with each restore to another cluster.
    pub(crate) cluster: i64,
    /// Changes with each start.
    pub(crate) run: u64,
    /// Changes whenever a sweep's session would be opened again.
    pub(crate) generation: u64,
}

impl Database {
    pub(crate) fn count(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub(crate) fn begin(&mut self, is_sweep: bool) -> u64 {
        let handle = self.count();
        self.open.insert(handle, Transaction { handle, is_sweep, ..Transaction::default() });
        handle
    }

    pub(crate) fn transaction(&mut self, handle: u64) -> &mut Transaction {
        self.open.get_mut(&handle).unwrap()
    }

    /// A transaction gets its number when it first needs one.
    pub(crate) fn number(&mut self, handle: u64) -> i64 {
        if self.transaction(handle).number.is_none() {
            self.last_number += 1;
            self.transaction(handle).number = Some(self.last_number);
        }
        self.transaction(handle).number.unwrap()
    }

    pub(crate) fn draw_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    pub(crate) fn is_table_locked(&self) -> bool {
        self.open.values().any(|transaction| transaction.has_table_lock)
    }

    pub(crate) fn is_locked_by_other(&self, serial: Serial, handle: u64) -> bool {
        self.open.values().any(|other| other.handle != handle && other.locked.contains(&serial))
    }

    pub(crate) fn insert(&mut self, handle: u64, values: Values, ledger: &mut Ledger) -> Serial {
        let serial = self.count();
        ledger.inserted(serial, values.clone(), handle);
        // No order is promised for rows that share an id.
        for (&twin, _) in self.rows.iter().filter(|(_, row)| row.values.id == values.id) {
            ledger.unordered(twin);
            ledger.unordered(serial);
        }
        self.transaction(handle).inserted.push(serial);
        let row = TableRow {
            values,
            xmin: self.number(handle),
            is_committed: false,
            is_flushed: false,
            is_poison: false,
            obstruction: None,
        };
        self.rows.insert(serial, row);
        serial
    }

    /// Locks a row for the application, unless it would have to wait. With `cancels`, it also deletes it.
    pub(crate) fn lock(&mut self, handle: u64, serial: Serial, cancels: bool) {
        if self.rows[&serial].is_committed && !self.is_locked_by_other(serial, handle) {
            let queue = self.rows[&serial].values.queue;
            self.number(handle);
            let transaction = self.transaction(handle);
            transaction.locked.insert(serial);
            if cancels {
                transaction.deleted.insert(serial);
                transaction.new_cancels.push((queue, serial));
            }
        }
    }

    /// Changes a column that no mapping reads.
    pub(crate) fn touch(&mut self, serial: Serial) {
        if self.rows[&serial].is_committed && !self.is_locked_by_other(serial, 0) {
            self.last_number += 1;
            self.committed.insert(self.last_number);
            self.rows.get_mut(&serial).unwrap().xmin = self.last_number;
        }
    }

    /// Only a transaction that has done no more than insert may commit without waiting for the disk.
    pub(crate) fn commit(
        &mut self,
        handle: u64,
        waits: bool,
        ledger: &mut Ledger,
    ) -> Result<(), String> {
        let transaction = self.open.remove(&handle).unwrap();
        self.committed.extend(transaction.number);
        for serial in &transaction.inserted {
            self.rows.get_mut(serial).unwrap().is_committed = true;
            ledger.committed(*serial);
        }
        for (serial, order_key) in transaction.buried {
            let entry = DeadEntry { row: self.rows[&serial].clone(), order_key };
            self.dead.insert(serial, entry);
            ledger.buried(serial)?;
        }
        for serial in &transaction.deleted {
            self.rows.remove(serial);
            if !transaction.is_sweep {
                ledger.withdrawn(*serial);
            }
        }
        for (queue, serial) in transaction.new_cancels {
            let id = self.count() as i64;
            self.cancels.insert(id, queue);
            ledger.cancel_committed(id, serial);
        }
        self.cancels.retain(|id, _| !transaction.deleted_cancels.contains(id));
        if !transaction.locked.is_empty() || (waits && !transaction.inserted.is_empty()) {
            self.flush();
        }
        Ok(())
    }

    fn flush(&mut self) {
        self.flushed = (self.last_number, self.last_id);
        for row in self.rows.values_mut() {
            row.is_flushed = row.is_committed;
        }
    }

    pub(crate) fn roll_back(&mut self, handle: u64, ledger: &mut Ledger) {
        for serial in
            self.open.remove(&handle).into_iter().flat_map(|transaction| transaction.inserted)
        {
            self.rows.remove(&serial);
            ledger.withdrawn(serial);
        }
    }

    fn end_all_sessions(&mut self, ledger: &mut Ledger) {
        while let Some(&handle) = self.open.keys().next() {
            self.roll_back(handle, ledger);
        }
        self.generation += 1;
    }

    /// Loses all that is not on disk, so that transaction numbers and ids are given out again.
    pub(crate) fn crash(&mut self, ledger: &mut Ledger) {
        self.end_all_sessions(ledger);
        for (serial, _) in self.rows.extract_if(.., |_, row| !row.is_flushed) {
            ledger.withdrawn(serial);
        }
        (self.last_number, self.last_id) = self.flushed;
        self.committed.retain(|&number| number <= self.last_number);
        self.run += 1;
    }

    /// `TRUNCATE … RESTART IDENTITY`, of the table and of its dead rows.
    pub(crate) fn restart_ids(&mut self, ledger: &mut Ledger) {
        self.end_all_sessions(ledger);
        for serial in std::mem::take(&mut self.rows)
            .into_keys()
            .chain(std::mem::take(&mut self.dead).into_keys())
        {
            ledger.withdrawn(serial);
        }
        self.last_id = 0;
        self.flush();
    }

    /// A dump of this moment, restored to a new cluster whose transactions count from the start.
    pub(crate) fn restore(&mut self, ledger: &mut Ledger) {
        self.end_all_sessions(ledger);
        self.cluster += 1;
        self.run += 1;
        self.last_number = 1;
        self.committed = BTreeSet::from([1]);
        self.rows.values_mut().for_each(|row| row.xmin = 1);
        self.flush();
    }

    /// Mends a dead row and moves it back, as `doggedly outbox replay` does, unless it would have to wait.
    pub(crate) fn replay(&mut self, serial: Serial, ledger: &mut Ledger) -> bool {
        if self.is_table_locked() {
            return false;
        }
        let DeadEntry { mut row, order_key } = self.dead.remove(&serial).unwrap();
        if order_key.is_none() {
            row.values.id = self.draw_id();
        }
        self.last_number += 1;
        self.committed.insert(self.last_number);
        row.xmin = self.last_number;
        row.is_poison = false;
        self.replays += 1;
        ledger.replayed(serial, row.values.id);
        for (&twin, _) in self.rows.iter().filter(|(_, other)| other.values.id == row.values.id) {
            ledger.unordered(twin);
            ledger.unordered(serial);
        }
        self.rows.insert(serial, row);
        self.flush();
        true
    }
}
