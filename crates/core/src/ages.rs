//! How long messages have waited: for the age figures, and for `max_age`.

use crate::id::LaneId;
use crate::time::earlier;
use crate::timeline::{LaneTimelines, Timeline};
use crate::{Seq, Time};

/// Every live message that is not yet accepted, by when it was first due.
#[derive(Debug, Default)]
pub(crate) struct Ages {
    /// The messages that `max_age` can end.
    pub(crate) under_max_age: OldestByLane,
    /// The messages that are leased or have an `expires_at`.
    pub(crate) exempt: OldestByLane,
}

impl Ages {
    pub(crate) fn oldest(&self) -> Option<Time> {
        earlier(self.under_max_age.earliest(), self.exempt.earliest())
    }

    pub(crate) fn oldest_in(&self, lane: LaneId) -> Option<Time> {
        earlier(self.under_max_age.earliest_in(lane), self.exempt.earliest_in(lane))
    }
}

/// Finds the oldest message of a lane, or of all lanes, with one entry for each message.
#[derive(Debug, Default)]
pub(crate) struct OldestByLane {
    by_lane: LaneTimelines,
    /// Each lane, at the time of its oldest message.
    heads: Timeline,
    /// The same times, indexed by lane.
    head_times: Vec<Option<Time>>,
}

impl OldestByLane {
    pub(crate) fn set(&mut self, lane: LaneId, since: Time, seq: Seq, present: bool) {
        self.by_lane.set(lane, since, seq, present);
        let old_head = self.earliest_in(lane);
        let new_head = if present {
            earlier(old_head, Some(since))
        } else if old_head == Some(since) {
            self.by_lane.first(lane).map(|(time, _)| time)
        } else {
            old_head
        };
        if new_head == old_head {
            return;
        }
        if let Some(time) = old_head {
            self.heads.set(time, lane.into(), false);
        }
        if let Some(time) = new_head {
            self.heads.set(time, lane.into(), true);
        }
        if self.head_times.len() <= lane as usize {
            self.head_times.resize(lane as usize + 1, None);
        }
        self.head_times[lane as usize] = new_head;
    }

    pub(crate) fn earliest(&self) -> Option<Time> {
        self.heads.earliest()
    }

    fn earliest_in(&self, lane: LaneId) -> Option<Time> {
        *self.head_times.get(lane as usize)?
    }

    pub(crate) fn first(&self) -> Option<(Time, Seq)> {
        let (_, lane) = self.heads.first()?;
        self.by_lane.first(lane as LaneId)
    }
}
