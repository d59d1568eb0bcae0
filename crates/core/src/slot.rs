//! A message in memory. A message that only waits, with no keys, takes 56 bytes and no allocation.

use std::num::NonZeroU32;
use std::sync::Arc;

use doggedly_wire::{State, Timestamp};

use crate::clock_step::ClockStep;
use crate::id::LaneId;
use crate::limits::Usage;
use crate::{Descent, End, Keys, Lease, Metadata, Progress, Provenance, Time};

#[derive(Debug)]
pub(crate) struct Slot {
    pub(crate) created_micros: i64,
    pub(crate) is_dated_by_source: bool,
    pub(crate) is_delayed: bool,
    /// When the message was first due by its metadata: the later of its creation and its `run_at`.
    origin: Time,
    origin_is_run_at: bool,
    size: u64,
    pub(crate) lane: LaneId,
    pub(crate) priority: i8,
    pub(crate) reply_bytes: u32,
    optional: Option<Box<OptionalMetadata>>,
    tracked: Option<Box<TrackedProgress>>,
    /// Derived whenever the message is placed in the indexes, so it tells how to lift the message out of them.
    pub(crate) state: State,
    /// Derived with `state`: how many pool members may claim the message now. Without a pool, 0 or 1.
    pub(crate) open_to: u8,
    /// Derived with `state`, for a message that has ended.
    pub(crate) kept: Kept,
}

/// Why a message that has ended is still there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kept {
    /// By `keep_done` and `keep_done_count`, or by `keep_dead`.
    AsUsual,
    /// By `keep_result`.
    ForResult,
    /// It has yet to move to the `dead_queue`.
    ForMove,
    /// Someone who waited for its end has yet to read it.
    ForWatcher,
}

const _: () = assert!(size_of::<Slot>() <= 56);

/// The metadata that most messages leave at its defaults.
#[derive(Clone, Debug, PartialEq)]
struct OptionalMetadata {
    weight: u32,
    expires_at: Option<Time>,
    /// A `run_at` before the message's creation, from which a pool's turns still count.
    past_run_at: Option<Time>,
    keys: Keys,
    message_type: Option<Arc<str>>,
    max_failures: Option<NonZeroU32>,
    provenance: Option<Arc<Provenance>>,
}

static DEFAULT_METADATA: OptionalMetadata = OptionalMetadata {
    weight: 1,
    expires_at: None,
    past_run_at: None,
    keys: Keys { order: None, dedup: None, tag: None },
    message_type: None,
    max_failures: None,
    provenance: None,
};

/// A progress, and when its two waits were set. A step of the clock goes by those times to tell which clock
/// timed a wait. They are not stored, so a load takes the start of the last delivery for both.
#[derive(Debug)]
struct TrackedProgress {
    progress: Progress,
    due_set_at: Time,
    lease_set_at: Time,
}

impl TrackedProgress {
    fn new(progress: Progress) -> Box<Self> {
        let due_set_at = progress.started_at.map_or(progress.due, |at| at.min(progress.due));
        let lease_set_at = progress.lease.as_ref().map_or(due_set_at, |lease| lease.granted_at);
        Box::new(Self { progress, due_set_at, lease_set_at })
    }
}

impl Slot {
    pub(crate) fn new(
        metadata: &Metadata,
        lane: LaneId,
        progress: Option<Progress>,
        now: Time,
    ) -> Self {
        let mut slot = Self {
            created_micros: metadata.created_at.as_microsecond(),
            is_dated_by_source: metadata.is_dated_by_source,
            is_delayed: metadata.is_delayed,
            origin: now,
            origin_is_run_at: false,
            size: metadata.size,
            lane,
            priority: metadata.priority,
            reply_bytes: metadata.reply_bytes,
            optional: None,
            tracked: progress.map(TrackedProgress::new),
            state: State::Gone,
            open_to: 0,
            kept: Kept::AsUsual,
        };
        // A creation in the future is the doing of another clock, and no reason to wait.
        let created = Time::floor(metadata.created_at).min(now);
        let past_run_at = slot.set_origin(created, metadata.run_at);
        slot.set_optional(OptionalMetadata {
            weight: metadata.weight,
            expires_at: metadata.expires_at,
            past_run_at,
            keys: metadata.keys,
            message_type: metadata.message_type.clone(),
            max_failures: metadata.max_failures,
            provenance: metadata.provenance.clone(),
        });
        slot
    }

    /// Returns the `run_at` if it is before the creation, and so is not the origin.
    fn set_origin(&mut self, created: Time, run_at: Option<Time>) -> Option<Time> {
        self.origin = run_at.map_or(created, |run_at| run_at.max(created));
        self.origin_is_run_at = run_at == Some(self.origin);
        run_at.filter(|&run_at| run_at < created)
    }

    fn set_optional(&mut self, optional: OptionalMetadata) {
        self.optional = (optional != DEFAULT_METADATA).then(|| Box::new(optional));
    }

    fn optional(&self) -> &OptionalMetadata {
        self.optional.as_deref().unwrap_or(&DEFAULT_METADATA)
    }

    /// Sets the origin as a load would under the new clock, since a creation counts only up to the present.
    pub(crate) fn move_origin(&mut self, step: ClockStep) {
        let created = Time::floor(self.created_at());
        if created > step.to && self.origin <= step.to {
            return; // The creation is in the future still, and the origin is as good as any.
        }
        let past_run_at = self.set_origin(created.min(step.to), self.run_at());
        if past_run_at != self.optional().past_run_at {
            self.set_optional(OptionalMetadata { past_run_at, ..self.optional().clone() });
        }
    }

    pub(crate) fn created_at(&self) -> Timestamp {
        Timestamp::from_microsecond(self.created_micros).unwrap_or_default()
    }

    pub(crate) fn run_at(&self) -> Option<Time> {
        if self.origin_is_run_at { Some(self.origin) } else { self.optional().past_run_at }
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.optional().keys
    }

    pub(crate) fn message_type(&self) -> Option<&str> {
        self.optional().message_type.as_deref()
    }

    pub(crate) fn max_failures(&self) -> Option<NonZeroU32> {
        self.optional().max_failures
    }

    pub(crate) fn provenance(&self) -> Option<&Provenance> {
        self.optional().provenance.as_deref()
    }

    pub(crate) fn is_notice(&self) -> bool {
        self.provenance().is_some_and(|provenance| provenance.kind == Descent::Notice)
    }

    /// An upper bound on the message's length in a claim's reply.
    pub(crate) fn delivery_bytes(&self) -> u32 {
        self.reply_bytes
            .saturating_add(self.progress().map_or(0, |progress| progress.checkpoint_bytes))
    }

    pub(crate) fn result_bytes(&self) -> u32 {
        self.progress().map_or(0, |progress| progress.result_bytes)
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage { weight: self.optional().weight.into(), bytes: self.size.into() }
    }

    /// `None` if nothing has happened to the message.
    pub(crate) fn progress(&self) -> Option<&Progress> {
        self.tracked.as_ref().map(|tracked| &tracked.progress)
    }

    /// The progress of a message to which nothing has happened.
    pub(crate) fn initial_progress(&self) -> Progress {
        let turns_from = self.run_at().unwrap_or(self.origin);
        Progress { due: self.origin, first_due: self.origin, turns_from, ..Progress::default() }
    }

    pub(crate) fn progress_or_initial(&self) -> Progress {
        self.progress().cloned().unwrap_or_else(|| self.initial_progress())
    }

    fn tracked_mut(&mut self) -> &mut TrackedProgress {
        let tracked = match self.tracked.take() {
            Some(tracked) => tracked,
            None => TrackedProgress::new(self.initial_progress()),
        };
        self.tracked.insert(tracked)
    }

    pub(crate) fn progress_mut(&mut self) -> &mut Progress {
        &mut self.tracked_mut().progress
    }

    /// Changes the progress, and notes which waits the change has set.
    pub(crate) fn change_progress(&mut self, now: Time, change: impl FnOnce(&mut Progress)) {
        let tracked = self.tracked_mut();
        let progress = &mut tracked.progress;
        let old_due = progress.due;
        let old_turns_from = progress.turns_from;
        let old_lease_end = progress.lease.as_ref().map(|lease| lease.expires_at);
        change(progress);
        // A due time that was only brought forward to the start of the turns was not read from the clock.
        if progress.due != old_due && progress.due != old_turns_from {
            tracked.due_set_at = now;
        }
        if progress.lease.as_ref().map(|lease| lease.expires_at) != old_lease_end {
            tracked.lease_set_at = now;
        }
    }

    /// When the wait for [`Slot::due`] began. For a `run_at`, that is the `run_at` itself.
    pub(crate) fn due_set_at(&self) -> Time {
        self.tracked.as_ref().map_or(self.origin, |tracked| tracked.due_set_at)
    }

    /// When the `delay` that the message was sent with began, if that is still running at `now`.
    pub(crate) fn running_delay_began(&self, now: Time) -> Option<Time> {
        let is_running =
            self.is_delayed && self.deliveries() == 0 && self.end().is_none() && self.due() > now;
        // The creation is by the clock of that time. An earlier step has noted its own time, which a load forgets.
        let began = if self.due_set_at() <= now {
            self.due_set_at()
        } else {
            Time::floor(self.created_at())
        };
        is_running.then_some(began)
    }

    /// Gives a running `delay` another end.
    pub(crate) fn move_delay(&mut self, due: Time, began: Time) {
        let tracked = self.tracked_mut();
        tracked.progress.due = due;
        tracked.progress.first_due = due;
        tracked.progress.turns_from = due;
        tracked.due_set_at = began;
    }

    /// When the lease was granted or last extended.
    pub(crate) fn lease_set_at(&self) -> Time {
        self.tracked.as_ref().map_or(self.origin, |tracked| tracked.lease_set_at)
    }

    pub(crate) fn move_set_times(&mut self, step: ClockStep) {
        if let Some(tracked) = &mut self.tracked {
            tracked.due_set_at = step.moment(tracked.due_set_at);
            tracked.lease_set_at = step.moment(tracked.lease_set_at);
        }
    }

    pub(crate) fn due(&self) -> Time {
        self.progress().map_or(self.origin, |progress| progress.due)
    }

    pub(crate) fn first_due(&self) -> Time {
        self.progress().map_or(self.origin, |progress| progress.first_due)
    }

    pub(crate) fn turns_from(&self) -> Time {
        match self.progress() {
            Some(progress) => progress.turns_from,
            None => self.run_at().unwrap_or(self.origin),
        }
    }

    /// The message's own deadline. A replay sets aside a deadline that has passed, or the message would die
    /// again at once.
    pub(crate) fn expires_at(&self) -> Option<Time> {
        let expires_at = self.optional().expires_at?;
        match self.progress() {
            Some(progress) if progress.replayed && expires_at <= progress.first_due => None,
            _ => Some(expires_at),
        }
    }

    pub(crate) fn deliveries(&self) -> u32 {
        self.progress().map_or(0, |progress| progress.deliveries)
    }

    pub(crate) fn lease(&self) -> Option<&Lease> {
        self.progress()?.lease.as_ref()
    }

    pub(crate) fn started_at(&self) -> Option<Time> {
        self.progress()?.started_at
    }

    pub(crate) fn accepted_at(&self) -> Option<Time> {
        self.progress()?.accepted_at
    }

    pub(crate) fn end(&self) -> Option<End> {
        self.progress()?.end()
    }

    /// The metadata as it was sent, with no id and no lane, which a slot doesn't hold.
    pub(crate) fn metadata(&self) -> Metadata {
        Metadata {
            created_at: self.created_at(),
            run_at: self.run_at(),
            expires_at: self.optional().expires_at,
            weight: self.optional().weight,
            size: self.size,
            reply_bytes: self.reply_bytes,
            keys: *self.keys(),
            is_dated_by_source: self.is_dated_by_source,
            is_delayed: self.is_delayed,
            message_type: self.optional().message_type.clone(),
            priority: self.priority,
            max_failures: self.max_failures(),
            provenance: self.optional().provenance.clone(),
            ..Metadata::default()
        }
    }

    /// Metadata that keeps the message's quota and order key, and says nothing else about it.
    pub(crate) fn shell(&self) -> Metadata {
        let keys = Keys { order: self.keys().order, ..Keys::default() };
        Metadata { weight: self.optional().weight, size: self.size, keys, ..Metadata::default() }
    }
}
