use doggedly_core::Time;
use doggedly_wire::Timestamp;
use tokio::time::Instant;

/// The scheduler's time line: the wall clock as it was at the start, plus a monotonic clock. So a
/// step of the wall clock neither ends a lease nor stretches a backoff.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    origin: Timestamp,
    started: Instant,
}

impl Clock {
    pub(crate) fn starting_at(origin: Timestamp) -> Self {
        Self { origin, started: Instant::now() }
    }

    pub(crate) fn timestamp(&self) -> Timestamp {
        self.origin + self.started.elapsed()
    }

    pub(crate) fn now(&self) -> Time {
        Time::floor(self.timestamp())
    }

    /// When [`Clock::now`] reaches `time`.
    pub(crate) fn instant(&self, time: Time) -> Instant {
        self.started + time.timestamp().duration_since(self.origin).try_into().unwrap_or_default()
    }
}
