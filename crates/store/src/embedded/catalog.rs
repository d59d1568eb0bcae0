//! The queues that exist. The log has an entry for each, and memory has a copy of every entry.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use doggedly_core::Seq;
use doggedly_log::{Batch, Key, Log};
use parking_lot::RwLock;

use super::layout::{ALL, CATALOG, Part, QueueId};
use super::writer::Chain;
use crate::{Error, QueueRecord, Settings};

/// What the log keeps of a queue, as JSON.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) settings: Settings,
    /// Entries of format 1 don't have this.
    #[serde(default)]
    pub(super) next_seq: Seq,
}

impl Entry {
    pub(super) fn new(name: &str, record: QueueRecord) -> Self {
        Self { name: name.into(), settings: record.settings, next_seq: record.next_seq }
    }
}

/// A change to one entry. It goes into a batch first, and into memory once that batch is committed.
#[derive(Debug)]
pub(super) enum CatalogChange {
    Put {
        id: QueueId,
        json: Box<[u8]>,
    },
    /// Deletes the queue with all that is in it.
    Delete(QueueId),
}

impl CatalogChange {
    pub(super) fn put(id: QueueId, entry: &Entry) -> Self {
        Self::Put { id, json: serde_json::to_vec(entry).expect("settings are JSON").into() }
    }

    pub(super) fn add_to(&self, batch: &mut Batch) {
        match self {
            Self::Put { id, json } => {
                batch.put(id.catalog_key(), |out| out.extend_from_slice(json))
            }
            Self::Delete(id) => {
                batch.delete(CATALOG, id.0..id.0 + 1);
                for part in Part::ALL {
                    batch.delete(id.space(part), ALL);
                }
            }
        }
    }
}

/// Visits each entry of the log, or the reason why it can't be read.
pub(super) fn scan_entries(
    log: &Log,
    mut visit: impl FnMut(QueueId, Result<Entry, String>),
) -> Result<(), Error> {
    log.scan(CATALOG, ALL, |id, value| {
        let entry = match value {
            Ok(json) => serde_json::from_slice(json).map_err(|error| error.to_string()),
            Err(damage) => Err(damage.to_string()),
        };
        visit(QueueId(id), entry);
    })?;
    Ok(())
}

/// The queues as they were last committed. The log calls in here while it holds its own locks, so no
/// method may call the log while it holds this one.
#[derive(Debug)]
pub(super) struct Catalog {
    state: RwLock<State>,
}

#[derive(Debug, Default)]
struct State {
    ids: BTreeMap<Arc<str>, QueueId>,
    queues: BTreeMap<QueueId, Queue>,
    last_id: QueueId,
}

#[derive(Debug)]
struct Queue {
    name: Arc<str>,
    /// The entry as the log has it, which is far smaller than a parsed one. `None` while the queue is being created.
    json: Option<Box<[u8]>>,
    /// The chain of whoever opened the queue last, for as long as they or one of their commits hold it.
    chain: Weak<Chain>,
}

impl State {
    fn add(&mut self, id: QueueId, name: &str, json: Option<Box<[u8]>>) {
        let name: Arc<str> = name.into();
        self.ids.insert(name.clone(), id);
        self.queues.insert(id, Queue { name, json, chain: Weak::new() });
        self.last_id = self.last_id.max(id);
    }

    fn remove(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.remove(&id) {
            self.ids.remove(&queue.name);
        }
    }

    fn find(&mut self, name: &str) -> Option<(QueueId, &mut Queue)> {
        let id = *self.ids.get(name)?;
        Some((id, self.queues.get_mut(&id)?))
    }
}

impl Catalog {
    pub(super) fn read(log: &Log) -> Result<Self, Error> {
        // A deleted queue's id is not given out again while a block has records of that queue. An erase
        // would take them for records of the new queue, and leave them.
        let last_id = log.last_space().and_then(QueueId::of_space).unwrap_or_default();
        let mut state = State { last_id, ..State::default() };
        let mut unreadable = None;
        scan_entries(log, |id, entry| match entry {
            Ok(entry) => {
                state.add(id, &entry.name, serde_json::to_vec(&entry).ok().map(Into::into))
            }
            Err(cause) => unreadable = Some((id, cause)),
        })?;
        match unreadable {
            None => Ok(Self { state: RwLock::new(state) }),
            Some((QueueId(number), cause)) => Err(Error::Refused(format!(
                "the name and policy of queue number {number} can't be read ({cause}). Restore a backup, or \
                 keep its messages with `doggedly storage salvage`"
            ))),
        }
    }

    /// The names of all queues, in order.
    pub(super) fn names(&self) -> Vec<String> {
        let state = self.state.read();
        let committed = state.ids.iter().filter(|(_, id)| state.queues[id].json.is_some());
        committed.map(|(name, _)| name.to_string()).collect()
    }

    pub(super) fn contains(&self, id: QueueId) -> bool {
        self.state.read().queues.contains_key(&id)
    }

    /// The chain of the queue's last holder, if that holder or one of its commits is still about.
    pub(super) fn chain_of(&self, name: &str) -> Option<Arc<Chain>> {
        let state = self.state.read();
        state.queues.get(state.ids.get(name)?)?.chain.upgrade()
    }

    /// Finds a queue, and notes the chain of its new holder.
    pub(super) fn open(&self, name: &str, chain: &Arc<Chain>) -> Option<(QueueId, Entry)> {
        let mut state = self.state.write();
        let (id, queue) = state.find(name)?;
        let entry = serde_json::from_slice(queue.json.as_ref()?).expect("it was written as JSON");
        queue.chain = Arc::downgrade(chain);
        Some((id, entry))
    }

    /// The id for a queue that is about to be created on `chain`. Should that caller stop waiting for its
    /// commit, the next one finds the chain and the id, so one name never gets two entries.
    pub(super) fn reserve(&self, name: &str, chain: &Arc<Chain>) -> QueueId {
        let mut state = self.state.write();
        if !state.ids.contains_key(name) {
            let id = state.last_id.next();
            state.add(id, name, None);
        }
        let (id, queue) = state.find(name).expect("it was there, or has just been added");
        queue.chain = Arc::downgrade(chain);
        id
    }

    /// Forgets a queue whose creation has failed.
    pub(super) fn drop_reservation(&self, name: &str) {
        let mut state = self.state.write();
        if let Some((id, Queue { json: None, .. })) = state.find(name) {
            state.remove(id);
        }
    }

    /// Follows a change that has been committed.
    pub(super) fn apply(&self, change: CatalogChange) {
        let mut state = self.state.write();
        match change {
            CatalogChange::Put { id, json } => {
                if let Some(queue) = state.queues.get_mut(&id) {
                    queue.json = Some(json);
                }
            }
            CatalogChange::Delete(id) => state.remove(id),
        }
    }

    /// The value of the log's record under `key`, if that is an entry of the catalog.
    pub(super) fn stored_value(&self, key: Key) -> Option<Vec<u8>> {
        if key.space != CATALOG {
            return None;
        }
        let state = self.state.read();
        state.queues.get(&QueueId(key.id))?.json.as_deref().map(<[u8]>::to_vec)
    }
}
