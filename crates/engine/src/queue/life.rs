//! One load of a queue from its start to its end, however that comes.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use doggedly_store::{QueueRecord, QueueStore};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::commits::{Commits, DueReplies};
use super::handle::QueueHandle;
use super::job::Unanswered;
use super::leases::HandBack;
use super::loading::Loading;
use super::mailbox::Mailbox;
use super::record::Record;
use super::setup::QueueSetup;
use super::state::QueueState;
use super::status::Status;
use super::task::{LARGE_QUEUE, Task};
use crate::clock::Origin;
use crate::error::{Error, Result};
use crate::policy::Resolved;

/// Why a queue's task has ended without being told to. Its memory can't be trusted any more.
#[derive(Debug)]
pub(crate) enum Failure {
    Store(Error),
    /// An invariant was broken. No other queue is harmed by that.
    Panic,
}

/// A queue's task, which is yet to be spawned.
pub(crate) type Life = BoxFuture<'static, Result<(), Failure>>;

/// What is kept outside the code that may panic, so that it can be wound up afterwards.
struct Parts {
    handle: Arc<QueueHandle>,
    setup: Arc<QueueSetup>,
    mailbox: Mailbox,
    commits: Commits,
    /// `None` until the queue is loaded.
    state: Option<Box<QueueState>>,
}

/// Begins the life of a queue that the store has just opened.
pub(crate) fn start(
    name: Arc<str>,
    store: Arc<dyn QueueStore>,
    mut record: QueueRecord,
    setup: Arc<QueueSetup>,
) -> Result<(Arc<QueueHandle>, Life)> {
    let policies_version = setup.policies.version();
    let policy = Arc::new(setup.policies.get().resolve_what_fits(&name, &record.settings.policy)?);
    record.settings.paused |= policy.misfit.is_some();

    let (jobs, incoming) = mpsc::unbounded_channel();
    let status = Status {
        policy: policy.clone(),
        is_paused: record.settings.paused,
        figures: None,
        outcomes: Default::default(),
    };
    let handle = Arc::new(QueueHandle {
        name,
        store,
        jobs,
        status: Mutex::new(status),
        load_error: OnceLock::new(),
    });
    let mut parts = Parts {
        handle: handle.clone(),
        setup,
        mailbox: Mailbox { put_off: Default::default(), incoming },
        commits: Commits::default(),
        state: None,
    };
    let life = async move {
        let ended =
            AssertUnwindSafe(parts.load_and_serve(Record::new(record), policy, policies_version))
                .catch_unwind()
                .await;
        let result = match ended {
            Ok(result) => result.map_err(Failure::Store),
            Err(_) => Err(Failure::Panic),
        };
        Box::pin(parts.wind_up(result.as_ref().err())).await;
        result
    };
    Ok((handle, Box::pin(life)))
}

impl Parts {
    async fn load_and_serve(
        &mut self,
        record: Record,
        policy: Arc<Resolved>,
        policies_version: u64,
    ) -> Result<()> {
        let origin = self.setup.clock.origin();
        let counters = self.setup.meters.counters(&self.handle.name);
        // Boxed, so that an idle queue doesn't keep the memory that loading takes.
        let Some(state) = Box::pin(self.load(record, policy, origin)).await? else { return Ok(()) };
        let mut task = Task {
            state: self.state.insert(state),
            handle: &self.handle,
            commits: &mut self.commits,
            due_replies: DueReplies::default(),
            counters,
            origin,
            policies_version,
            deadline: None,
        };
        task.run(&mut self.mailbox).await
    }

    async fn load(
        &mut self,
        mut record: Record,
        policy: Arc<Resolved>,
        origin: Origin,
    ) -> Result<Option<Box<QueueState>>> {
        let clock = &self.setup.clock;
        let loading = Loading {
            handle: &self.handle,
            clock,
            record: &mut record,
            mailbox: &mut self.mailbox,
            commits: &mut self.commits,
        };
        let now = || origin.time_after(clock.elapsed());
        let Some(mut scheduler) = loading.run(&policy.scheduling, now()).await? else {
            return Ok(None);
        };
        scheduler.resume_after_absence(now(), policy.has_no_workers());

        let jobs = self.handle.jobs.clone();
        let hand_back: HandBack = Arc::new(move |receipts| {
            let take_back = |queue: &mut QueueState| queue.take_back(receipts);
            drop(jobs.send(Box::new(Unanswered(Some(take_back)))));
        });
        let name = self.handle.name.clone();
        Ok(Some(Box::new(QueueState::new(
            name,
            scheduler,
            record,
            policy,
            self.setup.clone(),
            hand_back,
        ))))
    }

    /// Fails every reply that waits. The jobs that have not run are dropped, which gives each call its input back.
    async fn wind_up(mut self, failure: Option<&Failure>) {
        if let Some(failure) = failure {
            let error = match failure {
                Failure::Store(error) => error.clone(),
                Failure::Panic => Error::Unknown(format!(
                    "queue {:?} has failed, and is loaded again; try again",
                    self.handle.name
                )),
            };
            match &mut self.state {
                Some(state) => state.waiting.fail(&error),
                None => drop(self.handle.load_error.set(Error::unavailable(error.to_string()))),
            }
            // The error that ended the task says nothing of the commits that were under way beside it.
            self.commits.abandon(&Error::Unknown(error.to_string())).await;
        }
        if let Some(state) = self.state.take() {
            self.setup.board.take_down(&self.handle.name);
            let scheduler = state.scheduler;
            if self.handle.status().size() > Some(LARGE_QUEUE) {
                tokio::task::spawn_blocking(|| drop(scheduler));
            }
        }
        // Dropping the channel is not enough: a job that another thread is just sending would stay in it for good.
        self.mailbox.incoming.close();
        while self.mailbox.incoming.recv().await.is_some() {}
    }
}
