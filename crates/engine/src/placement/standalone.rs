//! A server that has its store to itself, so that every queue is here or nowhere.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use doggedly_wire::{Code, Node, Timestamp};
use http::HeaderMap;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::peer::Peer;
use super::place::{Caller, Place, Placement};
use crate::error::{Error, Result};
use crate::presence::BEAT;
use crate::registry::{Found, Registry};

#[derive(Debug)]
pub(crate) struct Standalone {
    registry: Arc<Registry>,
    address: String,
    no_peers: watch::Sender<Vec<Arc<Peer>>>,
}

impl Standalone {
    /// `address` is where others reach this server.
    pub(crate) fn new(registry: Arc<Registry>, address: String) -> Self {
        Self { registry, address, no_peers: watch::Sender::default() }
    }
}

#[async_trait]
impl Placement for Standalone {
    async fn locate(&self, name: &str, create: bool) -> Result<Place> {
        match self.registry.open(name, create).await? {
            Found::Here(queue) => Ok(Place::Here(queue)),
            Found::Absent => Ok(Place::Nowhere),
            Found::Elsewhere(_) => unreachable!("this store has no other node"),
        }
    }

    fn forget(&self, _: &str) {}

    async fn wait_for_creation(&self, name: &str) {
        let awaited = self.registry.creations.await_name(name);
        if self.registry.running(name).is_none() {
            awaited.announced().await;
        }
    }

    /// A queue moves only from one load to the next.
    fn patience(&self) -> Duration {
        Duration::from_secs(1)
    }

    async fn nodes(&self) -> Result<Vec<Node>> {
        let queues = self.registry.setup.store.queues().await?;
        Ok(vec![Node {
            address: self.address.clone(),
            leaving: false,
            queues,
            queue_count: None,
            lease_expires_at: None,
        }])
    }

    fn peers(&self) -> watch::Receiver<Vec<Arc<Peer>>> {
        self.no_peers.subscribe()
    }

    fn node_count(&self) -> u64 {
        1
    }

    async fn identify(&self, _: &HeaderMap) -> Result<Caller> {
        Err(Error::new(
            Code::Forbidden,
            "this route is for the nodes of a cluster, and this server is none",
        ))
    }

    async fn queues_to_load_at_start(&self) -> Result<Vec<String>> {
        Ok(self.registry.setup.store.queues().await?)
    }

    async fn tend(&self) {
        loop {
            sleep(BEAT).await;
            let asked_at = Instant::now();
            if self.registry.setup.clock.follow(Timestamp::now(), asked_at) {
                self.registry.wake_all().await;
            }
        }
    }

    async fn leave(&self, _: Instant) {}
}
