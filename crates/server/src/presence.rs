//! Notices that the whole server was frozen, as by a paused container or a machine that swaps.

use std::time::Duration;

use doggedly_core::Time;
use doggedly_wire::Span;
use parking_lot::Mutex;

use crate::clock::Clock;

const BEAT: Duration = Duration::from_millis(250);
/// A longer time between two signs of life is an absence.
const LONGEST_SILENCE: Span = Span::from_millis(750);

#[derive(Debug, Default)]
pub(crate) struct Presence(Mutex<Seen>);

#[derive(Debug, Default)]
struct Seen {
    alive_at: Option<Time>,
    back_at: Option<Time>,
}

impl Presence {
    /// When the latest absence ended. Asking is a sign of life, so the first to ask after a freeze finds it.
    pub(crate) fn back_at(&self, now: Time) -> Option<Time> {
        let mut seen = self.0.lock();
        if seen.alive_at.is_some_and(|alive_at| now > alive_at + LONGEST_SILENCE) {
            seen.back_at = Some(now);
        }
        seen.alive_at = seen.alive_at.max(Some(now));
        seen.back_at
    }

    /// Gives signs of life for as long as it is polled.
    pub(crate) async fn beat(&self, clock: Clock) {
        loop {
            self.back_at(clock.now());
            tokio::time::sleep(BEAT).await;
        }
    }
}
