//! The outbox: rows that users insert in their own transactions, swept into queues.
//!
//! Every committed row becomes one message, or one dead row, or a complaint that names it. [`sweep`] decides
//! everything, with no I/O. A [`Sweeper`] does what it asks: on the database by the statements in `postgres`,
//! and on queues through the trait [`Queues`].
//!
//! This crate is internal to Doggedly, and may change in any release.

mod error;
mod postgres;
mod queues;
mod settings;
mod sql_text;
mod start;
pub mod sweep;
mod sweeper;

pub use error::Error;
pub use postgres::{Installed, OUTBOX_SQL, Store, copying_trigger, dead_rows, install, replay};
pub use queues::Queues;
pub use settings::{Outbox, Section};
pub use start::{check, prepare};
pub use sweeper::Sweeper;
