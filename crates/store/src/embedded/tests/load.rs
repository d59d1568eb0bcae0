//! A queue that is long enough to be loaded in parts, on two threads.

use doggedly_core::Progress;

use super::*;

const MESSAGES: Seq = 20_000;
const EMFILE: i32 = 24;

/// Every third number has no message, and each message whose number ends in 0 has had as many deliveries.
async fn long_queue(store: &Embedded) -> Arc<dyn QueueStore> {
    let queue = open(store, "q").await;
    let mut changes = Vec::new();
    for seq in (0..MESSAGES).filter(|seq| seq % 3 != 0) {
        changes.push(insert(seq));
        if seq % 10 == 0 {
            let progress = Progress { deliveries: seq as u32, ..Progress::default() };
            changes.push(Change::Progress(seq, progress));
        }
    }
    commit(&queue, changes).await.unwrap();
    queue
}

#[tokio::test]
async fn each_message_below_the_end_is_loaded_with_its_own_progress() {
    let store = start(&SimulatedDisk::new(1));
    let end = MESSAGES - 100;
    let loaded = load_below(&long_queue(&store).await, end).await;
    for seq in 0..MESSAGES {
        let wanted = (seq % 3 != 0 && seq < end).then_some(if seq % 10 == 0 { seq } else { 0 });
        assert_eq!(loaded.view(seq).map(|view| view.progress.deliveries.into()), wanted);
    }
}

#[tokio::test]
async fn a_read_that_fails_halfway_fails_the_load() {
    let disk = SimulatedDisk::new(1);
    let store = start(&disk);
    let queue = long_queue(&store).await;
    let (file, offset) = disk.find(b"<body 10000>").unwrap();
    disk.fail_reads(&file, offset..offset + 1, EMFILE);
    let loader = Loader::new(Policy::new(&serde_json::json!({})).unwrap(), Time::default(), 1);
    assert!(matches!(queue.load(loader, Seq::MAX).await, Err(Error::Unavailable(_))));
}
