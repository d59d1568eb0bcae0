//! NATS JetStream: a work queue in files, and one pull consumer. It answers before it syncs.

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use crate::load::{BODY_BYTES, Connection, System, body};
use crate::process::Process;
use crate::socket::Socket;

pub(crate) struct Nats(Process);

impl Nats {
    pub(crate) async fn start() -> Result<Self> {
        let nats = Self(Process::start(
            "/usr/sbin/nats-server",
            "-a 127.0.0.1 -p PORT -js -sd data -l log",
            "",
        )?);
        let mut session = nats.connect().await?;
        let stream = r#"{"name":"q","subjects":["q"],"retention":"workqueue","storage":"file"}"#;
        let consumer =
            r#"{"stream_name":"q","config":{"durable_name":"workers","ack_policy":"explicit"}}"#;
        for (subject, request) in [
            ("$JS.API.STREAM.CREATE.q", stream),
            ("$JS.API.CONSUMER.DURABLE.CREATE.q.workers", consumer),
        ] {
            session.publish(subject, request);
            session.answers(1).await?;
        }
        Ok(nats)
    }

    pub(crate) fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.0.port)
    }
}

impl System for Nats {
    type Connection = Session;

    async fn connect(&self) -> Result<Session> {
        let (mut socket, inbox) = (Socket::connect(self.0.port).await?, fastrand::u32(..));
        socket.expect(1, "INFO").await?;
        write!(socket, "CONNECT {{\"verbose\":false,\"headers\":true}}\r\nSUB {inbox} 1\r\n");
        Ok(Session { socket, inbox, to_acknowledge: Vec::new() })
    }
}

pub(crate) struct Session {
    socket: Socket,
    inbox: u32,
    to_acknowledge: Vec<String>,
}

impl Session {
    fn publish(&mut self, subject: &str, payload: &str) {
        write!(self.socket, "PUB {subject} {} {}\r\n{payload}\r\n", self.inbox, payload.len());
    }

    /// Reads the next message, and says whether it was more than a status.
    async fn receive(&mut self) -> Result<bool> {
        loop {
            let line = self.socket.line().await?;
            if line == "PING" {
                write!(self.socket, "PONG\r\n");
            } else if !line.starts_with("INFO") {
                let mut words = line.rsplit(' ');
                let length: usize = words
                    .next()
                    .and_then(|word| word.parse().ok())
                    .with_context(|| format!("the server said {line:?}"))?;
                self.to_acknowledge.extend(
                    words.next().filter(|word| word.starts_with("$JS.ACK")).map(String::from),
                );
                let is_status = line.starts_with("HMSG");
                let payload = self.socket.bytes(length + 2).await?;
                ensure!(
                    length == BODY_BYTES.get() || memmem::find(payload, b"\"error\"").is_none(),
                    "the server said {}",
                    payload.escape_ascii()
                );
                return Ok(!is_status);
            }
        }
    }

    async fn answers(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            ensure!(self.receive().await?, "the server gave a status for an answer");
        }
        Ok(())
    }
}

impl Connection for Session {
    async fn send(&mut self, count: usize) -> Result<()> {
        (0..count).for_each(|_| self.publish("q", body()));
        self.answers(count).await
    }

    async fn claim(&mut self, count: usize) -> Result<usize> {
        self.publish("$JS.API.CONSUMER.MSG.NEXT.q.workers", &count.to_string());
        self.answers(count).await.map(|()| self.to_acknowledge.len())
    }

    async fn settle(&mut self) -> Result<()> {
        let subjects = std::mem::take(&mut self.to_acknowledge);
        subjects.iter().for_each(|subject| self.publish(subject, ""));
        self.answers(subjects.len()).await
    }
}
