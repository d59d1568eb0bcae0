//! The protocol of Amazon SQS, as a way in. An SQS queue is an ordinary queue, and `docs/sqs.md` says how the terms map.
//!
//! `front` takes a request, has `signature` check it, and hands it to one of the `actions`. This crate keeps no state:
//! what SQS has and a policy has not is in the policy's `annotations`.
//!
//! This crate is internal to Doggedly, and may change in any release.

mod actions;
mod batch;
mod caller;
mod digests;
mod fault;
mod front;
mod message_attributes;
mod names;
mod packing;
mod parameters;
mod queue_attributes;
mod redrive;
mod reply;
mod signature;

pub use self::actions::add_calls;
pub use self::front::Sqs;
pub use self::names::Account;
