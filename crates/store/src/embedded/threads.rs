//! Starts and stops the log's two threads: the writer, and the one that does the upkeep.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle, Thread};

use doggedly_log::Log;
use tokio::sync::oneshot;

use super::catalog::Catalog;
use super::chain::Chain;
use super::upkeep;
use super::writer::{Request, Waiting, Write, Writer};
use crate::Error;

pub(super) const WRITER_THREAD: &str = "log-writer";
pub(super) const UPKEEP_THREAD: &str = "log-upkeep";

#[derive(Debug)]
pub(super) struct Threads {
    /// `None` only while being dropped.
    requests: Option<Sender<Request>>,
    is_stopping: Arc<AtomicBool>,
    upkeep: Thread,
    handles: Vec<JoinHandle<()>>,
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    thread::Builder::new().name(name.into()).spawn(work).expect("the system can start a thread")
}

impl Threads {
    pub(super) fn start(log: &Arc<Log>, catalog: &Arc<Catalog>) -> Self {
        let is_stopping = Arc::new(AtomicBool::new(false));
        let upkeep_handle = spawn(UPKEEP_THREAD, {
            let log = log.clone();
            let is_stopping = is_stopping.clone();
            move || upkeep::run(&log, &is_stopping)
        });
        let upkeep = upkeep_handle.thread().clone();

        let (requests, receiver) = mpsc::channel();
        let writer = Writer { log: log.clone(), catalog: catalog.clone(), upkeep: upkeep.clone() };
        let writer_handle = spawn(WRITER_THREAD, move || writer.run(&receiver));
        let handles = vec![writer_handle, upkeep_handle];
        Self { requests: Some(requests), is_stopping, upkeep, handles }
    }

    /// The write takes its place in line at once, whether or not the result is awaited.
    pub(super) fn commit(
        &self,
        write: Write,
        chain: &Arc<Chain>,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        let (reply, result) = oneshot::channel();
        self.send(Request::Write(Waiting { write, chain: chain.clone(), reply }));
        async {
            // The writer only drops a reply when it panics, and by then it may have written.
            result.await.unwrap_or_else(|_| {
                Err(Error::Unknown(
                    "the log's writer has failed; please report it, then restart".into(),
                ))
            })
        }
    }

    /// Ends once every write that is in line now has been committed or refused.
    pub(super) async fn wait_for_earlier_writes(&self) {
        let (reply, result) = oneshot::channel();
        self.send(Request::Notify(reply));
        // A reply that a panic has dropped also means that the earlier writes have ended.
        drop(result.await);
    }

    fn send(&self, request: Request) {
        if let Some(requests) = &self.requests {
            drop(requests.send(request));
        }
    }

    pub(super) fn wake_upkeep(&self) {
        self.upkeep.unpark();
    }

    pub(super) fn stop_upkeep(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.wake_upkeep();
    }
}

impl Drop for Threads {
    /// Waits for both threads, so that the folder's lock is free once the store is gone.
    fn drop(&mut self) {
        self.requests = None;
        self.stop_upkeep();
        for handle in self.handles.drain(..) {
            drop(handle.join());
        }
    }
}
