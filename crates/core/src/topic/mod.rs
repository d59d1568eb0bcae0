//! Which queues get a copy of a topic's message.

mod filter;
mod index;
mod subscriptions;

pub use self::filter::Filter;
pub(crate) use self::subscriptions::Subscriptions;
