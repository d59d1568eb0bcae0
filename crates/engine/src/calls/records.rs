//! The calls that list, count and get messages.

use std::sync::Arc;

use doggedly_core::{Selector, Seq, View};
use doggedly_wire::limits::ENTRIES;
use doggedly_wire::{Counts, Record, RecordPage, Selection, State};
use serde::{Deserialize, Serialize};

use super::causes::dead_of;
use super::stored_message::{RecordForm, read};
use crate::call::{Call, LocalQueue};
use crate::error::Result;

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
