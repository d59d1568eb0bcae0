//! Reads one message of the table.

use std::num::NonZeroU32;

use doggedly_dense::Row;
use doggedly_wire::{State, Timestamp};

use super::columns::{
    COLUMNS, Column, IS_DATED_BY_SOURCE, IS_DELAYED, Standing, optional_time_from_number,
};
use super::extras::Extras;
use super::tracked::TrackedProgress;
use crate::id::LaneId;
use crate::limits::Usage;
use crate::{Descent, End, KeyHash, Keys, Lease, Metadata, Progress, Provenance, Seq, Time};

/// One message, where it lies in the table. Each field is read only when it is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    extras: &'a Extras,
    seq: Seq,
    row: Row<'a, COLUMNS>,
    tracked: Option<&'a TrackedProgress>,
}

/// The progress of a message to which nothing has happened.
#[inline]
pub(super) fn initial_progress(row: Row<'_, COLUMNS>) -> Progress {
    let origin = Time::from_millis(row.get(Column::Origin as usize));
    let run_at = optional_time_from_number(row.get(Column::RunAt as usize));
    let turns_from = run_at.unwrap_or(origin);
    Progress { due: origin, first_due: origin, turns_from, ..Progress::default() }
}

impl<'a> Slot<'a> {
    #[inline]
    pub(super) fn new(extras: &'a Extras, seq: Seq, row: Row<'a, COLUMNS>) -> Self {
        Self { extras, seq, row, tracked: extras.progresses.get(seq).map(|tracked| &**tracked) }
    }

    #[inline]
    fn get(self, column: Column) -> u64 {
        self.row.get(column as usize)
    }

    // What it was sent with.

    pub(crate) fn created_micros(self) -> i64 {
        self.get(Column::CreatedAt).cast_signed()
    }

    pub(crate) fn created_at(self) -> Timestamp {
        Timestamp::from_microsecond(self.created_micros()).unwrap_or_default()
    }

    pub(crate) fn is_dated_by_source(self) -> bool {
        self.get(Column::Flags) & IS_DATED_BY_SOURCE != 0
    }

    pub(crate) fn is_delayed(self) -> bool {
        self.get(Column::Flags) & IS_DELAYED != 0
    }

    /// When the message was first due by its metadata.
    #[inline]
    pub(super) fn origin(self) -> Time {
        Time::from_millis(self.get(Column::Origin))
    }

    pub(crate) fn run_at(self) -> Option<Time> {
        optional_time_from_number(self.get(Column::RunAt))
    }

    #[inline]
    pub(crate) fn lane(self) -> LaneId {
        self.get(Column::Lane) as LaneId
    }

    #[inline]
    pub(crate) fn priority(self) -> i8 {
        i8::MIN.wrapping_add_unsigned(self.get(Column::Priority) as u8)
    }

    #[inline]
    pub(crate) fn reply_bytes(self) -> u32 {
        self.get(Column::ReplyBytes) as u32
    }

    #[inline]
    pub(crate) fn usage(self) -> Usage {
        Usage { weight: self.get(Column::Weight), bytes: self.get(Column::Size).into() }
    }

    #[inline]
    fn key(self, column: Column) -> Option<KeyHash> {
        KeyHash::from_halves([self.get(column), self.row.get(column as usize + 1)])
    }

    #[inline]
    pub(crate) fn order_key(self) -> Option<KeyHash> {
        self.key(Column::OrderKey)
    }

    #[inline]
    pub(crate) fn dedup_key(self) -> Option<KeyHash> {
        self.key(Column::DedupKey)
    }

    #[inline]
    pub(crate) fn tag(self) -> Option<KeyHash> {
        self.key(Column::Tag)
    }

    pub(crate) fn keys(self) -> Keys {
        Keys { order: self.order_key(), dedup: self.dedup_key(), tag: self.tag() }
    }

    pub(crate) fn message_type(self) -> Option<&'a str> {
        self.extras.types.name(self.get(Column::Type)).map(|name| &**name)
    }

    pub(crate) fn max_failures(self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.get(Column::MaxFailures) as u32)
    }

    pub(crate) fn provenance(self) -> Option<&'a Provenance> {
        self.extras.provenances.get(self.seq).map(|provenance| &**provenance)
    }

    pub(crate) fn is_notice(self) -> bool {
        self.provenance().is_some_and(|provenance| provenance.kind == Descent::Notice)
    }

    /// The metadata as it was sent, with no id and no lane, which a row doesn't hold.
    pub(crate) fn metadata(self) -> Metadata {
        Metadata {
            created_at: self.created_at(),
            run_at: self.run_at(),
            expires_at: optional_time_from_number(self.get(Column::ExpiresAt)),
            reply_bytes: self.reply_bytes(),
            keys: self.keys(),
            is_dated_by_source: self.is_dated_by_source(),
            is_delayed: self.is_delayed(),
            message_type: self.extras.types.name(self.get(Column::Type)).cloned(),
            priority: self.priority(),
            max_failures: self.max_failures(),
            provenance: self.extras.provenances.get(self.seq).cloned(),
            ..self.shell()
        }
    }

    /// Metadata that keeps the message's quota and order key, and says nothing else about it.
    pub(crate) fn shell(self) -> Metadata {
        Metadata {
            weight: self.get(Column::Weight) as u32,
            size: self.get(Column::Size),
            keys: Keys { order: self.order_key(), ..Keys::default() },
            ..Metadata::default()
        }
    }

    // Where it stands in the indexes.

    #[inline]
    pub(crate) fn standing(self) -> Standing {
        Standing::from_number(self.get(Column::Standing))
    }

    #[inline]
    pub(crate) fn state(self) -> State {
        self.standing().state
    }

    #[inline]
    pub(crate) fn open_to(self) -> u8 {
        self.standing().open_to
    }

    // What has happened to it.

    /// `None` if nothing has happened to the message.
    #[inline]
    pub(crate) fn progress(self) -> Option<&'a Progress> {
        self.tracked.map(|tracked| &tracked.progress)
    }

    pub(crate) fn progress_or_initial(self) -> Progress {
        self.progress().cloned().unwrap_or_else(|| initial_progress(self.row))
    }

    /// An upper bound on the message's length in a claim's reply.
    #[inline]
    pub(crate) fn delivery_bytes(self) -> u32 {
        self.reply_bytes()
            .saturating_add(self.progress().map_or(0, |progress| progress.checkpoint_bytes))
    }

    pub(crate) fn result_bytes(self) -> u32 {
        self.progress().map_or(0, |progress| progress.result_bytes)
    }

    /// When the wait for [`Slot::due`] began. For a `run_at`, that is the `run_at` itself.
    pub(crate) fn due_set_at(self) -> Time {
        self.tracked.map_or(self.origin(), |tracked| tracked.due_set_at)
    }

    /// When the `delay` that the message was sent with began, if that is still running at `now`.
    pub(crate) fn running_delay_began(self, now: Time) -> Option<Time> {
        let is_running =
            self.is_delayed() && self.deliveries() == 0 && self.end().is_none() && self.due() > now;
        // The creation is by the clock of that time. An earlier step has noted its own time, which a load forgets.
        let began = if self.due_set_at() <= now {
            self.due_set_at()
        } else {
            Time::floor(self.created_at())
        };
        is_running.then_some(began)
    }

    /// When the lease was granted or last extended.
    pub(crate) fn lease_set_at(self) -> Time {
        self.tracked.map_or(self.origin(), |tracked| tracked.lease_set_at)
    }

    #[inline]
    pub(crate) fn due(self) -> Time {
        self.progress().map_or_else(|| self.origin(), |progress| progress.due)
    }

    #[inline]
    pub(crate) fn first_due(self) -> Time {
        self.progress().map_or_else(|| self.origin(), |progress| progress.first_due)
    }

    pub(crate) fn turns_from(self) -> Time {
        match self.progress() {
            Some(progress) => progress.turns_from,
            None => self.run_at().unwrap_or(self.origin()),
        }
    }

    /// The message's own deadline. A replay sets aside a deadline that has passed, or the message would die
    /// again at once.
    #[inline]
    pub(crate) fn expires_at(self) -> Option<Time> {
        let expires_at = optional_time_from_number(self.get(Column::ExpiresAt))?;
        match self.progress() {
            Some(progress) if progress.replayed && expires_at <= progress.first_due => None,
            _ => Some(expires_at),
        }
    }

    pub(crate) fn deliveries(self) -> u32 {
        self.progress().map_or(0, |progress| progress.deliveries)
    }

    #[inline]
    pub(crate) fn lease(self) -> Option<&'a Lease> {
        self.progress()?.lease.as_ref()
    }

    #[inline]
    pub(crate) fn started_at(self) -> Option<Time> {
        self.progress()?.started_at
    }

    #[inline]
    pub(crate) fn accepted_at(self) -> Option<Time> {
        self.progress()?.accepted_at
    }

    #[inline]
    pub(crate) fn end(self) -> Option<End> {
        self.progress()?.end()
    }
}
