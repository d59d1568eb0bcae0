//! A queue's rows in `doggedly.folded` and `doggedly.notes`. A row that can't be read, as after an edit by hand, is damaged and harms no other.

use std::collections::BTreeMap;

use doggedly_core::{Content, End, Form, Keys, Message, Metadata, Progress, Stored};
use doggedly_wire::Timestamp;
use serde::de::IgnoredAny;
use tokio_postgres::Row;

use crate::encoding::Encoded;
use crate::{Found, History};

const FORMS: [(Form, &str); 3] =
    [(Form::Text, "text"), (Form::Json, "json"), (Form::Bytes, "bytes")];

/// What [`message`] reads.
pub(super) const MESSAGE_COLUMNS: &str =
    "terms, body, form, headers::text, order_key, dedup_key, tag";
/// What [`history`] reads.
pub(super) const HISTORY_COLUMNS: &str =
    "history::text, last_error, result, checkpoint, first_failure";
/// What [`metadata_from_columns`] reads.
pub(super) const READABLE_COLUMNS: &str = "id, lane, order_key, dedup_key, tag, length(body) AS size,
    CASE WHEN isfinite(created_at) THEN (extract(epoch FROM created_at) * 1000000)::bigint END AS created_micros";

/// More than all of a message but its body takes in a reply.
const MOST_BYTES_BESIDE_BODY: u32 = 32 << 10;

fn decode<T: Encoded>(mut bytes: &[u8]) -> Option<T> {
    T::take(&mut bytes)
}

fn cause(what_is_wrong: &str) -> String {
    format!("its row in doggedly.folded is damaged: {what_is_wrong}; was it changed by hand?")
}

/// From the columns `seq`, `terms` and `progress`.
pub(super) fn stored_message(row: &Row) -> Stored {
    let seq = row.get::<_, i64>(0) as u64;
    let Some(metadata) = decode(row.get(1)) else {
        return Stored::Damaged { seq, metadata: None, cause: cause("its metadata can't be read") };
    };
    match row.get::<_, Option<&[u8]>>(2).map(decode) {
        None => Stored::Message(seq, metadata, None),
        Some(Some(progress)) => Stored::Message(seq, metadata, Some(progress)),
        Some(None) => Stored::Damaged {
            seq,
            metadata: Some(metadata),
            cause: cause("its progress can't be read"),
        },
    }
}

/// From the columns `number` and `note`.
pub(super) fn stored_note(row: &Row) -> Option<Stored> {
    Some(Stored::Note(row.get::<_, i64>(0) as u64, decode(row.get(1))?))
}

/// Makes up for metadata that can't be read, from the columns that repeat it for people.
pub(super) fn metadata_from_columns(row: &Row) -> Option<Metadata> {
    let size = row.get::<_, i32>("size") as u32;
    Some(Metadata {
        id: row.get::<_, &str>("id").parse().ok()?,
        created_at: Timestamp::from_microsecond(row.get::<_, Option<i64>>("created_micros")?)
            .ok()?,
        lane: row.get::<_, &str>("lane").into(),
        weight: 1,
        size: size.into(),
        reply_bytes: size.saturating_mul(6).saturating_add(MOST_BYTES_BESIDE_BODY),
        keys: Keys::of(row.get("order_key"), row.get("dedup_key"), row.get("tag")),
        ..Metadata::default()
    })
}

pub(super) fn message(row: &Row) -> Found {
    read_message(row)
        .map_or_else(|what_is_wrong| Found::Damaged(cause(what_is_wrong)), Found::Sound)
}

/// Columns are named by their place, since this runs for each message. The first is `seq`.
fn read_message(row: &Row) -> Result<Message, &'static str> {
    let metadata = decode(row.get(1)).ok_or("its metadata can't be read")?;
    let body: Vec<u8> = row.get(2);
    let form_name: &str = row.get(3);
    let (form, _) =
        FORMS.into_iter().find(|(_, name)| *name == form_name).ok_or("its form is unknown")?;
    if form != Form::Bytes {
        let text = str::from_utf8(&body).map_err(|_| "its body was text, and is not UTF-8")?;
        if form == Form::Json && serde_json::from_str::<IgnoredAny>(text).is_err() {
            return Err("its body was JSON, and is not");
        }
    }
    let headers: BTreeMap<String, String> = match row.get(4) {
        Some(json) => {
            serde_json::from_str(json).map_err(|_| "its headers are not names with text values")?
        }
        None => BTreeMap::new(),
    };
    let content = Content {
        body,
        form,
        headers: headers.into_iter().collect(),
        order_key: row.get(5),
        dedup_key: row.get(6),
        tag: row.get(7),
    };
    Ok(Message { metadata, content })
}

pub(super) fn history(row: &Row) -> History {
    History {
        attempts: serde_json::from_str(row.get(1)).unwrap_or_default(),
        last_error: row.get(2),
        result: row.get(3),
        checkpoint: row.get(4),
        first_failure: row
            .get::<_, Option<&str>>(5)
            .and_then(|json| serde_json::from_str(json).ok()),
    }
}

// The values of the columns that are for people.

pub(super) fn form_name(form: Form) -> &'static str {
    FORMS[form as usize].1
}

pub(super) fn headers_json(message: &Message) -> Option<String> {
    let headers = &message.content.headers;
    (!headers.is_empty()).then(|| serde_json::Value::from_iter(headers.iter().cloned()).to_string())
}

/// Time alone moves a message between scheduled, blocked, ready and retrying, so the table says `waiting` for all four.
pub(super) fn state_name(progress: &Progress) -> &'static str {
    match progress.end() {
        Some(end) => end.state().as_str(),
        None if progress.lease.is_some() => "leased",
        None if progress.accepted_at.is_some() => "accepted",
        None => "waiting",
    }
}

pub(super) fn dead_reason(progress: &Progress) -> Option<&'static str> {
    if let End::Dead(reason) = progress.end()? { Some(reason.as_str()) } else { None }
}
