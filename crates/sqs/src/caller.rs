//! Who is calling, and the queues that they may reach.

use std::sync::Arc;

use doggedly_api::{Grant, Scope};
use doggedly_engine::{QueueRef, Reservation, Service};

use crate::fault::Result;
use crate::names::{Location, queue_in_url};
use crate::parameters::required;

/// A caller whose signature has been checked, for the length of one request.
pub(crate) struct Caller<'a> {
    pub(crate) service: &'a Service,
    pub(crate) grant: Arc<Grant>,
    pub(crate) location: Location<'a>,
    /// The request's, until its queue takes it.
    pub(crate) memory: Option<Reservation>,
}

/// A queue on which the caller may act. It need not exist.
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) queue: QueueRef,
}

impl Caller<'_> {
    /// The queue that the parameter `QueueUrl` names, if the caller has this scope for it.
    pub(crate) fn target(&mut self, scope: Scope, queue_url: Option<String>) -> Result<Target> {
        self.grant.require(scope)?;
        self.named(queue_in_url(&required("QueueUrl", queue_url)?)?)
    }

    /// The queue of this valid name, if the caller's token is for it at all.
    pub(crate) fn named(&mut self, name: &str) -> Result<Target> {
        self.grant.require_queue(name)?;
        let mut queue = self.service.queue(name);
        if let Some(memory) = self.memory.take() {
            queue = queue.holding(memory);
        }
        Ok(Target { name: name.into(), queue })
    }
}
