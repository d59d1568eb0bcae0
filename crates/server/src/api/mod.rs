//! The HTTP API.

mod access;
mod health;
mod listener;
mod messages;
mod queues;
mod reply;
mod request;
mod work;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use doggedly_wire::Code;
use tokio::sync::Semaphore;

pub(crate) use self::listener::serve;
use crate::error::Error;
use crate::queue::Registry;

/// What every handler has at hand.
#[derive(Clone, Debug)]
struct App {
    registry: Arc<Registry>,
    /// The memory that the bodies of all requests may take, in KiB.
    memory: Arc<Semaphore>,
}

fn router(registry: Arc<Registry>) -> Router {
    let queue = |path: &str| format!("/v1/queues/{{queue}}{path}");
    Router::new()
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(health::metrics))
        .route("/v1/queues", get(queues::list))
        .route(
            &queue(""),
            get(queues::show).put(queues::replace).patch(queues::patch).delete(queues::delete),
        )
        .route(&queue("/lanes"), get(queues::lanes))
        .route(&queue("/pause"), post(queues::pause))
        .route(&queue("/resume"), post(queues::resume))
        .route(&queue("/messages"), post(messages::send).get(messages::list))
        .route(&queue("/messages/{id}"), get(messages::show))
        .route(&queue("/cancel"), post(messages::cancel))
        .route(&queue("/retry"), post(messages::retry))
        .route(&queue("/replay"), post(messages::replay))
        .route(&queue("/erase"), post(messages::erase))
        .route(&queue("/claim"), post(work::claim))
        .route(&queue("/settle"), post(work::settle))
        .route(&queue("/extend"), post(work::extend))
        .route(&queue("/confirm"), post(work::confirm))
        .fallback(async |uri: http::Uri| {
            Error::new(Code::NotFound, format!("there is no route {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: http::Method| {
            Error::new(Code::MethodNotAllowed, format!("this route doesn't take {method}"))
        })
        .with_state(App { registry, memory: Arc::new(Semaphore::new(request::MEMORY_KIB)) })
}
