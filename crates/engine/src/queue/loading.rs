//! The first part of a queue's life: it is read from the store, on other threads.
//!
//! A large queue takes many seconds. Meanwhile its task takes the sends that need nothing of what is being read,
//! numbered from the stored `next_seq` on. All other jobs wait.

use std::pin::pin;
use std::time::Duration;

use doggedly_core::{Intake, Loader, Policy, Queue, Seq, Time};
use doggedly_store::{Commit, QueueStore};
use tokio::time::{Instant, timeout};

use super::commits::{COMMIT_BYTES, Commits, UnderWay, Waiting};
use super::early::EarlySends;
use super::handle::QueueHandle;
use super::mailbox::Mailbox;
use super::record::Record;
use crate::clock::Clock;
use crate::error::{Error, Result};

/// A load that is quicker than this is simply waited for. An early send's reply can't know whether an earlier
/// message holds its order key.
const QUICK_LOAD: Duration = Duration::from_millis(250);

pub(super) struct Loading<'a> {
    pub(super) handle: &'a QueueHandle,
    pub(super) clock: &'a Clock,
    pub(super) record: &'a mut Record,
    pub(super) mailbox: &'a mut Mailbox,
    pub(super) commits: &'a mut Commits,
}

/// 64 bits that no other load will have.
fn random_seed() -> u64 {
    getrandom::u64().expect("the system has randomness")
}

/// Runs work that takes long where it holds up no other task. Its panic is the caller's.
pub(super) async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)))
}

async fn read(store: &dyn QueueStore, loader: Loader, next_seq: Seq) -> Result<Queue> {
    let mut loader = store.load(loader, next_seq).await?;
    loader.continue_at(next_seq);
    Ok(on_own_thread(|| loader.finish()).await)
}

impl Loading<'_> {
    /// The queue as of `now`, with the early sends in it; or `None` if it was told to stop meanwhile.
    pub(super) async fn run(mut self, policy: &Policy, now: Time) -> Result<Option<Queue>> {
        let seed = random_seed();
        let next_seq = self.record.next_seq();
        let handle = self.handle;
        let mut reading =
            pin!(read(&*handle.store, Loader::new(policy.clone(), now, seed), next_seq));
        if let Ok(loaded) = timeout(QUICK_LOAD, &mut reading).await {
            return loaded.map(Some);
        }

        let intake = Intake::new(policy, seed, next_seq);
        let mut early = EarlySends { intake, now, waiting: Waiting::default(), must_stop: false };
        let loaded = self.take_sends_until(reading, &mut early).await;
        let stored = match &loaded {
            Ok(_) => self.commit_everything(&mut early).await,
            Err(error) => Err(error.clone()),
        };
        stored.inspect_err(|error| early.waiting.fail(error))?;
        let Some(mut queue) = loaded? else { return Ok(None) };
        Ok(Some(
            on_own_thread(|| {
                queue.take_over(early.intake);
                queue
            })
            .await,
        ))
    }

    async fn take_sends_until(
        &mut self,
        mut reading: impl Future<Output = Result<Queue>> + Unpin,
        early: &mut EarlySends,
    ) -> Result<Option<Queue>> {
        while !early.must_stop {
            if self.mailbox.incoming.is_empty() || early.intake.pending_bytes() >= COMMIT_BYTES {
                self.begin_commit(early);
            }
            tokio::select! {
                biased;
                loaded = &mut reading => return loaded.map(Some),
                (commit, result) = self.commits.next_ended() => finish_commit(commit.waiting, result)?,
                Some(mut job) = self.mailbox.incoming.recv(), if early.intake.pending_bytes() < COMMIT_BYTES => {
                    early.now = self.clock.now();
                    if !job.run_early(early) {
                        self.mailbox.put_off.push_back(job);
                    }
                }
            }
        }
        Ok(None)
    }

    /// Begins a commit of the early sends, unless one is under way.
    fn begin_commit(&mut self, early: &mut EarlySends) {
        if !self.commits.0.is_empty() || early.waiting.replies.is_empty() {
            return;
        }
        let commit = Commit {
            record: self.record.take_change(early.intake.horizon()),
            changes: early.intake.take_changes(),
        };
        self.commits.0.push_back(Box::new(UnderWay {
            result: self.handle.store.clone().commit(commit),
            began: Instant::now(),
            is_exclusive: false,
            events: Vec::new(),
            status: None,
            waiting: std::mem::take(&mut early.waiting),
        }));
    }

    async fn commit_everything(&mut self, early: &mut EarlySends) -> Result<()> {
        loop {
            self.begin_commit(early);
            if self.commits.0.is_empty() {
                return Ok(());
            }
            let (commit, result) = self.commits.next_ended().await;
            finish_commit(commit.waiting, result)?;
        }
    }
}

/// A send that is stored is stored, whether or not the node still holds its lease. So that is not asked here.
fn finish_commit(waiting: Waiting, result: Result<(), Error>) -> Result<()> {
    for reply in waiting.replies {
        reply(result.as_ref().copied());
    }
    result
}
