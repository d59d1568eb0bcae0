//! Doggedly, over HTTP that is written and read by hand.

use std::fmt::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use doggedly_client::Client;
use memchr::memmem;

use crate::load::{Connection, System, body};
use crate::postgres::Postgres;
use crate::process::Process;
use crate::socket::Socket;

/// The queue that connections use, unless they are spread.
pub(crate) const QUEUE: &str = "q0";

pub(crate) struct Doggedly {
    pub(crate) process: Process,
    /// For setting up and looking on. It carries no load.
    pub(crate) client: Client,
    /// Each send goes to one of so many queues, picked at random.
    pub(crate) queues: usize,
    /// Writes the fields that the message of this number has beside its body.
    pub(crate) fields: fn(usize) -> String,
    pub(crate) settling: Settling,
}

/// How a connection reports its messages as done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Settling {
    /// By a request of its own.
    Apart,
    /// In its next claim on the queue.
    InClaim,
    /// In its next claim across all queues.
    InClaimAcross,
}

impl Doggedly {
    /// With the defaults and `config`, but keeping no done messages, as the peers keep none.
    pub(crate) async fn start(program: &Path, config: &str) -> Result<Self> {
        Self::start_with(program, config, &[]).await
    }

    /// The same, with more variables in its environment.
    pub(crate) async fn start_with(
        program: &Path,
        config: &str,
        variables: &[(&str, &Path)],
    ) -> Result<Self> {
        let server = Self::launch(program, config, variables)?;
        server.connect().await?.claim(1).await?;
        Ok(server)
    }

    /// Starts its process, and doesn't wait until it answers.
    pub(crate) fn launch(
        program: &Path,
        config: &str,
        variables: &[(&str, &Path)],
    ) -> Result<Self> {
        let config = format!(
            "listen = '127.0.0.1:PORT'\ndata = 'data'\n{config}\n[defaults.'*']\nkeep_done_count = 0"
        );
        let arguments = "serve --config config --log-level warn";
        let process = Process::start_with(program, arguments, &config, variables)?;
        let client = Client::new(&format!("http://127.0.0.1:{}", process.port))?;
        Ok(Self {
            process,
            client,
            queues: 1,
            fields: |_| String::new(),
            settling: Settling::Apart,
        })
    }

    pub(crate) async fn on(program: &Path, postgres: &Postgres) -> Result<Self> {
        Self::start(program, &format!("store = '{}'", postgres.url())).await
    }
}

impl System for Doggedly {
    type Connection = Http;

    async fn connect(&self) -> Result<Http> {
        let socket = Socket::connect(self.process.port).await?;
        Ok(Http {
            socket,
            queues: self.queues,
            fields: self.fields,
            settling: self.settling,
            reports: String::new(),
            queue: 0,
            sent: 0,
            request: String::new(),
        })
    }
}

pub(crate) struct Http {
    socket: Socket,
    queues: usize,
    fields: fn(usize) -> String,
    settling: Settling,
    /// Those for the messages that were claimed last, with commas between.
    reports: String,
    /// The number of the queue that it claims from: the one that it has last sent to, unless this is set.
    pub(crate) queue: usize,
    sent: usize,
    /// The body of the next request.
    request: String,
}

/// The text of each field of this name in a reply.
pub(super) fn values<'a>(reply: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    memmem::find_iter(reply.as_bytes(), opening)
        .filter_map(|start| reply[start + opening.len()..].split('"').next())
}

async fn post<'a>(
    socket: &'a mut Socket,
    path: fmt::Arguments<'_>,
    request: &str,
) -> Result<&'a str> {
    write!(socket, "POST /v1/{path} HTTP/1.1\r\n");
    finish_request(socket, request).await
}

/// Writes the last headers and the body, and gives the reply's body.
pub(super) async fn finish_request<'a>(socket: &'a mut Socket, request: &str) -> Result<&'a str> {
    write!(socket, "host: localhost\r\ncontent-length: {}\r\n\r\n{request}", request.len());
    let (succeeded, mut length) = (socket.line().await?.starts_with("HTTP/1.1 200"), None);
    while let header = socket.line().await?
        && !header.is_empty()
    {
        length = length.or(header.strip_prefix("content-length: ").map(str::parse));
    }
    let reply = str::from_utf8(socket.bytes(length.context("a reply has no length")??).await?)?;
    ensure!(
        succeeded && memmem::find(reply.as_bytes(), b"\"error\"").is_none(),
        "the server said {reply}"
    );
    Ok(reply)
}

impl Http {
    pub(crate) async fn send_bodies(&mut self, bodies: impl Iterator<Item = &str>) -> Result<()> {
        self.queue = fastrand::usize(..self.queues);
        self.request.replace_range(.., r#"{"messages":["#);
        for body in bodies {
            self.request.extend(["{", &(self.fields)(self.sent), r#""body":""#, body, r#""},"#]);
            self.sent += 1;
        }
        self.request.replace_range(self.request.len() - 1.., "]}");
        post(&mut self.socket, format_args!("queues/q{}/messages", self.queue), &self.request)
            .await
            .map(drop)
    }

    /// Claims, and gives the bodies.
    pub(crate) async fn claim_bodies(
        &mut self,
        count: usize,
        wait_seconds: u32,
    ) -> Result<impl Iterator<Item = &str>> {
        let Self { socket, request, reports, queue, settling, .. } = self;
        request.clear();
        write!(request, r#"{{"max":{count},"wait":{wait_seconds}"#)?;
        if *settling != Settling::Apart {
            write!(request, r#","settle":[{reports}]"#)?;
        }
        let is_across = *settling == Settling::InClaimAcross;
        request.push_str(if is_across { r#","queues":["q*"]}"# } else { "}" });
        let reply = if is_across {
            post(socket, format_args!("claim"), request).await?
        } else {
            post(socket, format_args!("queues/q{queue}/claim"), request).await?
        };

        reports.clear();
        let mut queues = values(reply, r#""queue":""#);
        for receipt in values(reply, r#""receipt":""#) {
            reports.extend([r#"{"receipt":""#, receipt]);
            if is_across {
                reports
                    .extend([r#"","queue":""#, queues.next().context("a delivery has no queue")?]);
            }
            reports.push_str(r#"","outcome":"done"},"#);
        }
        reports.pop();
        Ok(values(reply, r#""body":""#))
    }
}

impl Connection for Http {
    async fn send(&mut self, count: usize) -> Result<()> {
        self.send_bodies((0..count).map(|_| body())).await
    }

    async fn claim(&mut self, count: usize) -> Result<usize> {
        Ok(self.claim_bodies(count, 0).await?.count())
    }

    async fn settle(&mut self) -> Result<()> {
        if self.settling != Settling::Apart {
            return Ok(());
        }
        self.request.clear();
        self.request.extend([r#"{"results":["#, &self.reports, "]}"]);
        post(&mut self.socket, format_args!("queues/q{}/settle", self.queue), &self.request)
            .await
            .map(drop)
    }
}
