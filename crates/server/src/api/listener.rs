//! Accepts connections, within bounds, until shutdown.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use super::access;
use crate::context::Context;
use crate::queue::Registry;

/// Further connections wait in the kernel until one of these ends.
const MAX_CONNECTIONS: usize = 10_000;
/// How long a connection may be idle, take over its handshake or a request's headers, or leave a reply unread.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 << 10;

#[derive(Clone)]
struct Front {
    context: Arc<Context>,
    router: Router,
    tls: Option<TlsAcceptor>,
    on_loopback: bool,
}

pub(crate) async fn serve(
    listener: TcpListener,
    tls: Option<Arc<rustls::ServerConfig>>,
    registry: Arc<Registry>,
) {
    let on_loopback = listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
    let context = registry.context.clone();
    let front = Front {
        context: context.clone(),
        router: super::router(registry),
        tls: tls.map(Into::into),
        on_loopback,
    };
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accept = async || (slots.clone().acquire_owned().await, listener.accept().await);
    while let Some((slot, accepted)) = context.closing.run_until_cancelled(accept()).await {
        match accepted {
            Ok((stream, _)) => {
                let front = front.clone();
                context.under_way.spawn(async move { (front.connection(stream).await, slot) });
            }
            Err(error) => {
                tracing::warn!("a connection can't be accepted: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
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

    async fn requests(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service =
            hyper::service::service_fn(|request: http::Request<hyper::body::Incoming>| {
                let allowed =
                    access::check_site(&self.context, request.headers(), self.on_loopback);
                let response = allowed.map(|()| self.router.clone().call(request));
                async move {
                    match response {
                        Ok(response) => response.await,
                        Err(error) => Ok::<_, Infallible>(error.into_response()),
                    }
                }
            });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEAD_BYTES);
        builder.writev(false); // Most replies are small, and a copy costs less than a vectored write.
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        if self
            .context
            .closing
            .child_token()
            .run_until_cancelled(connection.as_mut())
            .await
            .is_none()
        {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }
}
