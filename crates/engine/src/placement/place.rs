//! What the rest of the engine asks about where queues are. It doesn't know whether there is a cluster.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use doggedly_wire::Node;
use http::HeaderMap;
use tokio::sync::watch;
use tokio::time::Instant;

use super::peer::Peer;
use crate::error::Result;
use crate::queue::QueueHandle;

/// Where a queue is.
#[derive(Debug)]
pub(crate) enum Place {
    Here(Arc<QueueHandle>),
    At(Arc<Peer>),
    Nowhere,
}

/// Who has made a call that only nodes may make.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    Member,
    /// A node of a copy of this cluster's database.
    Stranger,
}

#[async_trait]
pub(crate) trait Placement: Debug + Send + Sync {
    /// Finds a queue that is not running here. It is created if need be and `create` is set.
    async fn locate(&self, name: &str, create: bool) -> Result<Place>;

    /// Says that a queue was not where [`Placement::locate`] said.
    fn forget(&self, name: &str);

    /// Returns once a queue may have been created that was found nowhere.
    async fn wait_for_creation(&self, name: &str);

    /// How long a call that has had no effect is tried again while its queue moves.
    fn patience(&self) -> Duration;

    /// The servers that share the store, with the queues of each.
    async fn nodes(&self) -> Result<Vec<Node>>;

    /// The other nodes that this one knows of, as they come and go.
    fn peers(&self) -> watch::Receiver<Vec<Arc<Peer>>>;

    /// How many nodes there were when this one last looked.
    fn node_count(&self) -> u64;

    /// Checks who has sent these headers. Anyone but a node is refused.
    async fn identify(&self, headers: &HeaderMap) -> Result<Caller>;

    /// The stored queues that are loaded before the server says that it has started.
    async fn queues_to_load_at_start(&self) -> Result<Vec<String>>;

    /// Keeps the queues and the clock of this node in step with what is outside it, for as long as it is polled.
    async fn tend(&self);

    /// Gives this node's queues to those that stay. Pushes may go on until `deadline`.
    async fn leave(&self, deadline: Instant);
}
