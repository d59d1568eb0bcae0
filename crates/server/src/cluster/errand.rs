//! Calls that nodes make for themselves, and not for a user.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::queue::Registry;

/// Has the cluster's secret, on an errand.
pub(crate) const NODE_SECRET: &str = "doggedly-node";

/// Something that a node does to a queue for itself, wherever that queue is.
pub(crate) trait Errand:
    Clone + Serialize + DeserializeOwned + Send + Sync + 'static
{
    type Output: Serialize + DeserializeOwned + Send;
    /// The last part of its route.
    const NAME: &str;

    /// Does it on this node, which fails if the queue is elsewhere.
    fn run_here(
        self,
        registry: &Arc<Registry>,
        queue: &str,
    ) -> impl Future<Output = Result<Self::Output>> + Send;

    fn run(
        self,
        registry: &Arc<Registry>,
        queue: &str,
    ) -> impl Future<Output = Result<Self::Output>> + Send {
        async move {
            let Some(cluster) = &registry.context.cluster else {
                return self.run_here(registry, queue).await;
            };
            let request = || {
                let request = Request::post(format!("/v1/errands/{queue}/{}", Self::NAME))
                    .header(NODE_SECRET, cluster.store.secret());
                request
                    .body(serde_json::to_vec(&self).expect("an errand is JSON").into())
                    .expect("a queue's name is fit for a path")
            };
            let read = |response: Response<Bytes>| {
                let unreadable = |error: serde_json::Error| {
                    Error::unavailable(format!("another node's answer can't be read: {error}"))
                };
                if response.status().is_success() {
                    return serde_json::from_slice(response.body()).map_err(unreadable);
                }
                let error = serde_json::from_slice::<doggedly_wire::Refusal>(response.body())
                    .map_err(unreadable)?
                    .error;
                Err(Error::new(
                    error.code.parse().unwrap_or(doggedly_wire::Code::Unavailable),
                    error.message,
                ))
            };
            cluster.route(queue, || self.clone().run_here(registry, queue), request, read).await
        }
    }
}
