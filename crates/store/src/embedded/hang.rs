//! Notices a disk that has stopped answering, so that the server refuses work instead of piling it up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::Error;

/// A commit or sync that takes longer than this counts as hanging.
pub(super) const LONGEST_WRITE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct HangAlarm {
    /// Whether the last check found a hang. Only a change is logged.
    is_raised: AtomicBool,
}

impl HangAlarm {
    /// The error to refuse with, if the write that began at `busy_since` has taken too long by `now`.
    pub(super) fn check(&self, busy_since: Option<Instant>, now: Instant) -> Option<Error> {
        let hangs = busy_since.is_some_and(|since| now.duration_since(since) > LONGEST_WRITE);
        let error = hangs.then(|| {
            Error::Unavailable(format!(
                "the disk hangs: a write has not ended after {} s. Requests are refused until it ends; check \
                 the disk",
                LONGEST_WRITE.as_secs()
            ))
        });
        // The load spares each request a write to memory that all threads share.
        let has_changed = self.is_raised.load(Ordering::Relaxed) != hangs
            && self.is_raised.swap(hangs, Ordering::Relaxed) != hangs;
        if has_changed {
            match &error {
                Some(error) => tracing::error!("{error}"),
                None => tracing::info!("the disk answers again"),
            }
        }
        error
    }
}
