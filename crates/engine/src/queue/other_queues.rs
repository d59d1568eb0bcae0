//! The one way by which a queue's task reaches another queue.

use std::fmt::Debug;
use std::sync::Arc;

use doggedly_core::{Id, Received};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::portable::Portable;

/// Takes a shipment to a queue, wherever that is, and creates the queue if need be.
pub(crate) trait OtherQueues: Debug + Send + Sync {
    fn ship_to(
        self: Arc<Self>,
        destination: &str,
        call: Receive,
    ) -> BoxFuture<'static, Result<Received>>;
}

/// The messages of a shipment. With none, it only makes its source known to its destination.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Receive {
    pub(crate) source: Arc<str>,
    pub(crate) transfers: Vec<SentTransfer>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SentTransfer {
    pub(crate) number: Id,
    pub(crate) message: Portable,
    pub(crate) is_overdue: bool,
}
