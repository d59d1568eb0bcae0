//! The calls that are about a whole server.

use doggedly_wire::{ClaimAcross, Node, Nodes, Page, QueuePage};
use reqwest::Method;
use serde::de::DeserializeOwned;

use crate::claim_reply::ClaimReply;
use crate::error::Error;
use crate::queue::Queue;
use crate::transport::{REQUEST_TIMEOUT, Transport, query, with_json};

/// A server. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    transport: Transport,
}

impl Client {
    /// A client for the server at `url`, such as `http://127.0.0.1:7733`. It connects on first use.
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self { transport: Transport::new(url)? })
    }

    /// Has the client send this token with each request.
    pub fn with_token(mut self, token: &str) -> Result<Self, Error> {
        self.transport.set_token(token)?;
        Ok(self)
    }

    /// The queue of this name, whether or not it exists yet.
    pub fn queue(&self, name: &str) -> Queue {
        Queue::new(self.transport.clone(), name)
    }

    /// A page of queues, by name.
    pub async fn queues(&self, page: &Page) -> Result<QueuePage, Error> {
        self.get(&format!("/v1/queues?{}", query(page))).await
    }

    /// Applies the claim's reports, and leases messages of several queues, which take turns. Each has its `queue`.
    pub async fn claim(&self, claim: &ClaimAcross) -> Result<ClaimReply, Error> {
        let request = with_json(self.transport.request(Method::POST, "/v1/claim"), claim);
        ClaimReply::to(&self.transport, request, claim.wait, claim.settle.as_deref()).await
    }

    /// The servers that share this server's store, and which queues each owns.
    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        let reply: Nodes = self.get("/v1/nodes").await?;
        Ok(reply.nodes)
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        let request = self.transport.request(Method::GET, path).timeout(REQUEST_TIMEOUT);
        self.transport.send(request).await
    }
}
