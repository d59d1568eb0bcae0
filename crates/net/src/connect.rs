//! Opens a connection, with TLS or without.

use std::io;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::dial::dial;
use crate::guard::Guard;
use crate::tls;

/// An open connection.
pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// Connects to a host, if the guard allows it.
pub async fn connect(
    host: &str,
    port: u16,
    uses_tls: bool,
    guard: Option<&Guard>,
) -> io::Result<Stream> {
    let stream = dial(host, port, guard).await?;
    if !uses_tls {
        return Ok(Either::Left(stream));
    }
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_string())
        .map_err(io::Error::other)?;
    let stream = TlsConnector::from(tls_config().await?)
        .connect(name, stream)
        .await
        .map_err(with_way_out)?;
    Ok(Either::Right(Box::new(stream)))
}

/// The machine's certificates are read from their files at the first use, where that holds up no other task.
pub async fn tls_config() -> io::Result<Arc<ClientConfig>> {
    static CONFIG: OnceCell<Arc<ClientConfig>> = OnceCell::const_new();
    let read = || tokio::task::spawn_blocking(|| Arc::new(tls::client_config()));
    Ok(CONFIG.get_or_try_init(read).await?.clone())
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
