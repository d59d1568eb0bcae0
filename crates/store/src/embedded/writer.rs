//! The writer's thread. It commits all writes that are waiting with one sync.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread::Thread;

use doggedly_core::Metadata;
use doggedly_log::{Batch, Key, Log, Wait, WriteKind};
use tokio::sync::oneshot;

use super::catalog::{Catalog, CatalogChange};
use super::chain::Chain;
use super::records::MessageRecord;
use crate::Error;

/// No more writes join a group that has this much.
const GROUP_BYTES: usize = 16 << 20;

/// What one commit does.
#[derive(Debug)]
pub(super) struct Write {
    pub(super) batch: Batch,
    /// Messages whose records are said to be unreadable, each with its metadata.
    pub(super) damaged: Vec<(Key, Metadata)>,
    /// What memory must follow once the batch is committed.
    catalog_change: Option<CatalogChange>,
}

impl Write {
    pub(super) fn new(batch: Batch) -> Self {
        Self { batch, damaged: Vec::new(), catalog_change: None }
    }

    pub(super) fn change_catalog(&mut self, change: CatalogChange) {
        change.add_to(&mut self.batch);
        self.catalog_change = Some(change);
    }
}

pub(super) struct Waiting {
    pub(super) write: Write,
    pub(super) chain: Arc<Chain>,
    pub(super) reply: oneshot::Sender<Result<(), Error>>,
}

pub(super) enum Request {
    Write(Waiting),
    /// Asks for a reply once all earlier requests have had theirs.
    Notify(oneshot::Sender<()>),
}

/// The requests that share one sync.
#[derive(Default)]
struct Group {
    writes: Vec<Waiting>,
    to_notify: Option<oneshot::Sender<()>>,
}

impl Group {
    /// `first`, and as many of the requests that are waiting as can join it.
    fn gather(first: Request, requests: &Receiver<Request>) -> Self {
        let mut group = Self::default();
        let mut bytes = 0;
        for request in std::iter::once(first).chain(requests.try_iter()) {
            let waiting = match request {
                Request::Write(waiting) => waiting,
                Request::Notify(reply) => {
                    group.to_notify = Some(reply);
                    break;
                }
            };
            bytes += waiting.write.batch.bytes();
            let is_deletion =
                matches!(waiting.write.catalog_change, Some(CatalogChange::Delete(_)));
            group.writes.push(waiting);
            // A queue's deletion ends the group, so that no later write to that queue is in it.
            if bytes >= GROUP_BYTES || is_deletion {
                break;
            }
        }
        group
    }
}

/// A write that is about to be committed.
struct Admitted {
    waiting: Waiting,
    /// The records that replace those of its damaged messages.
    stand_ins: Batch,
}

pub(super) struct Writer {
    pub(super) log: Arc<Log>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) upkeep: Thread,
}

impl Writer {
    /// Serves requests until the store is dropped.
    pub(super) fn run(&self, requests: &Receiver<Request>) {
        while let Ok(first) = requests.recv() {
            let Group { writes, to_notify } = Group::gather(first, requests);
            // A panic stops the log. The thread goes on, to tell each later write that it was not made.
            drop(panic::catch_unwind(AssertUnwindSafe(|| self.commit_group(writes))));
            if let Some(reply) = to_notify {
                _ = reply.send(());
            }
            self.upkeep.unpark();
        }
    }

    fn commit_group(&self, waiting: Vec<Waiting>) {
        let _stop_on_panic = self.log.stop_on_panic();
        let watched = self.log.watch();
        let group: Vec<Admitted> =
            waiting.into_iter().filter_map(|waiting| self.admit(waiting)).collect();
        if group.is_empty() {
            return;
        }
        let result = self.commit(&group);
        drop(watched);

        let is_too_much =
            matches!(result, Err(doggedly_log::Error::Full | doggedly_log::Error::TooLarge(_)));
        if is_too_much && group.len() > 1 {
            self.commit_one_by_one(group);
        } else {
            for admitted in group {
                self.finish(admitted.waiting, result.clone().map_err(Error::from));
            }
        }
    }

    /// On a full disk, one queue's send must not keep another queue's messages from ending.
    fn commit_one_by_one(&self, group: Vec<Admitted>) {
        for admitted in group {
            let result = match admitted.waiting.chain.refusal() {
                Some(refusal) => Err(refusal.clone()),
                None => self.commit(std::slice::from_ref(&admitted)).map_err(Error::from),
            };
            self.finish(admitted.waiting, result);
        }
    }

    /// Makes a write ready for its commit, or else refuses it.
    fn admit(&self, waiting: Waiting) -> Option<Admitted> {
        let stand_ins = match waiting.chain.refusal() {
            Some(refusal) => Err(refusal.clone()),
            None => self.stand_ins(&waiting.write.damaged),
        };
        match stand_ins {
            Ok(stand_ins) => Some(Admitted { waiting, stand_ins }),
            Err(error) => {
                self.finish(waiting, Err(error));
                None
            }
        }
    }

    /// A record with the metadata alone for each of these messages that really can't be read. The others are
    /// left as they are: only their progress was damaged, or the disk has read them after all.
    fn stand_ins(&self, damaged: &[(Key, Metadata)]) -> Result<Batch, Error> {
        let mut batch = Batch::new(WriteKind::Release);
        for (key, metadata) in damaged {
            self.log.read(&[*key], Wait::ForDisk, |_, value| {
                if let MessageRecord::Unreadable(cause) = MessageRecord::new(*key, value) {
                    batch.put(*key, |out| MessageRecord::put_metadata_only(metadata, cause, out));
                }
            })?;
        }
        Ok(batch)
    }

    fn commit(&self, group: &[Admitted]) -> Result<(), doggedly_log::Error> {
        // The stand-ins go first. They replace what is on disk now, so any write of the group that
        // deletes or replaces such a message must win over them.
        let stand_ins = group.iter().map(|admitted| &admitted.stand_ins);
        let batches = group.iter().map(|admitted| &admitted.waiting.write.batch);
        self.log.commit(stand_ins.chain(batches))
    }

    fn finish(&self, waiting: Waiting, result: Result<(), Error>) {
        let Waiting { write, chain, reply } = waiting;
        match (&result, write.catalog_change) {
            (Err(error), _) => chain.fail(error.clone()),
            (Ok(()), Some(change)) => {
                if let CatalogChange::Delete(_) = change {
                    chain.fail(Error::TermLost);
                }
                self.catalog.apply(change);
            }
            (Ok(()), None) => {}
        }
        drop(reply.send(result));
    }
}
