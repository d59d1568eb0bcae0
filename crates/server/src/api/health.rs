//! Routes for supervisors and monitors.

use axum::extract::State;
use axum::response::IntoResponse;
use doggedly_store::Need;
use futures_util::future::join_all;
use http::header::CONTENT_TYPE;

use super::App;
use super::access::Caller;
use super::reply::{Empty, Json};
use crate::config::Scope;
use crate::error::{Error, Result};
use crate::queue::Live;

/// Says that the server is alive.
#[utoipa::path(
    get, path = "/healthz", operation_id = "check_health",
    responses((status = OK, body = Empty)),
)]
pub(super) async fn alive() -> Json<Empty> {
    Json(Empty {})
}

/// Says whether the server can store a message.
#[utoipa::path(
    get, path = "/readyz", operation_id = "check_readiness",
    responses((status = OK, body = Empty)),
)]
pub(super) async fn ready(State(app): State<App>) -> Result<Json<Empty>> {
    if app.registry.context.stopping.is_cancelled() {
        return Err(Error::unavailable("the server is shutting down"));
    }
    // The cause is left out, since this route needs no token and the cause may name paths and hosts.
    let not_ready = |error: Error| Error {
        message: "the store can't take a write; see the server's log".into(),
        ..error
    };
    app.registry.context.admit(Need::Growth).map(|()| Json(Empty {})).map_err(not_ready)
}

/// Gives this node's metrics in Prometheus's format.
#[utoipa::path(
    get, path = "/metrics", operation_id = "get_metrics", security(("token" = ["read"])),
    responses((status = OK, body = String)),
)]
pub(super) async fn metrics(caller: Caller) -> Result<impl IntoResponse> {
    caller.require_for_all(Scope::Read)?;
    let (context, queues) = (&caller.registry.context, caller.registry.all_loaded());
    let figures: Vec<_> = join_all(queues.iter().map(|queue| queue.peek(Live::figures)))
        .await
        .into_iter()
        .flatten()
        .collect();
    let mut store = vec![
        ("store_bytes", "Space that the store takes", context.store.bytes() as f64),
        (
            "store_writable",
            "0 while the store refuses sends: it is full, has failed or can't be reached",
            context.admit(Need::Growth).is_ok().into(),
        ),
    ];
    let nodes = context.cluster.as_ref().map_or(1, |cluster| cluster.store.live_nodes());
    store.push(("nodes", "Nodes that held a lease when this one last looked", nodes as f64));
    if let Some(disk) = context.data.as_ref().and_then(|data| rustix::fs::statvfs(data).ok()) {
        let free = disk.f_bavail as f64 * disk.f_frsize as f64;
        store.push(("disk_free_bytes", "Space left on the embedded log's disk", free));
    }
    Ok((
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        context.metrics.render(&figures, &store),
    ))
}
