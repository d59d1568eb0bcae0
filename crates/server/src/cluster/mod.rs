//! This node among others, and how it reaches the queues that they serve.

mod errand;
mod ownership;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use doggedly_store::Postgres;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub(crate) use self::errand::{Errand, NODE_SECRET};
pub(crate) use self::ownership::tend;
use crate::error::{Error, Misplaced, Result, with_causes};
use crate::net::HttpClient;

/// Marks a request that a node has sent on. No node sends such a request on again, so none can loop.
pub(crate) const FORWARDED: &str = "doggedly-forwarded";
/// How long a request that this node has sent on may still take once it closes. One that takes longer
/// is a claim that waits, and so has nothing to lose.
const LAST_ANSWERS: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(crate) struct Cluster {
    pub(crate) store: Arc<Postgres>,
    lease: Duration,
    client: HttpClient,
    closing: CancellationToken,
    /// Where queues were last found, and when. That is believed for one round.
    owners: Mutex<HashMap<String, (String, Instant)>>,
}

impl Cluster {
    pub(crate) fn new(store: Arc<Postgres>, lease: Duration, closing: CancellationToken) -> Self {
        Self {
            store,
            lease,
            closing,
            client: crate::net::http_client(None),
            owners: Mutex::default(),
        }
    }

    /// How often a node looks for changes of ownership.
    pub(crate) fn round(&self) -> Duration {
        (self.lease / 10).min(Duration::from_secs(1))
    }

    pub(crate) fn known_owner(&self, queue: &str) -> Option<String> {
        let owners = self.owners.lock();
        owners
            .get(queue)
            .filter(|(_, found)| found.elapsed() < self.round())
            .map(|(owner, _)| owner.clone())
    }

    pub(crate) fn note_owner(&self, queue: &str, address: &str) {
        self.owners.lock().insert(queue.into(), (address.into(), Instant::now()));
    }

    /// Makes `attempt` here, and if the queue is elsewhere, the request that `forwarded` builds there. While
    /// the request is known to have had no effect, it waits for a takeover.
    pub(crate) async fn route<T, F: Future<Output = Result<T>>>(
        &self,
        queue: &str,
        attempt: impl Fn() -> F,
        forwarded: impl Fn() -> Request<Bytes>,
        read: impl Fn(Response<Bytes>) -> Result<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + self.lease + 2 * self.round();
        loop {
            let result = match attempt().await {
                Err(Error { misplaced: Some(Misplaced::At(owner)), .. }) => {
                    self.forward(queue, &owner, forwarded()).await.and_then(&read)
                }
                result => result,
            };
            match result {
                Err(Error { misplaced: Some(_), .. }) if Instant::now() < deadline => {
                    drop(self.owners.lock().remove(queue))
                }
                result => return result,
            }
            sleep(RETRY_AFTER).await;
        }
    }

    async fn forward(
        &self,
        queue: &str,
        owner: &str,
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>> {
        let failure = |cause: &str| {
            Error::unavailable(format!("the owner of queue {queue:?}, {owner}, {cause}; try again"))
        };
        let mut request = request.map(Full::new);
        *request.uri_mut() = format!("{owner}{}", request.uri())
            .parse()
            .map_err(|_| failure("has no valid address"))?;
        request.headers_mut().insert(FORWARDED, 1.into());
        let exchange = async {
            let (head, body) = match self.client.request(request).await {
                Ok(response) if response.status() == StatusCode::MISDIRECTED_REQUEST => {
                    return Err(failure("is taking it over").moving());
                }
                Ok(response) => response.into_parts(),
                Err(error) if error.is_connect() => {
                    return Err(failure("can't be reached").moving());
                }
                Err(error) => {
                    return Err(failure(&format!("didn't answer: {}", with_causes(&error))));
                }
            };
            Ok(Response::from_parts(
                head,
                body.collect().await.map_err(|_| failure("didn't finish its answer"))?.to_bytes(),
            ))
        };
        // A claim may wait for long and an erase for longer, so what ends the wait is the end of the owner.
        let deposed = async {
            sleep(self.round()).await;
            while self.store.owner(queue).await.is_ok_and(|now| now.as_deref() == Some(owner)) {
                sleep(self.round()).await;
            }
            sleep(2 * self.round()).await;
        };
        let closed = async {
            self.closing.cancelled().await;
            sleep(LAST_ANSWERS).await;
        };
        tokio::select! {
            () = closed => Err(failure("didn't answer before this node shut down")),
            result = exchange => result,
            () = deposed => Err(failure("didn't answer before it lost the queue")),
        }
    }
}
