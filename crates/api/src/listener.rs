//! Accepts connections, within bounds, until shutdown.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use doggedly_engine::Service;
use futures_util::future::BoxFuture;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::RwLock;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_service::Service as _;

use crate::access;
use crate::app::App;
use crate::outbox_source::OutboxSource;
use crate::protocol::Protocol;
use crate::reply::Refused;
use crate::request::refuse_stray_query;
use crate::router::router;
use crate::shortcut::Shortcut;
use crate::tokens::Tokens;

/// How many connections may wait to be accepted. The kernel lowers it to its own limit, `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;
/// How long a connection may be idle, take over its handshake or a request's headers, or leave a reply unread.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 << 10;

/// Listens on the first of these addresses that can be had.
pub fn bind(addresses: &[SocketAddr]) -> io::Result<TcpListener> {
    let bind_one = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let mut result = Err(io::Error::other("the name has no address"));
    for &address in addresses {
        result = result.or_else(|_| bind_one(address));
    }
    result
}

/// The API on one socket.
#[derive(Debug)]
pub struct Listener {
    /// What [`bind`] gave.
    pub socket: TcpListener,
    /// With this, it speaks TLS only.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// Who may do what. They can be replaced while it runs.
    pub tokens: Arc<RwLock<Tokens>>,
    /// Further connections wait in the kernel until one of these ends.
    pub max_connections: usize,
    /// What the API tells of outboxes.
    pub outboxes: Arc<dyn OutboxSource>,
    /// What is spoken beside the API.
    pub other_protocol: Arc<dyn Protocol>,
}

/// What each connection needs.
#[derive(Clone)]
struct Front {
    app: App,
    router: Router,
    other_protocol: Arc<dyn Protocol>,
    tls: Option<TlsAcceptor>,
    on_loopback: bool,
    closing: CancellationToken,
}

impl Listener {
    /// Serves until `closing` is set, and returns once the requests that are under way then have ended.
    ///
    /// It is boxed so that its code is compiled with this crate's optimizations, and not with the caller's.
    pub fn serve(self, service: Service, closing: CancellationToken) -> BoxFuture<'static, ()> {
        Box::pin(self.accept_until_closed(service, closing))
    }

    async fn accept_until_closed(self, service: Service, closing: CancellationToken) {
        let app = App { service, tokens: self.tokens, outboxes: self.outboxes };
        let front = Front {
            router: router(app.clone()),
            app,
            other_protocol: self.other_protocol,
            tls: self.tls.map(Into::into),
            on_loopback: self.socket.local_addr().is_ok_and(|address| address.ip().is_loopback()),
            closing: closing.clone(),
        };
        let connections = TaskTracker::new();
        let slots = Arc::new(Semaphore::new(self.max_connections));
        let accept = async || (slots.clone().acquire_owned().await, self.socket.accept().await);
        while let Some((slot, accepted)) = closing.run_until_cancelled(accept()).await {
            match accepted {
                Ok((stream, _)) => {
                    let front = front.clone();
                    connections.spawn(async move {
                        front.connection(stream).await;
                        drop(slot);
                    });
                }
                Err(error) => {
                    tracing::warn!("a connection can't be accepted: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.socket);
        connections.close();
        connections.wait().await;
    }
}

impl Front {
    async fn connection(self, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, PATIENCE.as_millis() as u32);
        match &self.tls {
            None => self.requests(stream).await,
            Some(tls) => {
                if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, tls.accept(stream)).await {
                    self.requests(stream).await;
                }
            }
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response, Infallible> {
        let allowed =
            access::check_site(&self.app.tokens.read(), request.headers(), self.on_loopback);
        let other = &self.other_protocol;
        match (other.takes(request.uri(), request.headers()), allowed) {
            (false, Ok(())) => self.answer_own(request).await,
            (false, Err(error)) => Ok(Refused::from(error).into_response()),
            (true, Ok(())) => Ok(other.answer(request.map(Body::new)).await),
            (true, Err(error)) => Ok(other.refuse(error)),
        }
    }

    /// Answers a request of the API's own protocol.
    async fn answer_own(&self, request: Request<Incoming>) -> Result<Response, Infallible> {
        if let Err(refused) = refuse_stray_query(request.method(), request.uri()) {
            return Ok(Refused::from(refused).into_response());
        }
        match Shortcut::for_request(&request) {
            Some(shortcut) => Ok(shortcut.answer(request, &self.app).await.into_response()),
            None => self.router.clone().call(request).await,
        }
    }

    async fn requests(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = hyper::service::service_fn(|request| self.answer(request));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEAD_BYTES);
        builder.writev(false); // Most replies are small, and a copy costs less than a vectored write.
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        if self.closing.child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }
}
