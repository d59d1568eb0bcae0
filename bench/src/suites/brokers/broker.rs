use anyhow::Result;
use serde_json::Value;

/// The default of `sink.concurrency`.
pub(super) const BATCHES_UNDER_WAY: usize = 32;

/// A broker that has just been started, with a connection of its library.
pub(super) trait Broker: Sized {
    const NAME: &str;
    /// The default of `sink.batch`.
    const BATCH: usize;

    async fn start() -> Result<Self>;
    fn sink(&self) -> Value;
    /// Publishes one message for each id, and waits until all are acknowledged.
    async fn publish(&self, ids: Vec<String>) -> Result<()>;
}
