//! The store on the embedded log.

mod layout;
mod leftover;
mod mend;
mod queue;
mod threads;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use doggedly_log::{Batch, Disk, Log, Need, Options};
use parking_lot::Mutex;

use self::layout::{CATALOG, Entry, QueueId};
pub use self::leftover::live_messages_in;
pub use self::mend::{QueueSummary, mend_salvaged};
use self::queue::EmbeddedQueue;
use self::threads::{Chain, Threads};
use crate::{Error, Opened, Settings, Store};

/// Queues in a folder of this machine.
#[derive(Debug)]
pub struct Embedded(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    log: Arc<Log>,
    threads: Threads,
    catalog: Mutex<Catalog>,
}

/// The queues as they were last committed.
#[derive(Debug)]
struct Catalog {
    queues: BTreeMap<String, (QueueId, Settings)>,
    last_id: QueueId,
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
        let entries = layout::read_catalog(&log)?;
        let last_id = entries.keys().copied().max().unwrap_or_default();
        let queues =
            entries.into_iter().map(|(id, entry)| (entry.name, (id, entry.settings))).collect();
        let catalog = Mutex::new(Catalog { queues, last_id });
        Ok(Self(Arc::new(Shared { threads: Threads::start(&log), log, catalog })))
    }
}

impl Shared {
    /// Runs work that waits for the disk where it holds up no other task.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Log) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let log = self.log.clone();
        tokio::task::spawn_blocking(move || work(&log))
            .await
            .map_err(|error| Error::Unknown(error.to_string()))?
    }
}

#[async_trait]
impl Store for Embedded {
    async fn queues(&self) -> Result<Vec<String>, Error> {
        Ok(self.0.catalog.lock().queues.keys().cloned().collect())
    }

    async fn open(&self, name: &str, create: bool) -> Result<Opened, Error> {
        let (id, settings, new) = {
            let mut catalog = self.0.catalog.lock();
            match catalog.queues.get(name) {
                Some((id, settings)) => (*id, settings.clone(), false),
                None if !create => return Ok(Opened::Missing),
                None => {
                    catalog.last_id = catalog.last_id.next();
                    (catalog.last_id, Settings::default(), true)
                }
            }
        };
        let chain = Chain::default();
        if new {
            let mut batch = Batch::new(Need::Update);
            Entry { name: name.into(), settings: settings.clone() }.put(id, &mut batch);
            self.0.threads.commit(batch, &chain).await?;
            self.0.catalog.lock().queues.insert(name.into(), (id, settings.clone()));
        }
        let last = self.0.log.ids(id.space(layout::Part::Messages), layout::ALL).pop();
        Ok(Opened::Here(
            Arc::new(EmbeddedQueue { store: self.0.clone(), id, name: name.into(), chain }),
            crate::QueueRecord { settings, next_seq: last.map_or(0, |seq| seq + 1) },
        ))
    }

    fn refusal(&self, need: Need) -> Option<Error> {
        self.0.log.refusal(need).map(Into::into)
    }

    fn bytes(&self) -> u64 {
        self.0.log.bytes()
    }

    async fn close(&self) -> Result<(), Error> {
        self.0.threads.stop_maintenance();
        self.0.blocking(|log| Ok(log.close()?)).await
    }
}

fn unreadable(what: &str, space: u64, id: u64) -> Error {
    let place = if space == CATALOG { "the catalog".into() } else { format!("space {space}") };
    Error::Refused(format!(
        "record {id} of {place} has a right checksum but is not {what}; please report this"
    ))
}
