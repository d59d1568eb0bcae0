//! A queue's commits that are under way, and what waits for each.

use std::collections::VecDeque;

use doggedly_core::{Event, Shipment};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::pushes::Push;
use super::status::Status;
use crate::error::{Error, Result};

/// No more jobs are applied while the changes that wait for a commit take this much, or are this many. So a commit
/// has at most this and one job's changes, and senders are slowed to the store's pace.
pub(super) const COMMIT_BYTES: usize = 8 << 20;
pub(super) const COMMIT_CHANGES: usize = 20_000;

/// Sends a job's result, or else the error of the commit that it rested on.
pub(super) type Reply = Box<dyn FnOnce(Result<(), &Error>) + Send>;

/// What must not happen until all changes up to now are stored.
#[derive(Default)]
pub(super) struct Waiting {
    pub(super) replies: Vec<Reply>,
    pub(super) pushes: Vec<Push>,
    pub(super) shipments: Vec<Shipment>,
    pub(super) has_batch_to_route: bool,
    pub(super) has_dead_letters: bool,
}

impl Waiting {
    pub(super) fn append(&mut self, later: &mut Self) {
        self.replies.append(&mut later.replies);
        self.pushes.append(&mut later.pushes);
        self.shipments.append(&mut later.shipments);
        self.has_batch_to_route |= std::mem::take(&mut later.has_batch_to_route);
        self.has_dead_letters |= std::mem::take(&mut later.has_dead_letters);
    }

    pub(super) fn fail(&mut self, error: &Error) {
        self.pushes.clear();
        self.shipments.clear();
        for reply in self.replies.drain(..) {
            reply(Err(error));
        }
    }
}

/// Replies that rest only on stored changes. Those that are still here when the task ends are sent then.
#[derive(Default)]
pub(super) struct DueReplies(pub(super) Vec<Reply>);

impl DueReplies {
    pub(super) fn send(&mut self) {
        for reply in std::mem::take(&mut self.0) {
            reply(Ok(()));
        }
    }
}

impl Drop for DueReplies {
    fn drop(&mut self) {
        self.send();
    }
}

pub(super) struct UnderWay {
    pub(super) result: BoxFuture<'static, Result<(), doggedly_store::Error>>,
    pub(super) began: Instant,
    /// Whether it reads before it writes, so that no other commit may begin beside it.
    pub(super) is_exclusive: bool,
    pub(super) events: Vec<Event>,
    /// What is published once it is stored.
    pub(super) status: Option<Status>,
    pub(super) waiting: Waiting,
}

/// Oldest first, which is the order in which they take effect.
#[derive(Default)]
pub(super) struct Commits(pub(super) VecDeque<Box<UnderWay>>);

impl Commits {
    /// Takes the oldest as far as it gets without waiting. A store may do nothing about a commit before that.
    pub(super) fn set_going(&mut self) {
        if let Some(oldest) = self.0.front_mut()
            && let Some(result) = oldest.result.as_mut().now_or_never()
        {
            oldest.result = Box::pin(std::future::ready(result));
        }
    }

    /// Waits for the oldest to end, and takes it out. Never returns if none is under way.
    pub(super) async fn next_ended(&mut self) -> (Box<UnderWay>, Result<()>) {
        let Some(oldest) = self.0.front_mut() else { return std::future::pending().await };
        let result = oldest.result.as_mut().await.map_err(Error::from);
        (self.0.pop_front().expect("it was just awaited"), result)
    }

    /// Fails all that waits for them, and then lets them end. A load that began before would miss what they write.
    pub(super) async fn abandon(&mut self, error: &Error) {
        for commit in &mut self.0 {
            commit.waiting.fail(error);
        }
        for commit in self.0.drain(..) {
            // In a task of its own, since it may be the very future that has panicked.
            let _ended = tokio::spawn(commit.result).await;
        }
    }
}
