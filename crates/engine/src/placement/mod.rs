//! Whether a queue is here, or on which node.

mod cluster;
mod peer;
mod place;
mod standalone;

pub(crate) use self::cluster::Cluster;
pub(crate) use self::peer::{Answer, Peer};
pub use self::peer::{PEER_BYTES, PEER_ROUTE, PROTOCOL};
pub(crate) use self::place::{Caller, Place, Placement};
pub(crate) use self::standalone::Standalone;
