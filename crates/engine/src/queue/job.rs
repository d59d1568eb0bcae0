//! Work for a queue's task.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::commits::Waiting;
use super::early::EarlySends;
use super::state::QueueState;
use crate::error::{Error, Result};
use crate::memory::Reservation;

pub(super) trait Job: Send {
    /// Is called once at most.
    fn run(&mut self, queue: &mut QueueState);

    /// Does it while the queue still loads, if that can be done. Returns whether it was.
    fn run_early(&mut self, _early: &mut EarlySends) -> bool {
        false
    }
}

/// What became of a call's job.
pub(super) enum Ended<Input, Output> {
    Ran(Result<Output>),
    /// The task has ended first. The input is untouched.
    NotRun(Input),
}

/// Does a job's work while its queue loads, or gives its input back.
pub(super) type Early<Input, Output> = fn(Input, &mut EarlySends) -> Result<Output, Input>;

/// One step of a call. If it is dropped before it has run, its caller gets the input back, and can take that to
/// wherever the queue is next.
pub(super) struct CallJob<Input, Output, Work> {
    pub(super) input: Option<Input>,
    pub(super) work: Option<Work>,
    pub(super) early: Option<Early<Input, Output>>,
    pub(super) reply: Option<oneshot::Sender<Ended<Input, Output>>>,
    pub(super) memory: Option<Arc<Reservation>>,
}

impl<Input: Send + 'static, Output: Send + 'static, Work> CallJob<Input, Output, Work> {
    fn reply_once_stored(&mut self, result: Result<Output>, waiting: &mut Waiting) {
        let reply = self.reply.take().expect("a job runs once");
        let memory = self.memory.take();
        waiting.replies.push(Box::new(move |committed| {
            drop(memory);
            let _unheard = reply.send(Ended::Ran(committed.map_err(Error::clone).and(result)));
        }));
    }
}

impl<Input, Output, Work> Job for CallJob<Input, Output, Work>
where
    Input: Send + 'static,
    Output: Send + 'static,
    Work: FnOnce(Input, &mut QueueState) -> Result<Output> + Send,
{
    fn run(&mut self, queue: &mut QueueState) {
        if let (Some(input), Some(work)) = (self.input.take(), self.work.take()) {
            let result = work(input, queue);
            self.reply_once_stored(result, &mut queue.waiting);
        }
    }

    fn run_early(&mut self, early: &mut EarlySends) -> bool {
        let Some(work) = self.early else { return false };
        let Some(input) = self.input.take() else { return false };
        match work(input, early) {
            Ok(output) => self.reply_once_stored(Ok(output), &mut early.waiting),
            Err(input) => self.input = Some(input),
        }
        self.input.is_none()
    }
}

impl<Input, Output, Work> Drop for CallJob<Input, Output, Work> {
    fn drop(&mut self) {
        if let (Some(input), Some(reply)) = (self.input.take(), self.reply.take()) {
            let _unheard = reply.send(Ended::NotRun(input));
        }
    }
}

/// Has the task end once its pushes have, or at this time.
pub(super) struct Stop(pub(super) Instant);

impl Job for Stop {
    fn run(&mut self, queue: &mut QueueState) {
        queue.stop_by = Some(queue.stop_by.map_or(self.0, |earlier| earlier.min(self.0)));
    }

    fn run_early(&mut self, early: &mut EarlySends) -> bool {
        early.must_stop = true;
        true
    }
}

/// Work whose end waits for no commit.
pub(super) struct Unanswered<Work>(pub(super) Option<Work>);

impl<Work: FnOnce(&mut QueueState) + Send> Job for Unanswered<Work> {
    fn run(&mut self, queue: &mut QueueState) {
        if let Some(work) = self.0.take() {
            work(queue);
        }
    }
}

/// Does nothing. Before any job, the task looks at what has changed around it.
pub(super) struct Nudge;

impl Job for Nudge {
    fn run(&mut self, _: &mut QueueState) {}

    fn run_early(&mut self, _: &mut EarlySends) -> bool {
        true
    }
}
