//! One queue's writes, for one term of its owner: which commit is an entry of the journal, and when entries are folded.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Duration;

use doggedly_core::{Attachment, Change};
use parking_lot::Mutex;
use tokio::sync::{MutexGuard, Semaphore};
use tokio_postgres::types::Type;

use super::appends::{self, Appends};
use super::entry::{self, Entry};
use super::fold;
use super::lease::Lease;
use super::pool::Pool;
use super::recent::Recent;
use super::statement::Statement;
use super::unfolded::Unfolded;
use super::write::{Kind, RETRY_AFTER, Write};
use crate::{Commit, Error, QueueRecord};

/// A commit that would take a queue's entries past one of these is a fold. They bound what a new owner and the view
/// `doggedly.messages` have to read, and how long a fold holds its queue up.
const QUEUE_BYTES: usize = 8 << 20;
const QUEUE_ROWS: usize = 4000;
/// The same for all of a node's queues, whose unfolded changes are in its memory.
const NODE_BYTES: usize = 64 << 20;
/// About what a change takes beside its texts.
const CHANGE_BYTES: usize = 150;
/// Entries that no commit has folded are folded after this time, by so many queues at once.
const FOLD_AFTER: Duration = Duration::from_secs(3);
const TIMED_FOLDS_AT_ONCE: usize = 2;

/// What all queues of a node share.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) pool: Arc<Pool>,
    pub(super) lease: Arc<Lease>,
    pub(super) recent: Mutex<Recent>,
    appends: Arc<Appends>,
    bytes: AtomicUsize,
    timed_folds: Semaphore,
}

impl Shared {
    pub(super) fn new(pool: Arc<Pool>, lease: Arc<Lease>) -> Self {
        Self {
            appends: Arc::new(Appends::new(pool.clone())),
            pool,
            lease,
            recent: Mutex::default(),
            bytes: AtomicUsize::new(0),
            timed_folds: Semaphore::new(TIMED_FOLDS_AT_ONCE),
        }
    }
}

#[derive(Debug)]
pub(super) struct Journal {
    pub(super) shared: Arc<Shared>,
    pub(super) queue: String,
    pub(super) term: i64,
    /// The node's number when the term began.
    node: i64,
    /// Whoever writes holds this, so commits and folds go one at a time.
    writer: tokio::sync::Mutex<Writer>,
    /// Only the writer changes it. It is shared with a fold that is under way, so that readers needn't wait for that.
    unfolded: Mutex<Option<Arc<Unfolded>>>,
    /// Set if a fold that was no commit has had no answer. The queue's task learns of that here, and loads the queue again.
    is_in_doubt: AtomicBool,
}

#[derive(Debug, Default)]
struct Writer {
    /// Whether an earlier term has left entries, which must be folded before anything else is done.
    has_inherited: bool,
    /// This term's entries that have yet to be folded have the numbers from `first` up to `next`.
    first: i64,
    next: i64,
    /// About what those take.
    bytes: usize,
    has_timer: bool,
    /// This stays set if a commit fails, or if its caller gives up on it. Nothing is written from then on.
    is_committing: bool,
    /// Set once memory and the database may differ. Nothing is written from then on, so the queue is loaded again.
    failure: Option<Error>,
}

impl Journal {
    pub(super) fn new(
        shared: Arc<Shared>,
        queue: String,
        term: i64,
        node: i64,
        has_inherited: bool,
    ) -> Self {
        let writer = Writer { has_inherited, ..Writer::default() }.into();
        Self {
            shared,
            queue,
            term,
            node,
            writer,
            unfolded: Mutex::default(),
            is_in_doubt: AtomicBool::new(false),
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.shared.lease.is_held_by(self.node) && !self.is_in_doubt.load(Relaxed)
    }

    pub(super) fn about<'a>(&'a self, sql: &'a str) -> Statement<'a> {
        Statement::new(sql).with(&self.queue, Type::TEXT)
    }

    pub(super) fn fence(&self) -> Statement<'_> {
        self.about("SELECT FROM doggedly.fence($1, $2)").with(self.term, Type::INT8)
    }

    /// Looks at the unfolded changes. Do that before reading rows, so that a fold in between hides nothing.
    pub(super) fn look<T>(&self, look: impl FnOnce(&Unfolded) -> T) -> T {
        look(self.unfolded.lock().as_deref().unwrap_or(&Unfolded::default()))
    }

    pub(super) async fn commit(
        self: &Arc<Self>,
        Commit { record, changes }: Commit,
    ) -> Result<(), Error> {
        let mut writer = self.writer().await?;
        let bytes = changes.iter().map(bytes_of).sum();
        // The record and a damaged message's metadata are read from their rows alone.
        let is_a_fold = record.is_some()
            || changes.iter().any(|change| matches!(change, Change::Damaged(..)))
            || writer.bytes + bytes > QUEUE_BYTES
            || self.look(Unfolded::rows) > QUEUE_ROWS
            || self.shared.bytes.load(Relaxed) + bytes > NODE_BYTES;

        writer.is_committing = true;
        if is_a_fold {
            // A copy, since readers must not see this commit before it is stored.
            let mut all = self.look(Unfolded::clone);
            for change in changes {
                all.add(change);
            }
            Box::pin(self.fold_with(&mut writer, Arc::new(all), record.as_ref(), bytes)).await?;
        } else {
            self.append(Entry::new(&self.queue, self.term, writer.next, &changes, bytes)).await?;
            self.take_in(changes);
            writer.next += 1;
            writer.bytes += bytes;
            self.shared.bytes.fetch_add(bytes, Relaxed);
            if !std::mem::replace(&mut writer.has_timer, true) {
                tokio::spawn(Self::fold_later(Arc::downgrade(self)));
            }
        }
        writer.is_committing = false;
        Ok(())
    }

    /// Folds all entries, those of an earlier term too. It has a task of its own, so that a caller who gives up, or is not
    /// polled for a while, holds up no commit.
    pub(super) async fn fold(self: &Arc<Self>) -> Result<(), Error> {
        let journal = self.clone();
        let folded =
            tokio::spawn(async move { journal.fold_entries(journal.writer().await?).await });
        folded.await.unwrap_or_else(|error| Err(Error::Unknown(self.shared.pool.says(error))))
    }

    async fn fold_entries(&self, mut writer: MutexGuard<'_, Writer>) -> Result<(), Error> {
        if writer.first == writer.next || writer.is_committing || writer.failure.is_some() {
            return Ok(());
        }
        let unfolded = self.unfolded.lock().clone().unwrap_or_default();
        let folded = self.fold_with(&mut writer, unfolded, None, 0).await;
        if let Err(Error::Unknown(cause)) = &folded {
            writer.failure = Some(Error::Unavailable(cause.clone()));
            self.is_in_doubt.store(true, Relaxed);
        }
        folded
    }

    /// Keeps commits and folds from beginning, until the result is dropped.
    pub(super) async fn pause(&self) -> impl Send {
        self.writer.lock().await
    }

    /// It ends with the term. A fold that is refused is tried again after the next commit.
    async fn fold_later(journal: Weak<Self>) {
        loop {
            tokio::time::sleep(FOLD_AFTER).await;
            let Some(shared) = journal.upgrade().map(|journal| journal.shared.clone()) else {
                return;
            };
            let _turn = shared.timed_folds.acquire().await;
            let Some(journal) = journal.upgrade() else { return };
            // A deletion may have the writer for minutes, and other queues need this turn.
            let Ok(mut writer) = tokio::time::timeout(RETRY_AFTER, journal.writer.lock()).await
            else {
                continue;
            };
            writer.has_timer = false;
            if let Err(error) = Box::pin(journal.fold_entries(writer)).await {
                tracing::debug!(queue = journal.queue, "its journal is not folded: {error}");
            }
            return;
        }
    }

    async fn writer(&self) -> Result<MutexGuard<'_, Writer>, Error> {
        let mut writer = self.writer.lock().await;
        if writer.is_committing {
            return Err(Error::Unavailable(self.shared.pool.says("an earlier commit has failed")));
        }
        if let Some(failure) = &writer.failure {
            return Err(failure.clone());
        }
        if writer.has_inherited {
            writer.failure =
                Some(Error::Unavailable(self.shared.pool.says("the journal was not folded")));
            Box::pin(self.fold_inherited())
                .await
                .inspect_err(|error| writer.failure = Some(error.clone()))?;
            *writer = Writer::default();
        }
        Ok(writer)
    }

    async fn fold_inherited(&self) -> Result<(), Error> {
        let select = self.about(
            "SELECT number, changes FROM doggedly.journal WHERE queue = $1 ORDER BY term, number",
        );
        let mut inherited = Unfolded::default();
        let mut bytes = 0;
        for row in self.shared.pool.read(select).await? {
            let encoded: &[u8] = row.get("changes");
            bytes += encoded.len();
            // To go on without it could bring back a message that has ended.
            let Some(changes) = entry::decode(encoded) else {
                return Err(Error::Refused(format!(
                    "its row {} in doggedly.journal is damaged; was it changed by hand? Restore it, or delete it to do without that commit",
                    row.get::<_, i64>("number")
                )));
            };
            for change in changes {
                inherited.add(change);
            }
        }
        let mut statements = vec![self.about("DELETE FROM doggedly.journal WHERE queue = $1")];
        statements.extend(fold::statements(&self.queue, &inherited, None));
        self.write(Kind::InheritedFold, statements, bytes).await
    }

    fn take_in(&self, changes: Vec<Change>) {
        let mut unfolded = self.unfolded.lock();
        let unfolded = Arc::make_mut(unfolded.get_or_insert_default());
        for change in changes {
            unfolded.add(change);
        }
    }

    async fn append(&self, entry: Entry) -> Result<(), Error> {
        let entry = Arc::new(entry);
        if self.is_held() && self.shared.appends.try_with_others(entry.clone()).await? {
            return Ok(());
        }
        // The fence waits for the queue's lock, and has an error for a term that is over.
        let append = appends::statement([&*entry].into_iter(), &self.shared.pool);
        Box::pin(self.write(Kind::Entry, vec![append], entry.bytes())).await
    }

    /// `more_bytes` are those of a commit that is part of this fold, and has no entry.
    async fn fold_with(
        &self,
        writer: &mut Writer,
        unfolded: Arc<Unfolded>,
        record: Option<&QueueRecord>,
        more_bytes: usize,
    ) -> Result<(), Error> {
        let mut statements = fold::statements(&self.queue, &unfolded, record);
        if writer.first < writer.next {
            // From `first` on, so that it doesn't walk over deleted rows that an old snapshot keeps.
            let delete = self.about(
                "DELETE FROM doggedly.journal WHERE queue = $1 AND term = $2 AND number >= $3",
            );
            statements.push(delete.with(self.term, Type::INT8).with(writer.first, Type::INT8));
        }
        self.write(Kind::Fold, statements, writer.bytes + more_bytes).await?;

        writer.first = writer.next;
        self.shared.bytes.fetch_sub(std::mem::take(&mut writer.bytes), Relaxed);
        let mut recent = self.shared.recent.lock();
        *self.unfolded.lock() = None;
        let Unfolded { deleted, inserted, updated, .. } = Arc::unwrap_or_clone(unfolded);
        for seq in deleted {
            recent.take((self.term, seq));
        }
        for (seq, message) in inserted {
            if updated.get(&seq).is_none_or(|update| update.progress.end().is_none()) {
                recent.keep((self.term, seq), message);
            }
        }
        Ok(())
    }

    async fn write(
        &self,
        kind: Kind,
        statements: Vec<Statement<'_>>,
        bytes: usize,
    ) -> Result<(), Error> {
        let write = Write { kind, fence: self.fence(), statements, bytes };
        write.run(&self.shared.pool, || self.check_held()).await
    }

    fn check_held(&self) -> Result<(), Error> {
        if self.is_held() {
            return Ok(());
        }
        let Shared { pool, lease, .. } = &*self.shared;
        let lapsed = || Error::Unavailable(pool.says("this node's lease has run out"));
        Err(lease.trouble().unwrap_or_else(lapsed))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.shared.bytes.fetch_sub(self.writer.get_mut().bytes, Relaxed);
    }
}

fn bytes_of(change: &Change) -> usize {
    let texts = match change {
        Change::Insert(_, message) => {
            let headers =
                message.content.headers.iter().map(|(name, value)| name.len() + value.len());
            let destinations = message.metadata.destinations.iter().flat_map(|names| names.iter());
            message.content.body.len()
                + 2 * headers.sum::<usize>()
                + destinations.map(|name| name.len()).sum::<usize>()
        }
        Change::Attempt(_, attempt) => {
            [&attempt.error, &attempt.reply].into_iter().flatten().map(|text| 2 * text.len()).sum()
        }
        Change::Error(_, text)
        | Change::Attach(_, Attachment::Result(text) | Attachment::Checkpoint(text)) => {
            2 * text.len()
        }
        Change::Note(_, note) => note.text_bytes(),
        _ => 0,
    };
    CHANGE_BYTES + texts
}
