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
}

impl OldestByLane {
    pub(crate) fn set(&mut self, lane: LaneId, since: Time, seq: Seq, present: bool) {
        if !present {
            self.by_lane.set(lane, since, seq, false);
        }
        // The lane's head changes only if this message is older than all the others.
        let others = self.earliest_in(lane);
        if others.is_none_or(|others| since < others) {
            self.heads.set(since, lane.into(), present);
            if let Some(others) = others {
                self.heads.set(others, lane.into(), !present);
            }
        }
        if present {
            self.by_lane.set(lane, since, seq, true);
        }
    }

    pub(crate) fn earliest(&self) -> Option<Time> {
        self.heads.earliest()
    }

    fn earliest_in(&self, lane: LaneId) -> Option<Time> {
        self.by_lane.first(lane).map(|(time, _)| time)
    }

    pub(crate) fn first(&self) -> Option<(Time, Seq)> {
        let (_, lane) = self.heads.first()?;
        self.by_lane.first(lane as LaneId)
    }
}
