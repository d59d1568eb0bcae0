//! Sets of messages in order of time.

use doggedly_dense::SortedSet;

use crate::id::LaneId;
use crate::{Seq, Time};

/// Numbers, each at a time: earliest first, and then smallest first.
#[derive(Debug, Default)]
pub(crate) struct Timeline {
    entries: SortedSet<2>,
}

impl Timeline {
    #[inline]
    pub(crate) fn set(&mut self, time: Time, number: u64, present: bool) {
        self.entries.set([time.millis(), number], present);
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<(Time, u64)> {
        self.entries.first().map(|[millis, number]| (Time::from_millis(millis), number))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Time, u64)> {
        self.entries.iter_from([0, 0]).map(|[millis, number]| (Time::from_millis(millis), number))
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
    entries: SortedSet<3>,
}

impl LaneTimelines {
    #[inline]
    pub(crate) fn set(&mut self, lane: LaneId, time: Time, seq: Seq, present: bool) {
        self.entries.set([lane.into(), time.millis(), seq], present);
    }

    #[inline]
    pub(crate) fn first(&self, lane: LaneId) -> Option<(Time, Seq)> {
        let [found, millis, seq] = self.entries.first_from([lane.into(), 0, 0])?;
        (found == u64::from(lane)).then(|| (Time::from_millis(millis), seq))
    }

    pub(crate) fn iter(&self, lane: LaneId) -> impl Iterator<Item = (Time, Seq)> {
        self.entries
            .iter_from([lane.into(), 0, 0])
            .take_while(move |&[found, ..]| found == u64::from(lane))
            .map(|[_, millis, seq]| (Time::from_millis(millis), seq))
    }
}
