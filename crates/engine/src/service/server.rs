//! What is asked of the server as a whole.

use std::sync::Arc;

use doggedly_store::WriteKind;
use doggedly_wire::{Code, Node, QueuePage};
use http::HeaderMap;
use serde_json::value::RawValue;

use super::routing::{QueueRef, Service};
use crate::calls::Summarize;
use crate::error::{Error, Result};
use crate::memory::{Memory, Reservation};
use crate::metrics::{self, ServerFigures};
use crate::placement::{Answer, Caller};

impl Service {
    /// The budget from which a way in reserves each request's memory.
    pub fn memory(&self) -> &Arc<Memory> {
        &self.0.memory
    }

    /// Says why the server can't store a message, if it can't. The cause is left out, since it may name paths and hosts.
    pub fn check_readiness(&self) -> Result<()> {
        let setup = &self.0.host.registry.setup;
        if setup.shutdown.has_begun() {
            return Err(Error::unavailable("the server is shutting down"));
        }
        setup.admit(WriteKind::Growth).map_err(|error| {
            Error::new(error.code(), "the store can't take a write; see the server's log")
        })
    }

    /// The names of all queues, in order.
    pub async fn queue_names(&self) -> Result<Vec<String>> {
        Ok(self.0.host.registry.setup.store.queues().await?)
    }

    /// Up to `limit` queues by name, of those that come after `cursor` and are `wanted`.
    pub async fn queues(
        &self,
        cursor: Option<&str>,
        limit: usize,
        is_brief: bool,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<QueuePage> {
        let mut names = self.queue_names().await?;
        names.retain(|name| cursor.is_none_or(|cursor| name.as_str() > cursor) && wanted(name));
        let cursor = (names.len() > limit).then(|| names[limit - 1].clone());
        names.truncate(limit);

        let summarize =
            |queue: QueueRef| async move { queue.call(&mut Summarize { is_brief }).await };
        Ok(QueuePage { queues: self.on_each(&names, summarize).await?, cursor })
    }

    /// The servers that share the store, with the queues that each owns.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        self.0.placement.nodes().await
    }

    /// This node's metrics, in Prometheus's text format.
    pub async fn metrics(&self) -> Result<String> {
        let shared = self.0.clone();
        let render = move || {
            let registry = &shared.host.registry;
            let setup = &registry.setup;
            let server = ServerFigures {
                store_bytes: setup.store.bytes(),
                is_store_writable: setup.admit(WriteKind::Growth).is_ok(),
                is_memory_full: setup.memory_gate.is_closed(),
                nodes: shared.placement.node_count(),
                request_bytes: shared.memory.used(),
            };
            let now = setup.clock.now();
            let queues = registry
                .all_running()
                .into_iter()
                .map(|queue| queue.status().brief_info(&queue.name, now));
            metrics::render(&setup.meters, queues, &server, &shared.metrics_sources)
        };
        tokio::task::spawn_blocking(render)
            .await
            .map_err(|error| Error::unavailable(error.to_string()))
    }

    /// Answers a request for [`PEER_ROUTE`](crate::PEER_ROUTE). Its body is read only if it comes from a node.
    ///
    /// Returns the JSON to reply with, under status 200. An error is for a caller who is no node at all.
    pub async fn answer_peer(
        &self,
        headers: &HeaderMap,
        queue: &str,
        call: &str,
        body: impl Future<Output = Result<(Vec<u8>, Reservation)>>,
    ) -> Result<Vec<u8>> {
        let run = async {
            let runner = self.0.calls.find(call)?;
            let (json, memory) = body.await?;
            runner(&self.0.host, queue, json, memory).await
        };
        let answer: Answer<Box<RawValue>> = match self.0.placement.identify(headers).await {
            Ok(Caller::Member) => run.await.map_or_else(Answer::Failed, Answer::Done),
            Ok(Caller::Stranger) => Answer::Stranger,
            Err(error) if error.code() == Code::Forbidden => return Err(error),
            Err(error) => Answer::Failed(error),
        };
        Ok(serde_json::to_vec(&answer).expect("every answer is JSON"))
    }
}
