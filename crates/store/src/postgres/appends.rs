//! Adds the entries of many queues to the journal in one transaction, so that they share its cost and its sync.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_postgres::types::Type;

use super::entry::Entry;
use super::pool::Pool;
use super::statement::Statement;
use crate::Error;

/// How many such transactions may be under way. Entries that come meanwhile wait, and go together.
const AT_ONCE: usize = 3;
/// A transaction takes no more entries once it has this much.
const GROUP_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Appends {
    pool: Arc<Pool>,
    line: Mutex<Line>,
}

#[derive(Debug, Default)]
struct Line {
    waiting: VecDeque<Waiting>,
    senders: usize,
}

#[derive(Debug)]
struct Waiting {
    entry: Arc<Entry>,
    reply: oneshot::Sender<Result<bool, Error>>,
}

/// One of the [`AT_ONCE`] turns to send, in the hands of a queue's own task. When that is done with it, the entries that have
/// come meanwhile get it.
struct Sender<'a>(&'a Arc<Appends>);

impl Drop for Sender<'_> {
    fn drop(&mut self) {
        let mut line = self.0.line.lock();
        if line.waiting.is_empty() {
            line.senders -= 1;
        } else {
            tokio::spawn(self.0.clone().send_waiting());
        }
    }
}

/// The call of `doggedly.append`.
pub(super) fn statement<'a>(
    entries: impl Iterator<Item = &'a Entry> + Clone,
    pool: &Pool,
) -> Statement<'a> {
    Statement::new("SELECT doggedly.append($1, $2, $3, $4, $5, $6)")
        .with(Vec::from_iter(entries.clone().map(|entry| &entry.queue)), Type::TEXT_ARRAY)
        .with(Vec::from_iter(entries.clone().map(|entry| entry.term)), Type::INT8_ARRAY)
        .with(Vec::from_iter(entries.clone().map(|entry| entry.number)), Type::INT8_ARRAY)
        .with(Vec::from_iter(entries.clone().map(|entry| &entry.summary)), Type::TEXT_ARRAY)
        .with(Vec::from_iter(entries.map(|entry| &entry.changes)), Type::BYTEA_ARRAY)
        .with(pool.databases_patience().as_millis().to_string(), Type::TEXT)
}

impl Appends {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self { pool, line: Mutex::default() }
    }

    /// Returns whether the entry is stored. If not, it certainly is not, and its queue must try alone to learn why.
    pub(super) async fn try_with_others(
        self: &Arc<Self>,
        entry: Arc<Entry>,
    ) -> Result<bool, Error> {
        let (reply, answer) = oneshot::channel();
        let sender = {
            let mut line = self.line.lock();
            if line.senders < AT_ONCE {
                line.senders += 1;
                Some(Sender(self))
            } else {
                line.waiting.push_back(Waiting { entry: entry.clone(), reply });
                None
            }
        };
        if let Some(_sender) = sender {
            // An entry that needn't wait is sent by its own task, which spares it two turns of the runtime.
            return Ok(!self.send(&[&entry], entry.bytes()).await?.is_empty());
        }
        answer
            .await
            .unwrap_or_else(|_| Err(Error::Unknown(self.pool.says("the commit was cut short"))))
    }

    /// Returns the names of the queues whose entries are stored.
    async fn send(&self, entries: &[&Entry], bytes: usize) -> Result<HashSet<String>, Error> {
        let append = statement(entries.iter().copied(), &self.pool);
        match self.pool.commit_turn(bytes).await.run_bare(append).await {
            Ok(rows) => Ok(rows.iter().map(|row| row.get(0)).collect()),
            Err(unknown @ Error::Unknown(_)) => Err(unknown),
            Err(_) => Ok(HashSet::new()),
        }
    }

    async fn send_waiting(self: Arc<Self>) {
        while let Some((group, bytes)) = self.take_group() {
            let entries: Vec<&Entry> = group.iter().map(|waiting| &*waiting.entry).collect();
            let stored = self.send(&entries, bytes).await;
            for Waiting { entry, reply } in group {
                let is_stored = stored.as_ref().map(|names| names.contains(&entry.queue));
                let _unheard = reply.send(is_stored.map_err(Error::clone));
            }
        }
    }

    /// The next entries, and their size. A sender that gets none has ended.
    fn take_group(&self) -> Option<(Vec<Waiting>, usize)> {
        let mut line = self.line.lock();
        let mut group: Vec<Waiting> = Vec::new();
        let mut names = HashSet::new();
        let mut bytes = 0;
        // The answer has only names. So where an entry of a queue's earlier term still waits, the next goes in another group.
        while let Some(next) = line
            .waiting
            .pop_front_if(|next| bytes < GROUP_BYTES && names.insert(next.entry.queue.clone()))
        {
            bytes += next.entry.bytes();
            group.push(next);
        }
        if group.is_empty() {
            line.senders -= 1;
            return None;
        }
        Some((group, bytes))
    }
}
