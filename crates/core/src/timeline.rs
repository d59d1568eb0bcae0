//! Sets of messages in order of time. Each entry is one `u128`: 32 bits of lane, 48 of time and 48
//! of sequence number.

use doggedly_dense::SortedSet;

use crate::id::LaneId;
use crate::{Seq, Time};

const BITS: u32 = 48;
const MASK: u64 = (1 << BITS) - 1;

fn pack(lane: LaneId, time: Time, seq: Seq) -> u128 {
    (u128::from(lane) << (2 * BITS)) | (u128::from(time.millis()) << BITS) | u128::from(seq)
}

fn unpack(entry: u128) -> (Time, Seq) {
    (Time::from_millis((entry >> BITS) as u64 & MASK), entry as u64 & MASK)
}

fn lane_of(entry: u128) -> LaneId {
    (entry >> (2 * BITS)) as LaneId
}

/// Numbers, each at a time: earliest first, and then smallest first.
#[derive(Debug, Default)]
pub(crate) struct Timeline {
    entries: SortedSet<u128>,
}

impl Timeline {
    pub(crate) fn set(&mut self, time: Time, number: u64, present: bool) {
        self.entries.set(pack(0, time, number), present);
    }

    pub(crate) fn first(&self) -> Option<(Time, u64)> {
        self.entries.first().map(unpack)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Time, u64)> {
        self.entries.iter_from(0).map(unpack)
    }

    pub(crate) fn earliest(&self) -> Option<Time> {
        self.first().map(|(time, _)| time)
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }
}

/// A timeline for each lane, all in one set, so that a lane costs nothing of its own.
#[derive(Debug, Default)]
pub(crate) struct LaneTimelines {
    entries: SortedSet<u128>,
}

impl LaneTimelines {
    pub(crate) fn set(&mut self, lane: LaneId, time: Time, seq: Seq, present: bool) {
        self.entries.set(pack(lane, time, seq), present);
    }

    pub(crate) fn first(&self, lane: LaneId) -> Option<(Time, Seq)> {
        let entry = self.entries.first_from(pack(lane, Time::default(), 0))?;
        (lane_of(entry) == lane).then(|| unpack(entry))
    }

    pub(crate) fn iter(&self, lane: LaneId) -> impl Iterator<Item = (Time, Seq)> {
        self.entries
            .iter_from(pack(lane, Time::default(), 0))
            .take_while(move |&entry| lane_of(entry) == lane)
            .map(unpack)
    }
}
