//! This node among others that share a PostgreSQL store.

mod agreement;
mod directory;
mod rounds;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use doggedly_store::{Postgres, Whereabouts};
use doggedly_wire::{Code, Node};
use http::HeaderMap;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use self::agreement::Agreement;
use self::directory::Directory;
use self::rounds::{Rounds, round_length};
use super::peer::{Link, PASS_HEADER, PROTOCOL, PROTOCOL_HEADER, Peer, SECRET_HEADER};
use super::place::{Caller, Place, Placement};
use crate::error::{Error, Result};
use crate::registry::{Found, Registry};

#[derive(Debug)]
pub(crate) struct Cluster {
    store: Arc<Postgres>,
    registry: Arc<Registry>,
    directory: Arc<Directory>,
    rounds: Rounds,
}

impl Cluster {
    /// `settings` are those beside the policies on which nodes should agree, by name.
    pub(crate) fn new(
        store: Arc<Postgres>,
        registry: Arc<Registry>,
        settings: Vec<(&'static str, Value)>,
        max_calls: usize,
    ) -> Self {
        let link = Link {
            store: store.clone(),
            client: doggedly_net::http_client(None),
            closing: registry.setup.shutdown.closing.clone(),
            turns: Semaphore::new(max_calls),
            grace: 2 * round_length(&store),
        };
        let directory = Arc::new(Directory::new(link));
        let agreement = Agreement::new(store.clone(), registry.setup.policies.clone(), settings);
        let rounds = Rounds::new(store.clone(), registry.clone(), directory.clone(), agreement);
        Self { store, registry, directory, rounds }
    }
}

#[async_trait]
impl Placement for Cluster {
    async fn locate(&self, name: &str, create: bool) -> Result<Place> {
        if let Some(peer) = self.directory.known_owner(name) {
            return Ok(Place::At(peer));
        }
        if !create {
            match self.directory.look_up(name).await? {
                None => return Ok(Place::Nowhere),
                Some(Whereabouts::Elsewhere(owner)) => {
                    return Ok(Place::At(self.directory.note_owner(name, owner)));
                }
                Some(Whereabouts::MayBeHere) => {}
            }
        }
        Ok(match self.registry.open(name, create).await? {
            Found::Here(queue) => Place::Here(queue),
            Found::Elsewhere(owner) => Place::At(self.directory.note_owner(name, owner)),
            Found::Absent => Place::Nowhere,
        })
    }

    fn forget(&self, name: &str) {
        self.directory.forget_owner(name);
    }

    async fn wait_for_creation(&self, name: &str) {
        let awaited = self.registry.creations.await_name(name);
        self.directory.wake();
        awaited.announced().await;
    }

    /// As long as a takeover can take.
    fn patience(&self) -> Duration {
        self.store.lease_length() + 2 * round_length(&self.store) + directory::PACE
    }

    async fn nodes(&self) -> Result<Vec<Node>> {
        let nodes = self.store.nodes().await?.into_iter().map(|row| Node {
            address: row.address,
            leaving: row.leaving,
            queues: row.queues,
            queue_count: None,
            lease_expires_at: Some(row.expires_at),
        });
        Ok(nodes.collect())
    }

    fn peers(&self) -> watch::Receiver<Vec<Arc<Peer>>> {
        self.directory.peers()
    }

    fn node_count(&self) -> u64 {
        self.directory.member_count()
    }

    async fn identify(&self, headers: &HeaderMap) -> Result<Caller> {
        let text =
            |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if verify_slices_are_equal(self.store.secret().as_bytes(), text(SECRET_HEADER).as_bytes())
            .is_err()
        {
            return Err(Error::new(Code::Forbidden, "this route is for the nodes of a cluster"));
        }
        let pass = text(PASS_HEADER);
        if !self.directory.knows_pass(pass) {
            // It may have joined since the last round.
            let is_member = self
                .store
                .knows_pass(pass)
                .await
                .map_err(|error| Error::Moving(error.to_string()))?;
            if !is_member {
                return Ok(Caller::Stranger);
            }
            self.directory.note_pass(pass);
        }
        if text(PROTOCOL_HEADER).parse() != Ok(PROTOCOL) {
            return Err(Error::Moving(format!(
                "the queue's owner takes calls of version {PROTOCOL}, and this node makes version {}; run one release on all nodes",
                text(PROTOCOL_HEADER)
            )));
        }
        Ok(Caller::Member)
    }

    /// None: a node is given its queues round by round.
    async fn queues_to_load_at_start(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn tend(&self) {
        let stopping = &self.registry.setup.shutdown.stopping;
        tokio::join!(
            self.directory.serve(&self.registry.creations),
            stopping.run_until_cancelled(self.rounds.run())
        );
    }

    async fn leave(&self, deadline: Instant) {
        self.rounds.leave(deadline).await;
    }
}
