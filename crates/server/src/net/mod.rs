//! Connections to other servers.

mod dial;
mod guard;
mod listening;

use std::io;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Uri;
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

pub(crate) use self::guard::Guard;
use self::listening::Listening;
pub(crate) use self::listening::status_before;

/// Shorter than most servers keep an idle connection, so that few are closed just as they are used.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// In one reply. Of a reply with more, only the status is read.
const MAX_HEADERS: usize = 1000;

pub(crate) type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// Connects to a host, if the guard allows it.
pub(crate) async fn connect(
    host: &str,
    port: u16,
    uses_tls: bool,
    guard: Option<&Guard>,
) -> io::Result<Stream> {
    static TLS: LazyLock<TlsConnector> =
        LazyLock::new(|| Arc::new(doggedly_store::tls::client_config()).into());
    let stream = dial::dial(host, port, guard).await?;
    if !uses_tls {
        return Ok(Either::Left(stream));
    }
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_string())
        .map_err(io::Error::other)?;
    let stream = TLS.connect(name, stream).await.map_err(with_way_out)?;
    Ok(Either::Right(Box::new(stream)))
}

fn with_way_out(error: io::Error) -> io::Error {
    let way_out = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => {
            "the receiver doesn't speak TLS; is its URL's scheme the plain one?"
        }
        Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
            "to trust it, give this server SSL_CERT_FILE, with that certificate or its authority's"
        }
        _ => return error,
    };
    io::Error::other(format!("{error}; {way_out}"))
}

/// It follows no redirect, reads no proxy variable and repeats no request that it has begun to send.
pub(crate) type HttpClient = Client<Connector, Full<Bytes>>;

pub(crate) fn http_client(guard: Option<Arc<Guard>>) -> HttpClient {
    Client::builder(TokioExecutor::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_timer(TokioTimer::new())
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .http1_ignore_invalid_headers_in_responses(true)
        .http1_max_headers(MAX_HEADERS)
        .build(Connector { guard })
}

#[derive(Clone, Debug)]
pub(crate) struct Connector {
    guard: Option<Arc<Guard>>,
}

impl Connection for Listening<Stream> {
    fn connected(&self) -> Connected {
        Connected::new().extra(self.reply_start.clone())
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Listening<Stream>>;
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
            Ok(TokioIo::new(Listening::new(stream)))
        })
    }
}
