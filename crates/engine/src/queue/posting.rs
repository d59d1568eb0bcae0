//! Keeps a queue's entry on the [board](crate::board) up to date.

use std::sync::Arc;
use std::time::Duration;

use doggedly_core::Queue;
use tokio::time::Instant;

use crate::board::{Board, Posting, Work};
use crate::policy::Resolved;

/// How long the claims that were woken have to come, before others are woken too.
const POST_AGAIN_AFTER: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(super) struct Poster {
    /// How many jobs and timers there have been since the last posting, leaving out claims that got nothing. Those are
    /// no news, or two claims that can get nothing would wake each other without end.
    pub(super) news: u32,
    pub(super) ticket: u64,
    pub(super) again_at: Option<Instant>,
    is_posted: bool,
}

impl Poster {
    pub(super) fn post(
        &mut self,
        board: &Board,
        name: &Arc<str>,
        scheduler: &Queue,
        policy: &Arc<Resolved>,
    ) {
        if policy.has_no_workers() || !scheduler.has_due() {
            return self.take_down(board, name);
        }
        let work = Work {
            due: scheduler.due_count(),
            largest_bytes: scheduler.largest_delivery_bytes(),
            ticket: self.ticket,
        };
        let posting = Posting {
            work,
            may_grant: scheduler.may_grant_from_some_lane(),
            policy: policy.clone(),
        };
        let leaves_some_waiting = board.post(name, posting, std::mem::take(&mut self.news) > 0);
        self.again_at = leaves_some_waiting.then(|| Instant::now() + POST_AGAIN_AFTER);
        self.is_posted = true;
    }

    pub(super) fn take_down(&mut self, board: &Board, name: &str) {
        self.news = 0;
        self.again_at = None;
        if std::mem::take(&mut self.is_posted) {
            board.take_down(name);
        }
    }
}
