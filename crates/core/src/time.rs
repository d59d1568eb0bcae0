//! The scheduler's time, which the driver hands to it.

use std::fmt;
use std::num::NonZeroU64;
use std::ops::Add;

use doggedly_wire::{Span, Timestamp};

/// A point on the scheduler's time line, in milliseconds since 1970.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Time {
    /// It counts from 1, so that an `Option` of a time takes no more room.
    millis_and_one: NonZeroU64,
}

impl Time {
    /// The last time that RFC 3339 can write.
    const MAX_MILLIS: u64 = 253_402_207_200_000;

    /// So many milliseconds after 1970.
    #[inline]
    pub fn from_millis(millis: u64) -> Self {
        Self { millis_and_one: NonZeroU64::MIN.saturating_add(millis.min(Self::MAX_MILLIS)) }
    }

    /// Milliseconds since 1970.
    #[inline]
    pub fn millis(self) -> u64 {
        self.millis_and_one.get() - 1
    }

    /// The last point that is not after `timestamp`.
    pub fn floor(timestamp: Timestamp) -> Self {
        Self::from_millis(timestamp.as_millisecond().try_into().unwrap_or(0))
    }

    /// The first point that is not before `timestamp`, so that nothing happens early.
    pub fn ceil(timestamp: Timestamp) -> Self {
        let floor = Self::floor(timestamp);
        if floor.timestamp() < timestamp { floor + Span::from_millis(1) } else { floor }
    }

    /// The same point as the API writes it.
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.millis() as i64).unwrap_or(Timestamp::MAX)
    }

    /// How long after `earlier` this time is; zero if it is not later.
    pub fn since(self, earlier: Self) -> Span {
        Span::from_millis(self.millis().saturating_sub(earlier.millis()))
    }
}

impl Default for Time {
    fn default() -> Self {
        Self::from_millis(0)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Time({})", self.millis())
    }
}

impl Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self::from_millis(self.millis() + span.millis())
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self::floor(timestamp)
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        time.timestamp()
    }
}

/// The earlier of two times, either of which may be missing.
pub(crate) fn earlier(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        _ => one.or(other),
    }
}
