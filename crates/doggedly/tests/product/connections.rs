//! Clients that are slow or silent, against a server whose clock runs a hundred times as fast.

use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::*;

#[tokio::test]
async fn slow_idle_and_oversized_requests_are_cut_off() {
    let mut server = Server::new("");
    server.variables =
        vec![("LD_PRELOAD".into(), faketime_library()), ("FAKETIME".into(), "+0 x100".into())];
    server.start().await;
    let send = "POST /v1/queues/q/messages HTTP/1.1\r\nhost: localhost\r\n";
    for (request, answer) in [
        (String::new(), ""),
        (send.into(), ""),
        ("GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n".into(), "HTTP/1.1 200"),
        (format!("{send}content-length: 100\r\n\r\n{{"), "HTTP/1.1 408"),
        (format!("{send}content-length: 99999999999\r\n\r\n"), "HTTP/1.1 413"),
    ] {
        // Or the server's time for a head, 0.3 s by this clock, could pass before the request is written.
        server.signal(Signal::STOP);
        let mut stream =
            TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        server.signal(Signal::CONT);
        let mut reply = String::new();
        let closed = tokio::time::timeout(PATIENCE, stream.read_to_string(&mut reply)).await;
        assert!(closed.is_ok() && reply.starts_with(answer), "{request:?}: {reply:?}");
    }
}
