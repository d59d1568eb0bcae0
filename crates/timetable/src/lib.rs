//! The times at which a cron expression or an interval fires. Each such time is a *tick*.
//!
//! This crate is internal to Doggedly, and may change in any release.

mod cron;
mod error;
mod timetable;

pub use error::Error;
pub use timetable::Timetable;
