//! A message's metadata as a row of numbers. [`Slot`](super::Slot) reads them back.

use doggedly_wire::{State, Timestamp};

use crate::id::LaneId;
use crate::{KeyHash, Metadata, Time};

/// In a column for something optional, 0 stands for none.
#[derive(Clone, Copy, Debug)]
pub(super) enum Column {
    /// In microseconds.
    CreatedAt,
    /// When the message was first due by its metadata.
    Origin,
    RunAt,
    ExpiresAt,
    Size,
    ReplyBytes,
    Weight,
    Lane,
    /// Counted from the lowest that an `i8` has.
    Priority,
    MaxFailures,
    /// [`IS_DATED_BY_SOURCE`] and [`IS_DELAYED`].
    Flags,
    /// The number that [`Types`](super::types::Types) has for it.
    Type,
    Standing,
    // A hash takes two columns.
    OrderKey,
    DedupKey = Self::OrderKey as isize + 2,
    Tag = Self::DedupKey as isize + 2,
}

pub(super) const COLUMNS: usize = Column::Tag as usize + 2;

pub(super) const IS_DATED_BY_SOURCE: u64 = 1;
pub(super) const IS_DELAYED: u64 = 2;

/// What is derived whenever a message is placed in the indexes. So it tells how to lift the message out of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Standing {
    pub(crate) state: State,
    /// How many pool members may claim the message now. Without a pool, 0 or 1.
    pub(crate) open_to: u8,
    /// For a message that has ended.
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

impl Standing {
    /// The state is in the lowest four bits, `kept` in the next two, and `open_to` above those. Without a pool, that is one byte.
    #[inline]
    pub(super) fn to_number(self) -> u64 {
        const { assert!(State::ALL.len() <= 16) };
        self.state.index() as u64 | (self.kept as u64) << 4 | u64::from(self.open_to) << 6
    }

    #[inline]
    pub(super) fn from_number(number: u64) -> Self {
        const KEPT: [Kept; 4] = [Kept::AsUsual, Kept::ForResult, Kept::ForMove, Kept::ForWatcher];
        Self {
            state: State::ALL[number as usize % 16],
            kept: KEPT[(number >> 4) as usize % 4],
            open_to: (number >> 6) as u8,
        }
    }
}

/// When a new message is first due: the later of its creation and its `run_at`.
#[inline]
pub(crate) fn first_due(created_at: Timestamp, run_at: Option<Time>, now: Time) -> Time {
    // A creation in the future is the doing of another clock, and no reason to wait.
    let created = Time::floor(created_at).min(now);
    run_at.map_or(created, |run_at| run_at.max(created))
}

fn optional_time_to_number(time: Option<Time>) -> u64 {
    time.map_or(0, |time| time.millis() + 1)
}

#[inline]
pub(super) fn optional_time_from_number(number: u64) -> Option<Time> {
    number.checked_sub(1).map(Time::from_millis)
}

/// The row of a message that has just been added.
#[inline]
pub(super) fn row(
    metadata: &Metadata,
    lane: LaneId,
    type_number: u64,
    now: Time,
) -> [u64; COLUMNS] {
    let mut row = [0; COLUMNS];
    let mut set = |column: Column, number: u64| row[column as usize] = number;
    set(Column::CreatedAt, metadata.created_at.as_microsecond().cast_unsigned());
    set(Column::Origin, first_due(metadata.created_at, metadata.run_at, now).millis());
    set(Column::RunAt, optional_time_to_number(metadata.run_at));
    set(Column::ExpiresAt, optional_time_to_number(metadata.expires_at));
    set(Column::Size, metadata.size);
    set(Column::ReplyBytes, metadata.reply_bytes.into());
    set(Column::Weight, metadata.weight.into());
    set(Column::Lane, lane.into());
    set(Column::Priority, metadata.priority.abs_diff(i8::MIN).into());
    set(Column::MaxFailures, metadata.max_failures.map_or(0, |max| max.get().into()));
    let dated_by_source = if metadata.is_dated_by_source { IS_DATED_BY_SOURCE } else { 0 };
    let delayed = if metadata.is_delayed { IS_DELAYED } else { 0 };
    set(Column::Flags, dated_by_source | delayed);
    set(Column::Type, type_number);

    let keys = &metadata.keys;
    for (column, key) in
        [(Column::OrderKey, keys.order), (Column::DedupKey, keys.dedup), (Column::Tag, keys.tag)]
    {
        row[column as usize..][..2].copy_from_slice(&key.map_or([0, 0], KeyHash::halves));
    }
    row
}
