//! Every route.

use axum::Router;
use axum::routing::post;
use doggedly_engine::{Error, PEER_ROUTE};
use doggedly_wire::Code;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::reply::Refused;
use crate::{
    dashboard, export_import, health, lanes, listing, messages, nodes, openapi, outboxes, overview,
    peers, queues, raw_send, schedules, topics, work,
};

pub(crate) fn router(app: App) -> Router {
    let (routes, described) = OpenApiRouter::new()
        .routes(routes!(queues::show, queues::replace, queues::patch, queues::delete))
        .routes(routes!(lanes::list))
        .routes(routes!(queues::trend))
        .routes(routes!(queues::causes))
        .routes(routes!(queues::rotate_secret))
        .routes(routes!(queues::pause))
        .routes(routes!(queues::resume))
        .routes(routes!(messages::send, listing::of_one))
        .routes(routes!(listing::counts))
        .routes(routes!(listing::across))
        .routes(routes!(raw_send::send))
        .routes(routes!(messages::show))
        .routes(routes!(messages::cancel))
        .routes(routes!(messages::retry))
        .routes(routes!(messages::replay))
        .routes(routes!(messages::erase))
        .routes(routes!(work::claim))
        .routes(routes!(work::claim_across))
        .routes(routes!(work::settle))
        .routes(routes!(work::settle_across))
        .routes(routes!(work::extend))
        .routes(routes!(work::extend_across))
        .routes(routes!(work::confirm))
        .routes(routes!(schedules::list))
        .routes(routes!(schedules::show, schedules::set, schedules::delete))
        .routes(routes!(schedules::run))
        .routes(routes!(schedules::pause))
        .routes(routes!(schedules::resume))
        .routes(routes!(topics::list))
        .routes(routes!(topics::show, topics::set, topics::delete))
        .routes(routes!(topics::transfers))
        .routes(routes!(topics::hold))
        .routes(routes!(export_import::export))
        .routes(routes!(export_import::import))
        .routes(routes!(health::alive))
        .routes(routes!(health::ready))
        .routes(routes!(health::metrics))
        .routes(routes!(queues::list))
        .routes(routes!(nodes::list))
        .routes(routes!(overview::overview))
        .routes(routes!(overview::search))
        .routes(routes!(overview::rights))
        .routes(routes!(outboxes::list))
        .routes(routes!(outboxes::dead_rows))
        .split_for_parts();
    routes
        .merge(openapi::route(described))
        .merge(dashboard::routes())
        .route(PEER_ROUTE, post(peers::answer))
        .fallback(async |uri: http::Uri| {
            Refused::from(Error::new(Code::NotFound, format!("there is no route {}", uri.path())))
        })
        .method_not_allowed_fallback(async |method: http::Method| {
            Refused::from(Error::new(
                Code::MethodNotAllowed,
                format!("this route doesn't take {method}"),
            ))
        })
        .with_state(app)
}
