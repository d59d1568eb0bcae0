//! Checks a message as the API has it, and gives it the scheduler's shape.

use std::num::NonZeroU32;

use doggedly_wire::limits::{PRIORITIES, check_headers, check_label};
use doggedly_wire::{self as wire, Base64, Body, MaxFailures, OnDuplicate, Size, Timestamp};

use crate::message::FIXED_REPLY_BYTES;
use crate::{Content, Form, Keys, Message, Metadata, Time};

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
    let message_type = message.r#type.filter(|text| !text.is_empty());
    let lane = message.lane;
    let tag = message.tag;
    for (field, label) in [
        ("type", &message_type),
        ("lane", &lane),
        ("order_key", &order_key),
        ("dedup_key", &dedup_key),
        ("tag", &tag),
    ] {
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
    let priority = message.priority.unwrap_or(0);
    if !PRIORITIES.contains(&priority) {
        let (lowest, highest) = PRIORITIES.into_inner();
        return Err(BadMessage::Invalid(format!(
            "priority: {priority} is not between {lowest} and {highest}"
        )));
    }
    let replaces_duplicate = message.on_duplicate == Some(OnDuplicate::Replace);
    if replaces_duplicate && dedup_key.is_none() {
        let cause = "on_duplicate: replace needs a dedup_key, which says what to replace; give one";
        return Err(BadMessage::Invalid(cause.into()));
    }
    if message.max_failures == Some(MaxFailures(0)) {
        return Err(BadMessage::Invalid("max_failures: must be at least 1".into()));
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
        reply_bytes: reply_bytes(&content, [&lane, &message_type]),
        lane: lane.map(Into::into).unwrap_or_default(),
        keys: Keys::of(
            content.order_key.as_deref(),
            content.dedup_key.as_deref(),
            content.tag.as_deref(),
        ),
        is_dated_by_source: false,
        is_delayed: message.delay.is_some() && run_at.is_some(),
        message_type: message_type.map(Into::into),
        priority: priority as i8,
        max_failures: message.max_failures.and_then(|max| NonZeroU32::new(max.0)),
        replaces_duplicate,
        provenance: None,
        destinations: None,
    };
    Ok(Message { metadata, content })
}

/// An upper bound on a message's length in a reply.
fn reply_bytes(content: &Content, other_labels: [&Option<String>; 2]) -> u32 {
    let body = match content.form {
        Form::Json => content.body.len(),
        Form::Bytes => content.body.len().div_ceil(3) * 4,
        Form::Text => content.body.len() + bytes_added_by_escapes(&content.body),
    };
    let mut other_text = 0;
    let labels = [&content.order_key, &content.dedup_key, &content.tag];
    for label in labels.into_iter().chain(other_labels).flatten() {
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
