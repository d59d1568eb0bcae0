//! The store on the embedded log.

mod catalog;
mod chain;
mod changes;
mod hang;
mod layout;
mod leftover;
mod load;
mod mend;
mod queue;
mod records;
mod shared;
#[cfg(test)]
mod tests;
mod threads;
mod upkeep;
mod writer;

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use doggedly_log::{Batch, Disk, Log, Options, WriteKind};

use self::catalog::{Catalog, CatalogChange, Entry};
use self::chain::Chain;
use self::hang::HangAlarm;
use self::layout::{Part, QueueId};
pub use self::leftover::live_messages_in;
pub use self::mend::{QueueSummary, UNFINISHED_SALVAGE, mend_salvaged};
use self::queue::EmbeddedQueue;
use self::shared::Shared;
use self::threads::Threads;
use self::writer::Write;
use crate::{Error, Opened, QueueRecord, Store};

/// Queues in a folder of this machine.
#[derive(Debug)]
pub struct Embedded {
    shared: Arc<Shared>,
}

impl Embedded {
    /// Opens the log on `disk`, or begins one. This reads all of it, and blocks meanwhile.
    pub fn open(disk: Arc<dyn Disk>, options: Options) -> Result<Self, Error> {
        let log = Arc::new(Log::open(disk, options)?);
        for torn in log.torn_tails() {
            tracing::warn!(
                file = torn.file,
                offset = torn.offset,
                bytes = torn.bytes,
                "cut off a torn write, which a crash had interrupted before it was acknowledged"
            );
        }
        let catalog = Arc::new(Catalog::read(&log)?);
        log.restore_damaged_from({
            let catalog = catalog.clone();
            move |key| catalog.stored_value(key)
        });
        let threads = Threads::start(&log, &catalog);
        let shared = Shared { log, catalog, threads, hang_alarm: HangAlarm::default() };
        Ok(Self { shared: Arc::new(shared) })
    }

    /// Refuses all further commits of whoever had the queue before, and waits for those under way. What
    /// is read of the queue afterwards is therefore complete.
    async fn end_earlier_term(&self, name: &str) {
        if let Some(earlier) = self.shared.catalog.chain_of(name) {
            earlier.fail(Error::TermLost);
            self.shared.threads.wait_for_earlier_writes().await;
        }
    }

    async fn create(&self, name: &str, chain: &Arc<Chain>) -> Result<(), Error> {
        let id = self.shared.catalog.reserve(name, chain);
        let entry = Entry::new(name, QueueRecord::default());
        let mut write = Write::new(Batch::new(WriteKind::Update));
        write.change_catalog(CatalogChange::put(id, &entry));
        let created = self.shared.threads.commit(write, chain).await;
        if created.is_err() {
            self.shared.catalog.drop_reservation(name);
        }
        created
    }

    /// A message may have been committed without the queue's record, so the record alone may be behind.
    fn next_seq(&self, id: QueueId, entry: &Entry) -> u64 {
        let last_stored = self.shared.log.last_id(id.space(Part::Messages));
        entry.next_seq.max(last_stored.map_or(0, |seq| seq + 1))
    }

    fn refusal_at(&self, kind: WriteKind, now: Instant) -> Option<Error> {
        let log = &self.shared.log;
        let hang = self.shared.hang_alarm.check(log.busy_since(), now);
        hang.or_else(|| log.refusal(kind).map(Error::from))
    }
}

#[async_trait]
impl Store for Embedded {
    async fn queues(&self) -> Result<Vec<String>, Error> {
        Ok(self.shared.catalog.names())
    }

    async fn open(&self, name: &str, create: bool) -> Result<Opened, Error> {
        self.end_earlier_term(name).await;
        let chain = Arc::new(Chain::default());
        let mut found = self.shared.catalog.open(name, &chain);
        if found.is_none() && create {
            self.create(name, &chain).await?;
            found = self.shared.catalog.open(name, &chain);
        }
        let Some((id, entry)) = found else { return Ok(Opened::Missing) };

        let record = QueueRecord { next_seq: self.next_seq(id, &entry), settings: entry.settings };
        let queue = EmbeddedQueue { store: self.shared.clone(), id, name: name.into(), chain };
        Ok(Opened::Here(Arc::new(queue), record))
    }

    fn refusal(&self, kind: WriteKind) -> Option<Error> {
        self.refusal_at(kind, Instant::now())
    }

    fn bytes(&self) -> u64 {
        self.shared.log.bytes()
    }

    async fn close(&self) -> Result<(), Error> {
        self.shared.threads.stop_upkeep();
        self.shared.blocking(|log| Ok(log.close()?)).await
    }
}
