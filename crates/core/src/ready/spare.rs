//! The spare turn, which keeps a high priority from starving a lower one.
//!
//! All lanes with due messages stand in one more rotation, whatever their priorities. Each turn that goes by priority is
//! counted against the lane at the front of that rotation. When that lane has waited out `priority_spare` − 1 turns, the next
//! turn is its own, for its longest-waiting message.
//!
//! The count belongs to the lane that waits, and not to the queue. With one count for the queue, every tenth turn could fall
//! to a worker that doesn't serve that lane, or come while the lane is full.

use super::rotation::{NextLane, Rotation};
use super::turn::{ByKind, ClaimScope, SendKind, Turn};
use crate::id::LaneId;

#[derive(Debug)]
pub(super) struct Spare {
    pub(super) rotation: Rotation,
    /// Indexed by lane.
    waits: Vec<Wait>,
    /// Numbers the turns that have gone by priority. It may wrap around.
    turn_number: u32,
    last_turn_was_spare: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Wait {
    /// How many turns the lane has waited out at the front; and how many re-sends at the front for re-sends. Those
    /// are counted apart, or a high priority could take each of the scarce re-sends as it came.
    turns: ByKind<u16>,
    /// The number of the last turn that was counted.
    last_counted: u32,
}

impl Spare {
    pub(super) fn new(rotation: Rotation, lanes: usize) -> Self {
        Self {
            rotation,
            waits: vec![Wait::default(); lanes],
            turn_number: 0,
            last_turn_was_spare: false,
        }
    }

    pub(super) fn add_lane(&mut self, lane: LaneId, share: u16) {
        self.rotation.add_lane(lane, share);
        if self.waits.len() <= lane as usize {
            self.waits.resize(lane as usize + 1, Wait::default());
        }
        self.end_wait(lane);
    }

    /// The lane whose spare turn has come, and what the turn may be used for.
    pub(super) fn lane_due<'a>(&self, scope: ClaimScope<'a>) -> Option<(NextLane, ClaimScope<'a>)> {
        let turns_between = scope.spare_every - 1;
        let next = self.rotation.next_lane(scope)?;
        if scope.first_sends && self.waits[next.lane as usize].turns.first >= turns_between {
            return Some((next, scope));
        }
        let next = self.rotation.next_lane(scope.resends_only())?;
        let is_due = self.waits[next.lane as usize].turns.resend >= turns_between;
        is_due.then_some((next, scope.resends_only()))
    }

    /// Counts a turn that is about to be taken.
    pub(super) fn count(&mut self, turn: Turn, scope: ClaimScope<'_>) {
        self.last_turn_was_spare = turn.is_spare;
        if turn.is_spare {
            let waited = &mut self.waits[turn.lane as usize].turns;
            if turn.could_send_first {
                self.rotation.pay(turn.lane, scope);
                waited.first = 0;
            }
            if turn.could_resend {
                waited.resend = 0;
            }
            return;
        }
        self.turn_number = self.turn_number.wrapping_add(1);
        if scope.first_sends {
            self.count_last_turn(scope);
        }
        if turn.kind == SendKind::Resend
            && let Some(front) = self.rotation.next_lane(scope.resends_only())
        {
            let resends = &mut self.waits[front.lane as usize].turns.resend;
            *resends = resends.saturating_add(1);
        }
    }

    /// Counts the last turn against the lane that is at the front for this claim, unless it has been counted there.
    ///
    /// A claim that finds no room does this too. Otherwise a lane could wait for ever whose only worker always loses the
    /// room to workers for other lanes.
    pub(super) fn count_last_turn(&mut self, scope: ClaimScope<'_>) {
        let Some(front) = self.rotation.next_lane(scope) else { return };
        let wait = &mut self.waits[front.lane as usize];
        if !self.last_turn_was_spare && wait.last_counted != self.turn_number {
            wait.last_counted = self.turn_number;
            wait.turns.first = wait.turns.first.saturating_add(1);
        }
    }

    pub(super) fn end_wait(&mut self, lane: LaneId) {
        self.waits[lane as usize] =
            Wait { turns: ByKind::default(), last_counted: self.turn_number };
    }
}
