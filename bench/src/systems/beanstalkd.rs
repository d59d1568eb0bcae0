//! beanstalkd, syncing every write. Each step is one pipeline.

use anyhow::{Context, Result};

use crate::load::{BODY_BYTES, Connection, System, body};
use crate::process::Process;
use crate::socket::Socket;

pub(crate) struct Beanstalkd(Process);

impl Beanstalkd {
    pub(crate) fn start() -> Result<Self> {
        Process::start("beanstalkd", "-l 127.0.0.1 -p PORT -b . -f0", "").map(Self)
    }
}

impl System for Beanstalkd {
    type Connection = Tube;

    async fn connect(&self) -> Result<Tube> {
        Ok(Tube { socket: Socket::connect(self.0.port).await?, reserved: Vec::new() })
    }
}

pub(crate) struct Tube {
    socket: Socket,
    reserved: Vec<u64>,
}

impl Connection for Tube {
    async fn send(&mut self, count: usize) -> Result<()> {
        (0..count)
            .for_each(|_| write!(self.socket, "put 0 0 30 {}\r\n{}\r\n", BODY_BYTES.get(), body()));
        self.socket.expect(count, "INSERTED").await
    }

    async fn claim(&mut self, count: usize) -> Result<usize> {
        (0..count).for_each(|_| write!(self.socket, "reserve\r\n"));
        for _ in 0..count {
            let line = self.socket.line().await?;
            let id = line
                .strip_prefix("RESERVED ")
                .and_then(|rest| rest.split(' ').next()?.parse().ok());
            self.reserved.push(id.with_context(|| format!("the server said {line:?}"))?);
            self.socket.bytes(BODY_BYTES.get() + 2).await?;
        }
        Ok(count)
    }

    async fn settle(&mut self) -> Result<()> {
        let count = self.reserved.len();
        self.reserved.drain(..).for_each(|id| write!(self.socket, "delete {id}\r\n"));
        self.socket.expect(count, "DELETED").await
    }
}
