//! How the API learns of outboxes, which are another way in.

use std::fmt::Debug;

use doggedly_engine::Result;
use doggedly_wire::{DeadRow, OutboxInfo};
use futures_util::future::BoxFuture;

/// The outboxes that this server sweeps.
pub trait OutboxSource: Debug + Send + Sync {
    /// How each is doing. This asks no database.
    fn list(&self) -> Vec<OutboxInfo>;

    /// Up to `limit` dead rows of one outbox, whose ids are above `after`.
    fn dead_rows<'a>(
        &'a self,
        name: &'a str,
        after: Option<i64>,
        limit: usize,
    ) -> BoxFuture<'a, Result<Vec<DeadRow>>>;
}
