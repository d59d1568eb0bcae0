//! The work that every system is given.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

pub(crate) const USUAL_BODY_BYTES: usize = 256;
const WARM_UP: Duration = Duration::from_secs(1);

thread_local! {
    /// The length of every body. One thread makes all the load.
    pub(crate) static BODY_BYTES: Cell<usize> = const { Cell::new(USUAL_BODY_BYTES) };
}

/// How many connections there are, and how many messages each request carries.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) connections: usize,
    pub(crate) batch: usize,
}

pub(crate) const BATCHES: Shape = Shape { connections: 4, batch: 100 };
pub(crate) const SINGLES: Shape = Shape { connections: 32, batch: 1 };

/// Random letters and digits, which need no escape in any protocol, and have no repeats to compress.
pub(crate) fn body() -> &'static str {
    static TEXT: LazyLock<String> =
        LazyLock::new(|| std::iter::repeat_with(fastrand::alphanumeric).take(128 << 10).collect());
    let length = BODY_BYTES.get();
    &TEXT[fastrand::usize(..TEXT.len() - length)..][..length]
}

/// A running server with one queue.
pub(crate) trait System {
    type Connection: Connection;

    async fn connect(&self) -> Result<Self::Connection>;

    /// Messages a second that pass through it.
    async fn rate(&self, shape: Shape, length: Duration) -> Result<f64> {
        rate(
            try_join_all((0..shape.connections).map(|_| self.connect())).await?,
            shape.batch,
            length,
        )
        .await
    }

    /// Messages a second at which so many are first all sent, and then all claimed and settled.
    async fn rate_through_backlog(&self, shape: Shape, messages: usize) -> Result<f64> {
        let mut connections = try_join_all((0..shape.connections).map(|_| self.connect())).await?;
        let batches_each = messages / shape.connections / shape.batch;
        let began = Instant::now();
        let fill = async |connection: &mut Self::Connection| {
            for _ in 0..batches_each {
                connection.send(shape.batch).await?;
            }
            anyhow::Ok(())
        };
        try_join_all(connections.iter_mut().map(fill)).await?;
        let drain = async |connection: &mut Self::Connection| {
            let mut count = 0;
            while let claimed @ 1.. = connection.claim(shape.batch).await? {
                connection.settle().await?;
                count += claimed;
            }
            anyhow::Ok(count)
        };
        let drained: usize =
            try_join_all(connections.iter_mut().map(drain)).await?.into_iter().sum();
        ensure!(
            drained == batches_each * shape.connections * shape.batch,
            "{drained} messages were drained"
        );
        Ok(drained as f64 / began.elapsed().as_secs_f64())
    }

    /// Leaves so many messages waiting, in thousands.
    async fn fill(&self, messages: usize) -> Result<()> {
        let mut connection = self.connect().await?;
        for _ in 0..messages / 1000 {
            connection.send(1000).await?;
        }
        Ok(())
    }
}

/// Each step returns once the server has answered for all its messages, and fails if it refused any.
pub(crate) trait Connection {
    async fn send(&mut self, count: usize) -> Result<()>;
    /// Takes up to `count` messages with their bodies, and says how many it got.
    async fn claim(&mut self, count: usize) -> Result<usize>;
    /// Ends those that were claimed last.
    async fn settle(&mut self) -> Result<()>;
}

/// Has each connection loop send, claim, settle, and counts what is settled.
pub(crate) async fn rate(
    connections: Vec<impl Connection>,
    batch: usize,
    length: Duration,
) -> Result<f64> {
    let start = Instant::now() + WARM_UP;
    let (counted, settled) = (start..start + length, &Cell::new(0));
    let work = connections.into_iter().map(async |mut connection| {
        while Instant::now() < counted.end {
            connection.send(batch).await?;
            let claimed = connection.claim(batch).await?;
            if claimed > 0 {
                connection.settle().await?;
            }
            if counted.contains(&Instant::now()) {
                settled.set(settled.get() + claimed);
            }
        }
        anyhow::Ok(())
    });
    try_join_all(work).await?;
    Ok(settled.get() as f64 / length.as_secs_f64())
}
