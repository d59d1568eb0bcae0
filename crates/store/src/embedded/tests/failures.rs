//! What the store says when the disk is full, fails or hangs, and when one of its threads panics.

use doggedly_log::WriteKind;

use super::*;
use crate::Found;
use crate::embedded::hang::LONGEST_WRITE;
use crate::embedded::threads::{UPKEEP_THREAD, WRITER_THREAD};

fn insert_large(seq: Seq, bytes: usize) -> Change {
    let mut message = message(seq);
    message.content.body = vec![7; bytes];
    Change::Insert(seq, Box::new(message))
}

#[tokio::test]
async fn a_commit_behind_a_refused_one_is_not_written_and_another_queue_goes_on() {
    let disk = SimulatedDisk::new(1);
    disk.set_capacity(1 << 20);
    let store = start(&disk);
    let refused = open(&store, "refused").await;
    let other = open(&store, "other").await;
    commit(&other, [insert(0)]).await.unwrap();

    // The commits behind the hanging one make one group.
    let hang = Hang::new(&disk);
    let first = commit(&refused, [insert(0)]);
    wait_until(|| disk.hanging_syncs() == 1);
    let too_large = commit(&refused, [insert_large(1, 2 << 20)]);
    let behind = commit(&refused, [Change::Delete(0)]);
    let unrelated = commit(&other, [Change::Delete(0)]);
    drop(hang);

    let results = tokio::join!(first, too_large, behind, unrelated);
    assert_eq!(results, (Ok(()), Err(Error::Full), Err(Error::Full), Ok(())));
    assert_eq!(refused.messages(vec![0]).await.unwrap(), [Found::Sound(message(0))]);
}

#[tokio::test]
async fn only_the_commit_whose_sync_failed_is_unknown() {
    let disk = SimulatedDisk::new(1);
    let store = start(&disk);
    let queue = open(&store, "q").await;
    let other = open(&store, "other").await;
    let hang = Hang::new(&disk);
    disk.fail_sync_after(0);
    let failing = commit(&queue, [insert(0)]);
    wait_until(|| disk.hanging_syncs() == 1);
    let behind = commit(&queue, [insert(1)]);
    let unrelated = commit(&other, [insert(2)]);
    drop(hang);

    assert!(matches!(failing.await, Err(Error::Unknown(_))));
    assert!(matches!(behind.await, Err(Error::Refused(_))));
    assert!(matches!(unrelated.await, Err(Error::Refused(_))));
    assert!(matches!(store.refusal(WriteKind::Release), Some(Error::Refused(_))));
    assert!(matches!(store.open("new", true).await, Err(Error::Refused(_))));
    assert_eq!((disk.find(b"<body 1>"), disk.find(b"<body 2>")), (None, None));
}

#[tokio::test]
async fn a_closed_store_is_unavailable() {
    let store = start(&SimulatedDisk::new(1));
    let queue = open(&store, "q").await;
    store.close().await.unwrap();
    assert!(matches!(commit(&queue, [insert(0)]).await, Err(Error::Unavailable(_))));
}

/// Asserts that a sync is hanging which began after `began`, and that the store says so once it is overdue.
#[track_caller]
fn assert_hang_is_noticed(store: &Embedded, disk: &SimulatedDisk, began: Instant) {
    wait_until(|| disk.hanging_syncs() == 1);
    assert_eq!(store.refusal_at(WriteKind::Growth, began + LONGEST_WRITE), None);
    let refusal = store.refusal_at(WriteKind::Release, Instant::now() + 2 * LONGEST_WRITE);
    assert!(matches!(refusal, Some(Error::Unavailable(text)) if text.contains("the disk hangs")));
    assert!(store.bytes() > 0);
}

#[tokio::test]
async fn a_hanging_sync_of_a_commit_or_of_an_erase_is_a_refusal_until_it_ends() {
    let disk = SimulatedDisk::new(1);
    let store = start(&disk);
    let before_any_write = Instant::now() - Duration::from_micros(1);
    let queue = open(&store, "q").await;
    let is_ready =
        || store.refusal_at(WriteKind::Growth, Instant::now() + 2 * LONGEST_WRITE).is_none();

    let hang = Hang::new(&disk);
    let committed = commit(&queue, [insert(0)]);
    assert_hang_is_noticed(&store, &disk, before_any_write);
    drop(hang);
    assert_eq!(committed.await, Ok(()));
    wait_until(is_ready);

    let hang = Hang::new(&disk);
    let mut scrubbed = queue.scrub();
    assert!(futures_util::FutureExt::now_or_never(&mut scrubbed).is_none());
    assert_hang_is_noticed(&store, &disk, before_any_write);
    drop(hang);
    assert_eq!(scrubbed.await, Ok(()));
    wait_until(is_ready);
}

#[tokio::test]
async fn after_a_panic_of_the_writer_everything_is_refused() {
    let disk = SimulatedDisk::new(1);
    let store = start(&disk);
    let queue = open(&store, "q").await;
    disk.panic_in_thread(WRITER_THREAD);
    assert!(matches!(commit(&queue, [insert(0)]).await, Err(Error::Unknown(_))));
    assert!(matches!(store.refusal(WriteKind::Release), Some(Error::Refused(_))));
    assert!(matches!(commit(&queue, [insert(1)]).await, Err(Error::Refused(_))));
    assert!(matches!(store.close().await, Err(Error::Refused(_))));
}

#[tokio::test]
async fn after_a_panic_of_upkeep_everything_is_refused() {
    let disk = SimulatedDisk::new(1);
    let store = start(&disk);
    let queue = open(&store, "q").await;
    disk.panic_in_thread(UPKEEP_THREAD);
    // This uses up the spare block, and upkeep then syncs the next one.
    commit(&queue, [insert_large(0, 5000)]).await.unwrap();
    wait_until(|| store.refusal(WriteKind::Release).is_some());
    assert!(matches!(commit(&queue, [insert(1)]).await, Err(Error::Refused(_))));
}
