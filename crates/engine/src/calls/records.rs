//! Messages with all that has happened to them.

use std::sync::Arc;

use doggedly_core::{Form, Message, Selector, Seq, View, convert};
use doggedly_store::{Found, History};
use doggedly_wire::limits::ENTRIES;
use doggedly_wire::{Counts, RawJson, Record, RecordPage, Selection, State};
use serde::{Deserialize, Serialize};

use super::causes::dead_of;
use crate::call::{Call, LocalQueue};
use crate::error::Result;
use crate::queue::{Damage, check};

/// Which page of a queue's messages to list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    /// Which messages.
    pub selection: Selection,
    /// Whether done and cancelled messages are listed too.
    pub has_finished: bool,
    /// The cursor of the page before, or 0.
    pub start: Seq,
    /// How many at most.
    pub limit: usize,
    /// How many bytes at most, though the first message is listed whatever its size.
    pub max_bytes: usize,
    /// How each is given.
    pub form: RecordForm,
}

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

impl Listing {
    fn selector(&self) -> Selector {
        let is_wanted = |state| match self.selection.cause {
            Some(_) => state == State::Dead,
            None => self.has_finished || !matches!(state, State::Done | State::Cancelled),
        };
        Selector::new(&self.selection).only(is_wanted)
    }

    async fn page(&self, queue: &LocalQueue<'_>, limit: usize, max_bytes: usize) -> Result<Page> {
        let cause = self.selection.cause.as_deref();
        page(queue, self.selector(), cause, self.start, limit, max_bytes).await
    }
}

/// Whether a page would have any message. It reads none.
#[derive(Serialize, Deserialize)]
pub(crate) struct HasMatch(pub(crate) Listing);

impl Call for HasMatch {
    type Output = bool;
    const NAME: &str = "has-match";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<bool> {
        Ok(!self.0.page(queue, 0, 0).await?.views.is_empty())
    }
}

/// How many messages all pages would have, in each state.
#[derive(Serialize, Deserialize)]
pub(crate) struct CountMessages(pub(crate) Listing);

impl Call for CountMessages {
    type Output = Counts;
    const NAME: &str = "count";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Counts> {
        let selector = Arc::new(self.0.selector());
        // Messages that are sent meanwhile may be left out, so that this comes to an end.
        let horizon = queue.run(|queue| Ok(queue.scheduler.horizon())).await?;
        let mut counts = Counts::default();
        let mut next = Some(0);
        while let Some(start) = next.filter(|&start| start < horizon) {
            let selector = selector.clone();
            if let Some(cause) = &self.0.selection.cause {
                let step =
                    queue.run(move |queue| Ok(queue.scheduler.select(&selector, start, ENTRIES)));
                let selected = step.await?;
                counts.dead += dead_of(cause, queue, &selected.seqs).await?.len() as u64;
                next = selected.next;
            } else {
                let step = queue.run(move |queue| {
                    let next = queue.scheduler.count(&selector, start, &mut counts);
                    Ok((counts, next))
                });
                (counts, next) = step.await?;
            }
        }
        Ok(counts)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListMessages(pub(crate) Listing);

impl Call for ListMessages {
    type Output = RecordPage;
    const NAME: &str = "list";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<RecordPage> {
        let Listing { limit, max_bytes, form, .. } = self.0;
        let page = self.0.page(queue, limit, max_bytes).await?;
        let messages =
            read(queue, page.views).await?.into_iter().map(|stored| stored.into_row(form));
        Ok(RecordPage {
            messages: messages.collect(),
            cursor: page.next.map(|next| next.to_string()),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetMessage {
    pub(crate) id: String,
    pub(crate) form: RecordForm,
}

impl Call for GetMessage {
    type Output = Option<Record>;
    const NAME: &str = "get";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Option<Record>> {
        let Ok(id) = self.id.parse() else { return Ok(None) };
        let view = queue
            .run(move |queue| Ok(queue.scheduler.get(id).and_then(|view| queue.view(view.seq))))
            .await?;
        Ok(read(queue, view.into_iter().collect())
            .await?
            .pop()
            .map(|stored| stored.into_record(self.form)))
    }
}

pub(super) struct Page {
    pub(super) views: Vec<View>,
    /// Where the next page starts, unless this is the last.
    pub(super) next: Option<Seq>,
}

/// A page of matches from `start` on, found in bounded steps. The first match is in it whatever its size.
pub(super) async fn page(
    queue: &LocalQueue<'_>,
    selector: Selector,
    cause: Option<&str>,
    start: Seq,
    limit: usize,
    max_bytes: usize,
) -> Result<Page> {
    let selector = Arc::new(selector);
    let mut views: Vec<View> = Vec::new();
    let mut next = Some(start);
    // It goes on to the match after the page, so that the last page has no cursor.
    while views.len() <= limit
        && let Some(start) = next
    {
        let selector = selector.clone();
        let wanted = if cause.is_some() { ENTRIES } else { limit + 1 - views.len() };
        let step = queue.run(move |queue| {
            let selected = queue.scheduler.select(&selector, start, wanted);
            Ok(Page {
                views: selected.seqs.into_iter().filter_map(|seq| queue.view(seq)).collect(),
                next: selected.next,
            })
        });
        let mut step = step.await?;
        if let Some(cause) = cause {
            let seqs: Vec<Seq> = step.views.iter().map(|view| view.seq).collect();
            step.views = dead_of(cause, queue, &seqs).await?;
        }
        views.extend(step.views);
        next = step.next;
    }
    let mut bytes = 0;
    let fitting = views.iter().take(limit).take_while(|view| {
        bytes += view.reply_bytes as usize;
        bytes <= max_bytes
    });
    let length = fitting.count().max(1);
    let next = views.get(length).map(|view| view.seq);
    views.truncate(length);
    Ok(Page { views, next })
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
    fn into_row(self, form: RecordForm) -> Record {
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

    fn into_record(mut self, form: RecordForm) -> Record {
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
