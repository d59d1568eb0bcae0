//! The scheduler's time, which the driver hands to it.

use std::ops::Add;

use doggedly_wire::{Span, Timestamp};

/// A point on the scheduler's time line, in milliseconds since 1970.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Time(u64);

impl Time {
    /// The last time that RFC 3339 can write. It fits in 48 bits.
    const MAX: Self = Self(253_402_207_200_000);

    /// So many milliseconds after 1970.
    pub fn from_millis(millis: u64) -> Self {
        Self(millis).min(Self::MAX)
    }

    /// Milliseconds since 1970.
    pub fn millis(self) -> u64 {
        self.0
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
        Timestamp::from_millisecond(self.0 as i64).unwrap_or(Timestamp::MAX)
    }

    /// How long after `earlier` this time is; zero if it is not later.
    pub fn since(self, earlier: Self) -> Span {
        Span::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self::from_millis(self.0 + span.millis())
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
