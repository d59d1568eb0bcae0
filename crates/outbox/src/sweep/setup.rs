//! What a sweep is given when it starts.

use std::time::Duration;

use super::position::{Origin, PositionNames};

/// What a sweep is told of its table.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The names of the table's positions.
    pub names: PositionNames,
    /// The names of the positions of this server's other outboxes.
    pub siblings: Vec<String>,
    /// What the table's positions say of it.
    pub origin: Origin,
    /// Whether each new row has a higher integer id than all that were inserted before it.
    pub ids_count_up: bool,
    /// The most rows in a pass.
    pub batch: usize,
    /// The time between passes, when there is nothing to do.
    pub interval: Duration,
}
