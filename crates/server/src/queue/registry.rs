//! The queues that this server has loaded.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use doggedly_store::{Need, Opened};
use doggedly_wire::Span;
use futures_util::future::join_all;
use parking_lot::RwLock;
use tokio::sync::{Mutex, Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::{QueueHandle, task};
use crate::context::Context;
use crate::error::{Error, Result};

/// How soon a queue that failed is loaded again, unless a request asks for it first.
const REOPEN_AFTER: Duration = Duration::from_millis(500);

const HANDOVER_GRACE: Span = Span::from_secs(18);

#[derive(Debug)]
pub(crate) struct Registry {
    pub(crate) context: Arc<Context>,
    queues: RwLock<HashMap<Arc<str>, QueueHandle>>,
    /// Held while a queue is opened or stopped, so that none ever has two tasks. False once closed.
    open: Mutex<bool>,
    /// The queues that are being deleted, each with word of when that has ended. It can take minutes.
    deleting: RwLock<HashMap<Arc<str>, CancellationToken>>,
    pub(crate) opened: Notify,
}

impl Registry {
    pub(crate) fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            context,
            queues: RwLock::default(),
            open: Mutex::new(true),
            deleting: RwLock::default(),
            opened: Notify::new(),
        })
    }

    fn loaded(&self, name: &str) -> Option<QueueHandle> {
        self.queues.read().get(name).filter(|queue| queue.is_running()).cloned()
    }

    pub(crate) fn all_loaded(&self) -> Vec<QueueHandle> {
        self.queues.read().values().filter(|queue| queue.is_running()).cloned().collect()
    }

    /// The queue of this name, which is created if need be and `create` is set.
    pub(crate) async fn get(self: &Arc<Self>, name: &str, create: bool) -> Result<QueueHandle> {
        if let Some(queue) = self.loaded(name) {
            return Ok(queue);
        }
        if let Some(owner) =
            self.context.cluster.as_ref().and_then(|cluster| cluster.known_owner(name))
        {
            return Err(Error::elsewhere(owner));
        }
        // In a task of its own, since a caller who hangs up must not leave a queue half made.
        let (registry, name) = (self.clone(), Arc::from(name));
        detached(async move { registry.open(name, create).await }).await
    }

    async fn open(self: Arc<Self>, name: Arc<str>, create: bool) -> Result<QueueHandle> {
        let open = loop {
            let open = self.open.lock().await;
            let Some(deleted) = self.deleting.read().get(&name).cloned() else { break open };
            drop(open);
            deleted.cancelled().await;
        };
        if let Some(queue) = self.loaded(&name) {
            return Ok(queue);
        }
        if !*open {
            return Err(Error::unavailable("the server is shutting down").moving());
        }
        self.context.admit(Need::Release)?;
        let (store, mut settings) = match self.context.store.open(&name, create).await? {
            Opened::Here(store, record) => (store, record.settings),
            Opened::Missing => return Err(Error::no_queue(&name)),
            Opened::Elsewhere(owner) => {
                self.context.cluster.iter().for_each(|cluster| cluster.note_owner(&name, &owner));
                self.queues
                    .write()
                    .remove(&name)
                    .into_iter()
                    .for_each(|_| self.context.metrics.forget(&name));
                return Err(Error::elsewhere(owner));
            }
        };
        let policy = self.context.policies().resolve_what_fits(&name, &settings.policy)?;
        settings.paused |= policy.misfit.is_some();

        let (jobs, receiver) = mpsc::unbounded_channel();
        let queue = QueueHandle { name: name.clone(), store, context: self.context.clone(), jobs };
        self.queues.write().insert(name, queue.clone());
        self.opened.notify_waiters();
        self.clone()
            .supervise(queue.name.clone(), task::serve(queue.clone(), settings, policy, receiver));
        Ok(queue)
    }

    /// Runs a queue's task, and after a failure has the queue loaded again, for its timers and its sink.
    fn supervise(
        self: Arc<Self>,
        name: Arc<str>,
        task: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        tokio::spawn(async move {
            let Err(error) = task.await else { return };
            tracing::error!(
                queue = &*name,
                "the queue has stopped, and is loaded again as soon as it can be: {error}"
            );
            while self
                .context
                .stopping
                .run_until_cancelled(tokio::time::sleep(REOPEN_AFTER))
                .await
                .is_some()
            {
                if !self.get(&name, false).await.is_err_and(|error| {
                    error.code != doggedly_wire::Code::NotFound && error.misplaced.is_none()
                }) {
                    return;
                }
            }
        });
    }

    /// Loads every stored queue, and creates those that the config file sets.
    pub(crate) async fn load_all(self: &Arc<Self>) -> Result<()> {
        let policies = self.context.policies();
        let stored = self.context.store.queues().await?;
        self.create_all(policies.queue_names()).await?;
        for name in stored.iter().filter(|_| self.context.cluster.is_none()) {
            self.get(name, false).await?;
        }
        for queue in self.all_loaded() {
            queue.peek(|_| ()).await?;
        }
        Ok(())
    }

    async fn create_all(self: &Arc<Self>, names: impl Iterator<Item = &str>) -> Result<()> {
        for name in names {
            self.get(name, true)
                .await
                .map(drop)
                .or_else(|error| if error.misplaced.is_some() { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    /// Lets a queue's pushes finish, and gives it to the node that should have it. If that fails, the next
    /// round of the cluster tries again.
    pub(crate) async fn hand_over(self: Arc<Self>, name: Arc<str>) {
        if let Some(queue) = self.loaded(&name) {
            queue.stop(HANDOVER_GRACE).await;
        }
        let _none_opened_meanwhile = self.open.lock().await;
        let reopened = self.queues.write().remove(&name);
        join_all(reopened.iter().map(|queue| queue.stop(Span::ZERO))).await;
        self.context.metrics.forget(&name);
        join_all(self.context.cluster.iter().map(|cluster| cluster.store.hand_over(&name))).await;
    }

    /// Has every queue take up what the config file says now.
    pub(crate) async fn reload_policies(self: &Arc<Self>) -> Result<()> {
        let queues = {
            let _none_half_opened = self.open.lock().await;
            self.all_loaded()
        };
        let results =
            join_all(queues.iter().map(|queue| queue.run(|live| live.reload_policy()))).await;
        for (queue, error) in
            queues.iter().zip(results).filter_map(|(queue, result)| Some((queue, result.err()?)))
        {
            tracing::error!(
                queue = &*queue.name,
                "the queue keeps its policy, which doesn't fit the new defaults: {error}"
            );
        }
        self.create_all(self.context.policies().queue_names()).await
    }

    pub(crate) async fn delete(self: &Arc<Self>, name: &str) -> Result<()> {
        let (registry, queue) = (self.clone(), self.get(name, false).await?);
        detached(async move {
            let open = registry.open.lock().await;
            // It may have been deleted or loaded again while the lock was awaited.
            let queue = registry
                .loaded(&queue.name)
                .ok_or_else(|| Error::unavailable("the queue is being loaded again; try again"))?;
            registry.queues.write().remove(&queue.name);
            queue.stop(Span::ZERO).await;
            registry.context.metrics.forget(&queue.name);
            registry.deleting.write().insert(queue.name.clone(), CancellationToken::new());
            drop(open);
            let deleted = queue.store.delete().await.map_err(Error::from);
            registry.deleting.write().remove(&queue.name).inspect(CancellationToken::cancel);
            if let Err(error) = &deleted {
                registry.supervise(queue.name, std::future::ready(Err(error.clone())));
            }
            deleted
        })
        .await
    }

    /// Stops every queue, once it has stored all that it has changed.
    pub(crate) async fn close(&self) {
        *self.open.lock().await = false;
        let queues = std::mem::take(&mut *self.queues.write());
        join_all(queues.values().map(|queue| queue.stop(Span::ZERO))).await;
    }
}

/// Runs `work` to its end even if its caller goes away.
pub(super) async fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.unwrap_or_else(|error| Err(Error::unavailable(error.to_string())))
}
