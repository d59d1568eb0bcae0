//! Tells since when the log has been waiting for the disk, so that its user can notice a disk that hangs.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const NOTHING_UNDER_WAY: u64 = u64::MAX;

/// Times are microseconds since `origin`.
#[derive(Debug)]
pub(crate) struct Watch {
    origin: Instant,
    /// When each operation that is under way began. Each thread has only a few.
    starts: Mutex<Vec<u64>>,
    /// The least of `starts`. It is read for each request, and so without a lock.
    earliest_start: AtomicU64,
}

/// An operation that is under way until this is dropped.
pub(crate) struct Watched<'a> {
    watch: &'a Watch,
    start: u64,
}

impl Watch {
    pub(crate) fn new() -> Self {
        Self {
            origin: Instant::now(),
            starts: Mutex::default(),
            earliest_start: AtomicU64::new(NOTHING_UNDER_WAY),
        }
    }

    pub(crate) fn begin(&self) -> Watched<'_> {
        let start = self.origin.elapsed().as_micros() as u64;
        let mut starts = self.starts.lock();
        starts.push(start);
        self.earliest_start.fetch_min(start, Relaxed);
        Watched { watch: self, start }
    }

    /// When the oldest operation that is still under way began.
    pub(crate) fn busy_since(&self) -> Option<Instant> {
        match self.earliest_start.load(Relaxed) {
            NOTHING_UNDER_WAY => None,
            start => Some(self.origin + Duration::from_micros(start)),
        }
    }
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        let mut starts = self.watch.starts.lock();
        if let Some(position) = starts.iter().position(|&start| start == self.start) {
            starts.swap_remove(position);
        }
        let earliest = starts.iter().copied().min().unwrap_or(NOTHING_UNDER_WAY);
        self.watch.earliest_start.store(earliest, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_that_come_and_go_do_not_hide_one_that_hangs() {
        let watch = Watch::new();
        let hanging = watch.begin();
        let since = watch.busy_since().unwrap();
        for _ in 0..1000 {
            drop(watch.begin());
        }
        assert_eq!(watch.busy_since(), Some(since));
        drop(hanging);
        assert_eq!(watch.busy_since(), None);
    }
}
