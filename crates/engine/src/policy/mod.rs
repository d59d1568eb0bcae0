//! Where a queue's policy comes from: the defaults that match its name, then the config file or the API.

mod current;
mod ineffective;
mod parse;
mod policies;
mod resolved;
mod schedules;
mod subscriptions;

pub use doggedly_sinks::Object;

pub(crate) use self::current::CurrentPolicies;
pub use self::policies::Policies;
pub(crate) use self::resolved::Resolved;
pub use self::resolved::destinations_in;
