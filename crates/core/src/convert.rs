//! Messages between their shapes in the API and in the scheduler.

use doggedly_wire::{
    self as wire, Attempt, Base64, Body, Delivery, MaxFailures, OnDuplicate, Record, Size,
    Timestamp,
};
use serde_json::value::RawValue;

pub use crate::accept::{BadMessage, accept};
use crate::{End, Form, Granted, Message, Time, View};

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
            r#type: metadata.message_type.as_deref().map(String::from),
            priority: (metadata.priority != 0).then_some(metadata.priority.into()),
            max_failures: metadata.max_failures.map(|max| MaxFailures(max.get())),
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

fn source_of(message: &Message) -> Option<wire::Source> {
    message.metadata.provenance.as_ref()?.source()
}

/// A message as its sender could have sent it.
pub fn as_sent(message: Message) -> wire::Message {
    use wire::Message as Sent;
    let on_duplicate = message.metadata.replaces_duplicate.then_some(OnDuplicate::Replace);
    with_message!(message, Sent { delay: None, on_duplicate })
}

/// A message as its holder gets it, but for its checkpoint.
pub fn delivery(granted: &Granted, message: Message) -> Delivery {
    let source = source_of(&message);
    with_message!(
        message,
        Delivery {
            id: granted.receipt.id.text(),
            receipt: granted.receipt.text(),
            deliveries: granted.deliveries,
            failures: granted.failures,
            lease_expires_at: granted.expires_at.timestamp(),
            accepted_at: granted.accepted_at.map(Time::timestamp),
            progress: None,
            created_at: None,
            body_json: None,
            queue: None,
            source,
        }
    )
}

/// A message with all that has happened to it, but for its result and its checkpoint.
pub fn record(
    view: View,
    message: Message,
    history: Vec<Attempt>,
    last_error: Option<String>,
) -> Record {
    let progress = view.progress;
    let created_at = message.metadata.created_at;
    let source = source_of(&message);
    let omitted = progress.ended_deliveries().saturating_sub(history.len() as u32);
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
            body_length: None,
            history_omitted: (omitted > 0).then_some(omitted),
            result: None,
            progress: None,
            last_error,
            dead_reason,
            waiting: view.waiting,
            accepted_at: progress.accepted_at.map(Time::timestamp),
            ended_at: progress.ending.map(|ending| ending.at.timestamp()),
            lease_expires_at: progress.lease.as_ref().map(|lease| lease.expires_at.timestamp()),
            worker: progress.lease.and_then(|lease| lease.worker).map(|worker| worker.to_string()),
            queue: None,
            source,
        }
    )
}
