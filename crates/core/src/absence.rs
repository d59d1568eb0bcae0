//! A time in which no holder could extend or settle a lease, because the server or its store was away.

use doggedly_wire::Span;

use crate::clock_step::ClockStep;
use crate::{Lease, Time};

/// How long holders get to be heard from afterwards: the queue's `lease`, within these bounds. A worker repeats
/// a request that has failed every second or so.
const SHORTEST_GRACE: Span = Span::from_secs(2);
const LONGEST_GRACE: Span = Span::from_secs(5);

/// The latest absence.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Absence {
    pub(crate) ended_at: Time,
    grace_ends_at: Time,
    /// The leases from before this time were the queue's sink's, whose pushes ended with the server. That stays
    /// so through later absences.
    holder_gone_at: Time,
}

/// What becomes of a lease whose time is up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LeaseExpiry {
    /// The lease ends as a failure, since its holder has had its chance.
    Failure,
    /// The lease ends, through no fault of its message.
    Excused,
    /// The lease lasts until this time, so that its holder can be heard from.
    Prolonged(Time),
}

impl Absence {
    /// Takes the place of the absence before.
    pub(crate) fn end_at(&mut self, now: Time, lease: Span, holder_is_gone: bool) {
        self.ended_at = now;
        self.grace_ends_at = now + lease.clamp(SHORTEST_GRACE, LONGEST_GRACE);
        if holder_is_gone {
            self.holder_gone_at = now;
        }
    }

    pub(crate) fn follow_clock(&mut self, step: ClockStep) {
        let has_been_absent = self.grace_ends_at > self.ended_at;
        if has_been_absent {
            self.grace_ends_at = step.end_of_wait(self.ended_at, self.grace_ends_at);
            self.ended_at = step.moment(self.ended_at);
        }
        if self.holder_gone_at != Time::default() {
            self.holder_gone_at = step.moment(self.holder_gone_at);
        }
    }

    pub(crate) fn judge(&self, lease: &Lease) -> LeaseExpiry {
        if lease.granted_at >= self.ended_at {
            LeaseExpiry::Failure
        } else if lease.granted_at < self.holder_gone_at || lease.expires_at == self.grace_ends_at {
            LeaseExpiry::Excused
        } else if lease.expires_at < self.grace_ends_at {
            LeaseExpiry::Prolonged(self.grace_ends_at)
        } else {
            LeaseExpiry::Failure
        }
    }
}
