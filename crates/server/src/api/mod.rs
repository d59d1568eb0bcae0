//! The HTTP API.

mod access;
mod dashboard;
mod forward;
mod health;
mod listener;
mod messages;
mod nodes;
mod openapi;
mod queues;
mod reply;
mod request;
mod transfer;
mod work;

use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use doggedly_wire::Code;
use tokio::sync::Semaphore;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::listener::serve;
use crate::cluster::Errand;
use crate::error::Error;
use crate::outbox::{ApplyRelay, CancelTag, Look};
use crate::queue::Registry;

/// What every handler has at hand.
#[derive(Clone, Debug)]
struct App {
    registry: Arc<Registry>,
    /// The memory that the bodies of all requests may take, in KiB.
    memory: Arc<Semaphore>,
}

/// The routes that only a queue's owner can answer.
fn queue_routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(queues::show, queues::replace, queues::patch, queues::delete))
        .routes(routes!(queues::lanes))
        .routes(routes!(queues::causes))
        .routes(routes!(queues::pause))
        .routes(routes!(queues::resume))
        .routes(routes!(messages::send, messages::list))
        .routes(routes!(messages::show))
        .routes(routes!(messages::cancel))
        .routes(routes!(messages::retry))
        .routes(routes!(messages::replay))
        .routes(routes!(messages::erase))
        .routes(routes!(work::claim))
        .routes(routes!(work::settle))
        .routes(routes!(work::extend))
        .routes(routes!(work::confirm))
        .routes(routes!(transfer::export))
        .routes(routes!(transfer::import))
}

fn router(registry: Arc<Registry>) -> Router {
    let app = App { registry, memory: Arc::new(Semaphore::new(request::MEMORY_KIB)) };
    let mut routes = queue_routes();
    if app.registry.context.cluster.is_some() {
        routes = routes
            .route_layer(axum::middleware::from_fn_with_state(app.clone(), forward::to_owner))
            .merge(errand::<queues::Describe>())
            .merge(errand::<Look>())
            .merge(errand::<ApplyRelay>())
            .merge(errand::<CancelTag>());
    }
    let (routes, described) = routes
        .routes(routes!(health::alive))
        .routes(routes!(health::ready))
        .routes(routes!(health::metrics))
        .routes(routes!(queues::list))
        .routes(routes!(nodes::list))
        .split_for_parts();
    routes
        .merge(openapi::route(described))
        .merge(dashboard::routes())
        .fallback(async |uri: http::Uri| {
            Error::new(Code::NotFound, format!("there is no route {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: http::Method| {
            Error::new(Code::MethodNotAllowed, format!("this route doesn't take {method}"))
        })
        .with_state(app)
}

fn errand<E: Errand>() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .route(&format!("/v1/errands/{{queue}}/{}", E::NAME), post(forward::errand::<E>))
}
