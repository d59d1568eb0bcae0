//! Reads a message from the store, and makes its record.

use doggedly_core::{Form, Message, Seq, View, convert};
use doggedly_store::{Found, History};
use doggedly_wire::{RawJson, Record, State};
use serde::{Deserialize, Serialize};

use crate::call::LocalQueue;
use crate::error::Result;
use crate::queue::{Damage, check};

/// How a message's record is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordForm {
    /// With its body in the form in which that was sent.
    #[default]
    AsSent,
    /// With its body in base64.
    Base64,
    /// With up to so many bytes of its body, in base64, and with its result and its progress as strings of JSON.
    Preview(usize),
}

/// What the scheduler and the store together know of a message.
pub(super) struct StoredMessage {
    pub(super) view: View,
    /// A damaged one has only its metadata.
    pub(super) message: Message,
    pub(super) history: History,
    pub(super) is_damaged: bool,
}

impl StoredMessage {
    /// As a list has it. There a preview has nothing else that can be large either.
    pub(super) fn into_row(self, form: RecordForm) -> Record {
        let record = self.into_record(form);
        if !matches!(form, RecordForm::Preview(_)) {
            return record;
        }
        Record {
            history: Vec::new(),
            history_omitted: None,
            headers: None,
            result: None,
            progress: None,
            ..record
        }
    }

    pub(super) fn into_record(mut self, form: RecordForm) -> Record {
        let content = &mut self.message.content;
        if form != RecordForm::AsSent {
            content.form = Form::Bytes;
        }
        let mut body_length = None;
        if let RecordForm::Preview(most_bytes) = form {
            body_length = Some(content.body.len() as u64);
            content.body.truncate(most_bytes);
        }
        let shown = |json: String| match form {
            RecordForm::Preview(_) => RawJson::new(&json).ok(),
            _ => stored_json(json),
        };
        let attempts = self.history.take_shown_attempts();
        let mut record =
            convert::record(self.view, self.message, attempts, self.history.last_error);
        record.body_length = body_length;
        record.result = self.history.result.and_then(shown);
        record.progress = self.history.checkpoint.and_then(shown);
        if self.is_damaged {
            record.body = None;
            record.body_base64 = None;
        }
        record
    }
}

/// `None` if it is no JSON, as after an edit by hand.
pub(super) fn stored_json(text: String) -> Option<RawJson> {
    RawJson::from_text(text).ok()
}

/// Adds what the store has to what the scheduler knows, but for messages that were deleted meanwhile.
pub(super) async fn read(queue: &LocalQueue<'_>, views: Vec<View>) -> Result<Vec<StoredMessage>> {
    let store = &queue.handle.store;
    let seqs: Vec<Seq> = views.iter().map(|view| view.seq).collect();
    let (messages, histories) =
        tokio::try_join!(store.messages(seqs.clone()), store.histories(seqs))?;
    let mut all = Vec::with_capacity(views.len());
    for ((view, found), history) in views.into_iter().zip(messages).zip(histories) {
        let history = history.as_of(&view.progress); // It was read later.
        // On a busy queue many done messages go between the two reads, and none of those is worth a job.
        if found == Found::Deleted && matches!(view.state, State::Done | State::Cancelled) {
            continue;
        }
        match check(view.id, found) {
            Ok(Some(message)) => {
                all.push(StoredMessage { view, message, history, is_damaged: false })
            }
            Ok(None) => {}
            Err(damage) => all.extend(end_as_damaged(queue, view.seq, history, damage).await?),
        }
    }
    Ok(all)
}

/// Makes a message dead whose record can't be read, and gives what is left of it.
async fn end_as_damaged(
    queue: &LocalQueue<'_>,
    seq: Seq,
    history: History,
    damage: Damage,
) -> Result<Option<StoredMessage>> {
    let history = History { last_error: Some(damage.cause.clone()), ..history };
    queue
        .run(move |queue| {
            let metadata = queue.end_as_damaged(&damage);
            let known = metadata.zip(queue.view(seq));
            Ok(known.map(|(metadata, view)| {
                let message = Message { metadata, content: Default::default() };
                StoredMessage { view, message, history, is_damaged: true }
            }))
        })
        .await
}
