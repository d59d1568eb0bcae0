//! Work on any number of messages, in bounded steps between which the queue serves others.

use std::sync::Arc;

use doggedly_core::{Action, Form, KeyHash, Message, Selector, Seq, View};
use doggedly_store::{History, Need};
use doggedly_wire::{Record, Selection, limits};

use super::QueueHandle;
use super::registry::detached;
use crate::error::Result;
use crate::message;

impl QueueHandle {
    /// A page of matches from `start` on, and where the next one starts.
    pub(crate) async fn page(
        &self,
        selector: Selector,
        start: Seq,
        limit: usize,
        max_bytes: usize,
    ) -> Result<(Vec<View>, Option<Seq>)> {
        let selector = Arc::new(selector);
        let (mut views, mut next): (Vec<View>, _) = (Vec::new(), Some(start));
        // It goes on to the match after the page, so that the last page has no cursor.
        while views.len() <= limit
            && let Some(start) = next
        {
            let (selector, wanted) = (selector.clone(), limit + 1 - views.len());
            let step = self.run(move |live| {
                let selected = live.core.select(&selector, start, wanted);
                Ok((
                    selected
                        .seqs
                        .into_iter()
                        .filter_map(|seq| live.core.view(seq))
                        .collect::<Vec<_>>(),
                    selected.next,
                ))
            });
            let (found, after) = step.await?;
            views.extend(found);
            next = after;
        }
        let mut bytes = 0;
        let fitting = views.iter().take(limit).take_while(|view| {
            bytes += view.reply_bytes as usize;
            bytes <= max_bytes
        });
        let length = fitting.count().max(1);
        let next = views.get(length).map(|view| view.seq);
        views.truncate(length);
        Ok((views, next))
    }

    pub(crate) async fn records(&self, views: Vec<View>, as_base64: bool) -> Result<Vec<Record>> {
        let record = |(view, mut message, history): (_, Message, History)| {
            if as_base64 {
                message.content.form = Form::Bytes;
            }
            message::record(view, message, history.attempts, history.last_error)
        };
        Ok(self.contents(views).await?.into_iter().map(record).collect())
    }

    /// Adds what the store has to what the scheduler knows, but for messages that were deleted meanwhile.
    pub(crate) async fn contents(&self, views: Vec<View>) -> Result<Vec<(View, Message, History)>> {
        let seqs: Vec<Seq> = views.iter().map(|view| view.seq).collect();
        let (messages, histories) =
            tokio::try_join!(self.store.messages(seqs.clone()), self.store.histories(seqs))?;
        let records = views.into_iter().zip(messages).zip(histories).filter_map(
            |((view, message), history)| {
                let message = message
                    .sound()
                    .filter(|message| message.terms.id == view.id && !message.terms.is_shell())?;
                let history = history.as_of(&view.progress); // It was read later.
                Some((view, message, history))
            },
        );
        Ok(records.collect())
    }

    /// Applies `action` to the matches, and counts them. Once begun, it goes on without its caller.
    pub(crate) async fn act(&self, action: Action, selection: Selection) -> Result<u64> {
        let queue = self.clone();
        detached(async move {
            let selector = Arc::new(action.narrow(Selector::new(&selection)));
            let mut seqs = queue.select_all(&selector).await?;
            if let Some(cause) = &selection.cause {
                seqs = queue.dead_of(cause, &seqs).await?;
            }
            if selection.dry_run == Some(true) {
                return Ok(seqs.len() as u64);
            }
            let (mut count, mut rest) = (0, seqs.as_slice());
            while !rest.is_empty() {
                queue.context.admit(if matches!(action, Action::Cancel | Action::Erase) {
                    Need::Release
                } else {
                    Need::Update
                })?;
                let (step, later) = rest.split_at(rest.len().min(queue.context.step_size()));
                let (selector, step) = (selector.clone(), step.to_vec());
                count += queue.run(move |live| Ok(live.core.act(action, &selector, &step))).await?;
                rest = later;
            }
            match action {
                Action::Retry => {
                    queue
                        .run(move |live| {
                            Ok(live
                                .core
                                .hurry(selection.lane.as_deref(), selection.all == Some(true)))
                        })
                        .await?
                }
                Action::Erase => queue.finish_erase(selection).await?,
                Action::Cancel | Action::Replay => {}
            }
            Ok(count)
        })
        .await
    }

    /// The matches among the messages that there are now.
    pub(super) async fn select_all(&self, selector: &Arc<Selector>) -> Result<Vec<Seq>> {
        let (mut seqs, mut next, mut horizon) = (Vec::new(), Some(0), None);
        while let Some(start) = next {
            let selector = selector.clone();
            let (selected, now) = self
                .run(move |live| {
                    Ok((live.core.select(&selector, start, usize::MAX), live.core.horizon()))
                })
                .await?;
            let horizon = *horizon.get_or_insert(now);
            seqs.extend(selected.seqs.into_iter().filter(|&seq| seq < horizon));
            next = selected.next.filter(|&next| next < horizon);
        }
        Ok(seqs)
    }

    /// Frees the dedup keys that outlived the selected messages, and has the store destroy what is left.
    async fn finish_erase(&self, mut selection: Selection) -> Result<()> {
        match selection.dedup_key.take().as_deref().map(KeyHash::of) {
            _ if selection.narrows() => {} // Nothing else is known of a deleted message.
            Some(key) => self.run(move |live| Ok(live.core.free_dedup_key(key))).await?,
            None => {
                while !self.run(|live| Ok(live.core.free_dedup_keys(limits::ENTRIES))).await? {}
            }
        }
        Ok(self.store.scrub().await?)
    }
}
