//! Opening, creating and deleting queues.

use futures_util::FutureExt;

use super::*;
use crate::Found;

#[tokio::test]
async fn the_next_sequence_number_outlives_the_messages_and_is_never_below_them() {
    let disk = SimulatedDisk::new(1);
    let next_seq_after_restart = async || {
        let (_, record) = open_with_record(&start(&disk.crash()), "q").await;
        record.next_seq
    };
    let store = start(&disk);
    let queue = open(&store, "q").await;
    assert_eq!(next_seq_after_restart().await, 0);
    commit(&queue, (0..50).map(insert)).await.unwrap();
    assert_eq!(next_seq_after_restart().await, 50);

    let record = Some(QueueRecord { next_seq: 50, ..QueueRecord::default() });
    let changes = (0..50).map(Change::Delete).collect();
    queue.clone().commit(Commit { record, changes }).await.unwrap();
    assert_eq!(next_seq_after_restart().await, 50);
    commit(&queue, [insert(60)]).await.unwrap();
    assert_eq!(next_seq_after_restart().await, 61);
}

#[tokio::test]
async fn a_load_leaves_out_the_messages_from_its_end_on() {
    let store = start(&SimulatedDisk::new(1));
    let queue = open(&store, "q").await;
    commit(&queue, (0..3).map(insert)).await.unwrap();
    let loaded = load_below(&queue, 2).await;
    let is_loaded = [0, 1, 2].map(|seq| loaded.get(message(seq).metadata.id).is_some());
    assert_eq!(is_loaded, [true, true, false]);
}

/// A queue's task that has panicked leaves its commits in line, and the next task must see them.
#[tokio::test]
async fn opening_a_queue_again_waits_for_the_commit_under_way_and_refuses_the_rest() {
    let disk = SimulatedDisk::new(1);
    let store = start(&disk);
    let old = open(&store, "q").await;
    let hang = Hang::new(&disk);
    let under_way = commit(&old, [insert(0)]);
    wait_until(|| disk.hanging_syncs() == 1);
    let in_line = commit(&old, [insert(1)]);

    let mut opening = Box::pin(open_with_record(&store, "q"));
    assert!(opening.as_mut().now_or_never().is_none());
    drop(hang);
    let (new, record) = opening.await;
    assert_eq!(record.next_seq, 1);
    assert_eq!(under_way.await, Ok(()));
    assert_eq!(in_line.await, Err(Error::TermLost));
    assert_eq!(commit(&new, [insert(1)]).await, Ok(()));
}

#[tokio::test]
async fn a_creation_that_nobody_waits_for_gives_a_name_no_second_entry() {
    let disk = SimulatedDisk::new(1);
    let store = start(&disk);
    let hang = Hang::new(&disk);
    assert!(store.open("q", true).now_or_never().is_none());
    wait_until(|| disk.hanging_syncs() == 1);
    assert!(store.queues().await.unwrap().is_empty());
    drop(hang);
    open(&store, "q").await.delete().await.unwrap();
    assert!(start(&disk.crash()).queues().await.unwrap().is_empty());
}

#[tokio::test]
async fn nothing_is_committed_to_a_deleted_queue() {
    let disk = SimulatedDisk::new(1);
    let store = start(&disk);
    let queue = open(&store, "q").await;
    let (deleted, committed) =
        tokio::join!(queue.delete(), async { commit(&queue, [insert(0)]).await });
    assert_eq!((deleted, committed), (Ok(()), Err(Error::TermLost)));
    assert_eq!(queue.messages(vec![0]).await.unwrap(), [Found::Deleted]);
}

/// After a restart, a new queue once got the deleted queue's number, which hid its records from the erase.
#[tokio::test]
async fn a_scrub_reaches_a_deleted_queue_after_a_restart_and_a_new_queue() {
    let disk = SimulatedDisk::new(1);
    let store = start(&disk);
    commit(&open(&store, "kept").await, (0..20).map(insert)).await.unwrap();
    let deleted = open(&store, "deleted").await;
    commit(&deleted, [insert(99)]).await.unwrap();
    deleted.delete().await.unwrap();

    let disk = disk.crash();
    let store = start(&disk);
    open(&store, "new").await;
    assert!(disk.find(b"<body 99>").is_some());
    open(&store, "kept").await.scrub().await.unwrap();
    assert_eq!(disk.find(b"<body 99>"), None);
}
