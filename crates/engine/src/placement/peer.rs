//! Calls to another node.
//!
//! A call is `POST /v1/calls/{queue}/{name}` with the call as JSON. Whatever becomes of it, a node answers 200 with an
//! [`Answer`]. So no status of a proxy, or of anything else at that address, can pass for a node's word.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use doggedly_net::{HttpClient, with_causes};
use doggedly_store::{Owner, Postgres};
use futures_util::future::BoxFuture;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::call::Call;
use crate::error::{Error, Result};
use crate::node_calls::NodeCall;
use crate::survey::{Findings, Survey};

/// The version of the calls between nodes. Raise it when a released call or output changes its shape.
pub const PROTOCOL: u32 = 1;
/// The route of those calls.
pub const PEER_ROUTE: &str = "/v1/calls/{queue}/{name}";
/// The most that one call or answer may take. Written as JSON, messages can take several times their size.
pub const PEER_BYTES: usize = 256 << 20;

pub(super) const PROTOCOL_HEADER: &str = "doggedly-protocol";
pub(super) const SECRET_HEADER: &str = "doggedly-secret";
pub(super) const PASS_HEADER: &str = "doggedly-pass";

/// How long a call may still take once this node closes. One that takes longer is a claim that waits, and so has
/// nothing to lose.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

/// How long a survey may take beyond its wait. A claim across queues goes on without a node that is slower.
const SURVEY_PATIENCE: Duration = Duration::from_secs(1);
/// An overview or a search goes on without a node that takes longer than this.
const NODE_CALL_PATIENCE: Duration = Duration::from_secs(8);
/// Stands in the route of a call that is about no one queue.
const NO_QUEUE: &str = "any";

/// What a node answers to a call.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer<Output> {
    Done(Output),
    Failed(Error),
    /// The caller is no node of this node's database.
    Stranger,
}

/// What calls to all other nodes share.
#[derive(Debug)]
pub(super) struct Link {
    pub(super) store: Arc<Postgres>,
    pub(super) client: HttpClient,
    pub(super) closing: CancellationToken,
    /// One for each call. If users' requests could all wait for another node, and that node's all for this one,
    /// neither would have a connection left to take the other's calls.
    pub(super) turns: Semaphore,
    /// How long a node that has lost its lease is still given to finish an answer.
    pub(super) grace: Duration,
}

/// Another node, for as long as it holds one lease.
#[derive(Debug)]
pub(crate) struct Peer {
    pub(super) owner: Owner,
    pub(super) known_since: Instant,
    /// Set once it is seen to have lost its lease.
    pub(super) gone: CancellationToken,
    pub(super) link: Arc<Link>,
}

impl Peer {
    /// Its number, which is new each time that it takes a lease.
    pub(crate) fn node(&self) -> i64 {
        self.owner.node
    }

    /// Has this node run a call. It ends in time, or when the node has lost its lease.
    pub(crate) async fn call<C: Call>(&self, queue: &str, call: &C) -> Result<C::Output> {
        self.ask(queue, C::NAME, call, call.time_limit()).await
    }

    pub(crate) async fn survey(&self, survey: &Survey) -> Result<Findings> {
        self.ask(NO_QUEUE, Survey::NAME, survey, survey.wait.duration() + SURVEY_PATIENCE).await
    }

    pub(crate) async fn ask_about_all<C: NodeCall>(&self, call: &C) -> Result<C::Output> {
        self.ask(NO_QUEUE, C::NAME, call, NODE_CALL_PATIENCE).await
    }

    async fn ask<Output: DeserializeOwned>(
        &self,
        queue: &str,
        name: &str,
        call: &impl Serialize,
        time_limit: Duration,
    ) -> Result<Output> {
        let Ok(_turn) = self.link.turns.try_acquire() else {
            return Err(Error::unavailable(
                "too many requests of this node wait for other nodes; try again",
            ));
        };
        let pass = self.link.store.pass();
        let json = serde_json::to_vec(call).expect("every call is JSON");
        let answer = self.post(queue, name, &pass, json, time_limit).await?;
        match serde_json::from_slice(&answer) {
            Ok(Answer::Done(output)) => Ok(output),
            Ok(Answer::Failed(error)) => Err(error),
            Ok(Answer::Stranger) => Err(self.drop_as_stranger(queue, &pass).await),
            Err(_) => Err(Error::Unknown(self.says(queue, "gave an answer that is no node's"))),
        }
    }

    /// This and the next are boxed, or they would be compiled anew for each kind of call.
    fn post<'a>(
        &'a self,
        queue: &'a str,
        name: &'a str,
        pass: &'a str,
        json: Vec<u8>,
        time_limit: Duration,
    ) -> BoxFuture<'a, Result<Bytes>> {
        Box::pin(self.exchange_in_time(queue, name, pass, json, time_limit))
    }

    fn drop_as_stranger<'a>(&'a self, queue: &'a str, pass: &'a str) -> BoxFuture<'a, Error> {
        Box::pin(async move {
            if self.link.store.drop_stranger(self.owner.node, pass).await.unwrap_or(false) {
                tracing::warn!(
                    "the node at {} serves another copy of this database, and is no longer counted as one of this cluster",
                    self.owner.address
                );
            }
            Error::Moving(self.says(queue, "doesn't know this node"))
        })
    }

    async fn exchange_in_time(
        &self,
        queue: &str,
        name: &str,
        pass: &str,
        json: Vec<u8>,
        time_limit: Duration,
    ) -> Result<Bytes> {
        let deposed = async {
            self.gone.cancelled().await;
            sleep(self.link.grace).await;
        };
        let closed = async {
            self.link.closing.cancelled().await;
            sleep(LAST_ANSWERS).await;
        };
        let silence = tokio::select! {
            result = self.exchange(queue, name, pass, json) => return result,
            () = deposed => "didn't answer before it lost the queue",
            () = closed => "didn't answer before this node shut down",
            () = sleep(time_limit) => "didn't answer in time",
        };
        Err(Error::Unknown(self.says(queue, silence)))
    }

    fn says(&self, queue: &str, cause: &str) -> String {
        format!("the owner of queue {queue:?}, {}, {cause}; try again", self.owner.address)
    }

    async fn exchange(&self, queue: &str, name: &str, pass: &str, json: Vec<u8>) -> Result<Bytes> {
        let not_applied = |cause: &str| Error::Moving(self.says(queue, cause));
        let unknown = |cause: &str| Error::Unknown(self.says(queue, cause));
        let request = Request::post(format!("{}/v1/calls/{queue}/{name}", self.owner.address))
            .header(PROTOCOL_HEADER, PROTOCOL)
            .header(SECRET_HEADER, self.link.store.secret())
            .header(PASS_HEADER, pass)
            .body(Full::new(Bytes::from(json)))
            .map_err(|_| Error::unavailable(self.says(queue, "has no valid address")))?;
        let response = match self.link.client.request(request).await {
            Ok(response) => response,
            Err(error) if error.is_connect() => return Err(not_applied("can't be reached")),
            Err(error) => return Err(unknown(&format!("didn't answer: {}", with_causes(&error)))),
        };
        match response.status() {
            StatusCode::OK => {}
            status if status.is_client_error() => {
                return Err(not_applied(&format!("refused this node with HTTP {status}")));
            }
            status => return Err(unknown(&format!("answered HTTP {status}"))),
        }
        let body = Limited::new(response.into_body(), PEER_BYTES).collect().await;
        Ok(body.map_err(|_| unknown("didn't finish its answer"))?.to_bytes())
    }
}
