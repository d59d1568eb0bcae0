//! Does a sweep's requests on the model of the database, as the statements do on a real one.

use std::collections::{BTreeSet, HashSet};

use doggedly_core::Message;
use doggedly_outbox::sweep::{
    Answer, Begun, Cancel, Inspection, Listed, Listing, OrderKey, Position, Removal, Row, RowId,
    RowWithSameId,
};
use doggedly_wire::Timestamp;

use crate::database::{Database, Obstruction, TableRow};
use crate::ledger::Serial;

/// Something that a sweep might take on trust, and must not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    TrustsThatIdsAreUnique,
    TrustsThatDeletesDelete,
    TrustsTransactionNumbers,
    TrustsThatBodiesAreSteady,
    TrustsCachedSequences,
    LeavesPositionsOutOfExports,
    IgnoresDeadRows,
}

/// How a table is mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// By an integer id from a sequence.
    Counted,
    /// The same through a view, which has no `xmin`.
    View,
    /// By an id of text, in the order of the inserts' times.
    Timed,
}

/// One open transaction of a sweep.
pub(crate) struct Session<'a> {
    pub(crate) database: &'a mut Database,
    pub(crate) handle: u64,
    pub(crate) shape: Shape,
    pub(crate) fault: Option<Fault>,
    pub(crate) random: &'a mut fastrand::Rng,
}

pub(crate) fn id_number(id: &RowId) -> i64 {
    id.number().unwrap_or_else(|| id.to_string().trim_matches('"').parse().unwrap())
}

impl Session<'_> {
    fn row_id(&self, row: &TableRow) -> RowId {
        match self.shape {
            Shape::Timed => RowId::Text(row.values.id.to_string().into()),
            Shape::Counted | Shape::View => RowId::Number(row.values.id),
        }
    }

    fn fingerprint(&mut self, row: &TableRow) -> i64 {
        if self.fault == Some(Fault::TrustsThatBodiesAreSteady) {
            return self.random.i64(..);
        }
        row.values.content * 100 + i64::from(row.values.order_key.unwrap_or(99))
    }

    fn with_id(&self, id: &RowId) -> Vec<(Serial, TableRow)> {
        let id = id_number(id);
        let found =
            self.database.rows.iter().filter(|(_, row)| row.is_committed && row.values.id == id);
        found.map(|(serial, row)| (*serial, row.clone())).collect()
    }

    pub(crate) fn begin(&mut self) -> Begun {
        let has_lock = !self.database.is_table_locked();
        self.database.transaction(self.handle).has_table_lock = has_lock;
        let running = self.database.open.values().filter_map(|transaction| transaction.number);
        Begun {
            has_lock,
            oldest_running: running.min().unwrap_or(self.database.last_number + 1),
            has_dead_rows: !self.database.dead.is_empty(),
            replays: self.database.replays,
        }
    }

    pub(crate) fn list(&mut self, listing: &Listing) -> Listed {
        let is_in_ranges = |row: &&TableRow| {
            let ranges = listing.ranges.as_ref();
            ranges.is_none_or(|ranges| ranges.iter().any(|range| range.contains(&row.values.id)))
        };
        let visible = self.database.rows.values().filter(|row| row.is_committed);
        let mut rows: Vec<&TableRow> = visible.filter(is_in_ranges).collect();
        if self.shape != Shape::Timed {
            rows.sort_by_key(|row| row.values.id);
        }
        let ids: Vec<RowId> =
            rows.into_iter().take(listing.limit).map(|row| self.row_id(row)).collect();
        let transaction = if ids.is_empty() { 0 } else { self.database.number(self.handle) };
        Listed { ids, transaction, has_null_id: false }
    }

    pub(crate) fn read(&mut self, ids: &[RowId]) -> Answer {
        let fitting =
            if self.random.u8(..10) == 0 { self.random.usize(1..=ids.len()) } else { ids.len() };
        let mut rows = Vec::new();
        for id in &ids[..fitting] {
            let mut found = self.with_id(id);
            if self.fault == Some(Fault::TrustsThatIdsAreUnique) {
                found.truncate(1);
            }
            for (serial, row) in found {
                let is_ours = !self.database.is_locked_by_other(serial, self.handle);
                if is_ours {
                    self.database.number(self.handle);
                    self.database.transaction(self.handle).locked.insert(serial);
                }
                let mut message = Message::default();
                message.content.body = serial.to_le_bytes().into();
                message.metadata.weight = 1;
                message.metadata.reply_bytes = 1;
                let queue = row.values.queue;
                rows.push(Row {
                    id: id.clone(),
                    is_ours,
                    fingerprint: self.fingerprint(&row),
                    queue: Some(queue.into()),
                    order_key: row
                        .values
                        .order_key
                        .map(|key| OrderKey::new(queue, &key.to_string())),
                    created_at: Timestamp::UNIX_EPOCH,
                    message: if row.is_poison { Err("poison".into()) } else { Ok(message) },
                });
            }
        }
        Answer::Read { rows, unread: ids[fitting..].to_vec() }
    }

    pub(crate) fn read_cancels(&self, except: &[std::sync::Arc<str>], limit: usize) -> Vec<Cancel> {
        let cancels = self
            .database
            .cancels
            .iter()
            .filter(|(_, queue)| except.iter().all(|other| &**other != **queue));
        let cancel = |(&id, &queue): (&i64, &&str)| Cancel {
            id,
            queue: queue.into(),
            tag: String::new(),
            before: Timestamp::UNIX_EPOCH,
        };
        cancels.take(limit).map(cancel).collect()
    }

    pub(crate) fn find_dead_keys(&self, keys: Vec<OrderKey>) -> HashSet<OrderKey> {
        let is_dead = |key: &OrderKey| {
            self.database.dead.values().any(|entry| entry.order_key.as_deref() == Some(&*key.0))
        };
        keys.into_iter()
            .filter(|key| is_dead(key) && self.fault != Some(Fault::IgnoresDeadRows))
            .collect()
    }

    pub(crate) fn inspect(&mut self, position: &Position) -> Inspection {
        let mut rows = Vec::new();
        for (place, (id, _)) in position.rows().enumerate() {
            for (_, row) in self.with_id(id) {
                let fingerprint = self.fingerprint(&row);
                rows.push(RowWithSameId {
                    place,
                    id: id.clone(),
                    fingerprint,
                    fingerprint_as_then: Some(fingerprint),
                    is_newer: self.shape != Shape::View && row.xmin > position.transaction,
                });
            }
        }
        let run = match self.fault {
            Some(Fault::TrustsTransactionNumbers) => position.origin.run.clone(),
            _ => self.database.run.to_string(),
        };
        Inspection {
            has_committed: self.database.committed.contains(&position.transaction),
            run,
            rows,
        }
    }

    pub(crate) fn remove(&mut self, removal: &Removal) -> Answer {
        let mut deleted = BTreeSet::new();
        let mut buried = Vec::new();
        let mut stuck = Vec::new();
        for id in &removal.ids {
            let found = self.with_id(id);
            let (serial, row) = &found[0];
            match row.obstruction {
                _ if found.len() > 1 && self.fault != Some(Fault::TrustsThatIdsAreUnique) => {
                    stuck.push((id.clone(), Some("twins".into())));
                }
                Some(Obstruction::Silent) if self.fault == Some(Fault::TrustsThatDeletesDelete) => {
                }
                Some(obstruction) => stuck.push((id.clone(), Some(format!("{obstruction:?}")))),
                None if !stuck.is_empty() && self.random.u8(..20) == 0 => {
                    stuck.push((id.clone(), None))
                }
                None => {
                    let free = found
                        .iter()
                        .filter(|(twin, _)| !self.database.is_locked_by_other(*twin, self.handle));
                    deleted.extend(free.map(|(serial, _)| *serial));
                    if let Some(dead) = removal.dead.iter().find(|dead| dead.id == *id) {
                        buried
                            .push((*serial, dead.order_key.as_ref().map(|key| key.0.to_string())));
                    }
                }
            }
        }
        if !stuck.is_empty() {
            deleted.clear();
            buried.clear();
        }
        let number = self.database.number(self.handle);
        let transaction = self.database.transaction(self.handle);
        transaction.locked.extend(&deleted);
        transaction.deleted = deleted;
        transaction.buried = buried;
        if stuck.is_empty() {
            Answer::Removed { transaction: number }
        } else {
            Answer::Stuck(stuck)
        }
    }
}
