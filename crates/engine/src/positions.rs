//! How far a source of messages has come with a queue, as an export carries it.

use std::fmt::Debug;

use doggedly_core::Queue;
use serde::{Deserialize, Serialize};

/// The name of one of a queue's marks, and its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExportedPosition(pub String, pub String);

/// Knows which of a queue's marks are outboxes' positions, and how two of them are joined.
pub trait Positions: Debug + Send + Sync {
    /// Those that an export needs.
    fn export(&self, queue: &Queue) -> Vec<ExportedPosition>;

    /// Says why a position can't be read, if it can't.
    fn check(&self, position: &ExportedPosition) -> Result<(), String>;

    /// Takes in one that has passed [`Positions::check`].
    fn import(&self, queue: &mut Queue, position: ExportedPosition);
}
