//! All that is said to a user's database.
//!
//! No statement leaves anything behind in its session but `application_name`, which poolers keep track of. So
//! a pooler in transaction mode may stand between.

mod cancels;
mod catalog;
mod claim;
mod dead;
mod dead_count;
mod dead_list;
mod encoding;
mod explain;
mod findings;
mod id;
mod identity;
mod inspect;
mod install;
mod list;
mod locks;
mod mapping;
mod message;
mod read;
mod remove;
mod replay;
mod session;
mod table;
mod trigger;
mod watch;

pub(crate) use self::claim::CLAIM_LASTS;
pub use self::claim::Store;
pub use self::dead_list::dead_rows;
pub(crate) use self::identity::Identity;
pub use self::install::{Installed, OUTBOX_SQL, install};
pub use self::replay::replay;
pub(crate) use self::session::{Session, check};
pub use self::trigger::copying_trigger;
