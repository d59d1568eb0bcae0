//! Setting schedules, and their ticks.
//!
//! A tick's message and its schedule's new position are changes of one commit. So through any crash or change of owner,
//! either both are stored or neither is, and each tick makes exactly one message.

use std::collections::BTreeMap;

use doggedly_wire::limits::SCHEDULES;
use doggedly_wire::{Missed, Overlap, RawJson, ScheduleInfo, Span, Timestamp};

use super::{Event, Queue, Refused};
use crate::schedule::Entry;
use crate::{Id, Schedule, SchedulePosition, Time};

/// How soon a tick that found no room is tried again.
const RETRY_AFTER: Span = Span::from_secs(1);
/// How many of a schedule's next times are shown.
const NEXT_TIMES: usize = 5;

impl Queue {
    /// Creates or changes a schedule of the API's. Unless its times change, it goes on where it was.
    pub fn set_schedule(&mut self, name: &str, schedule: Schedule) -> Result<(), Refused> {
        self.refuse_if_from_config(name)?;
        if self.schedules.get(name).is_none() && self.schedules.len() >= SCHEDULES {
            return Err(Refused::TooManySchedules(SCHEDULES));
        }
        self.put_schedule(name, schedule, false);
        Ok(())
    }

    /// Pauses or resumes a schedule of the API's, and leaves the rest of it as it is.
    pub fn set_schedule_paused(&mut self, name: &str, paused: bool) -> Result<(), Refused> {
        let entry = self.schedules.get(name).ok_or_else(|| Refused::NoSuchSchedule(name.into()))?;
        self.set_schedule(name, entry.schedule.clone().with_pause(paused))
    }

    /// Deletes a schedule of the API's. The messages that it has sent stay.
    pub fn delete_schedule(&mut self, name: &str) -> Result<(), Refused> {
        self.refuse_if_from_config(name)?;
        if !self.schedules.delete(name, &mut self.changes) {
            return Err(Refused::NoSuchSchedule(name.into()));
        }
        Ok(())
    }

    fn refuse_if_from_config(&self, name: &str) -> Result<(), Refused> {
        if self.schedules.get(name).is_some_and(|entry| entry.from_config) {
            return Err(Refused::ScheduleIsFromConfig(name.into()));
        }
        Ok(())
    }

    /// Makes these the schedules that the config file sets. Those that it set before and that are not among them go.
    pub fn set_config_schedules(&mut self, schedules: &BTreeMap<String, Schedule>) {
        let mut dropped = Vec::new();
        for (name, entry) in self.schedules.after(None) {
            if entry.from_config && !schedules.contains_key(name) {
                dropped.push(name.to_string());
            }
        }
        for name in dropped {
            self.schedules.delete(&name, &mut self.changes);
        }
        for (name, schedule) in schedules {
            self.put_schedule(name, schedule.clone(), true);
        }
    }

    fn put_schedule(&mut self, name: &str, schedule: Schedule, from_config: bool) {
        let is_same = |entry: &Entry| {
            entry.from_config == from_config && entry.schedule.json() == schedule.json()
        };
        if self.schedules.get(name).is_some_and(is_same) {
            return;
        }
        let mut entry = match self.schedules.take(name) {
            Some((_, mut entry)) => {
                if !entry.schedule.ticks_as(&schedule) {
                    entry.position.begin_at(self.now);
                    entry.missed_until = None;
                    entry.retry_at = None;
                }
                entry.schedule = schedule;
                entry.from_config = from_config;
                entry
            }
            None => {
                self.schedules.delete(name, &mut self.changes); // One that can't be read.
                Entry::new(schedule, from_config, self.now)
            }
        };
        entry.store(name, &mut self.changes);
        self.schedules.put_back(name.into(), entry);
    }

    /// Sends a schedule's message now, whatever its times, its pause and its `overlap`.
    pub fn run_schedule(&mut self, name: &str) -> Result<Id, Refused> {
        if self.schedules.get(name).is_some() {
            self.check_backlog()?;
        }
        let (name, mut entry) =
            self.schedules.take(name).ok_or_else(|| Refused::NoSuchSchedule(name.into()))?;
        let id = self.add(entry.schedule.message(self.now, self.now)).id;
        entry.position.last_run_id = Some(id);
        entry.store_position(&name, &mut self.changes);
        self.schedules.put_back(name, entry);
        Ok(id)
    }

    /// Says whether the store would refuse a new message. Ticks wait meanwhile, so that they fail no commit.
    pub fn set_store_is_full(&mut self, is_full: bool) {
        self.schedules.store_is_full = is_full;
    }

    /// Whether the queue has any schedule.
    pub fn has_schedules(&self) -> bool {
        self.schedules.len() > 0
    }

    /// Takes one step of the schedule that is due first.
    pub(super) fn wake_schedule(&mut self) {
        let Some((name, mut entry)) = self.schedules.take_next() else { return };
        if self.schedules.store_is_full || self.check_backlog().is_err() {
            entry.retry_at = Some(self.now + RETRY_AFTER);
        } else if entry.retry_at.is_some() || entry.missed_until.is_some() {
            let waited_until = entry.retry_at.take().map(|_| self.now);
            let until = waited_until.max(entry.missed_until.take()).unwrap_or(self.now);
            let kept = entry.schedule.missed_ticks_to_send();
            entry.position.pass_over(entry.schedule.timetable(), until, kept);
        } else if let Some(tick) = entry.next_tick() {
            self.tick(&mut entry, tick);
            entry.store_position(&name, &mut self.changes);
        }
        self.schedules.put_back(name, entry);
    }

    fn tick(&mut self, entry: &mut Entry, tick: Time) {
        let position = &mut entry.position;
        position.handle(tick);
        if entry.schedule.skips_overlaps()
            && (self.is_live(position.last_id) || self.is_live(position.last_run_id))
        {
            self.events.push(Event::TickOverlapped);
            return;
        }
        position.last_id = Some(self.add(entry.schedule.message(tick, self.now)).id);
        position.last_tick = Some(tick);
        self.events.push(Event::Tick);
    }

    fn is_live(&self, id: Option<Id>) -> bool {
        id.and_then(|id| self.find(id)).is_some_and(|seq| self.slot(seq).state().is_live())
    }

    /// One schedule, with its next times after `after`, or else after the present.
    pub fn schedule(&self, name: &str, after: Option<Timestamp>) -> Result<ScheduleInfo, Refused> {
        let entry = self.schedules.get(name).ok_or_else(|| Refused::NoSuchSchedule(name.into()))?;
        Ok(self.schedule_info(name, entry, after))
    }

    /// The schedules whose names come after this one, by name.
    pub fn schedules(&self, after_name: Option<&str>) -> impl Iterator<Item = ScheduleInfo> {
        self.schedules.after(after_name).map(|(name, entry)| self.schedule_info(name, entry, None))
    }

    /// The stored schedules that can't be read and so don't fire, each with the cause.
    pub fn unreadable_schedules(&self) -> impl Iterator<Item = (&str, &str)> {
        self.schedules.unreadable()
    }

    fn schedule_info(&self, name: &str, entry: &Entry, after: Option<Timestamp>) -> ScheduleInfo {
        let written = entry.schedule.written();
        let timetable = entry.schedule.timetable();
        let next = match after {
            Some(after) => timetable.ticks_after(after).take(NEXT_TIMES).collect(),
            None => entry.position.next_ticks(timetable, self.now, NEXT_TIMES),
        };
        ScheduleInfo {
            name: name.into(),
            cron: written.cron.clone(),
            time_zone: written.time_zone.clone(),
            every: written.every,
            message: RawJson::new(&written.message).expect("a message is JSON"),
            missed: written.missed.unwrap_or(Missed::Latest),
            overlap: written.overlap.unwrap_or(Overlap::Allow),
            paused: entry.schedule.is_paused(),
            from_config: entry.from_config,
            next,
            last: entry.position.last_tick.map(Time::timestamp),
            last_id: entry.position.last_id.map(|id| id.to_string()),
            waits_for_room: entry.retry_at.map(|_| true),
        }
    }

    /// The schedules whose names come after this one, as another server needs them.
    pub fn export_schedules(
        &self,
        after_name: Option<&str>,
    ) -> impl Iterator<Item = (&str, &Schedule, &SchedulePosition)> {
        self.schedules
            .after(after_name)
            .map(|(name, entry)| (name, &entry.schedule, &entry.position))
    }

    /// Takes in another server's schedule. The ticks since its position were missed.
    ///
    /// A schedule of its name that is here already stays, as one of the config file does on a server that is being restored. If
    /// that has the same times, it has missed the ticks between the other's position and its own beginning.
    pub fn adopt_schedule(
        &mut self,
        name: &str,
        schedule: Schedule,
        position: SchedulePosition,
    ) -> Result<(), Refused> {
        let is_new = match self.schedules.get(name) {
            Some(own) if own.schedule.ticks_as(&schedule) => false,
            Some(_) => return Ok(()),
            None => true,
        };
        if is_new {
            self.set_schedule(name, schedule)?;
        }
        let (name, mut entry) = self.schedules.take(name).expect("it was there, or was just set");
        if is_new {
            entry.position = position;
            entry.position.go_back_to(self.now);
            entry.missed_until = Some(self.now);
        } else if entry.position.last_tick.is_none() || entry.schedule.missed_ticks_to_send() > 1 {
            entry.missed_until = entry.position.continue_from(&position);
        }
        entry.store_position(&name, &mut self.changes);
        self.schedules.put_back(name, entry);
        Ok(())
    }
}
