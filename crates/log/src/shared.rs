//! The part of an open log that the writer, the compactor and the readers all use.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::allocator::Allocator;
use crate::index::Index;
use crate::watch::Watch;
use crate::{Disk, Error, Options, block};

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) options: Options,
    pub(crate) index: RwLock<Index>,
    pub(crate) allocator: Allocator,
    pub(crate) watch: Arc<Watch>,
    /// A copy of [`Index::file_bytes`] that can be read without a lock.
    file_bytes: AtomicU64,
    /// Why nothing more may be written.
    stopped: OnceLock<Error>,
}

impl Shared {
    pub(crate) fn new(disk: Arc<dyn Disk>, options: Options, index: Index) -> Result<Self, Error> {
        let watch = Arc::new(Watch::new());
        Ok(Self {
            allocator: Allocator::open(disk.clone(), options.block_size, watch.clone())?,
            disk,
            options,
            file_bytes: AtomicU64::new(index.file_bytes()),
            index: RwLock::new(index),
            watch,
            stopped: OnceLock::new(),
        })
    }

    /// The summed length of the log's files.
    pub(crate) fn bytes(&self) -> u64 {
        self.file_bytes.load(Ordering::Relaxed) + self.allocator.bytes()
    }

    /// Call this whenever a block has been added or retired.
    pub(crate) fn count_bytes(&self, index: &Index) {
        self.file_bytes.store(index.file_bytes(), Ordering::Relaxed);
    }

    pub(crate) fn check_not_stopped(&self) -> Result<(), Error> {
        match self.stopped.get() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// Has every later write refused. Returns the error that those get, which is the first one given here.
    pub(crate) fn stop(&self, error: Error) -> Error {
        self.stopped.get_or_init(|| error).clone()
    }

    /// Stops the log after a write or sync has failed: the page cache may now hold what the disk never will.
    pub(crate) fn stop_after_failure(&self, block: u64, error: &io::Error) -> Error {
        let cause = format!("a write to {} failed: {error}", self.path_of(block));
        self.stop(Error::Stopped { cause, remedy: "Check the disk" })
    }

    /// Stops the log if this thread panics before the guard is dropped.
    pub(crate) fn stop_on_panic(&self) -> StopOnPanic<'_> {
        StopOnPanic { shared: self }
    }

    pub(crate) fn path_of(&self, block: u64) -> String {
        self.disk.path(&block::file_name(block))
    }
}

/// A panic may leave the index at odds with the disk, and a write that is planned from that index could
/// lose data.
pub(crate) struct StopOnPanic<'a> {
    shared: &'a Shared,
}

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let cause = "of a bug in Doggedly, which the server's standard error shows".into();
            self.shared.stop(Error::Stopped { cause, remedy: "Please report it" });
        }
    }
}
