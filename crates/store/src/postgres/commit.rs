//! A commit's changes as one call of `doggedly.write`, over arrays with one element for each message.

use std::collections::{BTreeMap, BTreeSet};

use doggedly_core::{Attachment, Change, End, Form, Message, Metadata, Progress, Seq, Time};
use doggedly_wire::Attempt;
use tokio_postgres::types::Type;

use super::statement::Statement;
use crate::encoding::Encoded;
use crate::{Commit, History, QueueRecord};

pub(super) const FORMS: [(Form, &str); 3] =
    [(Form::Text, "text"), (Form::Json, "json"), (Form::Bytes, "bytes")];

const WRITE: &str = "SELECT FROM doggedly.write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
    $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31)";

const ATTACH: &str = "UPDATE doggedly.messages SET
        result = nullif(coalesce($5[i], result), ''), checkpoint = coalesce($6[i], checkpoint), first_failure = coalesce($7[i], first_failure)
    FROM doggedly.rows_of($1, $2, $3, $4) WHERE ctid = address";

/// The net effect of a commit.
#[derive(Default)]
pub(super) struct Writes {
    pub(super) deleted: BTreeSet<Seq>,
    pub(super) inserted: BTreeMap<Seq, Message>,
    updated: BTreeMap<Seq, Update>,
    /// Only the attachments of each history are set.
    attached: BTreeMap<Seq, History>,
    new_notes: BTreeMap<u64, Vec<u8>>,
    old_notes: Vec<i64>,
    /// The metadata of messages that are damaged. The rest of each row is left, so that it can be mended.
    damaged: BTreeMap<Seq, Vec<u8>>,
    record: Option<QueueRecord>,
    /// The summed length of the bodies and results.
    pub(super) bytes: usize,
}

#[derive(Default)]
struct Update {
    progress: Progress,
    attempts: Vec<Attempt>,
    error: Option<String>,
}

impl Writes {
    pub(super) fn new(commit: Commit) -> Self {
        let mut writes = Self { record: commit.record, ..Self::default() };
        for change in commit.changes {
            writes.add(change);
        }
        writes
    }

    fn add(&mut self, change: Change) {
        match change {
            Change::Insert(seq, message) => {
                self.bytes += message.content.body.len();
                self.inserted.insert(seq, message);
            }
            Change::Progress(seq, progress) => {
                self.updated.entry(seq).or_default().progress = progress
            }
            Change::Attempt(seq, attempt) => {
                self.updated.entry(seq).or_default().attempts.push(attempt)
            }
            Change::Error(seq, error) => self.updated.entry(seq).or_default().error = Some(error),
            Change::Attach(seq, attachment) => {
                if let Attachment::Result(json) = &attachment {
                    self.bytes += json.len();
                }
                self.attached.entry(seq).or_default().attach(attachment);
            }
            Change::Damaged(seq, metadata) => {
                self.damaged.insert(seq, encoded(&*metadata));
            }
            Change::Delete(seq) => {
                self.inserted.remove(&seq);
                self.updated.remove(&seq);
                self.attached.remove(&seq);
                self.damaged.remove(&seq);
                self.deleted.insert(seq);
            }
            Change::Note(number, note) => {
                self.new_notes.insert(number, encoded(&note));
            }
            Change::DropNote(number) => self.old_notes.push(number as i64),
        }
    }

    /// One transaction's statements. The first checks the term.
    pub(super) fn statements<'a>(&'a self, queue: &'a str, term: i64) -> Vec<Statement<'a>> {
        let about = |sql| Statement::new(sql).with(queue, Type::TEXT);
        let mut statements = vec![self.call_of_write(queue, term)];
        if !self.attached.is_empty() {
            let attached = &self.attached;
            let update = with_runs(about(ATTACH), attached.keys())
                .with(column(attached, |history| &history.result), Type::TEXT_ARRAY)
                .with(column(attached, |history| &history.checkpoint), Type::TEXT_ARRAY)
                .with(column(attached, first_failure), Type::TEXT_ARRAY);
            statements.push(update);
        }
        for (&seq, metadata) in &self.damaged {
            let update =
                about("UPDATE doggedly.messages SET terms = $3 WHERE queue = $1 AND seq = $2");
            statements.push(update.with(seq as i64, Type::INT8).with(metadata, Type::BYTEA));
        }
        if let Some(QueueRecord { settings, next_seq }) = &self.record {
            let update = about("UPDATE doggedly.queues SET policy = $2::json, paused = $3, next_seq = $4 WHERE name = $1")
                .with(serde_json::json!(settings.policy).to_string(), Type::TEXT)
                .with(settings.paused, Type::BOOL)
                .with(*next_seq as i64, Type::INT8);
            statements.push(update);
        }
        statements
    }

    /// The arguments are in the order of the function's parameters.
    fn call_of_write<'a>(&'a self, queue: &'a str, term: i64) -> Statement<'a> {
        let new = &self.inserted;
        let updated = &self.updated;
        let statement = Statement::new(WRITE).with(queue, Type::TEXT).with(term, Type::INT8);
        let statement = with_runs(statement, self.deleted.iter())
            .with(numbers(new), Type::INT8_ARRAY)
            .with(column(new, |message| message.metadata.id.to_string()), Type::TEXT_ARRAY)
            .with(column(new, |message| &message.content.body), Type::BYTEA_ARRAY)
            .with(column(new, |message| FORMS[message.content.form as usize].1), Type::TEXT_ARRAY)
            .with(column(new, headers), Type::TEXT_ARRAY)
            .with(column(new, |message| &*message.metadata.lane), Type::TEXT_ARRAY)
            .with(column(new, |message| &message.content.order_key), Type::TEXT_ARRAY)
            .with(column(new, |message| &message.content.dedup_key), Type::TEXT_ARRAY)
            .with(column(new, |message| &message.content.tag), Type::TEXT_ARRAY)
            .with(
                column(new, |message| seconds(Time::floor(message.metadata.created_at))),
                Type::FLOAT8_ARRAY,
            )
            .with(column(new, |message| seconds(first_due(&message.metadata))), Type::FLOAT8_ARRAY)
            .with(column(new, |message| encoded(&message.metadata)), Type::BYTEA_ARRAY);
        with_runs(statement, updated.keys())
            .with(column(updated, |update| encoded(&update.progress)), Type::BYTEA_ARRAY)
            .with(column(updated, Update::state), Type::TEXT_ARRAY)
            .with(column(updated, |update| seconds(update.progress.due)), Type::FLOAT8_ARRAY)
            .with(column(updated, |update| i64::from(update.progress.deliveries)), Type::INT8_ARRAY)
            .with(column(updated, |update| i64::from(update.progress.failures)), Type::INT8_ARRAY)
            .with(column(updated, Update::dead_reason), Type::TEXT_ARRAY)
            .with(column(updated, Update::attempts), Type::TEXT_ARRAY)
            .with(column(updated, |update| &update.error), Type::TEXT_ARRAY)
            .with(numbers(&self.new_notes), Type::INT8_ARRAY)
            .with(column(&self.new_notes, |note| note), Type::BYTEA_ARRAY)
            .with(&self.old_notes, Type::INT8_ARRAY)
    }
}

impl Update {
    /// Time alone moves a message between scheduled, blocked, ready and retrying, so the table says `waiting` for all four.
    fn state(&self) -> &'static str {
        match self.progress.end() {
            Some(end) => end.state().as_str(),
            None if self.progress.lease.is_some() => "leased",
            None if self.progress.accepted_at.is_some() => "accepted",
            None => "waiting",
        }
    }

    fn dead_reason(&self) -> Option<&'static str> {
        if let End::Dead(reason) = self.progress.end()? { Some(reason.as_str()) } else { None }
    }

    fn attempts(&self) -> Option<String> {
        (!self.attempts.is_empty())
            .then(|| serde_json::to_string(&self.attempts).expect("attempts are JSON"))
    }
}

fn numbers<Row>(rows: &BTreeMap<u64, Row>) -> Vec<i64> {
    rows.keys().map(|&number| number as i64).collect()
}

fn column<'a, Row, Value>(
    rows: &'a BTreeMap<u64, Row>,
    value: impl Fn(&'a Row) -> Value,
) -> Vec<Value> {
    rows.values().map(value).collect()
}

/// Adds the arguments by which `doggedly.rows_of` finds these ascending messages.
fn with_runs<'a>(statement: Statement<'a>, seqs: impl Iterator<Item = &'a Seq>) -> Statement<'a> {
    let (mut firsts, mut lasts, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for (seq, place) in seqs.map(|&seq| seq as i64).zip(1_i32..) {
        if lasts.pop_if(|last| *last + 1 == seq).is_none() {
            firsts.push(seq);
            places.push(place);
        }
        lasts.push(seq);
    }
    statement
        .with(firsts, Type::INT8_ARRAY)
        .with(lasts, Type::INT8_ARRAY)
        .with(places, Type::INT4_ARRAY)
}

fn encoded(value: &impl Encoded) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(64);
    value.put(&mut bytes);
    bytes
}

fn headers(message: &Message) -> Option<String> {
    let headers = &message.content.headers;
    (!headers.is_empty()).then(|| serde_json::Value::from_iter(headers.iter().cloned()).to_string())
}

fn first_failure(history: &History) -> Option<String> {
    Some(serde_json::to_string(history.first_failure.as_ref()?).expect("an attempt is JSON"))
}

fn first_due(metadata: &Metadata) -> Time {
    Time::floor(metadata.created_at).max(metadata.run_at.unwrap_or_default())
}

fn seconds(time: Time) -> f64 {
    time.millis() as f64 / 1000.0
}
