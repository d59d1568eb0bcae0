//! An HTTP client whose connections pass the guard.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Uri;
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use crate::connect::{Stream, connect};
use crate::guard::Guard;
use crate::reply_recorder::ReplyRecorder;

/// Shorter than most servers keep an idle connection, so that few are closed just as they are used.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// In one reply. Of a reply with more, only the status is read.
const MAX_HEADERS: usize = 1000;

/// It follows no redirect, reads no proxy variable and repeats no request that it has begun to send.
pub type HttpClient = Client<Connector, Full<Bytes>>;

/// A client with a pool of its own. With a guard, it reaches only what that allows.
pub fn http_client(guard: Option<Arc<Guard>>) -> HttpClient {
    Client::builder(TokioExecutor::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_timer(TokioTimer::new())
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .http1_ignore_invalid_headers_in_responses(true)
        .http1_max_headers(MAX_HEADERS)
        .build(Connector { guard })
}

/// Opens the connections of an [`HttpClient`].
#[derive(Clone, Debug)]
pub struct Connector {
    guard: Option<Arc<Guard>>,
}

impl Connection for ReplyRecorder<Stream> {
    fn connected(&self) -> Connected {
        Connected::new().extra(self.reply_start.clone())
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<ReplyRecorder<Stream>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let guard = self.guard.clone();
        Box::pin(async move {
            let uses_tls = uri.scheme_str() == Some("https");
            let port = uri.port_u16().unwrap_or(if uses_tls { 443 } else { 80 });
            let stream =
                connect(uri.host().unwrap_or_default(), port, uses_tls, guard.as_deref()).await?;
            Ok(TokioIo::new(ReplyRecorder::new(stream)))
        })
    }
}
