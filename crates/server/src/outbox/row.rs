//! How a row of an outbox becomes a message.

use std::collections::BTreeMap;
use std::time::SystemTime;

use doggedly_core::{KeyHash, Message};
use doggedly_wire::limits::check_queue_name;
use doggedly_wire::{self as wire, Base64, Body, Size, Timestamp};
use serde_json::Value;

use super::settings::STANDARD_TABLE;
use super::table::Table;
use crate::message;

/// One row, as a message or as the reason why it can never be one.
pub(super) struct Row {
    pub(super) id: i64,
    pub(super) message: Result<Addressed, String>,
}

pub(super) struct Addressed {
    pub(super) queue: String,
    pub(super) message: Message,
    /// Tells it from a later row with its id.
    pub(super) fingerprint: u64,
}

/// Makes a message of a row that [`Table::read`] has selected.
pub(super) fn address(table: &Table, row: &tokio_postgres::Row) -> Result<Addressed, String> {
    let queue = row.get::<_, Option<String>>(3).unwrap_or_default();
    check_queue_name(&queue).map_err(|cause| format!("queue: {cause}"))?;
    message::check_body_length(row.get::<_, i32>(2) as usize, table.max_body)
        .map_err(|error| error.message)?;
    let time = |name: &str, index| {
        row.get::<_, Option<SystemTime>>(index)
            .map(Timestamp::try_from)
            .transpose()
            .map_err(|_| format!("{name}: is out of range"))
    };
    let number = |index| row.get::<_, Option<i64>>(index);
    let sent = wire::Message {
        body: row.get::<_, Option<String>>(4).map(Body::Text),
        body_base64: row.get::<_, Option<Vec<u8>>>(5).map(Base64),
        headers: row.get::<_, Option<&str>>(6).map(headers).transpose()?,
        lane: row.get(7),
        order_key: row.get(8),
        dedup_key: row.get(9),
        tag: row.get(10),
        run_at: time("run_at", 11)?,
        expires_at: time("expires_at", 12)?,
        weight: number(13).map(u32::try_from).transpose().map_err(|_| "weight: is out of range")?,
        size: number(14).map(u64::try_from).transpose().map_err(|_| "size: is negative")?.map(Size),
        delay: None,
    };
    if sent.body.is_some() == sent.body_base64.is_some() {
        return Err("body: exactly one of body and body_bytes must not be null".into());
    }
    let created_at = time("created_at", 15)?.unwrap_or_default();
    // Another table's creation time may be an expression that differs from one reading to the next.
    let stable_time = if table.name == STANDARD_TABLE { created_at.as_microsecond() } else { 0 };
    let fingerprint = KeyHash::of_parts(&[&stable_time.to_le_bytes(), sent.bytes()]).prefix();
    Ok(Addressed {
        queue,
        message: message::accept(sent, created_at, table.max_body)
            .map_err(|error| error.message)?,
        fingerprint,
    })
}

/// A header that is null is left out, and one that is a number or a boolean stands for its text.
fn headers(json: &str) -> Result<BTreeMap<String, String>, String> {
    let headers: Option<BTreeMap<String, Value>> =
        serde_json::from_str(json).map_err(|_| "headers: not a JSON object within the limit")?;
    let present = headers.into_iter().flatten().filter(|(_, value)| !value.is_null());
    let texts = present.map(|(name, value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Array(_) | Value::Object(_) => Err(format!("headers.{name}: not text")),
        scalar => Ok((name, scalar.to_string())),
    });
    texts.collect()
}
