//! What every queue's task is given by its server.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};

use doggedly_sinks::{Budget, Dialers};
use doggedly_store::{Store, WriteKind};
use doggedly_wire::limits;
use parking_lot::Mutex;

use super::other_queues::OtherQueues;
use crate::board::Board;
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::memory_limit::Gate;
use crate::meters::Meters;
use crate::policy::CurrentPolicies;
use crate::presence::Presence;
use crate::shutdown::Shutdown;

/// How many messages one commit changes on a full disk, where it has only the reserve to fit in.
const STEP_ON_FULL_DISK: usize = 50;

/// Nothing here leads to the cluster or to a way in, and only `other_queues` to another queue.
#[derive(Debug)]
pub(crate) struct QueueSetup {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) board: Board,
    pub(crate) presence: Presence,
    pub(crate) policies: Arc<CurrentPolicies>,
    pub(crate) dialers: Dialers,
    pub(crate) sink_budget: Arc<Budget>,
    pub(crate) meters: Meters,
    pub(crate) memory_gate: Gate,
    pub(crate) shutdown: Arc<Shutdown>,
    /// Set before the first queue is loaded. It is weak, since it holds this setup.
    pub(crate) other_queues: OnceLock<Weak<dyn OtherQueues>>,
    /// If the server was told to start paused: the queues that it has paused so far.
    pub(crate) paused_at_start: Option<Mutex<HashSet<Arc<str>>>>,
}

impl QueueSetup {
    pub(super) fn other_queues(&self) -> Option<Arc<dyn OtherQueues>> {
        self.other_queues.get()?.upgrade()
    }

    /// Whether a queue that has just been loaded is to be paused. That is so once, or a resume would not outlast a reload.
    pub(super) fn must_start_paused(&self, queue: &Arc<str>) -> bool {
        self.paused_at_start.as_ref().is_some_and(|paused| paused.lock().insert(queue.clone()))
    }

    /// Refuses work before a scheduler sees it, if the store would refuse its commit.
    pub(crate) fn admit(&self, kind: WriteKind) -> Result<()> {
        match self.store.refusal(kind) {
            // The store may not know what became of an earlier write, but this work has not begun.
            Some(doggedly_store::Error::Unknown(cause)) => Err(Error::unavailable(cause)),
            Some(refusal) => Err(refusal.into()),
            None => Ok(()),
        }
    }

    /// How many messages one commit may change.
    pub(crate) fn step_size(&self) -> usize {
        if self.admit(WriteKind::Growth).is_ok() { limits::ENTRIES } else { STEP_ON_FULL_DISK }
    }
}
