//! `schedule` and its subcommands.

mod command;
mod set;
mod show;

pub(crate) use self::command::ScheduleCommand;
