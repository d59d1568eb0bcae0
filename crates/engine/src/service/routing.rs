//! Takes each call to its queue, and tries again the one that certainly had no effect.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use tokio::time::{Instant, sleep};

use crate::call::{Call, CallTable, Host, LocalQueue};
use crate::error::{Error, Result};
use crate::memory::{Memory, Reservation};
use crate::metrics::MetricsSource;
use crate::placement::{Place, Placement};

/// The first repeat comes at once, since a queue that has just been handed over is at its new owner already.
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(50);

/// In a cluster, each of several queues may take a connection to another node.
pub(super) const QUEUES_AT_ONCE: usize = 50;

/// The engine, as a way in sees it.
#[derive(Clone, Debug)]
pub struct Service(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) host: Host,
    pub(crate) placement: Arc<dyn Placement>,
    pub(crate) calls: CallTable,
    pub(crate) memory: Arc<Memory>,
    pub(crate) metrics_sources: Vec<Arc<dyn MetricsSource>>,
    pub(crate) auto_create: bool,
    pub(crate) max_body: usize,
}

/// A queue by its name, for one request. The queue may be on any node, or not exist.
#[derive(Clone, Debug)]
pub struct QueueRef {
    pub(super) service: Service,
    pub(super) name: String,
    pub(super) memory: Option<Arc<Reservation>>,
}

impl Service {
    /// The queue of this name, which the caller has checked to be a valid one.
    pub fn queue(&self, name: impl Into<String>) -> QueueRef {
        QueueRef { service: self.clone(), name: name.into(), memory: None }
    }

    /// Does some work on each of these queues, several at a time, and gives the results in their order. A queue that
    /// doesn't exist, as when it was deleted meanwhile, is passed over.
    pub async fn on_each<T, Work: Future<Output = Result<T>>>(
        &self,
        names: &[String],
        work: impl Fn(QueueRef) -> Work,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        let mut failure = None;
        for some in names.chunks(QUEUES_AT_ONCE) {
            let mut begun = Vec::new();
            for name in some {
                begun.push(work(self.queue(name)));
            }
            for result in join_all(begun).await {
                match result {
                    Ok(output) => results.push(output),
                    Err(Error::NoSuchQueue(_)) => {}
                    // The other queues still get their turn.
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
            tokio::task::yield_now().await;
        }
        failure.map_or(Ok(results), Err)
    }
}

impl QueueRef {
    /// Has the request's memory count until its calls are stored or have failed, even if its caller hangs up.
    pub fn holding(self, memory: Reservation) -> Self {
        Self { memory: Some(Arc::new(memory)), ..self }
    }

    /// The queue's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.service.0
    }

    /// Runs a call where the queue is. While the call is known to have had no effect, it waits out a move.
    ///
    /// It is boxed, or the code of each call would be copied into every caller, and the build would take minutes longer.
    pub fn call<'a, C: Call>(&'a self, call: &'a mut C) -> BoxFuture<'a, Result<C::Output>> {
        Box::pin(self.call_patiently(call))
    }

    async fn call_patiently<C: Call>(&self, call: &mut C) -> Result<C::Output> {
        let placement = &self.shared().placement;
        let mut give_up_at = None;
        loop {
            let moving = match self.attempt(call).await {
                Err(moving @ Error::Moving(_)) => moving,
                result => return result,
            };
            placement.forget(&self.name);
            match give_up_at {
                None => give_up_at = Some(Instant::now() + placement.patience()),
                Some(time) if Instant::now() < time && !self.is_closing() => {
                    sleep(RETRY_AFTER).await
                }
                Some(_) => return Err(moving),
            }
        }
    }

    pub(super) fn is_closing(&self) -> bool {
        self.shared().host.registry.setup.shutdown.closing.is_cancelled()
    }

    /// Runs a call where the queue is, unless that is between two owners.
    pub(super) async fn attempt<C: Call>(&self, call: &mut C) -> Result<C::Output> {
        let Shared { host, placement, .. } = self.shared();
        host.check_store::<C>()?;
        // This node's memory is no obstacle to a queue that another has.
        let room_here = host.check_memory::<C>();
        let place = match host.registry.running(&self.name) {
            Some(handle) => Place::Here(handle),
            None => placement.locate(&self.name, call.creates_queue() && room_here.is_ok()).await?,
        };
        match place {
            Place::Here(handle) => {
                room_here?;
                call.run(&LocalQueue { handle, host, memory: self.memory.as_ref() }).await
            }
            Place::Nowhere => room_here.and(Err(Error::NoSuchQueue(self.name.clone()))),
            Place::At(peer) => {
                let result = peer.call(&self.name, call).await;
                if matches!(result, Err(Error::NoSuchQueue(_) | Error::Unknown(_))) {
                    placement.forget(&self.name);
                }
                result
            }
        }
    }
}
