//! A message in memory. One that only waits, with no keys, takes 56 bytes and no allocation.

use doggedly_wire::{State, Timestamp};

use crate::lanes::LaneId;
use crate::limits::Load;
use crate::{End, Keys, Lease, Progress, Terms, Time};

#[derive(Debug)]
pub(crate) struct Slot {
    pub(crate) created_micros: i64,
    pub(crate) is_dated_by_source: bool,
    /// When it was first due by its terms.
    origin: Time,
    size: u64,
    pub(crate) lane: LaneId,
    pub(crate) reply_bytes: u32,
    unusual: Option<Box<Unusual>>,
    pub(crate) progress: Option<Box<Progress>>,
    /// Derived whenever it is placed in the indexes, and so what tells how to lift it out of them.
    pub(crate) state: State,
    /// Derived with `state`: how many pool members may claim it now. Without a pool, 0 or 1.
    pub(crate) open_to: u8,
}

/// The terms that most messages leave at their defaults.
#[derive(Debug, PartialEq)]
struct Unusual {
    weight: u32,
    expires_at: Option<Time>,
    /// A `run_at` before its creation, from which a pool's turns still count.
    past_run_at: Option<Time>,
    keys: Keys,
}

const USUAL: Unusual = Unusual {
    weight: 1,
    expires_at: None,
    past_run_at: None,
    keys: Keys { order: None, dedup: None, tag: None },
};

impl Slot {
    pub(crate) fn new(terms: &Terms, lane: LaneId, progress: Option<Progress>, now: Time) -> Self {
        // A creation in the future is the doing of another clock, and no reason to wait.
        let created = Time::floor(terms.created_at).min(now);
        let unusual = Unusual {
            weight: terms.weight,
            expires_at: terms.expires_at,
            past_run_at: terms.run_at.filter(|&run_at| run_at < created),
            keys: terms.keys,
        };
        Self {
            created_micros: terms.created_at.as_microsecond(),
            is_dated_by_source: terms.is_dated_by_source,
            origin: terms.run_at.map_or(created, |run_at| run_at.max(created)),
            size: terms.size,
            lane,
            reply_bytes: terms.reply_bytes,
            unusual: (unusual != USUAL).then(|| Box::new(unusual)),
            progress: progress.map(Box::new),
            state: State::Gone,
            open_to: 0,
        }
    }

    fn unusual(&self) -> &Unusual {
        self.unusual.as_deref().unwrap_or(&USUAL)
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.unusual().keys
    }

    pub(crate) fn load(&self) -> Load {
        Load { weight: self.unusual().weight.into(), bytes: self.size.into() }
    }

    /// The progress of a message to which nothing has happened.
    pub(crate) fn initial_progress(&self) -> Progress {
        let turns_from = self.unusual().past_run_at.unwrap_or(self.origin);
        Progress { due: self.origin, first_due: self.origin, turns_from, ..Progress::default() }
    }

    pub(crate) fn progress_mut(&mut self) -> &mut Progress {
        let progress = self.progress.take().unwrap_or_else(|| Box::new(self.initial_progress()));
        self.progress.insert(progress)
    }

    pub(crate) fn due(&self) -> Time {
        self.progress.as_ref().map_or(self.origin, |progress| progress.due)
    }

    pub(crate) fn first_due(&self) -> Time {
        self.progress.as_ref().map_or(self.origin, |progress| progress.first_due)
    }

    pub(crate) fn turns_from(&self) -> Time {
        self.progress
            .as_ref()
            .map_or(self.unusual().past_run_at.unwrap_or(self.origin), |progress| {
                progress.turns_from
            })
    }

    /// Its own deadline. A replay sets aside one that has passed, or it would die again at once.
    pub(crate) fn expires_at(&self) -> Option<Time> {
        let replayed_at = self
            .progress
            .as_ref()
            .filter(|progress| progress.replayed)
            .map(|progress| progress.first_due);
        self.unusual()
            .expires_at
            .filter(|&at| replayed_at.is_none_or(|replayed_at| at > replayed_at))
    }

    pub(crate) fn lease(&self) -> Option<&Lease> {
        self.progress.as_ref()?.lease.as_ref()
    }

    pub(crate) fn started_at(&self) -> Option<Time> {
        self.progress.as_ref()?.started_at
    }

    pub(crate) fn accepted_at(&self) -> Option<Time> {
        self.progress.as_ref()?.accepted_at
    }

    pub(crate) fn end(&self) -> Option<End> {
        self.progress.as_ref()?.end()
    }

    /// Its terms as they were sent, with no id and no lane, which a slot doesn't hold.
    pub(crate) fn terms(&self) -> Terms {
        let created_at = Timestamp::from_microsecond(self.created_micros).unwrap_or_default();
        let later_run_at = Some(self.origin).filter(|&origin| origin > Time::floor(created_at));
        Terms {
            created_at,
            run_at: self.unusual().past_run_at.or(later_run_at),
            expires_at: self.unusual().expires_at,
            weight: self.unusual().weight,
            size: self.size,
            reply_bytes: self.reply_bytes,
            keys: *self.keys(),
            is_dated_by_source: self.is_dated_by_source,
            ..Terms::default()
        }
    }

    /// Terms that keep its quota and order key, and say nothing else about it.
    pub(crate) fn shell(&self) -> Terms {
        let keys = Keys { order: self.keys().order, ..Keys::default() };
        Terms { weight: self.unusual().weight, size: self.size, keys, ..Terms::default() }
    }
}

const _: () = assert!(size_of::<Slot>() <= 56);
