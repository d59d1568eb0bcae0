//! The state of each queue's name on this node.
//!
//! A name is absent, opening, running (first loading, then serving) or leaving. Only one task at a time opens a name
//! or has it leave, so no queue ever has two tasks. The map's lock is never held across I/O, so no name waits for
//! another.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use doggedly_store::{Opened, Owner, WriteKind};
use doggedly_wire::Code;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::RwLock;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::creations::Creations;
use crate::error::{Error, Result};
use crate::queue::{self, Failure, QueueHandle, QueueSetup};

/// How soon a queue that failed is loaded again, unless a request asks for it first.
const REOPEN_AFTER: Duration = Duration::from_millis(500);
/// The same after a load has failed, which is likely to happen again.
const RETRY_LOAD_AFTER: Duration = Duration::from_secs(3);
/// Queues are woken so many at a time, so that others' work is not put behind all of them.
const WOKEN_AT_ONCE: usize = 100;
const WAKE_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Registry {
    pub(crate) setup: Arc<QueueSetup>,
    pub(crate) creations: Creations,
    names: RwLock<Names>,
}

#[derive(Debug, Default)]
struct Names {
    /// A name that is not here is absent.
    states: HashMap<Arc<str>, NameState>,
    is_closed: bool,
}

#[derive(Debug)]
enum NameState {
    /// The store is being asked for it.
    Opening { ended: CancellationToken },
    /// It has a task, unless that has failed.
    Running(Arc<QueueHandle>),
    /// It is being handed over or deleted. Its task takes calls for as long as that runs.
    Leaving { queue: Option<Arc<QueueHandle>>, ended: CancellationToken },
}

impl NameState {
    fn running(&self) -> Option<&Arc<QueueHandle>> {
        match self {
            Self::Running(queue) | Self::Leaving { queue: Some(queue), .. } => {
                Some(queue).filter(|queue| queue.is_running())
            }
            Self::Opening { .. } | Self::Leaving { .. } => None,
        }
    }

    /// What is set when the change that it is in has ended, if it is in one.
    fn change(&self) -> Option<CancellationToken> {
        match self {
            Self::Opening { ended } | Self::Leaving { ended, .. } => Some(ended.clone()),
            Self::Running(_) => None,
        }
    }
}

/// The right to change one name's state. When it is dropped, the name is running or absent.
struct Change {
    registry: Arc<Registry>,
    name: Arc<str>,
    running: Option<Arc<QueueHandle>>,
    ended: CancellationToken,
}

impl Drop for Change {
    fn drop(&mut self) {
        let states = &mut self.registry.names.write().states;
        match self.running.take() {
            Some(queue) => states.insert(self.name.clone(), NameState::Running(queue)),
            None => states.remove(&self.name),
        };
        self.ended.cancel();
    }
}

/// What opening a name has come to.
#[derive(Debug)]
pub(crate) enum Found {
    Here(Arc<QueueHandle>),
    Elsewhere(Owner),
    Absent,
}

impl Registry {
    pub(crate) fn new(setup: Arc<QueueSetup>) -> Self {
        Self { setup, creations: Creations::default(), names: RwLock::default() }
    }

    /// The queue, if it has a task that takes calls.
    pub(crate) fn running(&self, name: &str) -> Option<Arc<QueueHandle>> {
        self.names.read().states.get(name)?.running().cloned()
    }

    pub(crate) fn all_running(&self) -> Vec<Arc<QueueHandle>> {
        self.names.read().states.values().filter_map(NameState::running).cloned().collect()
    }

    fn begin_change(self: &Arc<Self>, name: &str) -> Change {
        Change {
            registry: self.clone(),
            name: name.into(),
            running: None,
            ended: CancellationToken::new(),
        }
    }

    /// Finds a queue, which is created if need be and `create` is set. If it is this node's, its load is begun.
    pub(crate) async fn open(self: &Arc<Self>, name: &str, create: bool) -> Result<Found> {
        let change = loop {
            let other_change = {
                let mut names = self.names.write();
                let state = names.states.get(name);
                if let Some(queue) = state.and_then(NameState::running) {
                    return Ok(Found::Here(queue.clone()));
                }
                match state.and_then(NameState::change) {
                    Some(other_change) => other_change,
                    None if names.is_closed => {
                        return Err(Error::Moving("the server is shutting down".into()));
                    }
                    None => {
                        let change = self.begin_change(name);
                        names.states.insert(
                            change.name.clone(),
                            NameState::Opening { ended: change.ended.clone() },
                        );
                        break change;
                    }
                }
            };
            other_change.cancelled().await;
        };
        detached(self.clone().ask_store(change, create)).await
    }

    async fn ask_store(self: Arc<Self>, mut change: Change, create: bool) -> Result<Found> {
        let name = change.name.clone();
        self.setup.admit(WriteKind::Release)?;
        // Whatever became of that, the call that needs the queue has had no effect.
        let opened = self.setup.store.open(&name, create).await.map_err(|error| match error {
            doggedly_store::Error::Unknown(cause) => Error::unavailable(cause),
            error => error.into(),
        })?;
        let not_here = match opened {
            Opened::Here(store, record) => {
                let (queue, life) = queue::start(name.clone(), store, record, self.setup.clone())?;
                change.running = Some(queue.clone());
                drop(change);
                self.creations.announce(&name);
                tokio::spawn(self.supervise(queue.clone(), life));
                return Ok(Found::Here(queue));
            }
            Opened::Elsewhere(owner) => Found::Elsewhere(owner),
            Opened::Missing => Found::Absent,
        };
        self.setup.meters.forget(&name);
        Ok(not_here)
    }

    /// Runs a queue's task, and after a failure has the queue loaded again.
    async fn supervise(
        self: Arc<Self>,
        queue: Arc<QueueHandle>,
        life: BoxFuture<'static, Result<(), Failure>>,
    ) {
        let Err(failure) = life.await else { return };
        let name = queue.name.clone();
        let meters = &self.setup.meters;
        let (counter, cause) = match failure {
            Failure::Store(error) => (&meters.reloads_for_store, error.to_string()),
            Failure::Panic => (
                &meters.reloads_for_panic,
                "it has met a fault of its own; please report this".into(),
            ),
        };
        counter.fetch_add(1, Relaxed);
        tracing::error!(
            queue = &*name,
            "the queue has stopped, and is loaded again as soon as it can be: {cause}"
        );
        self.reopen(name, if queue.is_loading() { RETRY_LOAD_AFTER } else { REOPEN_AFTER }).await;
    }

    /// Opens a queue again although no request asks for it, for the sake of its timers and its sink.
    fn reopen(self: Arc<Self>, name: Arc<str>, mut delay: Duration) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let stopping = &self.setup.shutdown.stopping;
            while stopping.run_until_cancelled(sleep(delay)).await.is_some() {
                delay = REOPEN_AFTER;
                if self.open(&name, false).await.is_ok() {
                    return;
                }
            }
        })
    }

    /// Stops a queue's task, if it has one. Until the change is dropped, the name is leaving and can't be opened.
    async fn begin_leaving(
        self: &Arc<Self>,
        name: &str,
        deadline: Instant,
    ) -> (Change, Option<Arc<QueueHandle>>) {
        let (change, queue) = loop {
            let other_change = {
                let states = &mut self.names.write().states;
                let state = states.get(name);
                match state.and_then(NameState::change) {
                    Some(other_change) => other_change,
                    None => {
                        let queue = state.and_then(NameState::running).cloned();
                        let change = self.begin_change(name);
                        let leaving = NameState::Leaving {
                            queue: queue.clone(),
                            ended: change.ended.clone(),
                        };
                        states.insert(change.name.clone(), leaving);
                        break (change, queue);
                    }
                }
            };
            other_change.cancelled().await;
        };
        if let Some(queue) = &queue {
            queue.stop(deadline).await;
        }
        self.setup.meters.forget(name);
        (change, queue)
    }

    /// Lets a queue's pushes finish until `deadline`, unloads it, and does `last_step` before it can be opened again.
    /// The caller must not drop this halfway.
    pub(crate) async fn unload(
        self: &Arc<Self>,
        name: &str,
        deadline: Instant,
        last_step: impl Future<Output = ()>,
    ) {
        let _leaving = self.begin_leaving(name, deadline).await;
        last_step.await;
    }

    /// Deletes a queue with all that is in it. That can take minutes.
    pub(crate) async fn delete(self: &Arc<Self>, queue: Arc<QueueHandle>) -> Result<()> {
        let registry = self.clone();
        detached(async move {
            let (change, stopped) = registry.begin_leaving(&queue.name, Instant::now()).await;
            // Until it had stopped, its workers could still send follow-ups.
            if stopped.as_ref().is_some_and(|queue| queue.status().has_transfers_for_others()) {
                drop(change);
                tokio::spawn(registry.reopen(queue.name.clone(), REOPEN_AFTER));
                let message = format!(
                    "queue {:?} goes on making messages for other queues; pause it, let its workers finish, and try again",
                    queue.name
                );
                return Err(Error::new(Code::Conflict, message));
            }
            // Its task may have ended, as when it can't be loaded. If it has been opened since, its term is over.
            let deleted = stopped.as_ref().unwrap_or(&queue).store.delete().await;
            drop(change);
            if deleted.is_err() {
                tokio::spawn(registry.reopen(queue.name.clone(), REOPEN_AFTER));
            }
            match deleted {
                Err(doggedly_store::Error::TermLost) => Err(queue.moving()),
                deleted => Ok(deleted?),
            }
        })
        .await
    }

    /// Has every queue that is loaded see what has changed around it. One that is loading does so by itself.
    pub(crate) async fn wake_all(&self) {
        let mut queues = self.all_running();
        queues.retain(|queue| !queue.is_loading());
        for some in queues.chunks(WOKEN_AT_ONCE) {
            let _late =
                timeout(WAKE_PATIENCE, join_all(some.iter().map(|queue| queue.wake()))).await;
        }
    }

    /// Stops every queue, once its pushes have ended or it is `deadline`, and it has stored all that it has changed.
    pub(crate) async fn close(self: &Arc<Self>, deadline: Instant) {
        let all: Vec<Arc<str>> = {
            let mut names = self.names.write();
            names.is_closed = true;
            names.states.keys().cloned().collect()
        };
        join_all(all.iter().map(|name| self.unload(name, deadline, async {}))).await;
    }
}

/// Runs `work` to its end even if its caller goes away.
pub(crate) async fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.unwrap_or_else(|error| Err(Error::Unknown(error.to_string())))
}
