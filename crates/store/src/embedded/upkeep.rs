//! The upkeep thread. It compacts the log, gets the next block's file ready, and logs how the disk is doing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use doggedly_log::{Error, Log};

/// Upkeep looks at every block, so it rests this long between rounds.
const REST: Duration = Duration::from_millis(20);
/// How soon upkeep tries again on a disk that is full or failing.
const RETRY: Duration = Duration::from_millis(500);

/// Works until `is_stopping` is set. With nothing to do it parks, and whoever gives it work unparks it.
pub(super) fn run(log: &Log, is_stopping: &AtomicBool) {
    // Without upkeep the disk would fill up in silence.
    let _stop_on_panic = log.stop_on_panic();
    let mut logged = Logged::at_start(log);
    while !is_stopping.load(Ordering::Relaxed) {
        // This comes before the step, so that damage which is taken here is always followed by one.
        log_new_damage(log);
        let result = log.maintain();
        logged.update(log);
        // Once the store is stopping, an error only says that the log is closed.
        if !is_stopping.load(Ordering::Relaxed) {
            logged.update_trouble(result.clone().err());
        }
        if result == Ok(true) || log.has_new_damage() {
            continue;
        }
        thread::sleep(REST);
        if log.is_full() || result.is_err() {
            thread::park_timeout(RETRY);
        } else {
            thread::park();
        }
    }
}

fn log_new_damage(log: &Log) {
    for damage in log.take_new_damage() {
        tracing::error!(
            "{damage}. The block's other records are moved to a new one. Check the disk"
        );
    }
}

/// What the server's log says so far. Only changes are logged.
struct Logged {
    is_full: bool,
    is_rewriting: bool,
    trouble: Option<Error>,
}

impl Logged {
    fn at_start(log: &Log) -> Self {
        let is_rewriting = log.is_rewriting();
        if is_rewriting {
            tracing::info!(
                "rewriting blocks, for a new cipher or key or for an erase that was interrupted"
            );
        }
        Self { is_full: false, is_rewriting, trouble: None }
    }

    fn update(&mut self, log: &Log) {
        let is_full = log.is_full();
        if is_full && !self.is_full {
            tracing::error!(
                "the disk is full: sends are refused until messages end or space is freed"
            );
        } else if self.is_full && !is_full {
            tracing::info!("the disk has room again");
        }
        self.is_full = is_full;
        if self.is_rewriting && !log.is_rewriting() {
            self.is_rewriting = false;
            tracing::info!("all blocks are rewritten");
        }
    }

    fn update_trouble(&mut self, trouble: Option<Error>) {
        if let Some(error) = &trouble
            && trouble != self.trouble
        {
            tracing::error!("compaction can't go on: {error}");
        }
        self.trouble = trouble;
    }
}
