//! `work`: a worker whose handler is a command.

mod child;
mod command;
mod result;
mod variables;

pub(crate) use self::command::Work;
