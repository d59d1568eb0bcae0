//! Any node answers any request: one for a queue that is elsewhere goes on to its owner, with its caller's token.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::{FromRequest, FromRequestParts, Path, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use doggedly_wire::Code;
use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};

use super::App;
use super::access::Caller;
use super::reply::Json;
use super::request::Payload;
use crate::cluster::{Errand, FORWARDED, NODE_SECRET};
use crate::error::{Error, Result};

/// A handler that finds its queue elsewhere has done nothing, and leaves its error in its response.
fn unless_misplaced(mut response: Response) -> Result<Response> {
    response.extensions_mut().remove::<Error>().map_or(Ok(response), Err)
}

/// Tells the node that sent a request on that it has had no effect here.
fn send_back(response: Response) -> Response {
    unless_misplaced(response)
        .unwrap_or_else(|error| (StatusCode::MISDIRECTED_REQUEST, error).into_response())
}

fn only(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    headers
        .iter()
        .filter(|(name, _)| names.contains(&name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

pub(super) async fn to_owner(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let Some(cluster) = &app.registry.context.cluster else { return Ok(next.run(request).await) };
    if request.headers().contains_key(FORWARDED) {
        return Ok(send_back(next.run(request).await));
    }
    let (mut head, body) = request.into_parts();
    Caller::from_request_parts(&mut head, &app).await?; // Before any memory is spent on the body.
    let (body, _counted) = Payload::from_request(Request::new(body), &app).await?.into_parts();
    let queue = head.uri.path().split('/').nth(3).unwrap_or_default();
    let queue = percent_encoding::percent_decode_str(queue).decode_utf8_lossy();

    let attempt = || {
        let handled = next.clone().run(Request::from_parts(head.clone(), body.clone().into()));
        async { unless_misplaced(handled.await) }
    };
    let forwarded = || {
        let mut request = http::Request::new(body.clone());
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
        *request.headers_mut() =
            only(&head.headers, &[AUTHORIZATION.as_str(), "traceparent", "tracestate"]);
        request
    };
    let pass_back = |response: http::Response<Bytes>| {
        let headers = only(
            response.headers(),
            &[CONTENT_TYPE.as_str(), RETRY_AFTER.as_str(), WWW_AUTHENTICATE.as_str()],
        );
        Ok((response.status(), headers, response.into_body()).into_response())
    };
    cluster.route(&queue, attempt, forwarded, pass_back).await
}

/// Runs an errand for another node.
pub(super) async fn errand<E: Errand>(
    State(app): State<App>,
    Path(queue): Path<String>,
    request: Request,
) -> Result<Response> {
    let registry: &Arc<_> = &app.registry;
    let secrets = registry.context.cluster.as_ref().zip(request.headers().get(NODE_SECRET));
    if secrets.is_none_or(|(cluster, shown)| {
        verify_slices_are_equal(cluster.store.secret().as_bytes(), shown.as_bytes()).is_err()
    }) {
        return Err(Error::new(Code::Forbidden, "this route is for the nodes of a cluster"));
    }
    let body = axum::body::to_bytes(request.into_body(), usize::MAX)
        .await
        .map_err(|error| Error::invalid(error.to_string()))?;
    let errand: E =
        serde_json::from_slice(&body).map_err(|error| Error::invalid(error.to_string()))?;
    Ok(send_back(errand.run_here(registry, &queue).await.map(Json).into_response()))
}
