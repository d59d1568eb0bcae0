//! `work`: a worker whose handler is a command.

mod child;
mod command;
mod variables;

pub(crate) use self::command::Work;
