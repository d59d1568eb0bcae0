//! The part of the store that its open queues use too.

use std::sync::Arc;

use doggedly_log::Log;

use super::catalog::Catalog;
use super::hang::HangAlarm;
use super::threads::Threads;
use crate::Error;

/// What the store and each of its open queues hold.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) log: Arc<Log>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) threads: Threads,
    pub(super) hang_alarm: HangAlarm,
}

impl Shared {
    /// Runs work that waits for the disk where it holds up no other task. The work must commit nothing.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Log) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let log = self.log.clone();
        let result = tokio::task::spawn_blocking(move || work(&log)).await;
        self.wake_upkeep_if_damaged();
        result.unwrap_or_else(|error| {
            Err(Error::Unavailable(format!("work on the log was cut short: {error}")))
        })
    }

    /// Call this after reading. Upkeep rewrites a damaged block, but sleeps while nothing is committed.
    pub(super) fn wake_upkeep_if_damaged(&self) {
        if self.log.has_new_damage() {
            self.threads.wake_upkeep();
        }
    }
}
