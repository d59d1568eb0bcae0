//! The two stages of a shutdown, and tasks without which the server can't go on.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// How long a queue's pushes may go on before it is handed over to another node.
pub const HANDOVER_GRACE: Duration = Duration::from_secs(18);

#[derive(Debug, Default)]
pub(crate) struct Shutdown {
    /// Set when shutdown begins: nothing new is pushed, and no waiting claim is served.
    pub(crate) stopping: CancellationToken,
    /// Set when no more requests are taken, and claims wait no longer. In a cluster that is once all queues are
    /// handed over.
    pub(crate) closing: CancellationToken,
    /// The same as `stopping`, which takes a lock to read.
    has_begun: AtomicBool,
}

impl Shutdown {
    pub(crate) fn begin(&self) {
        self.has_begun.store(true, Relaxed);
        self.stopping.cancel();
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.has_begun.load(Relaxed)
    }
}

/// Spawns a task that the whole server depends on. If it panics the process ends, so that its supervisor starts it
/// again: a server that lived on without the task would look well and do nothing.
pub fn spawn_vital(task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(async {
        if AssertUnwindSafe(task).catch_unwind().await.is_err() {
            std::process::abort();
        }
    })
}
