//! The calls that are about a whole server.

use std::sync::Arc;
use std::time::Duration;

use doggedly_wire::{
    ApiError, ClaimAcross, ExtendAcross, Extended, HeldLease, Node, Nodes, Page, QueuePage,
    RecordPage, Report, Selection, Settled,
};
use reqwest::Method;
use serde::de::DeserializeOwned;

use crate::claim_reply::ClaimReply;
use crate::error::Error;
use crate::queue::{Queue, SettleRequest, check_listable};
use crate::search::Search;
use crate::sender::Sender;
use crate::transport::{REQUEST_TIMEOUT, Transport, query, with_json};

/// A server, or the nodes of a cluster. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    transport: Transport,
    sender: Arc<Sender>,
}

impl Client {
    /// A client for the server at `url`, such as `http://127.0.0.1:7733`. It connects on first use.
    ///
    /// For a cluster, give several URLs with commas between. The client stays with one until that fails.
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self::over(Transport::new(url)?))
    }

    fn over(transport: Transport) -> Self {
        Self { sender: Arc::new(Sender::new(transport.clone())), transport }
    }

    /// The client that a queue has come from.
    pub(crate) fn of(queue: &Queue) -> Self {
        Self { transport: queue.transport.clone(), sender: queue.sender.clone() }
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.transport
    }

    /// Has the client send this token with each request.
    pub fn with_token(mut self, token: &str) -> Result<Self, Error> {
        self.transport.set_token(token)?;
        Ok(Self::over(self.transport))
    }

    /// The queue of this name, whether or not it exists yet.
    pub fn queue(&self, name: &str) -> Queue {
        Queue::new(self.transport.clone(), self.sender.clone(), name)
    }

    /// A page of queues, by name.
    pub async fn queues(&self, page: &Page) -> Result<QueuePage, Error> {
        self.get(&format!("/v1/queues?{}", query(page))).await
    }

    /// A page of the selected messages of several queues, by queue and then in the order sent. Each has its `queue`.
    pub async fn list(
        &self,
        search: &Search,
        selection: &Selection,
        page: &Page,
    ) -> Result<RecordPage, Error> {
        check_listable(selection)?;
        self.get(&format!("/v1/messages?{}&{}", search.query(selection), query(page))).await
    }

    /// Applies the claim's reports, and leases messages of several queues, which take turns. Each has its `queue`.
    pub async fn claim(&self, claim: &ClaimAcross) -> Result<ClaimReply, Error> {
        let request = with_json(self.transport.request(Method::POST, "/v1/claim"), claim);
        ClaimReply::to(&self.transport, request, claim.wait, claim.settle.as_deref()).await
    }

    /// Reports how deliveries of any queues ended. Each report names its `queue`. Repeating a call is harmless.
    pub async fn settle(
        &self,
        results: &[Report],
    ) -> Result<Vec<Result<Settled, ApiError>>, Error> {
        let request = self.transport.request(Method::POST, "/v1/settle");
        self.transport.batch(request, &SettleRequest { results }, results.len()).await
    }

    /// Makes leases of any queues end `lease` from now, or by default each queue's own `lease` from now.
    pub async fn extend(
        &self,
        leases: &[HeldLease],
        lease: Option<Duration>,
    ) -> Result<Vec<Result<Extended, ApiError>>, Error> {
        let mut extend = ExtendAcross::default();
        extend.leases = leases.to_vec();
        extend.lease = lease.map(Into::into);
        self.transport
            .batch(self.transport.request(Method::POST, "/v1/extend"), &extend, leases.len())
            .await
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
