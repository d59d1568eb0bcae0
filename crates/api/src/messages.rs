//! Routes that send messages, look at them, and act on them from outside.

use axum::extract::Path;
use doggedly_core::Action;
use doggedly_engine::{Error, Filter};
use doggedly_wire::limits::{check_headers, entries};
use doggedly_wire::{
    Affected, Message, Record, RecordPage, RequestNumber, Results, Selection, Sent, Span, State,
    Timestamp,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::access::{Administering, Reading, Sending};
use crate::reply::{Json, Result};
use crate::request::{Query, entry, page_length};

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
pub(crate) struct Listing {
    state: Option<State>,
    r#type: Option<String>,
    lane: Option<String>,
    tag: Option<String>,
    order_key: Option<String>,
    dedup_key: Option<String>,
    before: Option<Timestamp>,
    after: Option<Timestamp>,
    cursor: Option<String>,
    limit: Option<u32>,
    /// Gives every body as `body_base64`, for readers whose JSON parser would change its digits.
    #[serde(default)]
    base64: bool,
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

/// Lists messages in the order sent; done and cancelled ones only if `state` asks.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/messages", operation_id = "list_messages", security(("token" = ["read"])),
    params(Listing), responses((status = OK, body = RecordPage)),
)]
pub(crate) async fn list(
    Query(listing): Query<Listing>,
    request: Reading,
) -> Result<Json<RecordPage>> {
    let Listing {
        state,
        r#type,
        lane,
        tag,
        order_key,
        dedup_key,
        before,
        after,
        cursor,
        limit,
        base64,
    } = listing;
    let listing = doggedly_engine::Listing {
        selection: Selection {
            state,
            r#type,
            lane,
            tag,
            order_key,
            dedup_key,
            before,
            after,
            ..Selection::default()
        },
        start: cursor.map_or(Ok(0), |cursor| cursor.parse()).map_err(|_| Error::bad_cursor())?,
        limit: page_length(limit)?,
        as_base64: base64,
    };
    Ok(Json(request.queue.list(listing).await?))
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
    post, path = "/v1/queues/{queue}/cancel", security(("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(crate) async fn cancel(request: Administering) -> Result<Json<Affected>> {
    act(request, Action::Cancel).await
}

/// Makes scheduled, retrying and accepted messages due now.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/retry", security(("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(crate) async fn retry(request: Administering) -> Result<Json<Affected>> {
    act(request, Action::Retry).await
}

/// Makes dead messages, or done ones named by id, due again.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/replay", security(("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(crate) async fn replay(request: Administering) -> Result<Json<Affected>> {
    act(request, Action::Replay).await
}

/// Deletes messages, and destroys what remains of them.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/erase", security(("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(crate) async fn erase(request: Administering) -> Result<Json<Affected>> {
    act(request, Action::Erase).await
}

async fn act(request: Administering, action: Action) -> Result<Json<Affected>> {
    let filter = Filter::new(action, request.body.into_json()?);
    Ok(Json(Affected { count: request.queue.act(filter).await? }))
}
