//! `send`.

mod command;
mod line_sender;

pub(crate) use self::command::Send;
