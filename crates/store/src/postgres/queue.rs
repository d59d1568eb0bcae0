//! One queue's rows, for one term of its owner.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use doggedly_core::{Content, Loader, Message, Seq, Stored};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::commit::{FORMS, Writes};
use super::lease::Lease;
use super::pool::{Pool, Statement};
use super::recent::Recent;
use crate::encoding::Encoded;
use crate::{Commit, Error, Found, History, QueueStore};

const ROWS_PER_PAGE: usize = 10_000;
const DELETE_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(super) struct PostgresQueue {
    pub(super) pool: Arc<Pool>,
    pub(super) lease: Arc<Lease>,
    pub(super) recent: Arc<Mutex<Recent>>,
    pub(super) node: i64,
    pub(super) name: String,
    pub(super) term: i64,
}

fn decode<T: Encoded>(mut bytes: &[u8]) -> Option<T> {
    T::take(&mut bytes)
}

impl PostgresQueue {
    fn about<'a>(&'a self, sql: &'a str) -> Statement<'a> {
        Statement::new(sql).with(&self.name, Type::TEXT)
    }

    fn unreadable(&self, row: &Row) -> Error {
        self.pool.failure(format_args!(
            "row {} of queue {:?} can't be read; was it changed by hand?",
            row.get::<_, i64>(0),
            self.name
        ))
    }

    /// Reads a table in pages, by the number that is its first column.
    async fn scan(
        &self,
        select: &str,
        loader: &mut Loader,
        read: fn(u64, &Row) -> Option<Stored>,
    ) -> Result<(), Error> {
        let (select, mut after) = (format!("{select} ORDER BY 1 LIMIT {ROWS_PER_PAGE}"), -1_i64);
        loop {
            let rows = self.pool.rows(self.about(&select).with(after, Type::INT8)).await?;
            for row in &rows {
                after = row.get(0);
                loader.add(read(after as u64, row).ok_or_else(|| self.unreadable(row))?);
            }
            if rows.len() < ROWS_PER_PAGE {
                return Ok(());
            }
        }
    }

    async fn find<T>(
        &self,
        columns: &str,
        seqs: Vec<Seq>,
        read: fn(&Row) -> Option<T>,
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
        let rows = self.pool.rows(self.about(&select).with(&seqs, Type::INT8_ARRAY)).await?;
        let rows: HashMap<i64, &Row> = rows.iter().map(|row| (row.get(0), row)).collect();
        seqs.iter()
            .map(|seq| {
                rows.get(seq).map(|row| read(row).ok_or_else(|| self.unreadable(row))).transpose()
            })
            .collect()
    }
}

#[async_trait]
impl QueueStore for PostgresQueue {
    async fn load(&self, mut loader: Loader, _: Seq) -> Result<Loader, Error> {
        let message = |seq, row: &Row| {
            let progress = row
                .get::<_, Option<&[u8]>>(2)
                .map_or(Some(None), |bytes| decode(bytes).map(Some))?;
            Some(Stored::Message(seq, decode(row.get(1))?, progress))
        };
        self.scan(
            "SELECT seq, terms, progress FROM doggedly.messages WHERE queue = $1 AND seq > $2",
            &mut loader,
            message,
        )
        .await?;
        let note = |number, row: &Row| Some(Stored::Note(number, decode(row.get(1))?));
        self.scan(
            "SELECT number, note FROM doggedly.notes WHERE queue = $1 AND number > $2",
            &mut loader,
            note,
        )
        .await?;
        Ok(loader)
    }

    fn commit(self: Arc<Self>, commit: Commit) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move {
            let writes = Writes::new(commit.changes);
            let settings = commit.record.map(|record| record.settings).map(|settings| {
                (serde_json::Value::from(settings.policy).to_string(), settings.paused)
            });
            let update =
                "UPDATE doggedly.queues SET policy = $2::json, paused = $3 WHERE name = $1";
            let update = settings.as_ref().map(|(policy, paused)| {
                self.about(update).with(policy, Type::TEXT).with(paused, Type::BOOL)
            });
            let statements: Vec<_> =
                [writes.statement(&self.name, self.term)].into_iter().chain(update).collect();
            self.pool.transaction(&statements).await?;
            drop(statements);
            let mut recent = self.recent.lock();
            writes.deleted.into_iter().for_each(|seq| drop(recent.take((self.term, seq))));
            writes
                .inserted
                .into_iter()
                .for_each(|(seq, message)| recent.keep((self.term, seq), message));
            Ok(())
        })
    }

    async fn messages(&self, seqs: Vec<Seq>) -> Result<Vec<Found>, Error> {
        let message = |row: &Row| {
            let headers: BTreeMap<String, String> = serde_json::from_str(row.get(4)).ok()?;
            let (form, _) = FORMS.into_iter().find(|(_, name)| *name == row.get::<_, &str>(3))?;
            let content = Content {
                body: row.get(2),
                form,
                headers: headers.into_iter().collect(),
                order_key: row.get(5),
                dedup_key: row.get(6),
                tag: row.get(7),
            };
            Some(Message { terms: decode(row.get(1))?, content })
        };
        let at_hand: Vec<_> =
            seqs.iter().map(|&seq| self.recent.lock().take((self.term, seq))).collect();
        let others = seqs.into_iter().zip(&at_hand).filter(|(_, message)| message.is_none());
        let columns = "terms, body, form, coalesce(headers::text, '{}'), order_key, dedup_key, tag";
        let others: Vec<Seq> = others.map(|(seq, _)| seq).collect();
        let mut read = self.find(columns, others, message).await?.into_iter();
        Ok(at_hand
            .into_iter()
            .map(|message| message.or_else(|| read.next()?).map_or(Found::Deleted, Found::Sound))
            .collect())
    }

    async fn histories(&self, seqs: Vec<Seq>) -> Result<Vec<History>, Error> {
        let history = |row: &Row| {
            Some(History {
                attempts: serde_json::from_str(row.get(1)).ok()?,
                last_error: row.get(2),
            })
        };
        Ok(self
            .find("history::text, last_error", seqs, history)
            .await?
            .into_iter()
            .map(Option::unwrap_or_default)
            .collect())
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
        let fence = self.about("SELECT FROM doggedly.fence($1, $2)").with(self.term, Type::INT8);
        let statements: Vec<_> =
            [fence].into_iter().chain(deletions.map(|sql| self.about(sql))).collect();
        self.pool.transaction_with(&statements, DELETE_TIMEOUT).await.map(drop)
    }

    fn is_held(&self) -> bool {
        self.lease.is_held_by(self.node)
    }
}
