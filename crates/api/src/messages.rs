//! Routes that send messages, look at them, and act on them from outside.

use axum::extract::Path;
use doggedly_core::Action;
use doggedly_engine::{Filter, QueueRef};
use doggedly_wire::limits::{check_headers, entries};
use doggedly_wire::{Affected, Message, Record, RequestNumber, Results, Selection, Sent, Span};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::access::{Administering, Operating, Reading, Sending};
use crate::reply::{Json, Result};
use crate::request::{Body, Query, entry};

const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

/// Messages to send.
#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "{\"messages\": [...]}")]
struct Batch<'a> {
    #[schema(value_type = Vec<Message>, max_items = 1000)]
    #[serde(borrow, deserialize_with = "entries")]
    messages: Vec<&'a RawValue>,
    /// Makes the request safe to repeat, without dedup keys.
    request: Option<RequestNumber>,
}

/// Sends messages. Each succeeds or fails by itself.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/messages", security(("token" = ["send"])),
    request_body = Batch, responses((status = OK, body = Results<Sent>)),
)]
pub(crate) async fn send(
    headers: http::HeaderMap,
    mut request: Sending,
) -> Result<Json<Results<Sent>>> {
    let Batch { messages, request: number } = request.body.json()?;
    request.queue.make_room_for(messages.len()).await?;
    let mut messages: Vec<_> = messages.into_iter().map(entry).collect();
    pass_trace_on(&headers, messages.iter_mut().flatten());
    drop(request.body);
    Ok(Json(Results { results: request.queue.send(messages, number).await? }))
}

/// Gives each message that has no trace of its own the one that its request belongs to.
pub(crate) fn pass_trace_on<'a>(
    request: &http::HeaderMap,
    messages: impl IntoIterator<Item = &'a mut Message>,
) {
    if !request.contains_key(TRACE_HEADERS[0]) {
        return;
    }
    for message in messages {
        let mut headers = message.headers.clone().unwrap_or_default();
        let has_own = headers.keys().any(|name| name.eq_ignore_ascii_case(TRACE_HEADERS[0]));
        for name in TRACE_HEADERS {
            if let Some(value) = request.get(name).and_then(|value| value.to_str().ok()) {
                headers.insert(name.into(), value.into());
            }
        }
        let pairs = headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        if !has_own && check_headers(pairs).is_ok() {
            message.headers = Some(headers);
        }
    }
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct Showing {
    /// Replies once the message has ended, or else after this long: up to 60 s.
    wait: Option<Span>,
    /// Gives the body as `body_base64`, for readers whose JSON parser would change its digits.
    #[serde(default)]
    base64: bool,
}

/// Gives a message with its history and what it waits for.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/messages/{id}", operation_id = "get_message", security(("token" = ["read"])),
    params(("id" = String, Path), Showing), responses((status = OK, body = Record)),
)]
pub(crate) async fn show(
    Path((_, id)): Path<(String, String)>,
    Query(showing): Query<Showing>,
    request: Reading,
) -> Result<Json<Record>> {
    Ok(Json(request.queue.message(&id, showing.base64, showing.wait.unwrap_or_default()).await?))
}

/// Ends messages, dead ones too.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/cancel", security(("token" = ["operate"]), ("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(crate) async fn cancel(request: Operating) -> Result<Json<Affected>> {
    act(request.queue, request.body, Action::Cancel).await
}

/// Makes scheduled, retrying and accepted messages due now.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/retry", security(("token" = ["operate"]), ("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(crate) async fn retry(request: Operating) -> Result<Json<Affected>> {
    act(request.queue, request.body, Action::Retry).await
}

/// Makes dead messages, or done ones named by id or by their state, due again.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/replay", security(("token" = ["operate"]), ("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(crate) async fn replay(request: Operating) -> Result<Json<Affected>> {
    act(request.queue, request.body, Action::Replay).await
}

/// Deletes messages with their copies, and destroys what remains of them.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/erase", security(("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(crate) async fn erase(request: Administering) -> Result<Json<Affected>> {
    act(request.queue, request.body, Action::Erase).await
}

async fn act(queue: QueueRef, body: Body, action: Action) -> Result<Json<Affected>> {
    let filter = Filter::new(action, body.into_json()?);
    Ok(Json(Affected { count: queue.act(filter).await? }))
}
