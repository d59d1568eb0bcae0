use std::path::PathBuf;
use std::sync::Arc;

use doggedly_store::{Need, Store};
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::clock::Clock;
use crate::cluster::Cluster;
use crate::config::{Policies, Tokens};
use crate::error::Result;
use crate::metrics::Metrics;
use crate::presence::Presence;
use crate::sink::Outlets;

/// What all parts of one server share.
#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) store: Arc<dyn Store>,
    /// The embedded log's folder, if that is the store.
    pub(crate) data: Option<PathBuf>,
    /// Set if other nodes may share the store.
    pub(crate) cluster: Option<Cluster>,
    /// Where others reach this server.
    pub(crate) address: String,
    pub(crate) clock: Clock,
    pub(crate) presence: Presence,
    pub(crate) max_body: usize,
    pub(crate) auto_create: bool,
    pub(crate) policies: RwLock<Arc<Policies>>,
    pub(crate) tokens: RwLock<Tokens>,
    pub(crate) outlets: Outlets,
    pub(crate) metrics: Metrics,
    /// Set when shutdown begins: nothing new is taken on.
    pub(crate) stopping: CancellationToken,
    /// Set when no more requests are taken. In a cluster that is later, once all queues are handed over.
    pub(crate) closing: CancellationToken,
    /// The work that shutdown waits for.
    pub(crate) under_way: TaskTracker,
}

impl Context {
    /// Refuses work before a scheduler sees it, if the store would refuse its commit.
    pub(crate) fn admit(&self, need: Need) -> Result<()> {
        self.store.refusal(need).map_or(Ok(()), |error| Err(error.into()))
    }

    /// How many messages one commit may change. On a full disk it has only the reserve to fit in.
    pub(crate) fn step_size(&self) -> usize {
        if self.admit(Need::Growth).is_ok() { doggedly_wire::limits::ENTRIES } else { 50 }
    }

    pub(crate) fn policies(&self) -> Arc<Policies> {
        self.policies.read().clone()
    }
}
