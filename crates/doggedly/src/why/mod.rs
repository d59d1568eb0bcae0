//! `why`: what a message or a backlog waits for, and what someone on call can do about it.

mod command;
mod finding;
mod waiting;

pub(crate) use self::command::Why;
pub(crate) use self::waiting::awaited;
