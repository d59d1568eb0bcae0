//! The route that sends a request's body as one message, for `curl` and for senders of webhooks.

use std::collections::BTreeMap;

use doggedly_engine::Error;
use doggedly_wire::{MaxFailures, Message, OnDuplicate, Sent, Size, Span, times};
use http::HeaderMap;
use serde::Deserialize;

use crate::access::Sending;
use crate::reply::{Json, Result};
use crate::request::Query;
use crate::trace::Trace;

const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// The request's headers that say how to read its body, and so travel with the message.
const BODY_HEADERS: [&str; 2] = ["content-type", "content-encoding"];

/// A message's fields, but for its body.
#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fields {
    r#type: Option<String>,
    priority: Option<i32>,
    max_failures: Option<MaxFailures>,
    lane: Option<String>,
    order_key: Option<String>,
    /// The header `Idempotency-Key` does the same.
    dedup_key: Option<String>,
    on_duplicate: Option<OnDuplicate>,
    tag: Option<String>,
    delay: Option<Span>,
    run_at: Option<String>,
    expires_at: Option<String>,
    weight: Option<u32>,
    size: Option<Size>,
    /// A JSON object of names and texts.
    headers: Option<String>,
}

/// Sends the request's body, byte for byte, as one message.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/send", operation_id = "send_raw", security(("token" = ["send"])),
    params(Fields, ("Idempotency-Key" = Option<String>, Header, description = "The message's dedup key.")),
    request_body(content_type = "*/*"), responses((status = OK, body = Sent)),
)]
pub(crate) async fn send(
    Query(fields): Query<Fields>,
    headers: HeaderMap,
    request: Sending,
) -> Result<Json<Sent>> {
    let mut message = message_of(fields, &headers, request.body.0)?;
    Trace::of(&headers).pass_on_to(&mut message);
    let messages = request.queue.accept_each([Ok(message)]);
    let only_result = request.queue.send(messages, None).await?.remove(0);
    Ok(Json(Result::from(only_result).map_err(Error::from)?))
}

fn message_of(fields: Fields, request: &HeaderMap, body: Vec<u8>) -> Result<Message, Error> {
    let dedup_key = match (fields.dedup_key, header_text(request, IDEMPOTENCY_KEY)?) {
        (Some(one), Some(other)) if one != other => {
            return Err(Error::invalid(
                "dedup_key: it differs from the header Idempotency-Key; give one of the two",
            ));
        }
        (in_query, in_header) => in_query.or(in_header),
    };
    let time = |field: &str, text: Option<String>, parse: fn(&str) -> Result<_, String>| {
        // A query's `+`, as in an offset of `+02:00`, is read as a space.
        let hint = if text.as_ref().is_some_and(|text| text.contains(' ')) {
            "; write a + as %2B"
        } else {
            ""
        };
        text.as_deref()
            .map(parse)
            .transpose()
            .map_err(|cause| Error::invalid(format!("{field}: {cause}{hint}")))
    };
    Ok(Message {
        headers: Some(headers_of(fields.headers.as_deref(), request)?),
        r#type: fields.r#type,
        priority: fields.priority,
        max_failures: fields.max_failures,
        lane: fields.lane,
        order_key: fields.order_key,
        dedup_key,
        on_duplicate: fields.on_duplicate,
        tag: fields.tag,
        delay: fields.delay,
        run_at: time("run_at", fields.run_at, times::parse_run_at)?,
        expires_at: time("expires_at", fields.expires_at, times::parse_expires_at)?,
        weight: fields.weight,
        size: fields.size,
        ..Message::new(body)
    })
}

/// The headers that the query gives, and those of the request's body that it doesn't.
fn headers_of(
    in_query: Option<&str>,
    request: &HeaderMap,
) -> Result<BTreeMap<String, String>, Error> {
    let mut headers: BTreeMap<String, String> = serde_json::from_str(in_query.unwrap_or("{}"))
        .map_err(|_| {
            Error::invalid(
                "headers: expected a JSON object of texts, such as {\"x-tenant\": \"acme\"}",
            )
        })?;
    for name in BODY_HEADERS {
        if !headers.keys().any(|given| given.eq_ignore_ascii_case(name))
            && let Some(value) = header_text(request, name)?
        {
            headers.insert(name.into(), value);
        }
    }
    Ok(headers)
}

fn header_text(request: &HeaderMap, name: &str) -> Result<Option<String>, Error> {
    let Some(value) = request.get(name) else { return Ok(None) };
    match str::from_utf8(value.as_bytes()) {
        Ok(text) => Ok(Some(text.into())),
        Err(_) => Err(Error::invalid(format!("the header {name} is not UTF-8"))),
    }
}
