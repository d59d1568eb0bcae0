//! Records that rot under a running store.

use doggedly_core::{End, Lease, Note, Progress};
use doggedly_log::{Disk, Survey};
use doggedly_wire::{Attempt, DeadReason};

use super::*;
use crate::encoding::Encoded;
use crate::{Found, Settings, mend_salvaged};

const EIO: i32 = 5;
const EMFILE: i32 = 24;
const FIRST_BLOCK: &str = "000000000001.block";

/// A store whose first block is sealed, and holds the queue `q` with ten messages and `more`.
async fn ten_sealed(disk: &SimulatedDisk, more: Vec<Change>) -> (Embedded, Arc<dyn QueueStore>) {
    let store = start(disk);
    commit(&open(&store, "q").await, (0..10).map(insert).chain(more)).await.unwrap();
    drop(store);
    let store = start(disk);
    let queue = open(&store, "q").await;
    (store, queue)
}

fn rot(disk: &SimulatedDisk, text: &str) {
    let (file, offset) = disk.find(text.as_bytes()).unwrap();
    disk.flip_bit(&file, offset);
}

fn wait_for_the_rewrite(disk: &SimulatedDisk) {
    wait_until(|| !disk.files().contains_key(FIRST_BLOCK));
}

/// Asserts that all ten are sound, but for message 4.
async fn assert_only_4_is_damaged(queue: &Arc<dyn QueueStore>) {
    for (found, seq) in queue.messages((0..10).collect()).await.unwrap().into_iter().zip(0..) {
        match found {
            Found::Damaged(cause) if seq == 4 => {
                assert!(
                    cause.starts_with(&format!("{FIRST_BLOCK} is damaged at offset")),
                    "{cause}"
                );
            }
            found => assert!(seq != 4 && found == Found::Sound(message(seq)), "{seq}: {found:?}"),
        }
    }
}

/// The changes by which a queue makes a message dead, if they begin as a damaged message's do.
fn metadata_said_to_be_damaged(changes: &[Change]) -> Option<(Seq, &Metadata)> {
    let Some(Change::Damaged(seq, metadata)) = changes.first() else { return None };
    let is_dead = |change: &Change| matches!(change, Change::Progress(_, progress) if progress.end() == Some(End::Dead(DeadReason::Damaged)));
    assert!(changes.iter().any(is_dead));
    Some((*seq, metadata))
}

#[tokio::test]
async fn nine_of_ten_are_read_and_the_tenth_keeps_its_id_and_keys_through_a_restart() {
    let disk = SimulatedDisk::new(1);
    let (_store, queue) = ten_sealed(&disk, Vec::new()).await;
    let mut scheduler = load(&queue).await;
    rot(&disk, "<body 4>");
    assert_only_4_is_damaged(&queue).await;
    // Nothing has been committed, so the read alone has set this off.
    wait_for_the_rewrite(&disk);

    let id = message(4).metadata.id;
    scheduler.end_as_damaged(id, "a cause").unwrap();
    commit(&queue, scheduler.take_changes()).await.unwrap();

    let store = start(&disk.crash());
    let queue = open(&store, "q").await;
    assert_only_4_is_damaged(&queue).await;
    let mut scheduler = load(&queue).await;
    assert_eq!(scheduler.take_changes(), []);
    assert_eq!(scheduler.end_as_damaged(id, "a cause").unwrap().keys, message(4).metadata.keys);
}

#[tokio::test]
async fn a_message_that_a_load_cannot_read_gets_one_new_id_for_good() {
    let disk = SimulatedDisk::new(1);
    let (_store, queue) = ten_sealed(&disk, Vec::new()).await;
    rot(&disk, "<body 4>");
    let changes = load(&queue).await.take_changes();
    let (seq, metadata) = metadata_said_to_be_damaged(&changes).unwrap();
    let id = metadata.id;
    assert!(seq == 4 && id != message(4).metadata.id);
    commit(&queue, changes).await.unwrap();
    wait_for_the_rewrite(&disk);

    let store = start(&disk.crash());
    let mut scheduler = load(&open(&store, "q").await).await;
    assert!(scheduler.get(id).is_some());
    assert_eq!(scheduler.take_changes(), []);
}

#[tokio::test]
async fn a_message_whose_progress_is_damaged_keeps_its_content() {
    let disk = SimulatedDisk::new(1);
    let at = Time::from_millis(5000);
    let lease = Lease { token: 1, granted_at: at, expires_at: at, worker: Some("<worker>".into()) };
    let progress = Progress { deliveries: 1, lease: Some(lease), ..Progress::default() };
    let (_store, queue) = ten_sealed(&disk, vec![Change::Progress(4, progress)]).await;
    rot(&disk, "<worker>");

    let changes = load(&queue).await.take_changes();
    let (seq, metadata) = metadata_said_to_be_damaged(&changes).unwrap();
    assert_eq!((seq, metadata.id), (4, message(4).metadata.id));
    commit(&queue, changes).await.unwrap();
    assert_eq!(queue.messages(vec![4]).await.unwrap(), [Found::Sound(message(4))]);
}

#[tokio::test]
async fn a_damaged_message_that_is_deleted_does_not_come_back_as_its_metadata() {
    let disk = SimulatedDisk::new(1);
    let (_store, queue) = ten_sealed(&disk, Vec::new()).await;
    rot(&disk, "<body 4>");
    commit(&queue, [Change::Damaged(4, message(4).metadata.into()), Change::Delete(4)])
        .await
        .unwrap();
    assert_eq!(queue.messages(vec![4]).await.unwrap(), [Found::Deleted]);
}

#[tokio::test]
async fn a_bad_sector_is_damage_and_a_lack_of_descriptors_is_a_passing_failure() {
    let disk = SimulatedDisk::new(1);
    let (store, queue) = ten_sealed(&disk, Vec::new()).await;
    let (file, offset) = disk.find(b"<body 4>").unwrap();
    disk.fail_reads(&file, offset..offset + 1, EMFILE);
    assert!(matches!(queue.messages(vec![4]).await, Err(Error::Unavailable(_))));
    let said_damaged = commit(&queue, [Change::Damaged(4, message(4).metadata.into())]);
    assert!(matches!(said_damaged.await, Err(Error::Unavailable(_))));

    disk.mend_reads();
    let queue = open(&store, "q").await;
    assert_eq!(queue.messages(vec![4]).await.unwrap(), [Found::Sound(message(4))]);
    disk.fail_reads(&file, offset..offset + 1, EIO);
    assert_only_4_is_damaged(&queue).await;
}

#[tokio::test]
async fn a_history_and_a_load_leave_out_a_damaged_attempt_error_and_note() {
    let attempt = |delivery: u8| {
        let mut attempt = Attempt::take(&mut &[delivery, 0, 0, 5, 0, 0][..]).unwrap();
        attempt.error = Some(format!("<attempt {delivery}>"));
        attempt
    };
    let mark = |source: &str| Note::Mark { source: source.into(), value: format!("<{source}>") };
    let more = vec![
        Change::Attempt(4, Box::new(attempt(1))),
        Change::Attempt(4, Box::new(attempt(2))),
        Change::Error(4, "<error>".into()),
        Change::Note(0, mark("rotten")),
        Change::Note(1, mark("sound")),
    ];
    let disk = SimulatedDisk::new(1);
    let (_store, queue) = ten_sealed(&disk, more).await;
    for text in ["<attempt 1>", "<error>", "<rotten>"] {
        rot(&disk, text);
    }
    let expected = crate::History { attempts: vec![attempt(2)], ..Default::default() };
    assert_eq!(queue.histories(vec![4]).await.unwrap(), [expected]);
    let scheduler = load(&queue).await;
    assert!(scheduler.mark("rotten").is_none() && scheduler.mark("sound").is_some());
}

#[tokio::test]
async fn a_scrub_gets_past_a_damaged_message_and_writes_a_damaged_catalog_entry_again() {
    let disk = SimulatedDisk::new(1);
    let store = start(&disk);
    let queue = open(&store, "q").await;
    let policy = serde_json::json!({ "lease": "<lease>" }).as_object().unwrap().clone();
    let record = QueueRecord { settings: Settings { policy, paused: true }, next_seq: 70 };
    let changes = (0..11).map(insert).collect();
    queue.clone().commit(Commit { record: Some(record.clone()), changes }).await.unwrap();
    commit(&queue, [Change::Delete(10)]).await.unwrap();
    rot(&disk, "<body 4>");
    rot(&disk, "<lease>");
    // Damage in the deleted message has the scrub rewrite the block, and so come upon the other two.
    let (file, offset) = disk.find(b"<body 10>").unwrap();
    disk.flip_bit(&file, offset - 1);
    queue.scrub().await.unwrap();
    assert_eq!(disk.find(b"<body 10>"), None);

    let store = start(&disk.crash());
    let (queue, found) = open_with_record(&store, "q").await;
    assert_eq!(found, record);
    assert_only_4_is_damaged(&queue).await;
}

#[tokio::test]
async fn salvage_keeps_a_message_that_is_marked_as_damaged() {
    let disk = SimulatedDisk::new(1);
    let (store, queue) = ten_sealed(&disk, Vec::new()).await;
    rot(&disk, "<body 4>");
    assert_only_4_is_damaged(&queue).await;
    store.close().await.unwrap();

    let survey = Survey::take(Arc::new(disk), options(), &mut |_, _| {}).unwrap();
    let copy_disk = SimulatedDisk::new(2);
    let copy = survey.salvage(Arc::new(copy_disk.clone()), options(), &mut |_, _| {}).unwrap();
    assert_eq!(mend_salvaged(&copy, &survey).unwrap()[0].messages, 10);
    assert_only_4_is_damaged(&open(&start(&copy_disk), "q").await).await;
}

#[tokio::test]
async fn salvage_doubts_the_messages_before_a_lost_block_and_leaves_a_transfer_as_it_is() {
    let disk = SimulatedDisk::new(1);
    let mut transfer = message(10);
    transfer.metadata.destinations = Some(Arc::new(vec!["elsewhere".into()]));
    let (store, queue) = ten_sealed(&disk, vec![Change::Insert(10, Box::new(transfer))]).await;
    commit(&queue, [Change::Delete(0)]).await.unwrap();
    store.close().await.unwrap();
    start(&disk).close().await.unwrap();
    disk.remove("000000000002.block").unwrap();

    let survey = Survey::take(Arc::new(disk), options(), &mut |_, _| {}).unwrap();
    let copy = survey.salvage(Arc::new(SimulatedDisk::new(2)), options(), &mut |_, _| {}).unwrap();
    assert_eq!(mend_salvaged(&copy, &survey).unwrap()[0].in_doubt, 10);
}
