//! `queues`, `queue` and `nodes`.

mod command;
mod nodes;
mod overview;
mod patterns;
mod set;
mod show;

pub(crate) use self::command::QueueCommand;
pub(crate) use self::nodes::nodes;
pub(crate) use self::overview::list;
pub(crate) use self::patterns::{at_least_one, is_pattern, matching};
