//! How sinks connect.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use doggedly_net::{Guard, HttpClient, Opening, Stream, Tunnel};
use serde_json::Value;
use tokio::net::TcpStream;

use crate::shared::{Shared, SharedConnections};

/// Opens one sink's connections, past the guard if the sink was aimed over the API.
#[derive(Clone, Debug)]
pub struct Dialer {
    guard: Option<Arc<Guard>>,
    http: HttpClient,
    shared: Arc<SharedConnections>,
}

impl Dialer {
    fn new(guard: Option<Arc<Guard>>) -> Self {
        Self { http: doggedly_net::http_client(guard.clone()), guard, shared: Arc::default() }
    }

    /// Connects to a host.
    pub async fn connect(&self, host: &str, port: u16, uses_tls: bool) -> io::Result<Stream> {
        doggedly_net::connect(host, port, uses_tls, self.guard.as_deref()).await
    }

    /// Connects to a host, without TLS.
    pub(crate) async fn dial(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        doggedly_net::dial(host, port, self.guard.as_deref()).await
    }

    /// The addresses to which a library may connect for this host.
    pub(crate) async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        doggedly_net::resolve(host, port, self.guard.as_deref()).await
    }

    /// A proxy for a library that chooses its hosts itself.
    pub(crate) async fn tunnel(
        &self,
        uses_tls: bool,
        opening: Option<Opening>,
    ) -> io::Result<Tunnel> {
        Tunnel::open(uses_tls, self.guard.clone(), opening).await
    }

    /// The connection of all sinks that have this dialer and give the same `settings`.
    pub(crate) fn shared<C: Send + Sync + 'static>(&self, settings: Value) -> Arc<Shared<C>> {
        self.shared.get(settings.to_string())
    }

    /// An HTTP client, whose connections all sinks with this dialer share.
    pub fn http(&self) -> &HttpClient {
        &self.http
    }
}

/// A server's two dialers. They are apart, so that a guarded sink never picks up a connection that the guard
/// didn't see.
#[derive(Debug)]
pub struct Dialers {
    /// What a sink that was aimed over the API may reach.
    pub guard: Arc<Guard>,
    pub(crate) guarded: Dialer,
    pub(crate) trusted: Dialer,
}

impl Dialers {
    /// One dialer with this guard, and one without.
    pub fn new(guard: Arc<Guard>) -> Self {
        Self { guarded: Dialer::new(Some(guard.clone())), trusted: Dialer::new(None), guard }
    }
}
