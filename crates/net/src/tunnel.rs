//! A SOCKS5 proxy on loopback, for a library that makes its own connections.
//!
//! Through it they pass the guard, and get this server's TLS. It speaks only what RFC 1928 and RFC 1929 need for that: a
//! password, and `CONNECT`. The password is random, so no other program on this machine can use it.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_socks::tcp::Socks5Stream;
use tokio_util::task::AbortOnDropHandle;

use crate::connect::{Stream, connect};
use crate::guard::Guard;

const VERSION: u8 = 5;
const BY_PASSWORD: u8 = 2;
const LOGIN_VERSION: u8 = 1;
const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
const IPV4: u8 = 1;
const IPV6: u8 = 4;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 64 << 10;

/// Passes on the first exchanges of each connection, between the library and its server, and may change them.
pub type Opening = for<'a> fn(&'a mut TcpStream, &'a mut Stream) -> BoxFuture<'a, io::Result<()>>;

/// A running proxy. Dropping it closes all its connections.
#[derive(Debug)]
pub struct Tunnel {
    address: SocketAddr,
    settings: Arc<Settings>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Debug)]
struct Settings {
    password: String,
    uses_tls: bool,
    guard: Option<Arc<Guard>>,
    opening: Option<Opening>,
    last_failure: Mutex<Option<String>>,
}

impl Tunnel {
    /// Starts one whose connections have TLS or not, and reach what the guard allows.
    pub async fn open(
        uses_tls: bool,
        guard: Option<Arc<Guard>>,
        opening: Option<Opening>,
    ) -> io::Result<Self> {
        let mut random = [0; 16];
        aws_lc_rs::rand::fill(&mut random).map_err(io::Error::other)?;
        let password = format!("{:032x}", u128::from_be_bytes(random));
        let settings = Arc::new(Settings {
            password,
            uses_tls,
            guard,
            opening,
            last_failure: Mutex::default(),
        });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok(Self {
            address: listener.local_addr()?,
            _task: AbortOnDropHandle::new(tokio::spawn(serve(listener, settings.clone()))),
            settings,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What a client must give, with any user's name.
    pub fn password(&self) -> &str {
        &self.settings.password
    }

    /// A plain stream to a host, for a library that takes no other kind.
    pub async fn connect(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let opened = Socks5Stream::connect_with_password(
            self.address,
            (host, port),
            "doggedly",
            self.password(),
        )
        .await;
        let explain = |error: tokio_socks::Error| {
            io::Error::other(self.last_failure().unwrap_or(error.to_string()))
        };
        let stream = opened.map_err(explain)?.into_inner();
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Why a connection could not be made, if that has happened since the last one was.
    pub fn last_failure(&self) -> Option<String> {
        self.settings.last_failure.lock().clone()
    }
}

async fn serve(listener: TcpListener, settings: Arc<Settings>) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(connections.spawn(pass_on(client, settings.clone()))),
            // It is out of files, and must not spin.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn pass_on(mut client: TcpStream, settings: Arc<Settings>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let handshake = read_request(&mut client, &settings.password);
    let (host, port) = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await??;
    let connected = connect(&host, port, settings.uses_tls, settings.guard.as_deref()).await;
    *settings.last_failure.lock() =
        connected.as_ref().err().map(|error| format!("{host}:{port}: {error}"));
    let status = if connected.is_ok() { SUCCESS } else { FAILURE };
    client.write_all(&[VERSION, status, 0, IPV4, 0, 0, 0, 0, 0, 0]).await?;
    let mut server = connected?;
    if let Some(opening) = settings.opening {
        opening(&mut client, &mut server).await?;
    }
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES, BUFFER_BYTES)
        .await?;
    Ok(())
}

/// Checks the client's password, and gives the host and port that it asks for.
async fn read_request(client: &mut TcpStream, password: &str) -> io::Result<(String, u16)> {
    let _version = client.read_u8().await?;
    let _methods = read_with_length(client).await?;
    client.write_all(&[VERSION, BY_PASSWORD]).await?;

    let _version = client.read_u8().await?;
    let _user = read_with_length(client).await?;
    let given = read_with_length(client).await?;
    verify_slices_are_equal(&given, password.as_bytes()).map_err(io::Error::other)?;
    client.write_all(&[LOGIN_VERSION, SUCCESS]).await?;

    let [_version, _command, _reserved, kind_of_host] = client.read_u32().await?.to_be_bytes();
    let host = match kind_of_host {
        IPV4 => Ipv4Addr::from(client.read_u32().await?).to_string(),
        IPV6 => Ipv6Addr::from(client.read_u128().await?).to_string(),
        _ => String::from_utf8_lossy(&read_with_length(client).await?).into(),
    };
    Ok((host, client.read_u16().await?))
}

async fn read_with_length(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_serves_only_who_has_its_password_and_only_as_the_guard_allows() {
        let target = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = target.local_addr().unwrap().port();
        let guard = Arc::new(Guard::new("127.0.0.1:1".parse().unwrap()));
        let tunnel = Tunnel::open(false, Some(guard.clone()), None).await.unwrap();
        let refusal = tunnel.connect("127.0.0.1", port).await.unwrap_err();
        assert!(refusal.to_string().contains("not a public address"));

        guard.allow(None, false);
        tunnel.connect("127.0.0.1", port).await.unwrap();
        let guess = Socks5Stream::connect_with_password(
            tunnel.address(),
            ("127.0.0.1", port),
            "u",
            "guess",
        );
        assert!(guess.await.is_err());
    }
}
