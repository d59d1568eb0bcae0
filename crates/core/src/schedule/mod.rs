//! Schedules: what each one says, how far it has come, and which is due next.

mod definition;
mod position;
mod table;

pub use self::definition::Schedule;
pub use self::position::SchedulePosition;
pub(crate) use self::table::{Entry, Schedules};
