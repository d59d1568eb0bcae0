//! Routes that send messages, look at them, and act on them from outside.

use axum::extract::Path;
use doggedly_core::{Action, Selector};
use doggedly_store::Need;
use doggedly_wire::limits::{REQUEST_BYTES, check_label, entries};
use doggedly_wire::{
    Affected, Code, Message, Record, RecordPage, RequestNumber, Results, Selection, Sent, State,
    Timestamp,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::access::{Administering, Reading, Sending};
use super::reply::{Json, results};
use super::request::{Payload, Query, bad_cursor, entry, page_length};
use crate::error::{Error, Result};
use crate::message;
use crate::queue::senders;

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
pub(super) async fn send(
    call: Sending,
    headers: http::HeaderMap,
    payload: Payload,
) -> Result<Json<Results<Sent>>> {
    let context = call.context();
    context.admit(Need::Growth)?;
    let now = context.clock.timestamp();
    let accept = |json| message::accept(traced(entry(json)?, &headers), now, context.max_body);
    let Batch { messages, request } = payload.json()?;
    if let Some(request) = &request {
        check_label("request.sender", &request.sender).map_err(Error::invalid)?;
    }
    let messages: Vec<_> = messages.into_iter().map(accept).collect();
    let creates = context.auto_create && messages.iter().any(Result::is_ok);
    let queue = match call.registry.get(&call.name, creates).await {
        Err(error) if error.code == Code::NotFound && context.auto_create => {
            return Ok(results(messages.into_iter().filter_map(Result::err).map(Err)));
        }
        queue => queue?,
    };
    let sent = queue.run(|live| match request {
        Some(request) => senders::send_once(&mut live.core, &request, messages),
        None => Ok(senders::send(&mut live.core, messages)),
    });
    Ok(Json(Results { results: sent.await? }))
}

/// Gives a message that has no trace of its own the one that its request belongs to.
fn traced(mut message: Message, request: &http::HeaderMap) -> Message {
    if request.contains_key(TRACE_HEADERS[0]) {
        let mut headers = message.headers.clone().unwrap_or_default();
        let has_own = headers.keys().any(|name| name.eq_ignore_ascii_case(TRACE_HEADERS[0]));
        headers.extend(
            TRACE_HEADERS
                .iter()
                .filter_map(|&name| Some((name.into(), request.get(name)?.to_str().ok()?.into()))),
        );
        if !has_own && message::check_headers(&headers).is_ok() {
            message.headers = Some(headers);
        }
    }
    message
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    state: Option<State>,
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
pub(super) struct Showing {
    /// Gives the body as `body_base64`, for readers whose JSON parser would change its digits.
    #[serde(default)]
    base64: bool,
}

/// Lists messages in the order sent; done and cancelled ones only if `state` asks.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/messages", operation_id = "list_messages", security(("token" = ["read"])),
    params(Listing), responses((status = OK, body = RecordPage)),
)]
pub(super) async fn list(
    call: Reading,
    Query(listing): Query<Listing>,
) -> Result<Json<RecordPage>> {
    let Listing { state, lane, tag, order_key, dedup_key, before, after, cursor, limit, base64 } =
        listing;
    let selector = Selector::new(&Selection {
        state,
        lane,
        tag,
        order_key,
        dedup_key,
        before,
        after,
        ..Selection::default()
    });
    let selector =
        selector.only(|found| state.is_some() || !matches!(found, State::Done | State::Cancelled));
    let start = cursor.map_or(Ok(0), |cursor| cursor.parse().map_err(|_| bad_cursor()))?;
    let limit = page_length(limit)?;
    let queue = call.queue().await?;
    let (views, next) = queue.page(selector, start, limit, REQUEST_BYTES).await?;
    Ok(Json(RecordPage {
        messages: queue.records(views, base64).await?,
        cursor: next.map(|next| next.to_string()),
    }))
}

/// Gives a message with its history and what it waits for.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/messages/{id}", operation_id = "get_message", security(("token" = ["read"])),
    params(("id" = String, Path), Showing), responses((status = OK, body = Record)),
)]
pub(super) async fn show(
    call: Reading,
    Path((_, id)): Path<(String, String)>,
    Query(Showing { base64 }): Query<Showing>,
) -> Result<Json<Record>> {
    let (queue, parsed) = (call.queue().await?, id.parse().ok());
    let view = queue.run(move |live| Ok(parsed.and_then(|id| live.core.get(id)))).await?;
    let record = queue.records(view.into_iter().collect(), base64).await?.pop();
    record.map(Json).ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!(
                "queue {:?} has no message {id:?}; it may have ended and been deleted",
                call.name
            ),
        )
    })
}

/// Ends messages, dead ones too.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/cancel", security(("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(super) async fn cancel(call: Administering, payload: Payload) -> Result<Json<Affected>> {
    act(call, payload, Action::Cancel).await
}

/// Makes scheduled, retrying and accepted messages due now.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/retry", security(("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(super) async fn retry(call: Administering, payload: Payload) -> Result<Json<Affected>> {
    act(call, payload, Action::Retry).await
}

/// Makes dead messages, or done ones named by id, due again.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/replay", security(("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(super) async fn replay(call: Administering, payload: Payload) -> Result<Json<Affected>> {
    act(call, payload, Action::Replay).await
}

/// Deletes messages, and destroys what remains of them.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/erase", security(("token" = ["admin"])),
    request_body = Selection, responses((status = OK, body = Affected)),
)]
pub(super) async fn erase(call: Administering, payload: Payload) -> Result<Json<Affected>> {
    act(call, payload, Action::Erase).await
}

async fn act(call: Administering, payload: Payload, action: Action) -> Result<Json<Affected>> {
    let selection: Selection = payload.json()?;
    match (selection.narrows(), selection.all == Some(true)) {
        (false, false) => Err(Error::invalid(
            "say which messages: by a selector such as tag or state, by ids, or with all = true",
        )),
        (true, true) => Err(Error::invalid("all: give either all or a selector, not both")),
        _ => Ok(Json(Affected { count: call.queue().await?.act(action, selection).await? })),
    }
}
