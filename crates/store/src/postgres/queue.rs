//! One queue's rows, for one term of its owner.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use doggedly_core::{Loader, Seq, Stored};
use futures_util::future::BoxFuture;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::journal::Journal;
use super::pool::Pool;
use super::rows;
use super::statement::Statement;
use super::unfolded::{Place, joined};
use crate::{Commit, Error, Found, History, QueueStore};

const ROWS_PER_PAGE: usize = 10_000;
const DELETE_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(super) struct PostgresQueue {
    pub(super) journal: Arc<Journal>,
}

impl PostgresQueue {
    fn pool(&self) -> &Pool {
        &self.journal.shared.pool
    }

    fn about<'a>(&'a self, sql: &'a str) -> Statement<'a> {
        self.journal.about(sql)
    }

    /// The rows of `select` that come after `after`, by the number in their first column, which `after` then becomes.
    /// After the last page it is `None`.
    async fn next_page(&self, select: &str, after: &mut Option<i64>) -> Result<Vec<Row>, Error> {
        let select = format!("{select} ORDER BY 1 LIMIT {ROWS_PER_PAGE}");
        let rows = self.pool().read(self.about(&select).with(*after, Type::INT8)).await?;
        *after = rows.get(ROWS_PER_PAGE - 1).map(|last| last.get(0));
        Ok(rows)
    }

    /// Reads these columns of these messages, with `None` for a message that was deleted.
    async fn find<T>(
        &self,
        columns: &str,
        seqs: Vec<Seq>,
        read: fn(&Row) -> T,
    ) -> Result<Vec<Option<T>>, Error> {
        let seqs: Vec<i64> = seqs.into_iter().map(|seq| seq as i64).collect();
        if seqs.is_empty() {
            return Ok(Vec::new());
        }
        // Given `seq = ANY(…)` and stale statistics, the planner would read the whole queue.
        let select = format!(
            "SELECT found.* FROM unnest($2) wanted,
                LATERAL (SELECT seq, {columns} FROM doggedly.folded WHERE queue = $1 AND seq = wanted OFFSET 0) found"
        );
        let rows = self.pool().read(self.about(&select).with(&seqs, Type::INT8_ARRAY)).await?;
        let rows: HashMap<i64, &Row> = rows.iter().map(|row| (row.get(0), row)).collect();
        Ok(seqs.iter().map(|seq| rows.get(seq).map(|row| read(row))).collect())
    }

    /// Gives the messages whose metadata can't be read their ids and keys back, as far as their other columns tell.
    async fn make_up_for_lost_metadata(&self, page: &mut [Stored]) -> Result<(), Error> {
        let mut seqs = Vec::new();
        let mut lost = Vec::new();
        for stored in page {
            if let Stored::Damaged { seq, metadata: metadata @ None, .. } = stored {
                seqs.push(*seq);
                lost.push(metadata);
            }
        }
        let found = self.find(rows::READABLE_COLUMNS, seqs, rows::metadata_from_columns).await?;
        for (metadata, found) in lost.into_iter().zip(found) {
            *metadata = found.flatten();
        }
        Ok(())
    }

    /// Left in place, its number could be given to a new note.
    async fn drop_damaged_note(&self, number: i64) -> Result<(), Error> {
        tracing::error!(
            queue = self.journal.queue,
            "row {number} of doggedly.notes can't be read, and is deleted; a dedup key, a rate, a schedule, a subscription or a position is forgotten"
        );
        let delete = self.about("DELETE FROM doggedly.notes WHERE queue = $1 AND number = $2");
        self.pool()
            .transaction(&[self.journal.fence(), delete.with(number, Type::INT8)])
            .await
            .map(drop)
    }
}

/// Adds a page to a loader, where that holds up no other task.
async fn add_page(mut loader: Loader, page: Vec<Stored>) -> Result<Loader, Error> {
    if page.is_empty() {
        return Ok(loader);
    }
    let add = move || {
        for stored in page {
            loader.add(&stored);
        }
        loader
    };
    tokio::task::spawn_blocking(add)
        .await
        .map_err(|error| Error::Refused(format!("its rows can't be loaded: {error}")))
}

#[async_trait]
impl QueueStore for PostgresQueue {
    async fn load(&self, mut loader: Loader, end: Seq) -> Result<Loader, Error> {
        self.journal.fold().await?;
        let messages = format!(
            "SELECT seq, terms, progress FROM doggedly.folded WHERE queue = $1 AND seq > $2 AND seq < {end}"
        );
        let mut after = (end > 0).then_some(-1);
        while after.is_some() {
            let mut page: Vec<Stored> = self
                .next_page(&messages, &mut after)
                .await?
                .iter()
                .map(rows::stored_message)
                .collect();
            self.make_up_for_lost_metadata(&mut page).await?;
            loader = add_page(loader, page).await?;
        }

        let notes = "SELECT number, note FROM doggedly.notes WHERE queue = $1 AND number > $2";
        let mut after = Some(-1);
        while after.is_some() {
            let mut page = Vec::new();
            for row in self.next_page(notes, &mut after).await? {
                match rows::stored_note(&row) {
                    Some(note) => page.push(note),
                    None => self.drop_damaged_note(row.get(0)).await?,
                }
            }
            loader = add_page(loader, page).await?;
        }
        Ok(loader)
    }

    fn commit(self: Arc<Self>, commit: Commit) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move { self.journal.commit(commit).await })
    }

    async fn messages(&self, seqs: Vec<Seq>) -> Result<Vec<Found>, Error> {
        let at_hand: Vec<Option<Found>> = {
            // A fold takes the two locks in this order.
            let mut recent = self.journal.shared.recent.lock();
            self.journal.look(|unfolded| {
                let find = |&seq: &Seq| match unfolded.place_of(seq) {
                    Place::Here(message) => Some(Found::Sound(message.clone())),
                    Place::Deleted => Some(Found::Deleted),
                    Place::InItsRow => recent.read((self.journal.term, seq)).map(Found::Sound),
                };
                seqs.iter().map(find).collect()
            })
        };
        let others = seqs.into_iter().zip(&at_hand).filter(|(_, found)| found.is_none());
        let others: Vec<Seq> = others.map(|(seq, _)| seq).collect();
        let mut read = self.find(rows::MESSAGE_COLUMNS, others, rows::message).await?.into_iter();
        let found = at_hand
            .into_iter()
            .map(|found| found.or_else(|| read.next().flatten()).unwrap_or(Found::Deleted));
        Ok(found.collect())
    }

    async fn histories(&self, seqs: Vec<Seq>) -> Result<Vec<History>, Error> {
        let (has_row, added): (Vec<bool>, Vec<Option<History>>) = self.journal.look(|unfolded| {
            let look_up = |&seq: &Seq| {
                (
                    matches!(unfolded.place_of(seq), Place::InItsRow),
                    unfolded.added_history(seq).cloned(),
                )
            };
            seqs.iter().map(look_up).unzip()
        });
        let with_rows = seqs
            .into_iter()
            .zip(&has_row)
            .filter(|(_, has_row)| **has_row)
            .map(|(seq, _)| seq)
            .collect();
        let mut read =
            self.find(rows::HISTORY_COLUMNS, with_rows, rows::history).await?.into_iter();
        let mut histories = Vec::with_capacity(added.len());
        for (has_row, added) in has_row.into_iter().zip(added) {
            let stored = if has_row { read.next().flatten() } else { None };
            histories.push(joined(stored.unwrap_or_default(), added.unwrap_or_default()));
        }
        Ok(histories)
    }

    /// Deletes the rows that still have what was erased. Their remains are the database's to reclaim.
    async fn scrub(&self) -> Result<(), Error> {
        self.journal.fold().await
    }

    async fn delete(&self) -> Result<(), Error> {
        // These may take minutes, so they come before the fence locks the queue's row. While that is locked, this node's lease
        // can't be ended, and if the node died, all its other queues would wait.
        let ahead_of_fence = [
            "DELETE FROM doggedly.folded WHERE queue = $1 AND EXISTS (SELECT FROM doggedly.queues WHERE name = $1 AND term = $2)",
            "DELETE FROM doggedly.notes WHERE queue = $1 AND EXISTS (SELECT FROM doggedly.queues WHERE name = $1 AND term = $2)",
        ];
        // The first waits for any write of this term that has had no answer, so that the others see its rows.
        let behind_fence = [
            "DELETE FROM doggedly.queues WHERE name = $1",
            "DELETE FROM doggedly.folded WHERE queue = $1",
            "DELETE FROM doggedly.notes WHERE queue = $1",
            "DELETE FROM doggedly.journal WHERE queue = $1",
        ];
        let in_this_term = |sql| self.about(sql).with(self.journal.term, Type::INT8);
        let mut statements = Vec::from(ahead_of_fence.map(in_this_term));
        statements.push(self.journal.fence());
        statements.extend(behind_fence.map(|sql| self.about(sql)));
        // A fold that ran beside this would wait for its locks, and this for the fold's.
        let _no_writes = self.journal.pause().await;
        let _turn = self.pool().slow_turns.acquire().await;
        self.pool().slow_transaction(&statements, DELETE_TIMEOUT).await.map(drop)
    }

    fn is_held(&self) -> bool {
        self.journal.is_held()
    }
}
