//! One commit as a row of `doggedly.journal`.
//!
//! `changes` has the scheduler's changes in order, each as a number for its kind and then its fields. `summary` repeats in JSON
//! what the view `doggedly.messages` shows of them. It has no body, only the body's place in `changes`.

use doggedly_core::{Attachment, Change, Form, Message, Progress, Seq, Time};
use doggedly_wire::Attempt;
use serde::{Serialize, Serializer};

use super::rows::{dead_reason, form_name, headers_json, state_name};
use crate::encoding::Encoded;

const INSERT: u8 = 0;
const PROGRESS: u8 = 1;
const ATTEMPT: u8 = 2;
const ERROR: u8 = 3;
const ATTACH: u8 = 4;
const DAMAGED: u8 = 5;
const DELETE: u8 = 6;
const NOTE: u8 = 7;
const DROP_NOTE: u8 = 8;

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) queue: String,
    pub(super) term: i64,
    pub(super) number: i64,
    pub(super) summary: String,
    pub(super) changes: Vec<u8>,
}

impl Entry {
    /// `bytes` is about what the changes take.
    pub(super) fn new(
        queue: &str,
        term: i64,
        number: i64,
        changes: &[Change],
        bytes: usize,
    ) -> Self {
        let mut encoded = Vec::with_capacity(bytes);
        let mut summary = Vec::with_capacity(changes.len());
        for change in changes {
            put(change, &mut encoded);
            summary.extend(Summary::of(change, encoded.len()));
        }
        let summary = serde_json::to_string(&summary).expect("a summary is JSON");
        Self { queue: queue.into(), term, number, summary, changes: encoded }
    }

    pub(super) fn bytes(&self) -> usize {
        self.summary.len() + self.changes.len()
    }
}

fn put(change: &Change, out: &mut Vec<u8>) {
    fn put_all(kind: u8, number: u64, value: &impl Encoded, out: &mut Vec<u8>) {
        out.push(kind);
        number.put(out);
        value.put(out);
    }

    match change {
        Change::Insert(seq, message) => {
            // A message takes all that is left, so its length comes first. That is known only afterwards.
            out.push(INSERT);
            seq.put(out);
            let start = out.len() + 4;
            out.resize(start, 0);
            message.put(out);
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_le_bytes());
        }
        Change::Progress(seq, progress) => put_all(PROGRESS, *seq, progress, out),
        Change::Attempt(seq, attempt) => put_all(ATTEMPT, *seq, attempt, out),
        Change::Error(seq, error) => put_all(ERROR, *seq, error, out),
        Change::Attach(seq, attachment) => put_all(ATTACH, *seq, attachment, out),
        Change::Damaged(seq, metadata) => put_all(DAMAGED, *seq, metadata, out),
        Change::Note(number, note) => put_all(NOTE, *number, note, out),
        Change::Delete(seq) => {
            out.push(DELETE);
            seq.put(out);
        }
        Change::DropNote(number) => {
            out.push(DROP_NOTE);
            number.put(out);
        }
    }
}

/// The changes of an entry, unless it is damaged.
pub(super) fn decode(mut bytes: &[u8]) -> Option<Vec<Change>> {
    let bytes = &mut bytes;
    let mut changes = Vec::new();
    while let Some(&kind) = bytes.split_off_first() {
        let number = u64::take(bytes)?;
        changes.push(match kind {
            INSERT => {
                let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
                Change::Insert(number, Encoded::take(&mut bytes.split_off(..length as usize)?)?)
            }
            PROGRESS => Change::Progress(number, Encoded::take(bytes)?),
            ATTEMPT => Change::Attempt(number, Encoded::take(bytes)?),
            ERROR => Change::Error(number, Encoded::take(bytes)?),
            ATTACH => Change::Attach(number, Encoded::take(bytes)?),
            DAMAGED => Change::Damaged(number, Encoded::take(bytes)?),
            DELETE => Change::Delete(number),
            NOTE => Change::Note(number, Encoded::take(bytes)?),
            DROP_NOTE => Change::DropNote(number),
            _ => return None,
        });
    }
    Some(changes)
}

/// One change to a message.
struct Summary<'a> {
    seq: Seq,
    what: ChangeKind<'a>,
}

enum ChangeKind<'a> {
    /// With the place in `changes` at which it ends, which is where its body ends.
    New(&'a Message, usize),
    Progress(&'a Progress),
    Attempt(&'a Attempt),
    Error(&'a str),
    Result(&'a str),
    Deleted,
}

/// What is at its default is left out, since every commit pays for each byte. Times are in Unix milliseconds.
#[derive(Serialize)]
struct New<'a> {
    id: doggedly_core::Id,
    created: u64,
    at: usize,
    length: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    due: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    form: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<String>,
    #[serde(skip_serializing_if = "str::is_empty")]
    lane: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_key: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dedup_key: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tag: &'a Option<String>,
}

#[derive(Serialize)]
struct ShownProgress {
    state: &'static str,
    due: u64,
    deliveries: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    failures: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dead_reason: Option<&'static str>,
}

impl<'a> Summary<'a> {
    fn of(change: &'a Change, ends_at: usize) -> Option<Self> {
        let (&seq, what) = match change {
            Change::Insert(seq, message) => (seq, ChangeKind::New(message, ends_at)),
            Change::Progress(seq, progress) => (seq, ChangeKind::Progress(progress)),
            Change::Attempt(seq, attempt) => (seq, ChangeKind::Attempt(attempt)),
            Change::Error(seq, error) => (seq, ChangeKind::Error(error)),
            Change::Attach(seq, Attachment::Result(json)) => (seq, ChangeKind::Result(json)),
            Change::Delete(seq) => (seq, ChangeKind::Deleted),
            Change::Attach(..) | Change::Damaged(..) | Change::Note(..) | Change::DropNote(_) => {
                return None;
            }
        };
        Some(Self { seq, what })
    }
}

impl Serialize for Summary<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;

        let mut fields = to.serialize_map(None)?;
        fields.serialize_entry("seq", &self.seq)?;
        match self.what {
            ChangeKind::New(message, ends_at) => {
                fields.serialize_entry("new", &New::of(message, ends_at))?
            }
            ChangeKind::Progress(progress) => {
                fields.serialize_entry("progress", &ShownProgress::of(progress))?
            }
            ChangeKind::Attempt(attempt) => fields.serialize_entry("attempt", attempt)?,
            ChangeKind::Error(error) => fields.serialize_entry("error", error)?,
            ChangeKind::Result(json) => fields.serialize_entry("result", json)?,
            ChangeKind::Deleted => fields.serialize_entry("deleted", &true)?,
        }
        fields.end()
    }
}

impl<'a> New<'a> {
    fn of(message: &'a Message, ends_at: usize) -> Self {
        let Message { metadata, content } = message;
        let created = Time::floor(metadata.created_at).millis();
        Self {
            id: metadata.id,
            created,
            at: ends_at - content.body.len(),
            length: content.body.len(),
            due: Some(metadata.first_due().millis()).filter(|&due| due != created),
            form: (content.form != Form::Text).then(|| form_name(content.form)),
            headers: headers_json(message),
            lane: &metadata.lane,
            order_key: &content.order_key,
            dedup_key: &content.dedup_key,
            tag: &content.tag,
        }
    }
}

impl ShownProgress {
    fn of(progress: &Progress) -> Self {
        Self {
            state: state_name(progress),
            due: progress.due.millis(),
            deliveries: progress.deliveries,
            failures: (progress.failures > 0).then_some(progress.failures),
            dead_reason: dead_reason(progress),
        }
    }
}
