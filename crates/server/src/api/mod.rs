//! The HTTP API.

mod access;
mod forward;
mod health;
mod listener;
mod messages;
mod nodes;
mod queues;
mod reply;
mod request;
mod transfer;
mod work;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use doggedly_wire::Code;
use tokio::sync::Semaphore;

pub(crate) use self::listener::serve;
use crate::cluster::Errand;
use crate::error::Error;
use crate::outbox::{CancelTag, Relay, Release};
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
    let app = App { registry, memory: Arc::new(Semaphore::new(request::MEMORY_KIB)) };
    let mut routes = Router::new()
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
        .route(&queue("/export"), get(transfer::export))
        .route(&queue("/import"), post(transfer::import));
    if app.registry.context.cluster.is_some() {
        routes = routes
            .route_layer(axum::middleware::from_fn_with_state(app.clone(), forward::to_owner));
        routes = with_errand::<queues::Describe>(with_errand::<Relay>(with_errand::<Release>(
            with_errand::<CancelTag>(routes),
        )));
    }
    routes
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(health::metrics))
        .route("/v1/queues", get(queues::list))
        .route("/v1/nodes", get(nodes::list))
        .fallback(async |uri: http::Uri| {
            Error::new(Code::NotFound, format!("there is no route {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: http::Method| {
            Error::new(Code::MethodNotAllowed, format!("this route doesn't take {method}"))
        })
        .with_state(app)
}

fn with_errand<E: Errand>(routes: Router<App>) -> Router<App> {
    routes.route(&format!("/v1/errands/{{queue}}/{}", E::NAME), post(forward::errand::<E>))
}
