//! What a destination remembers of the queues that ship to it.

use std::collections::BTreeMap;

use doggedly_wire::Span;

use crate::change::Changes;
use crate::{Change, HighestNumber, Id, Note, Time};

/// A link is in order, so a source that ships the transfers of one load is through with those of the loads before. Their
/// numbers are kept this long all the same, for a shipment that a former owner of the source still has under way.
const KEPT_AFTER_NEXT_LOAD: Span = Span::from_secs(24 * 3600);

#[derive(Debug, Default)]
pub(crate) struct Sources(BTreeMap<String, Source>);

#[derive(Debug)]
struct Source {
    numbers: Vec<HighestNumber>,
    note: u64,
}

/// One source's numbers, while a shipment is taken in.
#[derive(Debug)]
pub(crate) struct Numbers(Vec<HighestNumber>);

impl Numbers {
    pub(crate) fn has_had(&self, id: Id) -> bool {
        self.0.iter().any(|known| known.id.epoch == id.epoch && known.id.counter >= id.counter)
    }

    /// Notes that a transfer has come, which is the first with so high a number.
    pub(crate) fn raise(&mut self, id: Id, now: Time) {
        self.0.retain_mut(|known| {
            let superseded_at = *known.superseded_at.get_or_insert(now);
            known.id.epoch != id.epoch && now < superseded_at + KEPT_AFTER_NEXT_LOAD
        });
        self.0.push(HighestNumber { id, superseded_at: None });
    }

    /// Notes that a transfer has come again. Its source is not through with that load, however long ago the next one began.
    pub(crate) fn note_repeat(&mut self, id: Id) {
        for known in self.0.iter_mut().filter(|known| known.id.epoch == id.epoch) {
            known.superseded_at = None;
        }
    }

    /// Takes in a number of an export.
    pub(crate) fn adopt(&mut self, number: HighestNumber) {
        if !self.has_had(number.id) {
            self.0.retain(|known| known.id.epoch != number.id.epoch);
            self.0.push(number);
        }
    }
}

impl Sources {
    pub(crate) fn numbers_of(&self, name: &str) -> Numbers {
        Numbers(self.0.get(name).map(|source| source.numbers.clone()).unwrap_or_default())
    }

    /// Has a source's numbers stored, if the source is new or they have changed.
    pub(crate) fn keep(&mut self, name: &str, Numbers(numbers): Numbers, changes: &mut Changes) {
        if self.0.get(name).is_some_and(|source| source.numbers == numbers) {
            return;
        }
        let note = changes.note(Note::Source { name: name.into(), numbers: numbers.clone() });
        if let Some(earlier) = self.0.insert(name.into(), Source { numbers, note }) {
            changes.push(Change::DropNote(earlier.note));
        }
    }

    pub(crate) fn restore(&mut self, name: String, numbers: Vec<HighestNumber>, note: u64) {
        self.0.insert(name, Source { numbers, note });
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &[HighestNumber])> {
        self.0.iter().map(|(name, source)| (name.as_str(), source.numbers.as_slice()))
    }
}
