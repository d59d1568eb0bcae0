//! The log's two threads: one commits all waiting batches with one sync, and one does the upkeep.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use doggedly_log::{Batch, Log};
use tokio::sync::oneshot;

use crate::Error;

/// No more batches join a commit that has this much.
const GROUP_BYTES: usize = 16 << 20;
/// Upkeep looks at every block, so it rests this long between rounds.
const UPKEEP_REST: Duration = Duration::from_millis(20);
/// How soon upkeep tries again on a disk that is full or failing.
const UPKEEP_RETRY: Duration = Duration::from_millis(500);

/// Batches of which each rests on those before it. This is the error of the first that failed, and so of the rest.
pub(super) type Chain = Arc<OnceLock<Error>>;

struct Waiting {
    batch: Batch,
    chain: Chain,
    reply: oneshot::Sender<Result<(), Error>>,
}

#[derive(Debug)]
pub(super) struct Threads {
    /// `None` only while being dropped.
    batches: Option<Sender<Waiting>>,
    stopping: Arc<AtomicBool>,
    upkeep: Thread,
    handles: Vec<JoinHandle<()>>,
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    thread::Builder::new().name(name.into()).spawn(work).expect("the system can start a thread")
}

impl Threads {
    pub(super) fn start(log: &Arc<Log>) -> Self {
        let (batches, waiting) = mpsc::channel();
        let stopping = Arc::new(AtomicBool::new(false));
        let upkeep = spawn("log-upkeep", {
            let (log, stopping) = (log.clone(), stopping.clone());
            move || keep_up(&log, &stopping)
        });
        let writer = spawn("log-writer", {
            let (log, upkeep) = (log.clone(), upkeep.thread().clone());
            move || write(&log, &waiting, &upkeep)
        });
        Self {
            batches: Some(batches),
            stopping,
            upkeep: upkeep.thread().clone(),
            handles: vec![writer, upkeep],
        }
    }

    /// The batch takes its place in line at once.
    pub(super) fn commit(
        &self,
        batch: Batch,
        chain: &Chain,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        let (reply, result) = oneshot::channel();
        if let Some(batches) = &self.batches {
            drop(batches.send(Waiting { batch, chain: chain.clone(), reply }));
        }
        async {
            result
                .await
                .unwrap_or_else(|_| Err(Error::Unknown("the log's writer has stopped".into())))
        }
    }

    pub(super) fn stop_maintenance(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.upkeep.unpark();
    }
}

impl Drop for Threads {
    /// Waits for both threads, so that the folder's lock is free once the store is gone.
    fn drop(&mut self) {
        self.batches = None;
        self.stop_maintenance();
        self.handles.drain(..).for_each(|handle| drop(handle.join()));
    }
}

fn write(log: &Log, waiting: &Receiver<Waiting>, upkeep: &Thread) {
    while let Ok(first) = waiting.recv() {
        let mut bytes = first.batch.bytes();
        let mut group = vec![first];
        while bytes < GROUP_BYTES
            && let Ok(next) = waiting.try_recv()
        {
            bytes += next.batch.bytes();
            group.push(next);
        }
        let sound = group.iter().filter(|waiting| waiting.chain.get().is_none());
        let result = log.commit(sound.map(|waiting| &waiting.batch));
        // One queue's send must not take another's drain down with it.
        let one_by_one = group.len() > 1
            && matches!(result, Err(doggedly_log::Error::Full | doggedly_log::Error::TooLarge(_)));
        for Waiting { batch, chain, reply } in group {
            if chain.get().is_none()
                && let Err(error) = if one_by_one { log.commit([&batch]) } else { result.clone() }
            {
                chain.get_or_init(|| error.into());
            }
            drop(reply.send(chain.get().cloned().map_or(Ok(()), Err)));
        }
        upkeep.unpark();
    }
}

fn keep_up(log: &Log, stopping: &AtomicBool) {
    let (mut full, mut rewriting, mut trouble) = (false, log.is_rewriting(), None);
    if rewriting {
        tracing::info!(
            "rewriting blocks, for a new cipher or key or for an erase that was interrupted"
        );
    }
    while !stopping.load(Ordering::Relaxed) {
        let result = log.maintain();
        match (std::mem::replace(&mut full, log.is_full()), full) {
            (false, true) => tracing::error!(
                "the disk is full: sends are refused until messages end or space is freed"
            ),
            (true, false) => tracing::info!("the disk has room again"),
            _ => {}
        }
        if rewriting && !log.is_rewriting() {
            rewriting = false;
            tracing::info!("all blocks are rewritten");
        }
        let before = std::mem::replace(&mut trouble, result.clone().err());
        if let Some(error) =
            trouble.as_ref().filter(|_| trouble != before && !stopping.load(Ordering::Relaxed))
        {
            tracing::error!("compaction can't go on: {error}");
        }
        if result != Ok(true) {
            thread::sleep(UPKEEP_REST);
            if full || trouble.is_some() {
                thread::park_timeout(UPKEEP_RETRY)
            } else {
                thread::park()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use doggedly_log::{Key, Need, Options, SimulatedDisk};

    use super::*;

    fn batch(id: u64, bytes: usize) -> Batch {
        let mut batch = Batch::new(Need::Release);
        batch.put(Key { space: 1, id }, |out| out.resize(out.len() + bytes, 7));
        batch
    }

    #[tokio::test]
    async fn a_batch_behind_a_refused_one_is_not_written_and_another_chain_goes_on() {
        let disk = SimulatedDisk::new(1);
        disk.set_capacity(1 << 20);
        let options = Options { block_size: 4 << 10, ..Options::default() };
        let log = Arc::new(Log::open(Arc::new(disk), options).unwrap());
        let (threads, broken, other) = (Threads::start(&log), Chain::default(), Chain::default());
        let written = tokio::join!(
            threads.commit(batch(0, 10), &broken),
            threads.commit(batch(1, 2 << 20), &broken),
            threads.commit(batch(2, 10), &broken),
            threads.commit(batch(3, 10), &other),
        );
        assert!(matches!(written, (Ok(()), Err(_), Err(_), Ok(()))), "{written:?}");
        assert_eq!(log.ids(1, 0..4), [0, 3]);
    }
}
