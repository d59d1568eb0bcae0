//! Another protocol over HTTP, on the same port as the API.

use std::fmt::Debug;

use axum::extract::Request;
use axum::response::Response;
use doggedly_engine::Error;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Uri};

/// A way in that shares the API's listener, and so its TLS and its limits on connections.
pub trait Protocol: Debug + Send + Sync {
    /// Whether a request is in this protocol. The API's routes get all others.
    fn takes(&self, uri: &Uri, headers: &HeaderMap) -> bool;

    /// Answers a request that it takes. It has to check the caller's token.
    fn answer(&self, request: Request) -> BoxFuture<'_, Response>;

    /// The reply to a request that it takes, and that the listener refuses.
    fn refuse(&self, error: Error) -> Response;
}
