//! The embedded store on a simulated disk. The suite that all stores share is among the black-box tests.

mod catalog;
mod damage;
mod failures;
mod load;

use std::sync::Arc;
use std::time::{Duration, Instant};

use doggedly_core::{
    Change, Content, Id, Keys, Loader, Message, Metadata, Policy, Queue, Seq, Time,
};
use doggedly_log::{Options, SimulatedDisk};

use super::Embedded;
use crate::{Commit, Error, Opened, QueueRecord, QueueStore, Store};

fn options() -> Options {
    Options { block_size: 4 << 10, ..Options::default() }
}

fn start(disk: &SimulatedDisk) -> Embedded {
    Embedded::open(Arc::new(disk.clone()), options()).unwrap()
}

async fn open_with_record(store: &Embedded, name: &str) -> (Arc<dyn QueueStore>, QueueRecord) {
    match store.open(name, true).await.unwrap() {
        Opened::Here(queue, record) => (queue, record),
        other => panic!("{other:?}"),
    }
}

async fn open(store: &Embedded, name: &str) -> Arc<dyn QueueStore> {
    let (queue, _) = open_with_record(store, name).await;
    queue
}

/// Its body names its sequence number, so that a search of the disk finds it.
fn message(seq: Seq) -> Message {
    let tag = format!("tag {seq}");
    let metadata = Metadata {
        id: Id { epoch: 77, counter: seq },
        weight: 1,
        reply_bytes: 100,
        keys: Keys::of(None, None, Some(&tag)),
        ..Metadata::default()
    };
    let body = format!("<body {seq}>").into_bytes();
    Message { metadata, content: Content { body, tag: Some(tag), ..Content::default() } }
}

fn insert(seq: Seq) -> Change {
    Change::Insert(seq, Box::new(message(seq)))
}

/// The commit takes its place in line at once.
fn commit(
    queue: &Arc<dyn QueueStore>,
    changes: impl IntoIterator<Item = Change>,
) -> futures_util::future::BoxFuture<'static, Result<(), Error>> {
    queue.clone().commit(Commit { record: None, changes: changes.into_iter().collect() })
}

async fn load_below(queue: &Arc<dyn QueueStore>, end: Seq) -> Queue {
    let policy = Policy::new(&serde_json::json!({})).unwrap();
    let loader = Loader::new(policy, Time::from_millis(1000), 1);
    queue.load(loader, end).await.unwrap().finish()
}

async fn load(queue: &Arc<dyn QueueStore>) -> Queue {
    load_below(queue, Seq::MAX).await
}

/// Waits for something that one of the store's threads brings about.
#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came to hold");
        std::thread::yield_now();
    }
}

/// Keeps the disk's syncs hanging until it is dropped, also by a test that fails.
struct Hang<'a>(&'a SimulatedDisk);

impl<'a> Hang<'a> {
    fn new(disk: &'a SimulatedDisk) -> Self {
        disk.set_syncs_hang(true);
        Self(disk)
    }
}

impl Drop for Hang<'_> {
    fn drop(&mut self) {
        self.0.set_syncs_hang(false);
    }
}
