//! One step that is done to a queue, on whichever node has it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use doggedly_store::WriteKind;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::Semaphore;

use crate::error::{Error, Result};
use crate::memory::Reservation;
use crate::positions::Positions;
use crate::queue::{QueueHandle, QueueState};
use crate::registry::{Found, Registry};

/// How long another node is given to answer a call, a load of its queue included.
pub(crate) const USUAL_TIME_LIMIT: Duration = Duration::from_secs(120);

/// One step that is done to a queue. If the queue is another node's, the call and its output travel as JSON.
///
/// A call is made again if it fails with [`Error::Moving`]. So it may fail in that way only while it has changed
/// nothing, neither in the queue nor in itself. Work of several steps is several calls.
pub trait Call: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What it gives.
    type Output: Serialize + DeserializeOwned + Send + 'static;

    /// Names it between nodes.
    const NAME: &str;
    /// The kind of write that it makes. If the store has no room for that kind, the call is refused
    /// before its queue sees it, and no queue is created for it.
    const WRITE_KIND: Option<WriteKind> = None;
    /// Whether the messages that it adds leave another queue for that.
    const IS_MOVE: bool = false;

    /// Whether it creates its queue, if there is none.
    fn creates_queue(&self) -> bool {
        false
    }

    /// How long another node is given to answer it. After that, whether it was applied is unknown.
    fn time_limit(&self) -> Duration {
        USUAL_TIME_LIMIT
    }

    /// Does it, on the node that has the queue.
    fn run(&mut self, queue: &LocalQueue<'_>) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// What calls on this node need beside their queue.
#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) registry: Arc<Registry>,
    /// A turn for each claim that waits. Each takes a connection, and other requests must still get in.
    pub(crate) waiting_claims: Semaphore,
    pub(crate) positions: Arc<dyn Positions>,
}

/// A queue that is on this node, for the length of one call.
#[derive(Debug)]
pub struct LocalQueue<'a> {
    pub(crate) handle: Arc<QueueHandle>,
    pub(crate) host: &'a Host,
    pub(crate) memory: Option<&'a Arc<Reservation>>,
}

impl LocalQueue<'_> {
    /// Runs `work` on the queue's task. Returns its result once every change up to and including its own is stored.
    pub async fn run<Output: Send + 'static>(
        &self,
        work: impl FnOnce(&mut QueueState) -> Result<Output> + Send + 'static,
    ) -> Result<Output> {
        self.run_with(&mut (), |(), queue| work(queue)).await
    }

    /// Looks at the queue without waiting for any commit. What it sees may yet be undone by a crash, so it must not
    /// reach a user as a fact.
    pub async fn peek<Output: Send + 'static>(
        &self,
        look: impl FnOnce(&QueueState) -> Output + Send + 'static,
    ) -> Result<Output> {
        self.handle.peek(look).await
    }

    /// As [`LocalQueue::run`], for work on an `input` that is too large to copy. It is moved out of its place, and is back there
    /// after [`Error::Moving`].
    pub async fn run_with<Input: Default + Send + 'static, Output: Send + 'static>(
        &self,
        input: &mut Input,
        work: impl FnOnce(Input, &mut QueueState) -> Result<Output> + Send + 'static,
    ) -> Result<Output> {
        self.handle.run(input, work, None, self.memory.cloned()).await
    }
}

impl Host {
    /// Refuses a call for which this node's store has no room.
    pub(crate) fn check_store<C: Call>(&self) -> Result<()> {
        match C::WRITE_KIND {
            Some(kind) => self.registry.setup.admit(kind),
            None => Ok(()),
        }
    }

    /// Refuses a call for which this node's memory has no room.
    pub(crate) fn check_memory<C: Call>(&self) -> Result<()> {
        let gate = &self.registry.setup.memory_gate;
        match C::WRITE_KIND {
            Some(WriteKind::Growth) if C::IS_MOVE => gate.admit_move(),
            Some(WriteKind::Growth) => gate.admit(),
            _ => Ok(()),
        }
    }

    /// Runs a call that another node has sent. It is never sent on, so none can go round in a circle.
    async fn run_for_peer<C: Call>(
        &self,
        queue: &str,
        mut call: C,
        memory: Reservation,
    ) -> Result<C::Output> {
        self.check_memory::<C>()?;
        self.check_store::<C>()?;
        let found = match self.registry.running(queue) {
            Some(handle) => Found::Here(handle),
            None => self.registry.open(queue, call.creates_queue()).await?,
        };
        match found {
            Found::Here(handle) => {
                call.run(&LocalQueue { handle, host: self, memory: Some(&Arc::new(memory)) }).await
            }
            Found::Elsewhere(_) => {
                Err(Error::Moving(format!("queue {queue:?} is being taken over; try again")))
            }
            Found::Absent => Err(Error::NoSuchQueue(queue.into())),
        }
    }
}

/// Reads one kind of call, runs it, and writes its output.
pub(crate) type Runner =
    for<'a> fn(&'a Host, &'a str, Vec<u8>, Reservation) -> BoxFuture<'a, Result<Box<RawValue>>>;

/// The calls that this node takes from others, by name. The engine adds its own.
#[derive(Debug, Default)]
pub struct CallTable(HashMap<&'static str, Runner>);

impl CallTable {
    /// Adds one kind of call.
    pub fn add<C: Call>(&mut self) -> &mut Self {
        self.add_runner(C::NAME, |host, queue, json, memory| {
            Box::pin(async move {
                let call: C = read_call(&json)?;
                drop(json);
                Ok(write_output(&host.run_for_peer(queue, call, memory).await?))
            })
        });
        self
    }

    pub(crate) fn add_runner(&mut self, name: &'static str, runner: Runner) {
        assert!(self.0.insert(name, runner).is_none(), "two calls are named {name}");
    }

    pub(crate) fn find(&self, name: &str) -> Result<Runner> {
        self.0.get(name).copied().ok_or_else(|| {
            Error::unavailable(format!("the queue's owner knows no call named {name:?}"))
        })
    }
}

pub(crate) fn read_call<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|error| Error::unavailable(format!("another node's call can't be read: {error}")))
}

pub(crate) fn write_output(output: &impl Serialize) -> Box<RawValue> {
    to_raw_value(output).expect("every output is JSON")
}
