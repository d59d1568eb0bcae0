//! Routes that send messages, look at them, and act on them from outside.

use axum::extract::Path;
use doggedly_core::Action;
use doggedly_engine::{Filter, QueueRef};
use doggedly_wire::limits::entries;
use doggedly_wire::{Affected, Message, Record, RequestNumber, Results, Selection, Sent, Span};
use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::access::{Administering, Operating, Reading, Sending};
use crate::listing::record_form;
use crate::reply::{Json, Result};
use crate::request::{Body, Object, Query, entry};
use crate::trace::Trace;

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

/// The same, for a request in which every message is well-formed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WellFormedBatch {
    #[serde(deserialize_with = "entries")]
    messages: Vec<Object<Message>>,
    request: Option<RequestNumber>,
}

/// Sends messages. Each succeeds or fails by itself.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/messages", security(("token" = ["send"])),
    request_body = Batch, responses((status = OK, body = Results<Sent>)),
)]
pub(crate) async fn send(trace: Trace, mut request: Sending) -> Result<Json<Results<Sent>>> {
    let with_trace = |mut message: Message| {
        trace.pass_on_to(&mut message);
        message
    };
    // Most requests are read in one pass. If a message is malformed, or memory is short, they are read one by one.
    let (messages, number) = if let Some(batch) = request.body.if_well_formed::<WellFormedBatch>()
        && let Some(Ok(())) = request.queue.make_room_for(batch.messages.len()).now_or_never()
    {
        let messages = batch.messages.into_iter().map(|Object(message)| Ok(with_trace(message)));
        (request.queue.accept_each(messages), batch.request)
    } else {
        let batch: Batch<'_> = request.body.json()?;
        request.queue.make_room_for(batch.messages.len()).await?;
        let messages = batch.messages.into_iter().map(|json| entry(json).map(with_trace));
        (request.queue.accept_each(messages), batch.request)
    };
    drop(request.body);
    Ok(Json(Results { results: request.queue.send(messages, number).await? }))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct MessageQuery {
    /// Replies once the message has ended, or else after this long: up to 60 s.
    wait: Option<Span>,
    /// Gives the body as `body_base64`, for readers whose JSON parser would change its digits.
    #[serde(default)]
    base64: bool,
    /// Gives up to so many bytes of the body, as `body_base64`, with its `body_length`. The result and the progress are then strings of JSON.
    preview: Option<usize>,
}

/// Gives a message with its history and what it waits for.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/messages/{id}", operation_id = "get_message", security(("token" = ["read"])),
    params(("id" = String, Path), MessageQuery), responses((status = OK, body = Record)),
)]
pub(crate) async fn show(
    Path((_, id)): Path<(String, String)>,
    Query(query): Query<MessageQuery>,
    request: Reading,
) -> Result<Json<Record>> {
    let form = record_form(query.base64, query.preview);
    Ok(Json(request.queue.message(&id, form, query.wait.unwrap_or_default()).await?))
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
    Ok(Json(queue.act(filter).await?))
}
