//! What a queue can do while it is still being loaded.

use doggedly_core::{Intake, Time};

use super::commits::Waiting;

pub(crate) struct EarlySends {
    /// Takes the messages that need nothing of what is being loaded.
    pub(crate) intake: Intake,
    pub(crate) now: Time,
    pub(super) waiting: Waiting,
    /// Set if the queue is to stop, so that the rest of the load is spared.
    pub(super) must_stop: bool,
}
