//! A commit's changes as a few statements, each over arrays with one element for each message.

use std::collections::BTreeMap;

use doggedly_core::{Change, End, Form, Message, Progress, Seq, Time};
use doggedly_wire::Attempt;
use tokio_postgres::types::Type;

use super::pool::Statement;
use crate::encoding::Encoded;

pub(super) const FORMS: [(Form, &str); 3] =
    [(Form::Text, "text"), (Form::Json, "json"), (Form::Bytes, "bytes")];

/// The net effect of a commit on one message, apart from its deletion.
#[derive(Default)]
struct Effect {
    inserted: Option<Message>,
    progress: Option<Progress>,
    attempts: Vec<Attempt>,
    error: Option<String>,
}

/// Declares the arrays of one statement, in the order of its parameters after the queue's name.
macro_rules! arrays {
    ($($name:ident = $sql:literal { $first:ident: i64 $(, $field:ident: $type:ty as $kind:ident)* })*) => {$(
        #[derive(Default)]
        struct $name { $first: Vec<i64>, $($field: Vec<$type>),* }

        impl $name {
            #[allow(clippy::too_many_arguments, reason = "one for each column")]
            fn push(&mut self, $first: u64, $($field: $type),*) {
                self.$first.push($first as i64);
                $(self.$field.push($field);)*
            }

            fn statement<'a>(&'a self, queue: &'a String) -> Option<Statement<'a>> {
                let statement = Statement::new($sql).with(queue, Type::TEXT).with(&self.$first, Type::INT8_ARRAY);
                (!self.$first.is_empty()).then(|| statement$(.with(&self.$field, Type::$kind))*)
            }
        }
    )*};
}

arrays! {
    Deletions = "DELETE FROM doggedly.messages WHERE queue = $1 AND seq = ANY($2)" { seq: i64 }

    Insertions = "INSERT INTO doggedly.messages (queue, seq, id, body, form, headers, lane, order_key, dedup_key, tag, created_at, due_at, terms)
        SELECT $1, seq, id, body, form, headers::json, lane, order_key, dedup_key, tag, to_timestamp(created), to_timestamp(due), terms
        FROM unnest($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
            AS new (seq, id, body, form, headers, lane, order_key, dedup_key, tag, created, due, terms)" {
        seq: i64, id: String as TEXT_ARRAY, body: Vec<u8> as BYTEA_ARRAY, form: &'static str as TEXT_ARRAY,
        headers: Option<String> as TEXT_ARRAY, lane: String as TEXT_ARRAY, order_key: Option<String> as TEXT_ARRAY,
        dedup_key: Option<String> as TEXT_ARRAY, tag: Option<String> as TEXT_ARRAY, created: f64 as FLOAT8_ARRAY,
        due: f64 as FLOAT8_ARRAY, terms: Vec<u8> as BYTEA_ARRAY
    }

    Progresses = "UPDATE doggedly.messages old SET progress = new.progress, state = new.state, due_at = to_timestamp(new.due),
            deliveries = new.deliveries, failures = new.failures, dead_reason = new.dead_reason
        FROM unnest($2, $3, $4, $5, $6, $7, $8) AS new (seq, progress, state, due, deliveries, failures, dead_reason)
        WHERE old.queue = $1 AND old.seq = ANY($2) AND old.seq = new.seq" {
        seq: i64, progress: Vec<u8> as BYTEA_ARRAY, state: &'static str as TEXT_ARRAY, due: f64 as FLOAT8_ARRAY,
        deliveries: i64 as INT8_ARRAY, failures: i64 as INT8_ARRAY, dead_reason: Option<&'static str> as TEXT_ARRAY
    }

    Histories = "UPDATE doggedly.messages old SET last_error = coalesce(new.error, old.last_error),
            history = jsonb_path_query_array(old.history || new.attempts::jsonb, '$[last - 9 to last]')
        FROM unnest($2, $3, $4) AS new (seq, attempts, error) WHERE old.queue = $1 AND old.seq = ANY($2) AND old.seq = new.seq" {
        seq: i64, attempts: String as TEXT_ARRAY, error: Option<String> as TEXT_ARRAY
    }

    NewNotes = "INSERT INTO doggedly.notes SELECT $1, * FROM unnest($2, $3)" { number: i64, note: Vec<u8> as BYTEA_ARRAY }

    OldNotes = "DELETE FROM doggedly.notes WHERE queue = $1 AND number = ANY($2)" { number: i64 }
}

#[derive(Default)]
pub(super) struct Writes {
    deletions: Deletions,
    insertions: Insertions,
    progresses: Progresses,
    histories: Histories,
    new_notes: NewNotes,
    old_notes: OldNotes,
}

fn encoded(value: &impl Encoded) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(64);
    value.put(&mut bytes);
    bytes
}

fn seconds(time: Time) -> f64 {
    time.millis() as f64 / 1000.0
}

impl Writes {
    pub(super) fn new(changes: Vec<Change>) -> Self {
        let (mut writes, mut effects) = (Self::default(), BTreeMap::<Seq, Effect>::new());
        for change in changes {
            match change {
                Change::Insert(seq, message) => {
                    effects.entry(seq).or_default().inserted = Some(message)
                }
                Change::Progress(seq, progress) => {
                    effects.entry(seq).or_default().progress = Some(progress)
                }
                Change::Attempt(seq, attempt) => {
                    effects.entry(seq).or_default().attempts.push(attempt)
                }
                Change::Error(seq, error) => effects.entry(seq).or_default().error = Some(error),
                Change::Delete(seq) => {
                    effects.remove(&seq);
                    writes.deletions.push(seq);
                }
                Change::Note(number, note) => writes.new_notes.push(number, encoded(&note)),
                Change::DropNote(number) => writes.old_notes.push(number),
            }
        }
        for (seq, effect) in effects {
            effect.inserted.into_iter().for_each(|message| writes.insert(seq, message));
            effect.progress.iter().for_each(|progress| writes.progress(seq, progress));
            if !effect.attempts.is_empty() || effect.error.is_some() {
                writes.histories.push(
                    seq,
                    serde_json::to_string(&effect.attempts).expect("attempts are JSON"),
                    effect.error,
                );
            }
        }
        writes
    }

    fn insert(&mut self, seq: Seq, Message { terms, content }: Message) {
        let headers = (!content.headers.is_empty())
            .then(|| serde_json::Value::from_iter(content.headers).to_string());
        let created = Time::floor(terms.created_at);
        let (due, form) =
            (terms.run_at.unwrap_or(created).max(created), FORMS[content.form as usize].1);
        self.insertions.push(
            seq,
            terms.id.to_string(),
            content.body,
            form,
            headers,
            terms.lane.to_string(),
            content.order_key,
            content.dedup_key,
            content.tag,
            seconds(created),
            seconds(due),
            encoded(&terms),
        );
    }

    /// Time alone moves a message between scheduled, blocked, ready and retrying, so the table says `waiting` for all four.
    fn progress(&mut self, seq: Seq, progress: &Progress) {
        let (state, dead_reason) = match progress.end() {
            Some(End::Dead(reason)) => ("dead", Some(reason.as_str())),
            Some(end) => (end.state().as_str(), None),
            None if progress.lease.is_some() => ("leased", None),
            None if progress.accepted_at.is_some() => ("accepted", None),
            None => ("waiting", None),
        };
        self.progresses.push(
            seq,
            encoded(progress),
            state,
            seconds(progress.due),
            progress.deliveries.into(),
            progress.failures.into(),
            dead_reason,
        );
    }

    /// A message may be deleted and then inserted again, and a note inserted and then deleted.
    pub(super) fn statements<'a>(
        &'a self,
        queue: &'a String,
    ) -> impl Iterator<Item = Statement<'a>> {
        let messages = [
            self.deletions.statement(queue),
            self.insertions.statement(queue),
            self.progresses.statement(queue),
            self.histories.statement(queue),
        ];
        messages
            .into_iter()
            .chain([self.new_notes.statement(queue), self.old_notes.statement(queue)])
            .flatten()
    }
}
