//! What exports and imports have asked of a queue's transfers.
//!
//! An export reads one queue after another. A message that moved from a queue that is yet to be read to one that has been
//! would be in neither, so a source keeps its transfers until it has been read. An import fills one queue after another.
//! A transfer must not reach its destination before that has its older messages and its numbers, so none leaves until the import is whole.

use std::collections::BTreeMap;

use doggedly_wire::HoldPurpose;

use crate::change::Changes;
use crate::{Change, Note, Time};

#[derive(Debug, Default)]
pub(crate) struct Holds(BTreeMap<(HoldPurpose, String), Hold>);

#[derive(Debug)]
struct Hold {
    until: Time,
    note: u64,
}

impl Holds {
    pub(crate) fn has(&self, purpose: HoldPurpose) -> bool {
        self.0.keys().any(|(held_for, _)| *held_for == purpose)
    }

    pub(crate) fn set(
        &mut self,
        purpose: HoldPurpose,
        export: String,
        until: Time,
        changes: &mut Changes,
    ) {
        let note = changes.note(Note::Hold { purpose, export: export.clone(), until });
        if let Some(earlier) = self.0.insert((purpose, export), Hold { until, note }) {
            changes.push(Change::DropNote(earlier.note));
        }
    }

    pub(crate) fn restore(&mut self, purpose: HoldPurpose, export: String, until: Time, note: u64) {
        self.0.insert((purpose, export), Hold { until, note });
    }

    pub(crate) fn next_end(&self) -> Option<Time> {
        self.0.values().map(|hold| hold.until).min()
    }

    pub(crate) fn end_until(&mut self, now: Time, changes: &mut Changes) {
        for (_, hold) in self.0.extract_if(.., |_, hold| hold.until <= now) {
            changes.push(Change::DropNote(hold.note));
        }
    }

    /// Has each hold end at the time that `moved` makes of its end.
    pub(crate) fn move_ends(&mut self, moved: impl Fn(Time) -> Time, changes: &mut Changes) {
        for ((purpose, export), hold) in std::mem::take(&mut self.0) {
            changes.push(Change::DropNote(hold.note));
            self.set(purpose, export, moved(hold.until), changes);
        }
    }
}
