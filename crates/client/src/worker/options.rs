//! How a worker is set up.

use std::time::Duration;

use super::calls::Source;
use crate::client::Client;
use crate::error::Error;
use crate::queue::Queue;

/// Runs a handler for each message of some queues.
pub struct Worker {
    pub(super) source: Source,
    pub(super) types: Option<Vec<String>>,
    pub(super) concurrency: usize,
    pub(super) drain: bool,
    pub(super) grace: Duration,
    pub(super) on_trouble: Box<dyn Fn(&Error) + Send + Sync>,
}

impl Worker {
    /// A worker that handles one message at a time, until it is stopped.
    pub fn new(queue: Queue) -> Self {
        Self::on_queues(Client::of(&queue), [queue.name()])
    }

    /// The same for several queues, which take turns. A name may be a pattern such as `img-*`. Each delivery has its `queue`.
    pub fn on_queues(client: Client, queues: impl IntoIterator<Item: Into<String>>) -> Self {
        let queues = queues.into_iter().map(Into::into).collect();
        Self {
            source: Source { client, queues, worker: None, lanes: None },
            types: None,
            concurrency: 1,
            drain: false,
            grace: Duration::from_secs(20),
            on_trouble: Box::new(|_| {}),
        }
    }

    /// Handles up to this many messages at once.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// Gives the server this name, for histories and pools.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.source.worker = Some(name.into());
        self
    }

    /// Takes from these lanes only. The worker must then have one queue.
    pub fn lanes(mut self, lanes: Vec<String>) -> Self {
        self.source.lanes = Some(lanes);
        self
    }

    /// Handles messages of these types only. Any other is reported as `not_ready`, so that it waits for a newer worker.
    pub fn types(self, types: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { types: Some(types.into_iter().map(Into::into).collect()), ..self }
    }

    /// Stops by itself once nothing that it could handle is ready, retrying, leased or on its way. The worker's token then needs the scope `read` too.
    pub fn drain(self, drain: bool) -> Self {
        Self { drain, ..self }
    }

    /// Once stopped, gives handlers this long to finish before their messages are handed back. By default 20 s.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Calls `on_trouble` with each error after which the worker goes on.
    pub fn on_trouble(self, on_trouble: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { on_trouble: Box::new(on_trouble), ..self }
    }
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Worker").field("source", &self.source).finish_non_exhaustive()
    }
}
