//! Quota: what messages in flight add up to, and whether one more fits.

use std::ops::{Add, Sub};

use doggedly_wire::Size;

use crate::policy::Limits;

/// The quota that messages use: their summed weight and size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub(crate) weight: u64,
    /// Wide enough for any number of messages, whatever sizes they claim.
    pub(crate) bytes: u128,
}

impl Usage {
    /// Whether `more` fits beside this usage. A message that is heavier than the whole limit fits alone.
    pub(crate) fn has_room_for(self, more: Self, limits: &Limits) -> bool {
        if self.weight == 0 || more.weight == 0 {
            return true;
        }
        let sum = self + more;
        limits.in_flight.is_none_or(|limit| sum.weight <= limit.get())
            && limits.in_flight_bytes.is_none_or(|Size(limit)| sum.bytes <= limit.into())
    }

    pub(crate) fn adjust(&mut self, other: Self, present: bool) {
        *self = if present { *self + other } else { *self - other };
    }

    pub(crate) fn reported_bytes(self) -> u64 {
        self.bytes.try_into().unwrap_or(u64::MAX)
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { weight: self.weight + other.weight, bytes: self.bytes + other.bytes }
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { weight: self.weight - other.weight, bytes: self.bytes - other.bytes }
    }
}
