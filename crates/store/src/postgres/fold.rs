//! The statements that apply unfolded changes to a queue's rows. Each takes arrays with one element for each row.

use doggedly_core::{Message, Seq, Time};
use tokio_postgres::types::Type;

use super::rows::{dead_reason, form_name, headers_json, state_name};
use super::statement::Statement;
use super::unfolded::{Unfolded, Update};
use crate::encoding::Encoded;
use crate::{History, QueueRecord};

const DELETE: &str = "DELETE FROM doggedly.folded WHERE ctid = ANY(ARRAY(SELECT address FROM doggedly.rows_of($1, $2, $3, $4)))";

/// Parameters 2 to 12 are those of [`with_updates`], in this statement and the next.
const INSERT: &str = "INSERT INTO doggedly.folded (queue,
        progress, state, due_at, deliveries, failures, dead_reason, history, last_error, result, checkpoint, first_failure,
        seq, id, body, form, headers, lane, order_key, dedup_key, tag, created_at, terms)
    SELECT $1,
        unnest($2), unnest($3), to_timestamp(unnest($4)), unnest($5), unnest($6), unnest($7), unnest($8)::jsonb, unnest($9),
        unnest($10), unnest($11), unnest($12),
        unnest($13), unnest($14), unnest($15), unnest($16), unnest($17)::json, unnest($18), unnest($19), unnest($20), unnest($21),
        to_timestamp(unnest($22)), unnest($23)";

/// It goes through the arrays once, since finding one element of an array of texts takes a walk from its start.
const UPDATE: &str = "UPDATE doggedly.folded old SET
        progress = new.progress, state = new.state, due_at = to_timestamp(due), deliveries = new.deliveries,
        failures = new.failures, dead_reason = new.dead_reason,
        history = CASE WHEN attempts = '[]' THEN history ELSE jsonb_path_query_array(history || attempts::jsonb, '$[last - 9 to last]') END,
        last_error = coalesce(new.last_error, old.last_error), result = nullif(coalesce(new.result, old.result), ''),
        checkpoint = coalesce(new.checkpoint, old.checkpoint), first_failure = coalesce(new.first_failure, old.first_failure)
    FROM unnest($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) AS new
            (progress, state, due, deliveries, failures, dead_reason, attempts, last_error, result, checkpoint, first_failure, seq),
        LATERAL (SELECT ctid AS address FROM doggedly.folded WHERE queue = $1 AND seq = new.seq OFFSET 0) found
    WHERE old.ctid = address";

// That statement and the view `doggedly.messages` keep the last ten attempts.
const _: () = assert!(doggedly_wire::limits::HISTORY == 10);

const INSERT_NOTES: &str = "INSERT INTO doggedly.notes SELECT $1, unnest($2), unnest($3)";
const DELETE_NOTES: &str = "DELETE FROM doggedly.notes WHERE ctid = ANY(ARRAY(
    SELECT (SELECT ctid FROM doggedly.notes WHERE queue = $1 AND number = dropped) FROM unnest($2) dropped))";

/// Deletions come first, since a message may be deleted and then inserted again.
pub(super) fn statements<'a>(
    queue: &'a str,
    changes: &'a Unfolded,
    record: Option<&QueueRecord>,
) -> Vec<Statement<'a>> {
    let about = |sql| Statement::new(sql).with(queue, Type::TEXT);
    let mut statements = Vec::new();
    if !changes.deleted.is_empty() {
        statements.push(with_runs(about(DELETE), changes.deleted.iter()));
    }
    if !changes.inserted.is_empty() {
        statements.push(with_new_rows(about(INSERT), changes));
    }
    let (seqs, updates): (Vec<i64>, Vec<Row>) = (changes.updated.iter())
        .filter(|(seq, _)| !changes.inserted.contains_key(seq))
        .map(|(&seq, update)| {
            (seq as i64, Row { update: Some(update), due: update.progress.due, is_new: false })
        })
        .unzip();
    if !updates.is_empty() {
        statements.push(with_updates(about(UPDATE), &updates).with(seqs, Type::INT8_ARRAY));
    }
    for (&seq, metadata) in &changes.damaged {
        let update = about("UPDATE doggedly.folded SET terms = $3 WHERE queue = $1 AND seq = $2");
        statements.push(update.with(seq as i64, Type::INT8).with(encoded(metadata), Type::BYTEA));
    }
    if !changes.old_notes.is_empty() {
        statements.push(about(DELETE_NOTES).with(&changes.old_notes, Type::INT8_ARRAY));
    }
    if !changes.new_notes.is_empty() {
        let (numbers, notes): (Vec<i64>, Vec<Vec<u8>>) =
            changes.new_notes.iter().map(|(&number, note)| (number as i64, encoded(note))).unzip();
        statements.push(
            about(INSERT_NOTES).with(numbers, Type::INT8_ARRAY).with(notes, Type::BYTEA_ARRAY),
        );
    }
    if let Some(QueueRecord { settings, next_seq }) = record {
        let update = about("UPDATE doggedly.queues SET policy = $2::json, paused = $3, next_seq = $4 WHERE name = $1")
            .with(serde_json::json!(settings.policy).to_string(), Type::TEXT)
            .with(settings.paused, Type::BOOL)
            .with(*next_seq as i64, Type::INT8);
        statements.push(update);
    }
    statements
}

/// The columns of a row that change.
struct Row<'a> {
    /// A new message to which nothing has happened has none.
    update: Option<&'a Update>,
    due: Time,
    is_new: bool,
}

impl<'a> Row<'a> {
    fn history(&self) -> Option<&'a History> {
        self.update?.history.as_deref()
    }

    fn attempts(&self) -> String {
        serde_json::to_string(self.history().map_or(&[][..], |history| &history.attempts))
            .expect("attempts are JSON")
    }

    /// An empty one takes an earlier result away, and a new row has none to lose.
    fn result(&self) -> Option<&'a str> {
        self.history()?.result.as_deref().filter(|json| !(self.is_new && json.is_empty()))
    }

    fn first_failure(&self) -> Option<String> {
        Some(
            serde_json::to_string(self.history()?.first_failure.as_ref()?)
                .expect("an attempt is JSON"),
        )
    }
}

fn with_updates<'a>(statement: Statement<'a>, rows: &[Row<'a>]) -> Statement<'a> {
    let progress = |row: &Row<'a>| Some(&row.update?.progress);
    statement
        .with(column(rows, |row| progress(row).map(encoded)), Type::BYTEA_ARRAY)
        .with(column(rows, |row| progress(row).map_or("waiting", state_name)), Type::TEXT_ARRAY)
        .with(column(rows, |row| seconds(row.due)), Type::FLOAT8_ARRAY)
        .with(
            column(rows, |row| progress(row).map_or(0, |progress| i64::from(progress.deliveries))),
            Type::INT8_ARRAY,
        )
        .with(
            column(rows, |row| progress(row).map_or(0, |progress| i64::from(progress.failures))),
            Type::INT8_ARRAY,
        )
        .with(column(rows, |row| progress(row).and_then(dead_reason)), Type::TEXT_ARRAY)
        .with(column(rows, Row::attempts), Type::TEXT_ARRAY)
        .with(column(rows, |row| row.history()?.last_error.as_deref()), Type::TEXT_ARRAY)
        .with(column(rows, Row::result), Type::TEXT_ARRAY)
        .with(column(rows, |row| row.history()?.checkpoint.as_deref()), Type::TEXT_ARRAY)
        .with(column(rows, Row::first_failure), Type::TEXT_ARRAY)
}

fn with_new_rows<'a>(statement: Statement<'a>, changes: &'a Unfolded) -> Statement<'a> {
    let mut seqs = Vec::new();
    let mut rows = Vec::new();
    let mut messages: Vec<&'a Message> = Vec::new();
    for (&seq, message) in &changes.inserted {
        let update = changes.updated.get(&seq);
        let due = update.map_or(message.metadata.first_due(), |update| update.progress.due);
        seqs.push(seq as i64);
        rows.push(Row { update, due, is_new: true });
        messages.push(message);
    }
    with_updates(statement, &rows)
        .with(seqs, Type::INT8_ARRAY)
        .with(column(&messages, |message| message.metadata.id.to_string()), Type::TEXT_ARRAY)
        .with(column(&messages, |&message| &message.content.body), Type::BYTEA_ARRAY)
        .with(column(&messages, |message| form_name(message.content.form)), Type::TEXT_ARRAY)
        .with(column(&messages, |message| headers_json(message)), Type::TEXT_ARRAY)
        .with(column(&messages, |&message| &*message.metadata.lane), Type::TEXT_ARRAY)
        .with(column(&messages, |&message| &message.content.order_key), Type::TEXT_ARRAY)
        .with(column(&messages, |&message| &message.content.dedup_key), Type::TEXT_ARRAY)
        .with(column(&messages, |&message| &message.content.tag), Type::TEXT_ARRAY)
        .with(
            column(&messages, |message| seconds(Time::floor(message.metadata.created_at))),
            Type::FLOAT8_ARRAY,
        )
        .with(column(&messages, |message| encoded(&message.metadata)), Type::BYTEA_ARRAY)
}

fn column<Row, Value>(rows: &[Row], value: impl Fn(&Row) -> Value) -> Vec<Value> {
    rows.iter().map(value).collect()
}

/// Adds the arguments by which `doggedly.rows_of` finds these ascending messages.
fn with_runs<'a, 'b>(
    statement: Statement<'a>,
    seqs: impl Iterator<Item = &'b Seq>,
) -> Statement<'a> {
    let mut firsts = Vec::new();
    let mut lasts = Vec::new();
    let mut places = Vec::new();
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

fn seconds(time: Time) -> f64 {
    time.millis() as f64 / 1000.0
}
