//! A plain connection, the same for every protocol.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const LONGEST_START: Duration = Duration::from_secs(120);

pub(crate) struct Socket {
    stream: TcpStream,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
    /// How much of `incoming` has been taken.
    taken: usize,
}

impl Socket {
    /// Connects to a port on loopback, as soon as something listens there.
    pub(crate) async fn connect(port: u16) -> Result<Self> {
        let began = Instant::now();
        let stream = loop {
            match TcpStream::connect(("127.0.0.1", port)).await {
                Err(_) if began.elapsed() < LONGEST_START => {
                    tokio::time::sleep(Duration::from_millis(2)).await
                }
                stream => {
                    break stream
                        .with_context(|| format!("no server has come up on port {port}"))?;
                }
            }
        };
        stream.set_nodelay(true)?;
        Ok(Self { stream, outgoing: Vec::new(), incoming: Vec::with_capacity(128 << 10), taken: 0 })
    }

    /// Adds to what goes out, in one write, before the next read.
    pub(crate) fn write_fmt(&mut self, text: std::fmt::Arguments<'_>) {
        self.outgoing.write_fmt(text).expect("memory takes any write");
    }

    async fn receive(&mut self) -> Result<()> {
        self.stream.write_all(&self.outgoing).await?;
        self.outgoing.clear();
        self.incoming.drain(..std::mem::take(&mut self.taken));
        ensure!(self.stream.read_buf(&mut self.incoming).await? > 0, "the server hung up");
        Ok(())
    }

    pub(crate) async fn bytes(&mut self, count: usize) -> Result<&[u8]> {
        while self.incoming.len() < self.taken + count {
            self.receive().await?;
        }
        self.taken += count;
        Ok(&self.incoming[self.taken - count..self.taken])
    }

    /// The next line, without its CRLF.
    pub(crate) async fn line(&mut self) -> Result<&str> {
        loop {
            if let Some(length) = memchr::memchr(b'\n', &self.incoming[self.taken..]) {
                return Ok(str::from_utf8(self.bytes(length + 1).await?)?.trim_end());
            }
            self.receive().await?;
        }
    }

    /// Reads so many lines, each of which must begin with `start`.
    pub(crate) async fn expect(&mut self, count: usize, start: &str) -> Result<()> {
        for _ in 0..count {
            let line = self.line().await?;
            ensure!(line.starts_with(start), "the server said {line:?}");
        }
        Ok(())
    }
}
