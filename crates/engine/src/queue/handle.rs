//! How all others reach a queue's task.

use std::sync::{Arc, OnceLock};

use doggedly_store::QueueStore;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::job::{CallJob, Early, Ended, Job, Nudge, Stop, Unanswered};
use super::state::QueueState;
use super::status::Status;
use crate::error::{Error, Result};
use crate::memory::Reservation;
use crate::policy::Resolved;

/// One load of one queue.
#[derive(Debug)]
pub(crate) struct QueueHandle {
    pub(crate) name: Arc<str>,
    pub(crate) store: Arc<dyn QueueStore>,
    /// It needs no bound of its own: each job of a request holds a part of the server's memory budget.
    pub(super) jobs: mpsc::UnboundedSender<Box<dyn Job>>,
    pub(super) status: Mutex<Status>,
    /// Set if the load has failed.
    pub(super) load_error: OnceLock<Error>,
}

impl QueueHandle {
    /// Runs `work` on the queue's task, and returns its result once every change up to and including its own is
    /// stored. So not even a result that changed nothing can tell of what a crash would undo.
    ///
    /// `input` is moved to the task. After [`Error::Moving`] it is back in its place, untouched.
    pub(crate) async fn run<Input: Default + Send + 'static, Output: Send + 'static>(
        &self,
        input: &mut Input,
        work: impl FnOnce(Input, &mut QueueState) -> Result<Output> + Send + 'static,
        early: Option<Early<Input, Output>>,
        memory: Option<Arc<Reservation>>,
    ) -> Result<Output> {
        let (reply, ended) = oneshot::channel();
        let job = CallJob {
            input: Some(std::mem::take(input)),
            work: Some(work),
            early,
            reply: Some(reply),
            memory,
        };
        drop(self.jobs.send(Box::new(job)));
        match ended.await {
            Ok(Ended::Ran(result)) => result,
            Ok(Ended::NotRun(untouched)) => {
                *input = untouched;
                Err(self.not_run())
            }
            Err(_) => Err(Error::Unknown(format!(
                "queue {:?} has failed during this call; try again",
                self.name
            ))),
        }
    }

    /// Runs `look` on the queue's task, and returns its result at once.
    pub(crate) async fn peek<Output: Send + 'static>(
        &self,
        look: impl FnOnce(&QueueState) -> Output + Send + 'static,
    ) -> Result<Output> {
        let (reply, seen) = oneshot::channel();
        self.tell(move |queue| drop(reply.send(look(queue))));
        seen.await.map_err(|_| self.not_run())
    }

    /// Has the queue's task do `work`, unless that task ends first.
    pub(crate) fn tell(&self, work: impl FnOnce(&mut QueueState) + Send + 'static) {
        drop(self.jobs.send(Box::new(Unanswered(Some(work)))));
    }

    fn not_run(&self) -> Error {
        self.load_error.get().cloned().unwrap_or_else(|| self.moving())
    }

    pub(crate) fn moving(&self) -> Error {
        Error::Moving(format!("queue {:?} is being loaded again or moved; try again", self.name))
    }

    /// Returns once the queue is loaded, and has seen all that has changed around it: the clock, the config file and
    /// its node's lease.
    pub(crate) async fn wake(&self) -> Result<()> {
        self.run(&mut (), |(), _| Ok(()), None, None).await
    }

    /// The same, without waiting.
    pub(crate) fn nudge(&self) {
        drop(self.jobs.send(Box::new(Nudge)));
    }

    /// Ends the queue's task, once its pushes have ended or it is `deadline`, and all that it changed is stored.
    pub(crate) async fn stop(&self, deadline: Instant) {
        drop(self.jobs.send(Box::new(Stop(deadline))));
        self.jobs.closed().await;
    }

    /// False once the task has ended, and none of its commits is under way.
    pub(crate) fn is_running(&self) -> bool {
        !self.jobs.is_closed()
    }

    pub(crate) fn status(&self) -> Status {
        self.status.lock().clone()
    }

    pub(crate) fn policy(&self) -> Arc<Resolved> {
        self.status.lock().policy.clone()
    }

    pub(crate) fn has_failed_to_load(&self) -> bool {
        self.load_error.get().is_some()
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.status.lock().figures.is_none()
    }
}
