//! Notices that the whole server was frozen, as by a paused container or a machine that swaps.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

/// How often the server gives a sign of life when it has nothing else to do.
pub(crate) const BEAT: Duration = Duration::from_millis(250);
/// A longer time between two signs of life is an absence.
const LONGEST_SILENCE_MILLIS: u64 = 750;

/// Its times are milliseconds since the start of the server's clock.
#[derive(Debug, Default)]
pub(crate) struct Presence {
    alive_at: AtomicU64,
    back_at: AtomicU64,
}

impl Presence {
    /// When the latest absence ended; zero if there was none. Asking is a sign of life, so the first to ask after a
    /// freeze finds it.
    pub(crate) fn back_at(&self, now: Duration) -> Duration {
        let now = now.as_millis() as u64;
        let alive_at = self.alive_at.load(Acquire);
        if now > alive_at + LONGEST_SILENCE_MILLIS {
            self.back_at.fetch_max(now, Relaxed);
        }
        if now > alive_at {
            self.alive_at.fetch_max(now, Release);
        }
        Duration::from_millis(self.back_at.load(Relaxed))
    }
}
