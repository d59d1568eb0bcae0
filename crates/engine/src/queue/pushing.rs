//! What a queue's task does at the start and the end of a push.

use super::pushes::Report;
use super::state::QueueState;

impl QueueState {
    /// Begins as many pushes as may go. Each is sent once its leases are stored.
    pub(super) fn begin_pushes(&mut self) {
        while let Some(push) = self.pushes.begin_next(&mut self.scheduler, &self.setup) {
            self.waiting.pushes.push(push);
        }
    }

    pub(super) fn end_push(&mut self, report: Report) {
        let was_up = self.scheduler.sink_is_up();
        self.scheduler.end_push(report.ticket, &report.verdicts);
        let queue = &*self.name;
        match (was_up, self.scheduler.sink_is_up()) {
            (true, false) => {
                tracing::warn!(queue, "the sink is down, and only probes until it gets an answer")
            }
            (false, true) => tracing::info!(queue, "the sink is up again"),
            _ => {}
        }
        if self.scheduler.is_paused() && !self.settings().paused {
            tracing::warn!(
                queue,
                "the queue is paused, since its sink has failed for sink.disable_after"
            );
            self.set_paused(true);
        }
        self.give_up_unread(&report.damaged, report.unsent);
    }
}
