//! One queue's records in the log.

use std::sync::Arc;

use async_trait::async_trait;
use doggedly_core::{Loader, Seq, Stored};
use doggedly_log::{Batch, Key, Log, Wait, WriteKind};
use futures_util::future::BoxFuture;

use super::catalog::CatalogChange;
use super::chain::Chain;
use super::changes;
use super::layout::{ALL, Part, QueueId, history_ids};
use super::load::load_messages;
use super::records::{MessageRecord, scan};
use super::shared::Shared;
use super::writer::Write;
use crate::{Commit, Error, Found, History, QueueStore};

#[derive(Debug)]
pub(super) struct EmbeddedQueue {
    pub(super) store: Arc<Shared>,
    pub(super) id: QueueId,
    pub(super) name: String,
    pub(super) chain: Arc<Chain>,
}

#[async_trait]
impl QueueStore for EmbeddedQueue {
    async fn load(&self, mut loader: Loader, end: Seq) -> Result<Loader, Error> {
        let queue = self.id;
        let name = self.name.clone();
        let load = move |log: &Log| {
            load_messages(log, queue, end, &mut loader)?;
            scan(log, queue.space(Part::Notes), ALL, |number, note| match note {
                Ok(note) => loader.add(&Stored::Note(number, note)),
                Err(cause) => tracing::error!(
                    queue = name,
                    "a remembered dedup key, a count against a rate, a schedule, a subscription or a position is lost: {cause}"
                ),
            })?;
            Ok(loader)
        };
        self.store.blocking(load).await
    }

    fn commit(self: Arc<Self>, commit: Commit) -> BoxFuture<'static, Result<(), Error>> {
        let write = changes::to_write(self.id, &self.name, commit);
        let committed = self.store.threads.commit(write, &self.chain);
        Box::pin(async move {
            // Dropping the last holder of the store waits for the writer, so the future holds it to its end.
            let _queue = self;
            committed.await
        })
    }

    /// With several under way, the writer finds the next commit waiting when a sync returns.
    fn commits_at_once(&self) -> usize {
        4
    }

    async fn messages(&self, seqs: Vec<Seq>) -> Result<Vec<Found>, Error> {
        let keys: Vec<_> = seqs.into_iter().map(|seq| self.id.key(Part::Messages, seq)).collect();
        // Most are claimed soon after they were written, and another thread costs more than their read.
        let Ok(cached) = read_messages(&self.store.log, &keys, Wait::Never) else {
            return self.store.blocking(move |log| read_messages(log, &keys, Wait::ForDisk)).await;
        };
        if cached.iter().any(|found| matches!(found, Found::Damaged(_))) {
            self.store.wake_upkeep_if_damaged();
        }
        Ok(cached)
    }

    async fn histories(&self, seqs: Vec<Seq>) -> Result<Vec<History>, Error> {
        let queue = self.id;
        let read = move |log: &Log| seqs.iter().map(|&seq| read_history(log, queue, seq)).collect();
        self.store.blocking(read).await
    }

    /// Deleted queues are scrubbed too, since one of them may have had this one's name. Progress records are left
    /// alone: they have nothing that a user put into a message, and each delivery leaves some behind.
    async fn scrub(&self) -> Result<(), Error> {
        let own = self.id;
        let catalog = self.store.catalog.clone();
        let is_wanted = move |space| match QueueId::of_space(space) {
            Some(queue) if space == queue.space(Part::Progress) => false,
            Some(queue) => queue == own || !catalog.contains(queue),
            None => false,
        };
        self.store.blocking(move |log| Ok(log.erase(is_wanted)?)).await
    }

    async fn delete(&self) -> Result<(), Error> {
        let mut write = Write::new(Batch::new(WriteKind::Release));
        write.change_catalog(CatalogChange::Delete(self.id));
        self.store.threads.commit(write, &self.chain).await
    }
}

fn read_messages(log: &Log, keys: &[Key], wait: Wait) -> Result<Vec<Found>, Error> {
    let mut messages = vec![Found::Deleted; keys.len()];
    log.read(keys, wait, |position, value| {
        messages[position] = MessageRecord::new(keys[position], value).into();
    })?;
    Ok(messages)
}

/// What can be read of a message's history.
fn read_history(log: &Log, queue: QueueId, seq: Seq) -> Result<History, Error> {
    let mut history = History::default();
    let Key { space, id: error_id } = queue.error_key(seq);
    // The error is read first, so that it is never newer than the attempts.
    scan(log, space, error_id..error_id + 1, |_, error| history.last_error = error.ok())?;
    scan(log, space, history_ids(seq).start..error_id, |_, attempt| {
        if let Ok(attempt) = attempt {
            history.attempts.push(attempt);
        }
    })?;
    scan(log, space, error_id + 1..history_ids(seq).end, |_, attachment| {
        if let Ok(attachment) = attachment {
            history.attach(attachment);
        }
    })?;
    history.result.take_if(|json| json.is_empty()); // It was taken away.
    history.attempts.sort_by_key(|attempt| attempt.delivery);
    Ok(history)
}
