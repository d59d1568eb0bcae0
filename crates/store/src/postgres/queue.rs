//! One queue's rows, for one term of its owner.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use doggedly_core::{Loader, Seq, Stored};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::commit::Writes;
use super::lease::Lease;
use super::pool::Pool;
use super::recent::Recent;
use super::rows;
use super::statement::Statement;
use crate::{Commit, Error, Found, History, QueueStore};

const ROWS_PER_PAGE: usize = 10_000;
const DELETE_TIMEOUT: Duration = Duration::from_secs(600);
/// A commit that certainly did not land is tried again for this long, while the node holds its lease. So a restart
/// of the database costs no queue a load.
const COMMIT_PATIENCE: Duration = Duration::from_secs(10);
const COMMIT_RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct PostgresQueue {
    pub(super) pool: Arc<Pool>,
    pub(super) lease: Arc<Lease>,
    pub(super) recent: Arc<Mutex<Recent>>,
    pub(super) node: i64,
    pub(super) name: String,
    pub(super) term: i64,
}

impl PostgresQueue {
    fn about<'a>(&'a self, sql: &'a str) -> Statement<'a> {
        Statement::new(sql).with(&self.name, Type::TEXT)
    }

    /// The rows of `select` that come after `after`, by the number in their first column, which `after` then becomes.
    /// After the last page it is `None`.
    async fn next_page(&self, select: &str, after: &mut Option<i64>) -> Result<Vec<Row>, Error> {
        let select = format!("{select} ORDER BY 1 LIMIT {ROWS_PER_PAGE}");
        let rows = self.pool.read(self.about(&select).with(*after, Type::INT8)).await?;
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
                LATERAL (SELECT seq, {columns} FROM doggedly.messages WHERE queue = $1 AND seq = wanted OFFSET 0) found"
        );
        let rows = self.pool.read(self.about(&select).with(&seqs, Type::INT8_ARRAY)).await?;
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
            queue = self.name,
            "row {number} of doggedly.notes can't be read, and is deleted; a dedup key, a rate, a schedule, a subscription or a position is forgotten"
        );
        let delete = self.about("DELETE FROM doggedly.notes WHERE queue = $1 AND number = $2");
        self.pool.transaction(&[self.fence(), delete.with(number, Type::INT8)]).await.map(drop)
    }

    fn fence(&self) -> Statement<'_> {
        self.about("SELECT FROM doggedly.fence($1, $2)").with(self.term, Type::INT8)
    }

    async fn write(&self, writes: &Writes) -> Result<(), Error> {
        let mut give_up_at = None;
        loop {
            let turn = self.pool.commit_turn(writes.bytes).await;
            if !self.is_held() {
                let lapsed = || Error::Unavailable(self.pool.says("this node's lease has run out"));
                return Err(self.lease.trouble().unwrap_or_else(lapsed));
            }
            match turn.run(&writes.statements(&self.name, self.term)).await {
                Err(Error::Unavailable(_))
                    if Instant::now()
                        < *give_up_at.get_or_insert(Instant::now() + COMMIT_PATIENCE) =>
                {
                    tokio::time::sleep(COMMIT_RETRY_AFTER).await;
                }
                result => return result,
            }
        }
    }
}

/// Adds a page to a loader, where that holds up no other task.
async fn add_page(mut loader: Loader, page: Vec<Stored>) -> Result<Loader, Error> {
    if page.is_empty() {
        return Ok(loader);
    }
    let add = move || {
        for stored in page {
            loader.add(stored);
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
        let messages = format!(
            "SELECT seq, terms, progress FROM doggedly.messages WHERE queue = $1 AND seq > $2 AND seq < {end}"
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
        Box::pin(async move {
            let writes = Writes::new(commit);
            self.write(&writes).await?;
            let mut recent = self.recent.lock();
            for seq in writes.deleted {
                recent.take((self.term, seq));
            }
            for (seq, message) in writes.inserted {
                recent.keep((self.term, seq), message);
            }
            Ok(())
        })
    }

    async fn messages(&self, seqs: Vec<Seq>) -> Result<Vec<Found>, Error> {
        let at_hand: Vec<_> =
            seqs.iter().map(|&seq| self.recent.lock().read((self.term, seq))).collect();
        let others = seqs.into_iter().zip(&at_hand).filter(|(_, message)| message.is_none());
        let others: Vec<Seq> = others.map(|(seq, _)| seq).collect();
        let mut read = self.find(rows::MESSAGE_COLUMNS, others, rows::message).await?.into_iter();
        let found = at_hand.into_iter().map(|message| match message {
            Some(message) => Found::Sound(message),
            None => read.next().flatten().unwrap_or(Found::Deleted),
        });
        Ok(found.collect())
    }

    async fn histories(&self, seqs: Vec<Seq>) -> Result<Vec<History>, Error> {
        let histories = self.find(rows::HISTORY_COLUMNS, seqs, rows::history).await?;
        Ok(histories.into_iter().map(Option::unwrap_or_default).collect())
    }

    /// The rows are deleted already. Their remains are the database's to reclaim.
    async fn scrub(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn delete(&self) -> Result<(), Error> {
        let deletions = [
            "DELETE FROM doggedly.messages WHERE queue = $1",
            "DELETE FROM doggedly.notes WHERE queue = $1",
            "DELETE FROM doggedly.queues WHERE name = $1",
        ];
        let statements: Vec<_> =
            [self.fence()].into_iter().chain(deletions.map(|sql| self.about(sql))).collect();
        let _turn = self.pool.deleting_turns.acquire().await;
        self.pool.slow_transaction(&statements, DELETE_TIMEOUT).await.map(drop)
    }

    fn is_held(&self) -> bool {
        self.lease.is_held_by(self.node)
    }
}
