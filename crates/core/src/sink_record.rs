//! What is known of a sink beyond one load of its queue.

use crate::change::Changes;
use crate::{Change, Note, SinkHistory};

#[derive(Debug, Default)]
pub(crate) struct SinkRecord {
    pub(crate) history: SinkHistory,
    /// What the store has, under which number. A sink that is well has no note.
    stored: Option<(u64, SinkHistory)>,
}

impl SinkRecord {
    pub(crate) fn restore(&mut self, history: SinkHistory, note: u64) {
        self.stored = Some((note, history.clone()));
        self.history = history;
    }

    /// Called once for each commit, so that a sink which fails every other request writes no note for each.
    pub(crate) fn store(&mut self, changes: &mut Changes) {
        let history = &self.history;
        let is_well = !history.is_down && history.failing_since.is_none() && !history.is_disabled;
        let wanted = (!is_well).then_some(history);
        if self.stored.as_ref().map(|(_, stored)| stored) == wanted {
            return;
        }
        if let Some((earlier, _)) = self.stored.take() {
            changes.push(Change::DropNote(earlier));
        }
        if let Some(history) = wanted {
            let note = changes.note(Note::Sink { history: history.clone() });
            self.stored = Some((note, history.clone()));
        }
    }
}
