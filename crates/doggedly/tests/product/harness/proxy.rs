use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::eventually;

/// When the request that springs a trap reaches the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Lands {
    #[default]
    Never,
    /// Only its reply is lost.
    AtOnce,
    /// Once the proxy heals, even if its client has hung up by then.
    Late,
}

#[derive(Default)]
struct State {
    /// What a client must send for all its traffic to be swallowed from there on.
    trap: Option<&'static str>,
    lands: Lands,
    sprung: bool,
    /// The server's replies to requests that landed late.
    late_replies: Vec<u8>,
    transactions: u64,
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
    pub(crate) fn swallow_from(&self, words: &'static str, lands: Lands) {
        *self.state.lock().unwrap() = State { trap: Some(words), lands, ..State::default() };
    }

    pub(crate) async fn springs(&self) {
        eventually("the proxy to swallow", async || self.state.lock().unwrap().sprung).await;
    }

    pub(crate) async fn hears_late(&self, words: &str) {
        let replies =
            || String::from_utf8_lossy(&self.state.lock().unwrap().late_replies).into_owned();
        eventually(words, async || replies().contains(words)).await;
    }

    /// How many of the store's transactions have passed since a trap was last set or healed.
    pub(crate) fn transactions(&self) -> u64 {
        self.state.lock().unwrap().transactions
    }

    /// New connections work again. Those that were swallowed get no reply.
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
    let (mut parts_seen, mut late, mut hung_up) = (0, false, false);
    loop {
        let length = tokio::select! {
            length = client.read(&mut request), if !hung_up => length?,
            length = server.read(&mut reply) => {
                match length? {
                    0 => return Ok(()),
                    length if late => state.lock().unwrap().late_replies.extend(&reply[..length]),
                    length => client.write_all(&reply[..length]).await?,
                }
                continue;
            }
        };
        let bytes = &request[..length];
        let (springs, swallowed) = {
            let mut state = state.lock().unwrap();
            state.transactions +=
                bytes.windows(5).filter(|window| window == b"BEGIN").count() as u64;
            let parts: Vec<_> = state.trap.iter().flat_map(|trap| trap.split('|')).collect();
            parts_seen += usize::from(
                parts
                    .get(parts_seen)
                    .is_some_and(|part| String::from_utf8_lossy(bytes).contains(part)),
            );
            let springs = !state.sprung && !parts.is_empty() && parts_seen == parts.len();
            state.sprung |= springs;
            (springs, state.sprung.then_some(state.lands))
        };
        if swallowed == Some(Lands::Late) {
            late = true;
            while state.lock().unwrap().sprung {
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            }
        }
        if bytes.is_empty() {
            hung_up = true;
            server.shutdown().await?;
            continue;
        }
        if swallowed.is_none_or(|lands| lands == Lands::Late || (springs && lands == Lands::AtOnce))
        {
            server.write_all(bytes).await?;
        }
        if swallowed.is_some_and(|lands| lands != Lands::Late) {
            return std::future::pending().await;
        }
    }
}
