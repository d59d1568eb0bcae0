use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::eventually;

/// A request that a [`Receiver`] got.
#[derive(Clone, Debug)]
pub(crate) struct Seen {
    /// Counts all of its requests, from 0.
    pub(crate) number: usize,
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) query: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Seen {
    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

pub(crate) fn reply(
    status: u16,
    headers: &[(&str, &str)],
    body: impl Into<axum::body::Body>,
) -> Response {
    headers
        .iter()
        .fold(Response::builder().status(status), |reply, (name, value)| {
            reply.header(*name, *value)
        })
        .body(body.into())
        .unwrap()
}

/// An HTTP server that a sink can push to.
pub(crate) struct Receiver {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    task: JoinHandle<()>,
}

impl Receiver {
    pub(crate) async fn start<F: Future<Output = Response> + Send>(
        answer: impl Fn(Seen) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        Self::at(0, answer).await
    }

    pub(crate) async fn accepting() -> Self {
        Self::start(async |_| reply(200, &[], "")).await
    }

    pub(crate) async fn at<F: Future<Output = Response> + Send>(
        port: u16,
        answer: impl Fn(Seen) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let (url, seen) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Arc::new(Mutex::new(Vec::new())),
        );
        let all = seen.clone();
        let handler = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let request = {
                let mut all = all.lock().unwrap();
                let number = all.len();
                let path = uri.path().into();
                let query = uri.query().unwrap_or_default().into();
                all.push_mut(Seen { number, method, path, query, headers, body }).clone()
            };
            answer(request).await
        };
        let task = tokio::spawn(async {
            axum::serve(listener, axum::Router::new().fallback(handler)).await.unwrap()
        });
        Self { url, seen, task }
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// All requests, once there are at least so many.
    pub(crate) async fn gets(&self, count: usize) -> Vec<Seen> {
        eventually("requests", async || self.seen.lock().unwrap().len() >= count).await;
        self.seen()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.task.abort();
    }
}
