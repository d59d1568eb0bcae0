//! The lanes that have messages, with their figures and rests.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use doggedly_wire::{Counts, Span};

use crate::change::Changes;
use crate::clock_step::ClockStep;
use crate::id::LaneId;
use crate::limits::Usage;
use crate::policy::Retry;
use crate::timeline::Timeline;
use crate::{Change, Note, Time};

#[derive(Debug, Default)]
pub(crate) struct Lane {
    pub(crate) name: Arc<str>,
    pub(crate) counts: Counts,
    pub(crate) usage: Usage,
    pub(crate) resting_until: Option<Time>,
    /// How often the lane has rested since its last success.
    pub(crate) rests: u32,
    /// The number of the note that has `resting_until`.
    rest_note: Option<u64>,
    messages: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Lanes {
    lanes: Vec<Lane>,
    by_name: HashMap<Arc<str>, LaneId>,
    /// The next message is likely to be for the same lane, and is then spared a search.
    last_joined: LaneId,
    vacant: Vec<LaneId>,
    rests: Timeline,
}

impl Lanes {
    pub(crate) fn find(&self, name: &str) -> Option<LaneId> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// The most lanes that have been in use at once.
    pub(crate) fn capacity(&self) -> usize {
        self.lanes.len()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = LaneId> {
        self.by_name.values().copied()
    }

    /// Adds a message to the lane of this name, and says whether that lane is new.
    pub(crate) fn join(&mut self, name: &Arc<str>) -> (LaneId, bool) {
        let last = self.lanes.get(self.last_joined as usize);
        let is_for_last = last.is_some_and(|lane| lane.messages > 0 && lane.name == *name);
        if let Some(id) = if is_for_last { Some(self.last_joined) } else { self.find(name) } {
            self.last_joined = id;
            self[id].messages += 1;
            return (id, false);
        }
        let id = match self.vacant.pop() {
            Some(id) => id,
            None => {
                if self.lanes.is_empty() {
                    self.lanes.reserve_exact(1); // Most queues never have a second lane.
                }
                self.lanes.push(Lane::default());
                (self.lanes.len() - 1) as LaneId
            }
        };
        self[id] = Lane { name: name.clone(), messages: 1, ..Lane::default() };
        self.by_name.insert(name.clone(), id);
        (id, true)
    }

    pub(crate) fn leave(&mut self, id: LaneId) {
        self[id].messages -= 1;
        self.vacate_if_unused(id);
    }

    pub(crate) fn is_in_use(&self, id: LaneId) -> bool {
        self[id].messages > 0 || self[id].resting_until.is_some()
    }

    fn vacate_if_unused(&mut self, id: LaneId) {
        if !self.is_in_use(id) {
            let lane = std::mem::take(&mut self[id]);
            self.by_name.remove(&lane.name);
            self.vacant.push(id);
        }
    }

    /// Until when a lane whose receiver is busy is to rest, unless it rests that long already. The replies to requests
    /// that were already under way belong to the same rest, so they lengthen it only if they ask for a `retry_after`.
    pub(crate) fn next_rest(
        &mut self,
        id: LaneId,
        asked: Option<Span>,
        now: Time,
        retry: &Retry,
        random: &mut fastrand::Rng,
    ) -> Option<Time> {
        let lane = &mut self[id];
        let resting = lane.resting_until.is_some();
        if !resting {
            lane.rests = lane.rests.saturating_add(1);
        }
        let length = match asked {
            Some(asked) => asked.min(retry.after_max),
            None if resting => return None,
            None => retry.busy.delay(lane.rests, retry.jitter, random),
        };
        Some(now + length).filter(|&until| until > lane.resting_until.unwrap_or(now))
    }

    pub(crate) fn rest_until(&mut self, id: LaneId, until: Time, changes: &mut Changes) {
        let lane = &self[id];
        if let Some(earlier) = lane.rest_note {
            changes.push(Change::DropNote(earlier));
        }
        let note = changes.note(Note::Rest { lane: lane.name.clone(), until, count: lane.rests });
        self.set_rest(id, until, note);
    }

    pub(crate) fn set_rest(&mut self, id: LaneId, until: Time, note: u64) {
        self[id].rest_note = Some(note);
        if let Some(before) = self[id].resting_until.replace(until) {
            self.rests.set(before, id.into(), false);
        }
        self.rests.set(until, id.into(), true);
    }

    /// Each rest keeps the time that it had left.
    pub(crate) fn follow_clock(&mut self, step: ClockStep, changes: &mut Changes) {
        for id in 0..self.lanes.len() as LaneId {
            if let Some(until) = self[id].resting_until {
                self.rest_until(id, step.shift(until), changes);
            }
        }
    }

    pub(crate) fn next_rest_end(&self) -> Option<(Time, LaneId)> {
        self.rests.first().map(|(time, id)| (time, id as LaneId))
    }

    pub(crate) fn end_rest(&mut self, id: LaneId, changes: &mut Changes) {
        if let Some(note) = self[id].rest_note.take() {
            changes.push(Change::DropNote(note));
        }
        if let Some(until) = self[id].resting_until.take() {
            self.rests.set(until, id.into(), false);
            self.vacate_if_unused(id);
        }
    }
}

impl Index<LaneId> for Lanes {
    type Output = Lane;

    fn index(&self, id: LaneId) -> &Lane {
        &self.lanes[id as usize]
    }
}

impl IndexMut<LaneId> for Lanes {
    fn index_mut(&mut self, id: LaneId) -> &mut Lane {
        &mut self.lanes[id as usize]
    }
}
