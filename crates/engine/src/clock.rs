//! The schedulers' time line.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use doggedly_core::Time;
use doggedly_wire::Timestamp;
use tokio::time::Instant;

/// The time line follows its reference once the two differ by more than this.
const TOLERANCE_MICROS: i64 = 1_000_000;

/// A monotonic clock that is set by a reference: the wall clock, or in a cluster the database's.
///
/// It never drifts after that reference. When the reference has stepped, as by a correction or because the machine
/// slept, this clock takes the same step at once. Each queue sees the step as a change of [`Origin`], and moves its
/// leases and backoffs along, so that none is cut short.
#[derive(Debug)]
pub(crate) struct Clock {
    started: Instant,
    origin: AtomicI64,
}

/// What the clock now takes its start to have been, in microseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin(i64);

impl Origin {
    fn timestamp_after(self, elapsed: Duration) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or_default() + elapsed
    }

    /// The time so long after the clock's start.
    pub(crate) fn time_after(self, elapsed: Duration) -> Time {
        let micros = self.0.saturating_add(elapsed.as_micros() as i64);
        Time::from_millis(u64::try_from(micros).unwrap_or(0) / 1000)
    }
}

impl Clock {
    pub(crate) fn starting_at(now: Timestamp) -> Self {
        Self { started: Instant::now(), origin: AtomicI64::new(now.as_microsecond()) }
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin(self.origin.load(Relaxed))
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn timestamp(&self) -> Timestamp {
        self.origin().timestamp_after(self.elapsed())
    }

    pub(crate) fn now(&self) -> Time {
        self.origin().time_after(self.elapsed())
    }

    /// When the time line that began at `origin` reaches `time`.
    pub(crate) fn instant(&self, origin: Origin, time: Time) -> Instant {
        let micros = time.timestamp().as_microsecond() - origin.0;
        self.started + Duration::from_micros(micros.try_into().unwrap_or(0))
    }

    /// Takes a reading of the reference, which was made at some moment since `asked_at`. Returns whether the clock
    /// has stepped.
    pub(crate) fn follow(&self, reading: Timestamp, asked_at: Instant) -> bool {
        let origin_if_read_after =
            |elapsed: Duration| reading.as_microsecond() - elapsed.as_micros() as i64;
        let earliest = origin_if_read_after(self.elapsed());
        let latest = origin_if_read_after(asked_at.duration_since(self.started));
        let present = self.origin().0;
        let corrected = present.clamp(earliest, latest);
        let step = corrected - present;
        if step.abs() <= TOLERANCE_MICROS {
            return false;
        }
        self.origin.store(corrected, Relaxed);
        tracing::warn!(
            "the clock has stepped by {:+.1} s; run_at and expires_at follow it, and leases and backoffs keep their length",
            step as f64 / 1e6
        );
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_step_is_followed_and_a_slow_reading_is_no_step() {
        let start: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        let clock = Clock::starting_at(start);
        let asked_at = Instant::now();
        tokio::time::advance(Duration::from_secs(5)).await;
        assert!(!clock.follow(start, asked_at));

        for reading in [start + Duration::from_secs(3600), start - Duration::from_secs(3600)] {
            assert!(clock.follow(reading, Instant::now()));
            assert_eq!(clock.timestamp(), reading);
        }
    }
}
