//! Messages between their shapes in the API and in the scheduler.

use doggedly_wire::limits::{check_headers, check_label};
use doggedly_wire::{self as wire, Attempt, Base64, Body, Delivery, Record, Size, Timestamp};
use serde_json::value::RawValue;

use crate::message::FIXED_REPLY_BYTES;
use crate::{Content, End, Form, Granted, Keys, Message, Metadata, Time, View};

/// Why a message is not taken. The text starts with the field's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadMessage {
    /// A field is malformed, or past its limit.
    #[error("{0}")]
    Invalid(String),
    /// The body has this many bytes, and may have that many.
    #[error("body: {0} bytes is more than max_body, which is {1}")]
    TooLarge(usize, Size),
}

/// Checks a message that was sent at `created_at`, and puts it in the scheduler's terms.
pub fn accept(
    message: wire::Message,
    created_at: Timestamp,
    max_body: usize,
) -> Result<Message, BadMessage> {
    let (body, form) = match (message.body, message.body_base64) {
        (Some(Body::Text(text)), None) => (text.into_bytes(), Form::Text),
        (Some(Body::Json(json)), None) => {
            (Box::<str>::from(json).into_boxed_bytes().into_vec(), Form::Json)
        }
        (None, Some(Base64(bytes))) => (bytes, Form::Bytes),
        _ => return Err(BadMessage::Invalid("body: give either body or body_base64".into())),
    };
    if body.len() > max_body {
        return Err(BadMessage::TooLarge(body.len(), Size(max_body as u64)));
    }
    // An empty key is far likelier an unset variable than a wish to drop or line up all such messages.
    let order_key = message.order_key.filter(|key| !key.is_empty());
    let dedup_key = message.dedup_key.filter(|key| !key.is_empty());
    let lane = message.lane;
    let tag = message.tag;
    for (field, label) in
        [("lane", &lane), ("order_key", &order_key), ("dedup_key", &dedup_key), ("tag", &tag)]
    {
        check_label(field, label.as_deref().unwrap_or_default()).map_err(BadMessage::Invalid)?;
    }
    let run_at = match (message.delay, message.run_at) {
        (Some(_), Some(_)) => {
            return Err(BadMessage::Invalid("delay: give either delay or run_at, not both".into()));
        }
        (Some(delay), None) if delay.is_zero() => None,
        (Some(delay), None) => Some(Time::ceil(created_at) + delay),
        (None, run_at) => run_at.map(Time::ceil),
    };
    if message.weight == Some(0) {
        return Err(BadMessage::Invalid("weight: must be at least 1".into()));
    }

    let headers: Vec<(String, String)> = message.headers.into_iter().flatten().collect();
    check_headers(headers.iter().map(|(name, value)| (name.as_str(), value.as_str())))
        .map_err(BadMessage::Invalid)?;
    let content = Content { body, form, headers, order_key, dedup_key, tag };
    let metadata = Metadata {
        id: Default::default(),
        created_at,
        run_at,
        expires_at: message.expires_at.map(Time::ceil),
        weight: message.weight.unwrap_or(1),
        size: message.size.map_or(content.body.len() as u64, |size| size.0),
        reply_bytes: reply_bytes(&content, lane.as_deref().unwrap_or_default()),
        lane: lane.map(Into::into).unwrap_or_default(),
        keys: Keys::of(
            content.order_key.as_deref(),
            content.dedup_key.as_deref(),
            content.tag.as_deref(),
        ),
        is_dated_by_source: false,
        is_delayed: message.delay.is_some() && run_at.is_some(),
    };
    Ok(Message { metadata, content })
}

/// An upper bound on a message's length in a reply.
fn reply_bytes(content: &Content, lane: &str) -> u32 {
    let body = match content.form {
        Form::Json => content.body.len(),
        Form::Bytes => content.body.len().div_ceil(3) * 4,
        Form::Text => content.body.len() + bytes_added_by_escapes(&content.body),
    };
    let mut other_text = lane.len();
    for label in [&content.order_key, &content.dedup_key, &content.tag].into_iter().flatten() {
        other_text += label.len();
    }
    for (name, value) in &content.headers {
        other_text += name.len() + value.len() + 3;
    }
    // Escapes can double the other text.
    (FIXED_REPLY_BYTES + body + 2 * other_text) as u32
}

/// At most how much longer the text is as a JSON string.
fn bytes_added_by_escapes(text: &[u8]) -> usize {
    let added_by =
        |&byte: &u8| u8::from(byte < b' ') * 5 + u8::from(byte == b'"') + u8::from(byte == b'\\');
    let mut added = 0;
    // The sum for 32 bytes fits in a byte, and the compiler works such a sum out in a few instructions.
    for chunk in text.chunks(32) {
        added += usize::from(chunk.iter().map(added_by).sum::<u8>());
    }
    added
}

/// The fields `body` and `body_base64`, of which the form in which the body was sent fills one.
fn body(bytes: Vec<u8>, form: Form) -> (Option<Body>, Option<Base64>) {
    if form == Form::Bytes {
        return (None, Some(Base64(bytes)));
    }
    let text = match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(error) => return (None, Some(Base64(error.into_bytes()))),
    };
    if form == Form::Text {
        return (Some(Body::Text(text)), None);
    }
    let json = RawValue::from_string(text).expect("it was JSON when it was sent");
    (Some(Body::Json(json)), None)
}

/// Builds one of the shapes that have a message's fields beside their own.
macro_rules! with_message {
    ($message:expr, $shape:ident { $($own:tt)* }) => {{
        let Message { metadata, content } = $message;
        let size = Some(Size(metadata.size));
        let (body, body_base64) = body(content.body, content.form);
        $shape {
            body,
            body_base64,
            headers: (!content.headers.is_empty()).then(|| content.headers.into_iter().collect()),
            lane: (!metadata.lane.is_empty()).then(|| metadata.lane.to_string()),
            order_key: content.order_key,
            dedup_key: content.dedup_key,
            tag: content.tag,
            run_at: metadata.run_at.map(Time::timestamp),
            expires_at: metadata.expires_at.map(Time::timestamp),
            weight: Some(metadata.weight),
            size,
            $($own)*
        }
    }};
}

/// A message as its sender could have sent it.
pub fn as_sent(message: Message) -> wire::Message {
    use wire::Message as Sent;
    with_message!(message, Sent { delay: None })
}

/// A message as its holder gets it.
pub fn delivery(granted: &Granted, message: Message) -> Delivery {
    with_message!(
        message,
        Delivery {
            id: granted.receipt.id.to_string(),
            receipt: granted.receipt.to_string(),
            deliveries: granted.deliveries,
            failures: granted.failures,
            lease_expires_at: granted.expires_at.timestamp(),
            accepted_at: granted.accepted_at.map(Time::timestamp),
        }
    )
}

/// A message with all that has happened to it.
pub fn record(
    view: View,
    message: Message,
    history: Vec<Attempt>,
    last_error: Option<String>,
) -> Record {
    let progress = view.progress;
    let created_at = message.metadata.created_at;
    let dead_reason = match progress.end() {
        Some(End::Dead(reason)) => Some(reason),
        _ => None,
    };
    with_message!(
        message,
        Record {
            id: view.id.to_string(),
            state: view.state,
            deliveries: progress.deliveries,
            failures: progress.failures,
            created_at: Timestamp::from_microsecond(created_at.as_microsecond())
                .unwrap_or(created_at),
            due_at: progress.due.timestamp(),
            history,
            last_error,
            dead_reason,
            waiting: view.waiting,
            accepted_at: progress.accepted_at.map(Time::timestamp),
            ended_at: progress.ending.map(|ending| ending.at.timestamp()),
            lease_expires_at: progress.lease.as_ref().map(|lease| lease.expires_at.timestamp()),
            worker: progress.lease.and_then(|lease| lease.worker).map(|worker| worker.to_string()),
        }
    )
}
