//! Lists a queue's lanes, each with what holds it up.

use std::cmp::Reverse;

use doggedly_wire::{LaneInfo, WaitReason, Waiting};
use serde::{Deserialize, Serialize};

use super::Queue;
use super::inspect::waiting_for;
use crate::Time;
use crate::id::LaneId;
use crate::limits::Usage;
use crate::ready::{Line, SendKind};

/// Which lanes to list. They come by their backlog, the largest first, and then by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaneListing {
    /// Only those whose name has this text, in any letter case.
    pub text: String,
    /// Whether the lanes that are held come before all others.
    pub held_first: bool,
    /// The [rank](LaneListing::rank) and the name of the last lane of the page before.
    pub after: Option<(u64, String)>,
    /// How many at most.
    pub limit: usize,
}

impl LaneListing {
    /// The number by which a lane is sorted.
    pub fn rank(&self, backlog: u64, is_held: bool) -> u64 {
        const ABOVE_ANY_BACKLOG: u64 = 1 << 50;
        if self.held_first && is_held { ABOVE_ANY_BACKLOG + backlog } else { backlog }
    }
}

impl Queue {
    /// A page of lanes.
    pub fn lanes(&self, listing: &LaneListing) -> Vec<LaneInfo> {
        let text = listing.text.to_lowercase();
        let after = listing.after.as_ref().map(|(rank, name)| (Reverse(*rank), name.as_str()));
        let mut lanes = Vec::new();
        for id in self.lanes.ids() {
            let lane = &self.lanes[id];
            if !text.is_empty() && !lane.name.to_lowercase().contains(&text) {
                continue;
            }
            let is_held = listing.held_first && self.what_holds(id).is_some();
            let sort_key = (Reverse(listing.rank(lane.counts.live(), is_held)), &*lane.name);
            if after.is_none_or(|after| sort_key > after) {
                lanes.push((sort_key, id));
            }
        }
        if lanes.len() > listing.limit {
            lanes.select_nth_unstable(listing.limit);
            lanes.truncate(listing.limit);
        }
        lanes.sort_unstable();
        lanes.into_iter().map(|(_, id)| self.lane_info(id)).collect()
    }

    fn lane_info(&self, id: LaneId) -> LaneInfo {
        let lane = &self.lanes[id];
        LaneInfo {
            lane: lane.name.to_string(),
            counts: lane.counts,
            in_flight: lane.usage.weight,
            in_flight_bytes: lane.usage.reported_bytes(),
            oldest_age_seconds: self.age(self.ages.oldest_in(id)).duration().as_secs_f64(),
            resting_until: lane.resting_until.map(Time::timestamp),
            held: self.what_holds(id),
        }
    }

    /// The lane's rest, or the limit of its own that its next message would exceed.
    fn what_holds(&self, id: LaneId) -> Option<Waiting> {
        let lane = &self.lanes[id];
        if let Some(rest_end) = lane.resting_until {
            return Some(waiting_for(WaitReason::LaneBusy, Some(rest_end)));
        }
        let at_limit =
            |limit: &str, waiting| Some(Waiting { limit: Some(limit.into()), ..waiting });
        if lane.usage.weight > 0 {
            let line = Line { member: 0, kind: SendKind::First, lane: id };
            let next = self.ready.messages(line).flatten().next();
            let more = next.map_or(Usage { weight: 1, bytes: 0 }, |seq| self.slot(seq).usage());
            let limits = self.policy.limits_of(&lane.name);
            if !lane.usage.has_room_for(more, &limits) {
                let weight = lane.usage.weight + more.weight;
                let is_too_heavy = limits.in_flight.is_some_and(|limit| weight > limit.get());
                let limit = if is_too_heavy { "in_flight" } else { "in_flight_bytes" };
                return at_limit(limit, waiting_for(WaitReason::LaneLimit, None));
            }
        }
        at_limit("rate", self.waiting_for_rate(&self.lane_meter(id), WaitReason::LaneLimit)?)
    }
}
