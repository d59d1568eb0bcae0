//! Opens a TCP connection to a host that may have several addresses, of which some are silent.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::TcpStream;

use crate::guard::Guard;

/// How long an address is given before the next is tried beside it, as RFC 8305 advises.
const HEAD_START: Duration = Duration::from_millis(250);

/// Only the addresses that the guard has passed are connected to. So a name can't pass as one address and then
/// be reached as another.
pub async fn dial(host: &str, port: u16, guard: Option<&Guard>) -> io::Result<TcpStream> {
    let stream = first_to_answer(resolve(host, port, guard).await?).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Those of a host's addresses that the guard allows, in the order in which to try them.
pub async fn resolve(host: &str, port: u16, guard: Option<&Guard>) -> io::Result<Vec<SocketAddr>> {
    let mut allowed = Vec::new();
    let mut refusal = None;
    for address in tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await? {
        match guard.map_or(Ok(()), |guard| guard.check(address)) {
            Ok(()) => allowed.push(address),
            Err(cause) => refusal = refusal.or(Some(cause)),
        }
    }
    if let (true, Some(cause)) = (allowed.is_empty(), refusal) {
        return Err(io::Error::other(cause));
    }
    Ok(alternate_families(allowed))
}

/// Has IPv6 and IPv4 take turns, since it is often all addresses of one family that are silent.
fn alternate_families(addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let is_first_ipv6 = addresses.first().is_some_and(SocketAddr::is_ipv6);
    let (first, second): (Vec<_>, Vec<_>) =
        addresses.into_iter().partition(|address| address.is_ipv6() == is_first_ipv6);
    let turns = 0..first.len().max(second.len());
    turns.flat_map(|turn| [first.get(turn), second.get(turn)]).flatten().copied().collect()
}

async fn first_to_answer(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut untried = addresses.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut last_error = io::Error::other("the name has no address");
    loop {
        attempts.extend(untried.next().map(TcpStream::connect));
        tokio::select! {
            ended = attempts.next() => match ended {
                Some(Ok(stream)) => return Ok(stream),
                Some(Err(error)) => last_error = error,
                None => return Err(last_error),
            },
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    #[tokio::test]
    async fn an_address_that_is_silent_or_refuses_is_passed_over() {
        // The kernel drops what comes to a listener whose backlog is full.
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let silent = socket.listen(0).unwrap();
        let _filler = TcpStream::connect(silent.local_addr().unwrap()).await.unwrap();
        let closed = TcpSocket::new_v4().unwrap();
        closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let open = TcpListener::bind("127.0.0.1:0").await.unwrap();

        let addresses =
            [silent.local_addr(), closed.local_addr(), open.local_addr()].map(Result::unwrap);
        let stream = first_to_answer(addresses.into()).await.unwrap();
        assert_eq!(stream.peer_addr().unwrap(), addresses[2]);
        assert!(first_to_answer(vec![addresses[1]]).await.is_err());
    }

    #[test]
    fn families_take_turns() {
        let addresses =
            ["[::1]:1", "[::1]:2", "[::1]:3", "127.0.0.1:4"].map(|text| text.parse().unwrap());
        let ports: Vec<u16> =
            alternate_families(addresses.into()).iter().map(SocketAddr::port).collect();
        assert_eq!(ports, [1, 4, 2, 3]);
    }
}
