//! How sinks connect.

use std::io;
use std::sync::Arc;

use doggedly_net::{Guard, HttpClient, Stream};

/// Opens one sink's connections, past the guard if the sink was aimed over the API.
#[derive(Clone, Debug)]
pub struct Dialer {
    guard: Option<Arc<Guard>>,
    http: HttpClient,
}

impl Dialer {
    fn new(guard: Option<Arc<Guard>>) -> Self {
        Self { http: doggedly_net::http_client(guard.clone()), guard }
    }

    /// Connects to a host.
    pub async fn connect(&self, host: &str, port: u16, uses_tls: bool) -> io::Result<Stream> {
        doggedly_net::connect(host, port, uses_tls, self.guard.as_deref()).await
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
