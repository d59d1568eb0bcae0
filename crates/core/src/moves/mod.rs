//! Moves messages from one queue to another exactly once, though two queues never share a commit.
//!
//! The commit that causes a move stores a *transfer* in the source. That is a record like a message's, which names its
//! destinations and is never scheduled. Its id is its number: ids count up, and no two loads of any queue share one.
//! The transfers for one destination wait on a *link*, and go there in order, a *shipment* at a time.
//!
//! The destination stores the messages and the highest number in one commit, and passes over a number that it has had.
//! So the source may ship a transfer again after any failure. It deletes the record once every destination has it.

mod holds;
mod link;
mod outgoing;
mod shipping;
mod sources;

pub(crate) use self::holds::Holds;
pub(crate) use self::outgoing::Outgoing;
pub use self::shipping::{Received, Shipment, Shipped};
pub(crate) use self::sources::Sources;
