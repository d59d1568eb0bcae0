//! Quota: what messages in flight add up to, and whether one more fits.

use std::ops::{Add, Sub};

use crate::policy::Limits;

/// Summed weight and size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub(crate) weight: u64,
    /// Wide enough that no number of messages overflows it, whatever sizes they claim.
    pub(crate) bytes: u128,
}

impl Load {
    /// Whether `more` fits beside this. One that is heavier than the whole limit fits alone.
    pub(crate) fn has_room_for(self, more: Self, limits: &Limits) -> bool {
        let sum = self + more;
        self.weight == 0
            || more.weight == 0
            || (limits.in_flight.is_none_or(|limit| sum.weight <= limit.get())
                && limits.in_flight_bytes.is_none_or(|limit| sum.bytes <= limit.0.into()))
    }

    pub(crate) fn adjust(&mut self, load: Self, present: bool) {
        *self = if present { *self + load } else { *self - load };
    }

    pub(crate) fn reported_bytes(self) -> u64 {
        self.bytes.try_into().unwrap_or(u64::MAX)
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { weight: self.weight + other.weight, bytes: self.bytes + other.bytes }
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { weight: self.weight - other.weight, bytes: self.bytes - other.bytes }
    }
}
