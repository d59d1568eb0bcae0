//! A step of the wall clock, and what it does to a single time.

use crate::Time;

/// The moment that was called `from` is now called `to`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClockStep {
    pub(crate) from: Time,
    pub(crate) to: Time,
}

impl ClockStep {
    pub(crate) fn is_backward(self) -> bool {
        self.to < self.from
    }

    /// Moves a time by the length of the step.
    pub(crate) fn shift(self, time: Time) -> Time {
        Time::from_millis((time.millis() + self.to.millis()).saturating_sub(self.from.millis()))
    }

    /// The new end of a wait that began at `began`.
    ///
    /// A wait that was stored may have been timed by a correct clock, before the wrong one came. Such a wait
    /// must not move. So a forward step leaves what began in the old clock's future, which that clock can't
    /// have timed. A backward step moves only what began in the new clock's future, which must be wrong.
    pub(crate) fn end_of_wait(self, began: Time, end: Time) -> Time {
        let moves = if self.is_backward() { began > self.to } else { began <= self.from };
        if moves { self.shift(end) } else { end }
    }

    /// The new name of a moment at which something happened.
    pub(crate) fn moment(self, at: Time) -> Time {
        self.end_of_wait(at, at)
    }
}
