//! Requests to a server that may be in trouble. Unlike the connections that measure rates, these expect
//! to be refused or cut off, and try again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::load::body;
use crate::systems::Doggedly;

/// For how long a request is tried, after which its case fails.
pub(super) const PATIENCE: Duration = Duration::from_secs(180);
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_millis(20);
/// Well below the time after which the server closes an idle connection.
const KEEP_IDLE_CONNECTIONS: Duration = Duration::from_secs(10);
/// How many requests are under way at once while a case sets itself up.
const SETUP_CONNECTIONS: usize = 50;

#[derive(Clone)]
pub(super) struct Api {
    pub(super) url: String,
    http: reqwest::Client,
    failed_tries: Arc<AtomicUsize>,
}

impl Api {
    pub(super) fn of(server: &Doggedly) -> Result<Self> {
        Self::keeping(server, usize::MAX)
    }

    /// One that opens a connection for each request.
    pub(super) fn unpooled(server: &Doggedly) -> Result<Self> {
        Self::keeping(server, 0)
    }

    fn keeping(server: &Doggedly, idle_connections: usize) -> Result<Self> {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(idle_connections)
            .pool_idle_timeout(KEEP_IDLE_CONNECTIONS)
            .timeout(PATIENCE)
            .build()?;
        let url = format!("http://127.0.0.1:{}", server.process.port);
        Ok(Self { url, http, failed_tries: Arc::default() })
    }

    /// How many tries, of this and its clones, got a 503 or no answer.
    pub(super) fn failed_tries(&self) -> usize {
        self.failed_tries.load(Ordering::Relaxed)
    }

    /// A path that doesn't begin with `/` is below `/v1/queues/`.
    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let prefix = if path.starts_with('/') { "" } else { "/v1/queues/" };
        self.http.request(method, format!("{}{prefix}{path}", self.url))
    }

    /// Tries until the answer is 200, and returns its body. Any refusal but a 503 is an error.
    pub(super) async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let body = if body.is_null() { Bytes::new() } else { body.to_string().into() };
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            match answer(self.request(method.clone(), path).body(body.clone())).await? {
                Answer::Taken(reply) => return Ok(serde_json::from_slice(&reply)?),
                Answer::Unavailable | Answer::None => {
                    self.failed_tries.fetch_add(1, Ordering::Relaxed);
                    tokio::time::sleep(PAUSE_BETWEEN_TRIES).await;
                }
            }
        }
        bail!("{method} {path} was not taken within {PATIENCE:?}")
    }

    pub(super) async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, Value::Null).await
    }

    pub(super) async fn put(&self, queue: &str, policy: Value) -> Result<()> {
        self.call(Method::PUT, queue, policy).await.map(drop)
    }

    /// Sends so many messages of the usual size, in one request.
    pub(super) async fn send(&self, queue: &str, count: usize) -> Result<()> {
        let messages: Value = (0..count).map(|_| json!({ "body": body() })).collect();
        let path = format!("{queue}/messages");
        check_entries(&self.call(Method::POST, &path, json!({ "messages": messages })).await?)
    }

    /// How many messages the claim got.
    pub(super) async fn claim(&self, queue: &str, claim: Value) -> Result<usize> {
        let reply = self.call(Method::POST, &format!("{queue}/claim"), claim).await?;
        Ok(reply["messages"].as_array().context("a claim's reply has no messages")?.len())
    }

    pub(super) async fn is_ready(&self) -> Result<bool> {
        Ok(matches!(answer(self.request(Method::GET, "/readyz")).await?, Answer::Taken(_)))
    }
}

/// What came of one try.
pub(super) enum Answer {
    /// A 200, with its body.
    Taken(Bytes),
    /// A 503.
    Unavailable,
    /// The connection broke, or the request's timeout passed.
    None,
}

/// Makes one try. Any refusal but a 503 is an error: it means that the case asks for something wrong.
pub(super) async fn answer(request: RequestBuilder) -> Result<Answer> {
    let Ok(response) = request.send().await else { return Ok(Answer::None) };
    let status = response.status();
    let Ok(reply) = response.bytes().await else { return Ok(Answer::None) };
    match status {
        StatusCode::OK => Ok(Answer::Taken(reply)),
        StatusCode::SERVICE_UNAVAILABLE => Ok(Answer::Unavailable),
        _ => bail!("the server said {status}: {}", String::from_utf8_lossy(&reply)),
    }
}

/// Fails unless every message of a send was taken.
pub(super) fn check_entries(reply: &Value) -> Result<()> {
    let results = reply["results"].as_array().context("a send's reply has no results")?;
    match results.iter().find(|result| result.get("id").is_none()) {
        Some(refusal) => bail!("the server said {refusal}"),
        None => Ok(()),
    }
}

/// The body of a send of so many messages, each of so many random letters and digits.
pub(super) fn send_request(messages: usize, bytes_each: usize) -> Bytes {
    let text: String = std::iter::repeat_with(fastrand::alphanumeric).take(bytes_each).collect();
    json!({ "messages": vec![json!({ "body": text }); messages] }).to_string().into()
}

/// Runs `step` for each number below `count`, several at once.
pub(super) async fn for_each(count: usize, step: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    stream::iter(0..count)
        .map(|number| step(number))
        .buffer_unordered(SETUP_CONNECTIONS)
        .try_collect()
        .await
}

/// Long polls that ask again whenever their wait is over, until this is dropped.
#[derive(Default)]
pub(super) struct Polls(JoinSet<Result<()>>);

impl Polls {
    /// Adds one, after a request that opens its connection. So polls come no faster than the server takes them.
    pub(super) async fn add(&mut self, api: &Api, queue: String, claim: Value) -> Result<()> {
        api.is_ready().await?;
        let api = api.clone();
        self.0.spawn(async move {
            while api.claim(&queue, claim.clone()).await? == 0 {}
            bail!("a poll on {queue} got a message, and none was meant for it")
        });
        Ok(())
    }

    /// Ends them, and fails if one of them has.
    pub(super) fn end(mut self) -> Result<()> {
        match self.0.try_join_next() {
            Some(ended) => ended?,
            None => Ok(()),
        }
    }
}
