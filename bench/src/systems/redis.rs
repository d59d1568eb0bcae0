//! Redis Streams with a consumer group, syncing every write. Each step is one pipeline.

use anyhow::{Result, bail};

use crate::load::{BODY_BYTES, Connection, System, body};
use crate::process::Process;
use crate::socket::Socket;

pub(crate) struct Redis {
    pub(crate) process: Process,
}

impl Redis {
    pub(crate) async fn start() -> Result<Self> {
        Self::start_with("appendonly yes\nappendfsync always").await
    }

    /// One that writes nothing to disk.
    pub(crate) async fn start_in_memory() -> Result<Self> {
        Self::start_with("appendonly no").await
    }

    async fn start_with(storage: &str) -> Result<Self> {
        let config = format!("bind 127.0.0.1\nport PORT\nsave \"\"\n{storage}");
        let redis = Self { process: Process::start("redis-server", "./config", &config)? };
        let mut socket = redis.connect().await?.socket;
        write!(socket, "XGROUP CREATE q workers 0 MKSTREAM\r\n");
        socket.expect(1, "+OK").await?;
        Ok(redis)
    }
}

impl System for Redis {
    type Connection = Resp;

    /// Redis takes connections while it loads, and refuses their commands.
    async fn connect(&self) -> Result<Resp> {
        let mut socket = Socket::connect(self.process.port).await?;
        loop {
            write!(socket, "EXISTS q\r\n");
            if !socket.line().await?.starts_with("-LOADING") {
                return Ok(Resp { socket, ids: String::new(), claimed: 0 });
            }
        }
    }
}

pub(crate) struct Resp {
    socket: Socket,
    /// As arguments of a command.
    ids: String,
    claimed: usize,
}

impl Connection for Resp {
    async fn send(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            write!(
                self.socket,
                "*5\r\n$4\r\nXADD\r\n$1\r\nq\r\n$1\r\n*\r\n$1\r\nb\r\n${BODY_BYTES}\r\n{}\r\n",
                body()
            );
        }
        for _ in 0..count {
            self.socket.expect(1, "$").await?;
            self.socket.line().await?;
        }
        Ok(())
    }

    async fn claim(&mut self, count: usize) -> Result<usize> {
        write!(self.socket, "XREADGROUP GROUP workers worker COUNT {count} STREAMS q >\r\n");
        match self.socket.line().await? {
            "*1" => self.socket.expect(3, "").await?,
            "*-1" => return Ok(0),
            other => bail!("the server said {other:?}"),
        }
        self.claimed = self.socket.line().await?[1..].parse()?;
        self.ids.clear();
        for _ in 0..self.claimed {
            self.socket.expect(1, "*2").await?;
            for _length_then_id in 0..2 {
                self.ids.extend([self.socket.line().await?, "\r\n"]);
            }
            self.socket.expect(4, "").await?;
            self.socket.bytes(BODY_BYTES + 2).await?;
        }
        Ok(self.claimed)
    }

    async fn settle(&mut self) -> Result<()> {
        let Self { socket, ids, claimed } = self;
        write!(socket, "*{}\r\n$4\r\nXACK\r\n$1\r\nq\r\n$7\r\nworkers\r\n{ids}", *claimed + 3);
        write!(socket, "*{}\r\n$4\r\nXDEL\r\n$1\r\nq\r\n{ids}", *claimed + 2);
        socket.expect(2, &format!(":{claimed}")).await
    }
}
