//! Waiting for a message's end.

use std::sync::Arc;
use std::time::Duration;

use doggedly_core::{Id, Seq};
use doggedly_wire::{Record, Span};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::timeout;

use super::records::GetMessage;
use crate::call::{Call, LocalQueue, USUAL_TIME_LIMIT};
use crate::error::{Error, Result};
use crate::queue::{QueueHandle, QueueState};

/// Gets a message once it has ended, or when the time is up.
#[derive(Serialize, Deserialize)]
pub(crate) struct AwaitEnd {
    pub(crate) get: GetMessage,
    pub(crate) wait: Span,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Awaited {
    /// `None` if there is no such message.
    Found(Option<Box<Record>>),
    /// The queue has stopped meanwhile. Ask again, with the time that is left.
    Interrupted,
}

/// For as long as this lives, the queue keeps the message, whatever its retention.
struct Watch {
    queue: Arc<QueueHandle>,
    seq: Seq,
    /// `None` if the message has ended already.
    end: Option<watch::Receiver<()>>,
}

impl Watch {
    /// It is made on the queue's task, so that it is dropped there if its caller has hung up.
    fn begin(state: &mut QueueState, queue: Arc<QueueHandle>, id: Id) -> Option<Self> {
        let seq = state.scheduler.watch(id)?;
        let is_live = state.scheduler.view(seq).is_some_and(|view| view.state.is_live());
        Some(Self { queue, seq, end: is_live.then(|| state.end_of(seq)) })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.end = None;
        let seq = self.seq;
        self.queue.tell(move |queue| queue.unwatch(seq));
    }
}

impl Call for AwaitEnd {
    type Output = Awaited;
    const NAME: &str = "await-end";

    fn time_limit(&self) -> Duration {
        USUAL_TIME_LIMIT + self.wait.duration()
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Awaited> {
        let Ok(id) = self.get.id.parse() else { return Ok(Awaited::Found(None)) };
        let handle = queue.handle.clone();
        let Some(mut watch) = queue.run(move |state| Ok(Watch::begin(state, handle, id))).await?
        else {
            return Ok(Awaited::Found(None));
        };
        if let Some(end) = &mut watch.end {
            let _turn = queue.host.waiting_claims.try_acquire().map_err(|_| {
                Error::unavailable(
                    "the message has not ended, and as many requests wait as this server has connections for; \
                     try again, or raise its limit on open files",
                )
            })?;
            let closing = &queue.host.registry.setup.shutdown.closing;
            let _ended_or_not =
                timeout(self.wait.duration(), closing.run_until_cancelled(end.changed())).await;
        }
        match self.get.run(queue).await {
            // Looking has no effect, so it is safe to repeat whatever has stopped the queue.
            Err(Error::Moving(_) | Error::Unknown(_)) => Ok(Awaited::Interrupted),
            found => Ok(Awaited::Found(found?.map(Box::new))),
        }
    }
}
