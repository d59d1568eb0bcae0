//! `queues`, `queue` and `nodes`.

mod command;
mod nodes;
mod overview;
mod set;
mod show;

pub(crate) use self::command::QueueCommand;
pub(crate) use self::nodes::nodes;
pub(crate) use self::overview::{all, list};
