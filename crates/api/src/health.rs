//! Routes for supervisors and monitors.

use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;

use crate::access::Caller;
use crate::app::App;
use crate::reply::{Empty, Json, Result};
use crate::tokens::Scope;

/// Says that the server is alive.
#[utoipa::path(
    get, path = "/healthz", operation_id = "check_health",
    responses((status = OK, body = Empty)),
)]
pub(crate) async fn alive() -> Json<Empty> {
    Json(Empty {})
}

/// Says whether the server can store a message.
#[utoipa::path(
    get, path = "/readyz", operation_id = "check_readiness",
    responses((status = OK, body = Empty)),
)]
pub(crate) async fn ready(State(app): State<App>) -> Result<Json<Empty>> {
    app.service.check_readiness()?;
    Ok(Json(Empty {}))
}

/// Gives this node's metrics in Prometheus's format.
#[utoipa::path(
    get, path = "/metrics", operation_id = "get_metrics", security(("token" = ["read"])),
    responses((status = OK, body = String)),
)]
pub(crate) async fn metrics(caller: Caller) -> Result<impl IntoResponse> {
    caller.require_for_all(Scope::Read)?;
    Ok((
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        caller.service.metrics().await?,
    ))
}
