//! The queues that exist. The log has an entry for each, and memory has a copy of every entry.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use doggedly_core::Seq;
use doggedly_log::{Batch, Key, Log};
use parking_lot::RwLock;

use super::chain::Chain;
use super::layout::{ALL, CATALOG, Part, QueueId};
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

    fn to_json(&self) -> Box<[u8]> {
        serde_json::to_vec(self).expect("settings are JSON").into()
    }
}

/// A change to one entry. It goes into a batch first, and into memory once that batch is committed.
#[derive(Debug)]
pub(super) enum CatalogChange {
    Put {
        id: QueueId,
        name: String,
        json: Box<[u8]>,
    },
    /// Deletes the queue with all that is in it.
    Delete(QueueId),
}

impl CatalogChange {
    pub(super) fn put(id: QueueId, entry: &Entry) -> Self {
        Self::Put { id, name: entry.name.clone(), json: entry.to_json() }
    }

    pub(super) fn add_to(&self, batch: &mut Batch) {
        match self {
            Self::Put { id, json, .. } => {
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
    /// The queues whose first entry is yet to be committed, by name.
    reserved: BTreeMap<String, Reservation>,
    last_id: QueueId,
}

#[derive(Debug)]
struct Queue {
    name: Arc<str>,
    /// The entry as JSON, which is far smaller than a parsed one.
    json: Box<[u8]>,
    /// The chain of whoever opened the queue last, for as long as they or one of their commits hold it.
    chain: Weak<Chain>,
}

#[derive(Debug)]
struct Reservation {
    id: QueueId,
    chain: Weak<Chain>,
}

impl State {
    fn put(&mut self, id: QueueId, name: &str, json: Box<[u8]>) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.json = json;
            return;
        }
        let chain = self.reserved.remove(name).map_or_else(Weak::new, |reserved| reserved.chain);
        let name: Arc<str> = name.into();
        self.ids.insert(name.clone(), id);
        self.queues.insert(id, Queue { name, json, chain });
        self.last_id = self.last_id.max(id);
    }

    fn remove(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.remove(&id) {
            self.ids.remove(&queue.name);
        }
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
            Ok(entry) => state.put(id, &entry.name, entry.to_json()),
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
        self.state.read().ids.keys().map(|name| String::from(&**name)).collect()
    }

    pub(super) fn contains(&self, id: QueueId) -> bool {
        self.state.read().queues.contains_key(&id)
    }

    /// The chain of the queue's last holder or creator, if they or one of their commits still hold it.
    pub(super) fn chain_of(&self, name: &str) -> Option<Arc<Chain>> {
        let state = self.state.read();
        match state.ids.get(name) {
            Some(id) => state.queues[id].chain.upgrade(),
            None => state.reserved.get(name)?.chain.upgrade(),
        }
    }

    /// Finds a queue, and notes the chain of its new holder.
    pub(super) fn open(&self, name: &str, chain: &Arc<Chain>) -> Option<(QueueId, Entry)> {
        let mut state = self.state.write();
        let id = *state.ids.get(name)?;
        let queue = state.queues.get_mut(&id)?;
        queue.chain = Arc::downgrade(chain);
        Some((id, serde_json::from_slice(&queue.json).expect("it was written as JSON")))
    }

    /// The id for a queue that is about to be created on `chain`. Should the caller stop waiting for its
    /// commit, the next one finds the chain and the id, so one name never gets two entries.
    pub(super) fn reserve(&self, name: &str, chain: &Arc<Chain>) -> QueueId {
        let mut state = self.state.write();
        let id = state.reserved.get(name).map_or(state.last_id.next(), |reserved| reserved.id);
        state.last_id = state.last_id.max(id);
        state.reserved.insert(name.into(), Reservation { id, chain: Arc::downgrade(chain) });
        id
    }

    /// Forgets a queue whose creation has failed.
    pub(super) fn drop_reservation(&self, name: &str) {
        self.state.write().reserved.remove(name);
    }

    /// Follows a change that has been committed.
    pub(super) fn apply(&self, change: CatalogChange) {
        let mut state = self.state.write();
        match change {
            CatalogChange::Put { id, name, json } => state.put(id, &name, json),
            CatalogChange::Delete(id) => state.remove(id),
        }
    }

    /// The value of the log's record under `key`, if that is an entry of the catalog.
    pub(super) fn stored_value(&self, key: Key) -> Option<Vec<u8>> {
        if key.space != CATALOG {
            return None;
        }
        Some(self.state.read().queues.get(&QueueId(key.id))?.json.to_vec())
    }
}
