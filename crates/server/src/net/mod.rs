//! Connections to other servers.

mod guard;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use doggedly_store::database::tls;
use futures_util::future::BoxFuture;
use http::Uri;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;

pub(crate) use self::guard::Guard;

/// Shorter than most servers keep an idle connection, so that few are closed just as they are used.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// It follows no redirect, reads no proxy variable and repeats no request that it has begun to send.
pub(crate) type HttpClient = Client<HttpsConnector<Connector>, Full<Bytes>>;

pub(crate) fn http_client(guard: Option<Arc<Guard>>) -> HttpClient {
    let tls = tls::builder(rustls::ClientConfig::builder_with_provider)
        .with_root_certificates(tls::system_roots())
        .with_no_client_auth();
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_http1()
        .wrap_connector(Connector { guard });
    Client::builder(TokioExecutor::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_timer(TokioTimer::new())
        .build(connector)
}

/// The addresses of a host that may be connected to. Whoever connects uses these very addresses, so a
/// name can't pass the guard as one address and then be reached as another.
pub(crate) async fn resolve(
    host: &str,
    port: u16,
    guard: Option<&Guard>,
) -> io::Result<Vec<SocketAddr>> {
    let addresses: Vec<_> =
        tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await?.collect();
    let verdicts = addresses
        .into_iter()
        .map(|address| guard.map_or(Ok(()), |guard| guard.check(address)).map(|()| address));
    let (allowed, refused): (Vec<_>, Vec<_>) = verdicts.partition(Result::is_ok);
    let chosen: Result<_, String> =
        if allowed.is_empty() { refused } else { allowed }.into_iter().collect();
    chosen.map_err(io::Error::other)
}

#[derive(Clone, Debug)]
pub(crate) struct Connector {
    guard: Option<Arc<Guard>>,
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let guard = self.guard.clone();
        Box::pin(async move {
            let port =
                uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
            let addresses = resolve(uri.host().unwrap_or_default(), port, guard.as_deref()).await?;
            let stream = TcpStream::connect(&*addresses).await?;
            stream.set_nodelay(true)?;
            Ok(TokioIo::new(stream))
        })
    }
}
