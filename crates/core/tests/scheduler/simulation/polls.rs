//! Checks that a driver which goes by the queue's hints misses no message for its waiting polls.

use doggedly_core::Queue;

use super::rules::LANES;

/// The hints as they were after the last step.
#[derive(Default)]
pub(super) struct Polls {
    lane_has_due: [bool; LANES as usize],
    may_grant: bool,
}

impl Polls {
    pub(super) fn check_opened_lanes(&mut self, queue: &mut Queue) {
        let mut visits = [0; LANES as usize];
        queue.take_opened_lanes(|name| visits[name.parse::<usize>().unwrap()] += 1);
        for (lane, name) in ["0", "1", "2", "3"].into_iter().enumerate() {
            assert!(visits[lane] <= 1, "lane {lane} was visited twice");
            let has_due = queue.lane_has_due(name);
            let has_opened = has_due && !self.lane_has_due[lane];
            assert!(!has_opened || visits[lane] == 1, "lane {lane} opened without a visit");
            self.lane_has_due[lane] = has_due;
        }
        self.may_grant = queue.may_grant();
    }

    /// Checks the hints against the first message that a claim got.
    pub(super) fn check_first_grant(&self, lane: u8) {
        assert!(self.may_grant, "a claim got a message, though may_grant was false");
        assert!(self.lane_has_due[usize::from(lane)], "lane {lane} gave what it didn't have due");
    }
}
