//! Messages with all that has happened to them.

use std::sync::Arc;

use doggedly_core::{Form, Message, Selector, Seq, View, convert};
use doggedly_store::{Found, History};
use doggedly_wire::{RawJson, Record, RecordPage, Selection, State};
use serde::{Deserialize, Serialize};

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
    /// Whether every body is given in base64.
    pub as_base64: bool,
}

impl Listing {
    fn selector(&self) -> Selector {
        let is_wanted =
            |state| self.has_finished || !matches!(state, State::Done | State::Cancelled);
        Selector::new(&self.selection).only(is_wanted)
    }
}

/// Whether a page would have any message. It reads none.
#[derive(Serialize, Deserialize)]
pub(crate) struct HasMatch(pub(crate) Listing);

impl Call for HasMatch {
    type Output = bool;
    const NAME: &str = "has-match";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<bool> {
        let page = page(queue, self.0.selector(), self.0.start, 0, 0).await?;
        Ok(!page.views.is_empty())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListMessages(pub(crate) Listing);

impl Call for ListMessages {
    type Output = RecordPage;
    const NAME: &str = "list";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<RecordPage> {
        let Listing { start, limit, max_bytes, as_base64, .. } = &self.0;
        let page = page(queue, self.0.selector(), *start, *limit, *max_bytes).await?;
        let messages =
            read(queue, page.views).await?.into_iter().map(|stored| stored.into_record(*as_base64));
        Ok(RecordPage {
            messages: messages.collect(),
            cursor: page.next.map(|next| next.to_string()),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetMessage {
    pub(crate) id: String,
    pub(crate) as_base64: bool,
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
            .map(|stored| stored.into_record(self.as_base64)))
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
        let wanted = limit + 1 - views.len();
        let step = queue.run(move |queue| {
            let selected = queue.scheduler.select(&selector, start, wanted);
            Ok(Page {
                views: selected.seqs.into_iter().filter_map(|seq| queue.view(seq)).collect(),
                next: selected.next,
            })
        });
        let step = step.await?;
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
    fn into_record(mut self, as_base64: bool) -> Record {
        if as_base64 {
            self.message.content.form = Form::Bytes;
        }
        let attempts = self.history.take_shown_attempts();
        let mut record =
            convert::record(self.view, self.message, attempts, self.history.last_error);
        record.result = self.history.result.and_then(stored_json);
        record.progress = self.history.checkpoint.and_then(stored_json);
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
