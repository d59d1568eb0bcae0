//! Tells a driver which of its waiting claims are worth trying, so that a send doesn't cost a try of each.

use std::sync::Arc;

use doggedly_wire::limits::PROGRESS_BYTES;

use super::Queue;
use crate::Meter;
use crate::ready::SendKind;

impl Queue {
    /// Visits, once each, the lanes that have joined a rotation since the last call and still exist.
    /// [`Queue::lane_has_due`] never turns true for a lane without such a visit.
    ///
    /// A lane can stay in its rotation while a claim gets nothing from it: for want of the queue's room or of a
    /// rate, or in a pause. The end of that is no new visit, so keep trying a lane while it has something due.
    pub fn take_opened_lanes(&mut self, mut visit: impl FnMut(&Arc<str>)) {
        let lanes = &self.lanes;
        self.ready.take_opened(|lane| {
            if lanes.is_in_use(lane) {
                visit(&lanes[lane].name);
            }
        });
    }

    /// Whether the lane stands in any pool member's rotation. If not, a claim for only this lane gets nothing.
    pub fn lane_has_due(&self, lane: &str) -> bool {
        self.lanes.find(lane).is_some_and(|lane| self.ready.is_in_any_rotation(lane))
    }

    /// As [`Queue::may_grant`], and false too if each lane with something due is known to be unable to go.
    pub fn may_grant_from_some_lane(&self) -> bool {
        let may_resend = || self.rates.left(&Meter::Resend, &self.policy) > 0;
        self.may_grant()
            && (self.ready.has_any(SendKind::First)
                || (self.ready.has_any(SendKind::Resend) && may_resend()))
    }

    /// How many messages are due, whether or not they may go.
    pub fn due_count(&self) -> u64 {
        self.counts.ready + self.overdue.len() as u64
    }

    /// An upper bound on the length of any one delivery in a reply.
    pub fn largest_delivery_bytes(&self) -> usize {
        self.largest_reply_bytes as usize + PROGRESS_BYTES
    }

    /// False if no claim can get anything, and no claim needs to be tried for a heavy message's sake.
    pub fn may_grant(&self) -> bool {
        if !self.has_due() || self.rates.left(&Meter::Queue, &self.policy) == 0 {
            return false;
        }
        let limits = &self.policy.limits;
        let is_full = limits.in_flight.is_some_and(|limit| self.usage.weight >= limit.get());
        let resend_needs_no_room = self.policy.resend.hold_quota && self.overdue.len() > 0;
        // A claim on a full queue reserves room for a heavy message. If that claim were skipped, light
        // messages could take each bit of room as it came free.
        let may_reserve = self.heavy_due > 0 || limits.in_flight_bytes.is_some();
        !is_full || resend_needs_no_room || may_reserve
    }
}
