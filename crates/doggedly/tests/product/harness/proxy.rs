use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::eventually;

#[derive(Default)]
struct State {
    /// What a client must send for all its traffic to be swallowed from there on.
    trap: Option<&'static str>,
    /// Whether the request that springs the trap still goes through.
    lets_it_land: bool,
    sprung: bool,
}

/// Passes connections on to a port of the test's own, until it swallows their traffic without closing them.
pub(crate) struct Proxy {
    pub(crate) port: u16,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub(crate) async fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = proxy.state.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(pass_on(client, target, state.clone()));
            }
        });
        proxy
    }

    /// From the next request with `words` on, swallows every connection, until [`Proxy::heal`].
    pub(crate) fn swallow_from(&self, words: &'static str, lets_it_land: bool) {
        *self.state.lock().unwrap() = State { trap: Some(words), lets_it_land, sprung: false };
    }

    pub(crate) async fn springs(&self) {
        eventually("the proxy to swallow", async || self.state.lock().unwrap().sprung).await;
    }

    /// New connections work again. Those that were swallowed stay so.
    pub(crate) fn heal(&self) {
        *self.state.lock().unwrap() = State::default();
    }
}

async fn pass_on(
    mut client: TcpStream,
    target: u16,
    state: Arc<Mutex<State>>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    // A trap with several parts, such as "DELETE|COMMIT", springs at the last after the others.
    let mut parts_seen = 0;
    loop {
        tokio::select! {
            length = server.read(&mut reply) => match length? {
                0 => return Ok(()),
                length => client.write_all(&reply[..length]).await?,
            },
            length = client.read(&mut request) => {
                let bytes = &request[..length?];
                let (swallowed, lands) = {
                    let mut state = state.lock().unwrap();
                    let parts: Vec<_> = state.trap.iter().flat_map(|trap| trap.split('|')).collect();
                    parts_seen += usize::from(parts.get(parts_seen).is_some_and(|part| String::from_utf8_lossy(bytes).contains(part)));
                    let springs = !state.sprung && !parts.is_empty() && parts_seen == parts.len();
                    state.sprung |= springs;
                    (state.sprung, !state.sprung || (springs && state.lets_it_land))
                };
                if bytes.is_empty() {
                    return Ok(());
                }
                if lands {
                    server.write_all(bytes).await?;
                }
                if swallowed {
                    return std::future::pending().await;
                }
            }
        }
    }
}
