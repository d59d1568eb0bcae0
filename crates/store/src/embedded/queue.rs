//! One queue's records in the log.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use doggedly_core::{Change, Loader, Message, Progress, Seq, Stored};
use doggedly_log::{Batch, Log, Need, Wait};
use futures_util::future::BoxFuture;

use super::layout::{ALL, CATALOG, Entry, Part, QueueId, history_ids};
use super::threads::Chain;
use super::{Shared, unreadable};
use crate::encoding::Encoded;
use crate::{Commit, Error, Found, History, QueueStore};

#[derive(Debug)]
pub(super) struct EmbeddedQueue {
    pub(super) store: Arc<Shared>,
    pub(super) id: QueueId,
    pub(super) name: String,
    pub(super) chain: Chain,
}

/// Visits the values of a space, or as much of the front of each as makes a `T`.
pub(super) fn scan<T: Encoded>(
    log: &Log,
    space: u64,
    ids: Range<u64>,
    mut visit: impl FnMut(u64, T),
) -> Result<(), Error> {
    let mut result = Ok(());
    log.scan(space, ids, |id, mut bytes| match T::take(&mut bytes) {
        Some(value) => visit(id, value),
        None => result = Err(unreadable(std::any::type_name::<T>(), space, id)),
    })?;
    result
}

impl EmbeddedQueue {
    fn batch(&self, commit: &Commit) -> Batch {
        let grows = |change: &Change| matches!(change, Change::Insert(_, message) if !message.terms.is_shell());
        let mut batch =
            Batch::new(if commit.changes.iter().any(grows) { Need::Growth } else { Need::Release });
        let bytes = |change: &Change| {
            64 + if let Change::Insert(_, message) = change {
                message.content.body.len()
            } else {
                0
            }
        };
        batch.reserve(commit.changes.len(), commit.changes.iter().map(bytes).sum());
        let queue = self.id;
        if let Some(crate::QueueRecord { settings, .. }) = &commit.record {
            Entry { name: self.name.clone(), settings: settings.clone() }.put(queue, &mut batch);
        }
        let deletes_next = |one: &Change, other: &Change| matches!((one, other), (Change::Delete(one), Change::Delete(other)) if one + 1 == *other);
        for run in commit.changes.chunk_by(deletes_next) {
            match &run[0] {
                Change::Insert(seq, message) => {
                    batch.put(queue.key(Part::Messages, *seq), |out| message.put(out))
                }
                Change::Progress(seq, progress) => {
                    batch.put(queue.key(Part::Progress, *seq), |out| progress.put(out))
                }
                Change::Attempt(seq, attempt) => {
                    batch.put(queue.attempt_key(*seq, attempt.delivery), |out| attempt.put(out))
                }
                Change::Damaged(..) => {}
                Change::Error(seq, error) => batch.put(queue.error_key(*seq), |out| error.put(out)),
                Change::Delete(seq) => {
                    queue.delete_messages(*seq..seq + run.len() as u64, &mut batch)
                }
                Change::Note(number, note) => {
                    batch.put(queue.key(Part::Notes, *number), |out| note.put(out))
                }
                Change::DropNote(number) => {
                    batch.delete(queue.space(Part::Notes), *number..number + 1)
                }
            }
        }
        batch
    }
}

#[async_trait]
impl QueueStore for EmbeddedQueue {
    async fn load(&self, mut loader: Loader, end: Seq) -> Result<Loader, Error> {
        let queue = self.id;
        let load = move |log: &Log| {
            let mut progress: Vec<(Seq, Progress)> = Vec::new();
            scan(log, queue.space(Part::Progress), ALL, |seq, value| progress.push((seq, value)))?;
            let mut progress = progress.into_iter().peekable();
            scan(log, queue.space(Part::Messages), 0..end, |seq, terms| {
                while progress.next_if(|(earlier, _)| *earlier < seq).is_some() {}
                loader.add(Stored::Message(
                    seq,
                    terms,
                    progress.next_if(|(own, _)| *own == seq).map(|(_, value)| value),
                ));
            })?;
            scan(log, queue.space(Part::Notes), ALL, |number, note| {
                loader.add(Stored::Note(number, note))
            })?;
            Ok(loader)
        };
        self.store.blocking(load).await
    }

    fn commit(self: Arc<Self>, commit: Commit) -> BoxFuture<'static, Result<(), Error>> {
        let committed = self.store.threads.commit(self.batch(&commit), &self.chain);
        let settings = commit.record.map(|record| record.settings);
        Box::pin(async move {
            committed.await?;
            if let Some(settings) = settings {
                self.store.catalog.lock().queues.insert(self.name.clone(), (self.id, settings));
            }
            Ok(())
        })
    }

    /// So the writer finds the next at hand when a sync returns.
    fn commits_at_once(&self) -> usize {
        4
    }

    async fn messages(&self, seqs: Vec<Seq>) -> Result<Vec<Found>, Error> {
        let keys: Vec<_> = seqs.into_iter().map(|seq| self.id.key(Part::Messages, seq)).collect();
        let read = move |log: &Log, wait| {
            let mut messages = vec![Ok(Found::Deleted); keys.len()];
            log.read(&keys, wait, |position, mut bytes| {
                let key = keys[position];
                messages[position] = Message::take(&mut bytes)
                    .map(Found::Sound)
                    .ok_or_else(|| unreadable("a message", key.space, key.id));
            })?;
            messages.into_iter().collect()
        };
        // Most are claimed soon after they were written, and another thread costs more than their read.
        match read(&self.store.log, Wait::Never) {
            Err(_) => self.store.blocking(move |log| read(log, Wait::ForDisk)).await,
            cached => cached,
        }
    }

    async fn histories(&self, seqs: Vec<Seq>) -> Result<Vec<History>, Error> {
        let queue = self.id;
        let history = move |log: &Log, seq| {
            let (mut history, error) = (History::default(), queue.error_key(seq));
            // The error comes first, so that it is never newer than the attempts.
            scan(log, error.space, error.id..error.id + 1, |_, error| {
                history.last_error = Some(error)
            })?;
            scan(log, error.space, history_ids(seq).start..error.id, |_, attempt| {
                history.attempts.push(attempt)
            })?;
            history.attempts.sort_by_key(|attempt| attempt.delivery);
            Ok(history)
        };
        self.store
            .blocking(move |log| seqs.into_iter().map(|seq| history(log, seq)).collect())
            .await
    }

    /// Deleted queues are scrubbed too, since one of them may have had this one's name.
    async fn scrub(&self) -> Result<(), Error> {
        let queues =
            self.store.catalog.lock().queues.values().map(|(id, _)| *id).collect::<Vec<_>>();
        let others: BTreeSet<QueueId> = queues.into_iter().filter(|&id| id != self.id).collect();
        let wanted =
            move |space| QueueId::of_space(space).is_some_and(|queue| !others.contains(&queue));
        self.store.blocking(move |log| Ok(log.erase(wanted)?)).await
    }

    async fn delete(&self) -> Result<(), Error> {
        let mut batch = Batch::new(Need::Release);
        batch.delete(CATALOG, self.id.0..self.id.0 + 1);
        Part::ALL.into_iter().for_each(|part| batch.delete(self.id.space(part), ALL));
        self.store.threads.commit(batch, &self.chain).await?;
        self.store.catalog.lock().queues.remove(&self.name);
        Ok(())
    }
}
