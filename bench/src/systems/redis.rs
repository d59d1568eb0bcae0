//! Redis Streams with a consumer group, syncing every write. Each step is one pipeline.

use anyhow::{Result, bail};

use crate::load::{BODY_BYTES, Connection, System, body};
use crate::process::Process;
use crate::socket::Socket;

pub(crate) struct Redis {
    pub(crate) process: Process,
    /// Whether a settle goes in one pipeline with the next claim.
    pub(crate) settles_in_claim: bool,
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
        let program = std::env::var_os("REDIS_SERVER").unwrap_or("redis-server".into());
        let redis = Self {
            process: Process::start(program, "./config", &config)?,
            settles_in_claim: false,
        };
        let mut socket = redis.connect().await?.socket;
        write!(socket, "XGROUP CREATE q workers 0 MKSTREAM\r\n");
        socket.expect(1, "+OK").await?;
        Ok(redis)
    }

    /// Has it replace its log of commands by a snapshot, as it does by itself from time to time.
    pub(crate) async fn rewrite_log(&self) -> Result<()> {
        let mut socket = self.connect().await?.socket;
        let mut has_asked = false;
        loop {
            write!(socket, "INFO persistence\r\n");
            let length: usize = socket.line().await?[1..].parse()?;
            let info = str::from_utf8(socket.bytes(length + 2).await?)?;
            if !info.contains("aof_rewrite_in_progress:0") {
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            } else if std::mem::replace(&mut has_asked, true) {
                return Ok(());
            } else {
                write!(socket, "BGREWRITEAOF\r\n");
                socket.expect(1, "+").await?;
            }
        }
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
                return Ok(Resp {
                    socket,
                    ids: String::new(),
                    claimed: 0,
                    settles_in_claim: self.settles_in_claim,
                });
            }
        }
    }
}

pub(crate) struct Resp {
    socket: Socket,
    /// As arguments of a command.
    ids: String,
    claimed: usize,
    settles_in_claim: bool,
}

impl Resp {
    fn write_settle(&mut self) {
        let Self { socket, ids, claimed, .. } = self;
        write!(socket, "*{}\r\n$4\r\nXACK\r\n$1\r\nq\r\n$7\r\nworkers\r\n{ids}", *claimed + 3);
        write!(socket, "*{}\r\n$4\r\nXDEL\r\n$1\r\nq\r\n{ids}", *claimed + 2);
    }

    async fn read_settled(&mut self) -> Result<()> {
        self.socket.expect(2, &format!(":{}", std::mem::take(&mut self.claimed))).await
    }
}

impl Connection for Resp {
    async fn send(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            write!(
                self.socket,
                "*5\r\n$4\r\nXADD\r\n$1\r\nq\r\n$1\r\n*\r\n$1\r\nb\r\n${}\r\n{}\r\n",
                BODY_BYTES.get(),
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
        let settles = self.settles_in_claim && self.claimed > 0;
        if settles {
            self.write_settle();
        }
        write!(self.socket, "XREADGROUP GROUP workers worker COUNT {count} STREAMS q >\r\n");
        if settles {
            self.read_settled().await?;
        }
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
            self.socket.bytes(BODY_BYTES.get() + 2).await?;
        }
        Ok(self.claimed)
    }

    async fn settle(&mut self) -> Result<()> {
        if self.settles_in_claim {
            return Ok(());
        }
        self.write_settle();
        self.read_settled().await
    }
}
