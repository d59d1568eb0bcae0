//! The jobs that wait for one queue's task.

use std::collections::VecDeque;

use tokio::sync::mpsc;

use super::job::Job;

pub(super) struct Mailbox {
    /// Those that were taken out of `incoming` and could not run yet. They go first.
    pub(super) put_off: VecDeque<Box<dyn Job>>,
    pub(super) incoming: mpsc::UnboundedReceiver<Box<dyn Job>>,
}

impl Mailbox {
    pub(super) fn next_job(&mut self) -> Option<Box<dyn Job>> {
        self.put_off.pop_front().or_else(|| self.incoming.try_recv().ok())
    }

    /// Returns once [`Mailbox::next_job`] has one.
    pub(super) async fn has_job(&mut self) {
        if !self.put_off.is_empty() {
            return tokio::task::yield_now().await;
        }
        let job = self.incoming.recv().await.expect("the task holds a sender of its own");
        self.put_off.push_back(job);
    }
}
