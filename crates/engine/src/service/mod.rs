//! One typed call for each thing that can be done to a queue, wherever that queue is.

mod across;
mod acting;
mod claiming;
mod erasing;
mod follow_ups;
mod listing;
mod managing;
mod messages;
mod overview;
mod pinned;
mod routing;
mod schedules;
mod server;
mod topics;
mod working;

pub(crate) use self::routing::Shared;
pub use self::routing::{QueueRef, Service};
