//! The store on PostgreSQL, which several nodes may share. The database supplies all agreement.

mod commit;
mod lease;
mod membership;
mod node;
mod pool;
mod queue;
mod recent;
mod rows;
mod schema;
mod start;
mod statement;

pub use self::membership::{Assignment, Member, NodeRow, Round, Whereabouts};
pub use self::node::Postgres;
pub use self::start::Joining;
