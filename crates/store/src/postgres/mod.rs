//! The store on PostgreSQL, which several nodes may share. The database supplies all agreement.
//!
//! A commit is one row of `doggedly.journal`: an `entry`. Its owner keeps the net effect of a queue's entries in memory, as
//! `unfolded` changes. Now and then it *folds* them: one transaction applies them to `doggedly.folded`, which has a row
//! for each message, and deletes the entries. So a message that comes and goes between two folds never gets a row.

mod appends;
mod entry;
mod fold;
mod journal;
mod lease;
mod membership;
mod node;
mod patience;
mod pool;
mod queue;
mod recent;
mod rows;
mod schema;
mod start;
mod statement;
mod unfolded;
mod upgrade;
mod write;

pub use self::membership::{Assignment, Member, NodeRow, Round, Whereabouts};
pub use self::node::Postgres;
pub use self::start::Joining;
