//! A queue's schedules by name, and in the order in which they are due. An idle one costs no time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use super::{Schedule, SchedulePosition};
use crate::change::Changes;
use crate::{Change, Note, Time};

#[derive(Debug, Default)]
pub(crate) struct Schedules {
    entries: BTreeMap<Arc<str>, Entry>,
    by_wake: BTreeSet<(Time, Arc<str>)>,
    /// The stored schedules that this release can't read. Each stays in the store until its name is set or deleted.
    unreadable: BTreeMap<String, Unreadable>,
    /// Whether the store would refuse a tick's message.
    pub(crate) store_is_full: bool,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) schedule: Schedule,
    pub(crate) from_config: bool,
    pub(crate) position: SchedulePosition,
    /// The ticks up to this time were missed, and have yet to be looked at.
    pub(crate) missed_until: Option<Time>,
    /// While a tick waits for room: when it is next tried.
    pub(crate) retry_at: Option<Time>,
    /// Its time in [`Schedules::by_wake`].
    wakes_at: Option<Time>,
    note: Option<u64>,
    position_note: Option<u64>,
}

#[derive(Debug)]
struct Unreadable {
    note: u64,
    cause: String,
}

impl Entry {
    pub(crate) fn new(schedule: Schedule, from_config: bool, now: Time) -> Self {
        let mut position = SchedulePosition::default();
        position.begin_at(now);
        Self {
            schedule,
            from_config,
            position,
            missed_until: None,
            retry_at: None,
            wakes_at: None,
            note: None,
            position_note: None,
        }
    }

    /// Stores the definition, and then the position, so that a load reads them in that order.
    pub(crate) fn store(&mut self, name: &str, changes: &mut Changes) {
        let definition = self.schedule.json();
        let note = changes.note(Note::Schedule {
            name: name.into(),
            definition,
            from_config: self.from_config,
        });
        drop_note(self.note.replace(note), changes);
        self.store_position(name, changes);
    }

    pub(crate) fn store_position(&mut self, name: &str, changes: &mut Changes) {
        let position = serde_json::to_string(&self.position).expect("a position is JSON");
        let note = changes.note(Note::SchedulePosition { name: name.into(), position });
        drop_note(self.position_note.replace(note), changes);
    }

    pub(crate) fn next_tick(&self) -> Option<Time> {
        self.position.next_tick(self.schedule.timetable())
    }
}

fn drop_note(note: Option<u64>, changes: &mut Changes) {
    if let Some(number) = note {
        changes.push(Change::DropNote(number));
    }
}

impl Schedules {
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name)
    }

    /// Those whose names come after this one, by name.
    pub(crate) fn after(&self, name: Option<&str>) -> impl Iterator<Item = (&str, &Entry)> {
        let start = name.map_or(Bound::Unbounded, Bound::Excluded);
        self.entries
            .range::<str, _>((start, Bound::Unbounded))
            .map(|(name, entry)| (&**name, entry))
    }

    /// The names of those that can't be read, each with the cause.
    pub(crate) fn unreadable(&self) -> impl Iterator<Item = (&str, &str)> {
        self.unreadable.iter().map(|(name, unreadable)| (name.as_str(), unreadable.cause.as_str()))
    }

    /// Takes an entry out to change it. [`Schedules::put_back`] finds its new place.
    pub(crate) fn take(&mut self, name: &str) -> Option<(Arc<str>, Entry)> {
        let (name, entry) = self.entries.remove_entry(name)?;
        if let Some(at) = entry.wakes_at {
            self.by_wake.remove(&(at, name.clone()));
        }
        Some((name, entry))
    }

    pub(crate) fn put_back(&mut self, name: Arc<str>, mut entry: Entry) {
        entry.wakes_at = if entry.schedule.is_paused() {
            None
        } else {
            entry.retry_at.or_else(|| entry.next_tick())
        };
        if let Some(at) = entry.wakes_at {
            self.by_wake.insert((at, name.clone()));
        }
        self.entries.insert(name, entry);
    }

    /// Takes out the entry that is due first.
    pub(crate) fn take_next(&mut self) -> Option<(Arc<str>, Entry)> {
        let (_, name) = self.by_wake.first()?.clone();
        self.take(&name)
    }

    pub(crate) fn next_wake(&self) -> Option<Time> {
        self.by_wake.first().map(|(at, _)| *at)
    }

    /// Deletes a schedule from memory and from the store. Returns whether there was one.
    pub(crate) fn delete(&mut self, name: &str, changes: &mut Changes) -> bool {
        if let Some(unreadable) = self.unreadable.remove(name) {
            drop_note(Some(unreadable.note), changes);
            return true;
        }
        let Some((_, entry)) = self.take(name) else { return false };
        drop_note(entry.note, changes);
        drop_note(entry.position_note, changes);
        true
    }

    /// Says that no tick could be sent until `now`.
    pub(crate) fn count_as_missed_until(&mut self, now: Time) {
        for (_, name) in self.by_wake.iter().take_while(|(at, _)| *at <= now) {
            if let Some(entry) = self.entries.get_mut(name) {
                entry.missed_until = Some(now);
            }
        }
    }

    /// Finds every schedule's place after a load or a step of the clock. What is overdue by then was missed.
    pub(crate) fn set_clock_to(&mut self, now: Time) {
        self.by_wake.clear();
        for (name, mut entry) in std::mem::take(&mut self.entries) {
            entry.position.go_back_to(now);
            entry.retry_at = None;
            entry.missed_until = None;
            self.put_back(name, entry);
        }
        self.count_as_missed_until(now);
    }

    /// Takes in a stored schedule. Call [`Schedules::set_clock_to`] after the last note.
    pub(crate) fn restore(
        &mut self,
        name: String,
        definition: &str,
        from_config: bool,
        note: u64,
        now: Time,
        changes: &mut Changes,
    ) {
        self.delete(&name, changes);
        match serde_json::from_str(definition) {
            Ok(schedule) => {
                let entry = Entry { note: Some(note), ..Entry::new(schedule, from_config, now) };
                self.entries.insert(name.into(), entry);
            }
            Err(error) => {
                drop(self.unreadable.insert(name, Unreadable { note, cause: error.to_string() }))
            }
        }
    }

    /// A schedule whose position is lost goes on from the time of the load.
    pub(crate) fn restore_position(
        &mut self,
        name: &str,
        json: &str,
        note: u64,
        changes: &mut Changes,
    ) {
        match (self.entries.get_mut(name), serde_json::from_str(json)) {
            (Some(entry), Ok(position)) => {
                entry.position = position;
                drop_note(entry.position_note.replace(note), changes);
            }
            _ => drop_note(Some(note), changes),
        }
    }
}
