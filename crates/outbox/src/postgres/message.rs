//! How a row that was selected becomes a message.

use std::collections::BTreeMap;

use doggedly_core::Message;
use doggedly_wire::limits::{LABEL_BYTES, check_label, check_queue_name};
use doggedly_wire::{self as wire, Base64, Body, MaxFailures, OnDuplicate, Size, Timestamp};
use serde_json::value::RawValue;
use tokio_postgres::types::{FromSql, Type};

use super::table::Table;
use crate::sweep::{OrderKey, Row, RowId};

/// Headers that are longer than this as JSON are far past their limit, and are not read whole.
const HEADERS_JSON_BYTES: usize = 100_000;

/// Checks a message as a send would.
pub(crate) type Accept<'a> =
    &'a (dyn Fn(wire::Message, Timestamp) -> Result<Message, String> + Sync);

/// The places of what [`columns`] selects.
#[derive(Clone, Copy)]
enum Column {
    Id,
    IsLater,
    Bytes,
    Fingerprint,
    Queue,
    Body,
    BodyBytes,
    Headers,
    Lane,
    OrderKey,
    DedupKey,
    Tag,
    Type,
    OnDuplicate,
    RunAt,
    ExpiresAt,
    Weight,
    Size,
    Priority,
    MaxFailures,
    CreatedAt,
}

/// What is selected of each mapped row. Text that is past its limit is cut just beyond it, and a body that is
/// too large or is left for a later pass is only measured. A time of creation that can't be one gives way to now.
pub(super) fn columns(table: &Table) -> String {
    let is_sent = format!("NOT is_later AND bytes <= {}", table.max_body);
    let queue = table.encoding.bounded("doggedly_queue", LABEL_BYTES);
    let headers = table.encoding.bounded("doggedly_headers::text", HEADERS_JSON_BYTES);
    let labels = ["lane", "order_key", "dedup_key", "tag", "type", "on_duplicate"];
    let labels = labels
        .map(|label| table.encoding.bounded(&format!("doggedly_{label}"), LABEL_BYTES))
        .join(", ");
    format!(
        "doggedly_id, is_later, bytes, doggedly_fingerprint, {queue},
         CASE WHEN {is_sent} THEN doggedly_body END, CASE WHEN {is_sent} THEN doggedly_body_bytes END,
         {headers}, {labels}, doggedly_run_at, doggedly_expires_at,
         doggedly_weight, doggedly_size, doggedly_priority, doggedly_max_failures,
         CASE WHEN doggedly_created_at BETWEEN 'epoch' AND '9999-01-01Z' THEN doggedly_created_at ELSE statement_timestamp() END"
    )
}

/// A `timestamptz`, which reaches further both ways than a message's times do.
#[derive(Clone, Copy, Debug)]
pub(super) enum DatabaseTime {
    /// `-infinity`, or before 1970.
    LongAgo,
    At(Timestamp),
    /// `infinity`, or from the last day of the year 9999 on.
    Never,
}

impl DatabaseTime {
    /// The nearest time that a message can have.
    pub(super) fn nearest(self) -> Timestamp {
        match self {
            Self::LongAgo => Timestamp::UNIX_EPOCH,
            Self::At(time) => time,
            Self::Never => Timestamp::MAX,
        }
    }
}

impl FromSql<'_> for DatabaseTime {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        const MICROS_BEFORE_2000: i64 = 946_684_800_000_000;
        let micros = i64::from_be_bytes(raw.try_into()?).saturating_add(MICROS_BEFORE_2000);
        if micros < 0 {
            return Ok(Self::LongAgo);
        }
        Ok(Timestamp::from_microsecond(micros).map_or(Self::Never, Self::At))
    }

    fn accepts(kind: &Type) -> bool {
        *kind == Type::TIMESTAMPTZ
    }
}

/// A row of what [`columns`] selects.
pub(super) struct Selected<'a>(&'a tokio_postgres::Row);

impl<'a> Selected<'a> {
    pub(super) fn new(row: &'a tokio_postgres::Row) -> Self {
        Self(row)
    }

    fn get<T: FromSql<'a>>(&self, column: Column) -> T {
        self.0.get(column as usize)
    }

    pub(super) fn id(&self, table: &Table) -> RowId {
        table.id.get(self.0, Column::Id as usize)
    }

    /// Whether the rows before it have used up the bytes of the pass.
    pub(super) fn is_later(&self) -> bool {
        self.get(Column::IsLater)
    }

    /// The length of its body.
    pub(super) fn bytes(&self) -> usize {
        self.get::<i32>(Column::Bytes) as usize
    }

    pub(super) fn to_row(&self, table: &Table, is_ours: bool, accept: Accept<'_>) -> Row {
        let created_at = self.get::<DatabaseTime>(Column::CreatedAt).nearest();
        let name = self.get::<Option<&str>>(Column::Queue).unwrap_or_default();
        let queue =
            check_queue_name(name).map(|()| name).map_err(|cause| format!("queue: {cause}"));
        Row {
            id: self.id(table),
            is_ours,
            fingerprint: self.get(Column::Fingerprint),
            queue: queue.as_deref().ok().map(Into::into),
            order_key: queue.as_deref().ok().and_then(|queue| self.order_key(queue)),
            created_at,
            message: queue.and_then(|_| accept(self.message(table)?, created_at)),
        }
    }

    fn order_key(&self, queue: &str) -> Option<OrderKey> {
        let label = |column| {
            self.get::<Option<&str>>(column)
                .filter(|key| !key.is_empty() && check_label("", key).is_ok())
        };
        if let Some(key) = label(Column::OrderKey) {
            return Some(OrderKey::new(queue, key));
        }
        let replaces = label(Column::OnDuplicate)?.parse() == Ok(OnDuplicate::Replace);
        label(Column::DedupKey).filter(|_| replaces).map(|key| OrderKey::of_replacing(queue, key))
    }

    fn message(&self, table: &Table) -> Result<wire::Message, String> {
        if self.bytes() > table.max_body {
            let limit = Size(table.max_body as u64);
            return Err(format!(
                "body: {} bytes is more than max_body, which is {limit}",
                self.bytes()
            ));
        }
        let (body, body_base64) = match (self.get(Column::Body), self.get(Column::BodyBytes)) {
            (Some(text), None) => (Some(Body::Text(text)), None),
            (None, Some(bytes)) => (None, Some(Base64(bytes))),
            (None, None) if table.allows_null_body => (Some(Body::Text(String::new())), None),
            _ => return Err("body: exactly one of body and body_bytes must not be null".into()),
        };
        let run_at = match self.get(Column::RunAt) {
            Some(DatabaseTime::At(time)) => Some(time),
            Some(DatabaseTime::LongAgo) | None => None,
            Some(DatabaseTime::Never) => return Err("run_at: is out of range".into()),
        };
        let weight = self.get::<Option<i64>>(Column::Weight).map(u32::try_from);
        let size = self.get::<Option<i64>>(Column::Size).map(u64::try_from);
        let priority = self.get::<Option<i64>>(Column::Priority).map(i32::try_from);
        let max_failures = self.get::<Option<i64>>(Column::MaxFailures).map(u32::try_from);
        let on_duplicate =
            self.get::<Option<&str>>(Column::OnDuplicate).filter(|word| !word.is_empty());
        Ok(wire::Message {
            r#type: self.get(Column::Type),
            priority: priority.transpose().map_err(|_| "priority: is not between -10 and 10")?,
            max_failures: max_failures
                .transpose()
                .map_err(|_| "max_failures: is out of range; it must be at least 1")?
                .map(MaxFailures),
            on_duplicate: on_duplicate
                .map(str::parse)
                .transpose()
                .map_err(|cause| format!("on_duplicate: {cause}"))?,
            body,
            body_base64,
            headers: self.get::<Option<&str>>(Column::Headers).map(headers).transpose()?,
            lane: self.get(Column::Lane),
            order_key: self.get(Column::OrderKey),
            dedup_key: self.get(Column::DedupKey),
            tag: self.get(Column::Tag),
            run_at,
            expires_at: self.get::<Option<_>>(Column::ExpiresAt).map(DatabaseTime::nearest),
            weight: weight.transpose().map_err(|_| "weight: is out of range")?,
            size: size.transpose().map_err(|_| "size: is negative")?.map(Size),
            delay: None,
        })
    }
}

/// A header that is null is left out, and one that is a number or a boolean stands for its text.
fn headers(json: &str) -> Result<BTreeMap<String, String>, String> {
    let headers: Option<BTreeMap<String, &RawValue>> =
        serde_json::from_str(json).map_err(|_| "headers: not a JSON object within the limit")?;
    let present = headers.into_iter().flatten().filter(|(_, value)| value.get() != "null");
    let texts = present.map(|(name, value)| match serde_json::from_str(value.get()) {
        Ok(text) => Ok((name, text)),
        Err(_) if value.get().starts_with(['"', '[', '{']) => {
            Err(format!("headers.{name}: not text"))
        }
        Err(_) => Ok((name, value.get().into())),
    });
    texts.collect()
}
