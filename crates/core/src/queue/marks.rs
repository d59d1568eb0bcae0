//! How far each source of messages, such as an outbox or an import, has come.

use super::Queue;
use crate::mark::Mark;
use crate::{Change, Note};

impl Queue {
    /// What was last given to [`Queue::set_mark`] for this source.
    pub fn mark(&self, source: &str) -> Option<&str> {
        self.marks.get(source).map(|mark| mark.value.as_str())
    }

    /// Keeps a source's mark, which lasts if and only if the sends since the last commit do.
    pub fn set_mark(&mut self, source: &str, value: String) {
        let note = self.changes.note(Note::Mark { source: source.into(), value: value.clone() });
        if let Some(replaced) = self.marks.insert(source.into(), Mark { value, note }) {
            self.changes.push(Change::DropNote(replaced.note));
        }
    }

    /// A number that changes with each load and each [`Queue::change_stamp`]. A source compares the
    /// number with the one that it last saw, to tell whether its sends come too late.
    pub fn stamp(&self) -> u64 {
        self.stamp
    }

    /// Outdates the sends that sources have under way.
    pub fn change_stamp(&mut self) {
        self.stamp = self.stamp.wrapping_add(1);
    }

    /// Every source that has a mark, with that mark.
    pub fn marks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.marks.iter().map(|(source, mark)| (source.as_str(), mark.value.as_str()))
    }

    /// Forgets a source's mark.
    pub fn remove_mark(&mut self, source: &str) {
        if let Some(mark) = self.marks.remove(source) {
            self.changes.push(Change::DropNote(mark.note));
        }
    }
}
