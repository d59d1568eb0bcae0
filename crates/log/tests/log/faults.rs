use doggedly_log::*;

use crate::fixture::*;

#[test]
fn a_full_disk_refuses_growth_and_can_be_drained_after_any_number_of_restarts() {
    for (block_size, restarts) in [(4 << 10, 0), (4 << 10, 2), (64 << 10, 20)] {
        let (mut disk, options) =
            (SimulatedDisk::new(1), Options { block_size, ..Options::default() });
        disk.set_capacity(40 * block_size);
        let mut log = try_open(&disk, &options).unwrap();
        let stored = (0..)
            .take_while(|&id| {
                try_put(&log, WriteKind::Growth, id..id + 1, 500).is_ok() && log.maintain().is_ok()
            })
            .count() as u64;
        assert!(stored * 500 > 20 * block_size, "only {stored} fit");
        for _ in 0..restarts {
            disk = disk.crash();
            log = try_open(&disk, &options).unwrap();
            settle(&log);
        }
        assert_eq!(
            (ids(&log).len() as u64, try_put(&log, WriteKind::Growth, stored..stored + 1, 5000)),
            (stored, Err(Error::Full))
        );

        // Every other one first, so that no block is freed without copying.
        for id in (0..stored).step_by(2).chain((1..stored).step_by(2)) {
            try_put(&log, WriteKind::Update, id..id + 1, 20).unwrap();
            delete(&log, id..id + 1);
            settle(&log);
        }
        assert!(!log.is_full() && ids(&log).is_empty());
        put(&log, 0..10, 500);
    }
}

#[test]
fn when_others_fill_the_disk_updates_are_refused_before_deletions() {
    let disk = SimulatedDisk::new(1);
    let log = open(&disk);
    put(&log, 0..100, 100);
    settle(&log);
    disk.set_capacity(disk.used());
    assert!(
        (100..1000).any(|id| try_put(&log, WriteKind::Update, id..id + 1, 100) == Err(Error::Full))
    );
    assert_eq!(log.refusal(WriteKind::Growth), Some(Error::Full));
    delete(&log, 0..1000);
    settle(&log);
    assert_eq!(log.refusal(WriteKind::Growth), None);
}

/// After a failed sync the page cache holds what the disk never will. A log that took that for stored
/// would lose it, and all that it built on it, at the next power cut.
#[test]
fn after_any_failed_sync_nothing_is_acknowledged_until_a_restart_has_made_it_safe() {
    for syncs in 0..60 {
        let disk = SimulatedDisk::new(syncs.into());
        let log = open(&disk);
        disk.fail_sync_after(syncs);
        let acknowledged = (0..)
            .take_while(|&id| try_put(&log, WriteKind::Growth, id..id + 1, 700).is_ok())
            .count() as u64;
        if let Some(error) = log.refusal(WriteKind::Release) {
            assert!(error.to_string().contains("restart"), "{error}");
            assert_eq!(try_put(&log, WriteKind::Release, 0..1, 1), Err(error));
        }

        let log = open(&disk);
        put(&log, 1000..1001, 700);
        let found = ids(&log);
        assert!(found.starts_with(&(0..acknowledged).collect::<Vec<_>>()));
        (0..10).for_each(|_| assert_eq!(ids(&open(&disk.crash())), found, "after {syncs} syncs"));
    }
}

#[test]
fn a_folder_is_open_once_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let first = Folder::create(&folder.path().join("new/log")).unwrap();
    assert!(matches!(Folder::create(&folder.path().join("new/log")), Err(Error::InUse { .. })));
    drop(first);
    assert!(Folder::open(&folder.path().join("new/log")).is_ok());
}

#[test]
fn only_the_write_that_failed_is_in_doubt() {
    let disk = SimulatedDisk::new(1);
    let log = open(&disk);
    disk.fail_sync_after(0);
    assert!(matches!(try_put(&log, WriteKind::Growth, 0..1, 10), Err(Error::Failed { .. })));
    assert!(matches!(try_put(&log, WriteKind::Growth, 1..2, 10), Err(Error::Stopped { .. })));

    // Here the sync of a new block's header fails, before the frame is written.
    let log = open(&disk);
    put(&log, 2..3, 3000);
    disk.fail_sync_after(0);
    assert!(matches!(try_put(&log, WriteKind::Growth, 3..4, 3000), Err(Error::Stopped { .. })));
    assert!(!on_disk(&disk, b"<value 1>") && !on_disk(&disk, b"<value 3>"));
}

#[test]
fn the_lock_file_is_only_created_by_a_start_that_goes_on_to_write() {
    let folder = tempfile::tempdir().unwrap();
    let lock_file = folder.path().join("lock");
    let disk = || std::sync::Arc::new(Folder::open(folder.path()).unwrap());
    let encrypted =
        Options { cipher: Cipher::AesGcm, key: Some(MasterKey::generate()), ..small_blocks() };
    drop(Log::open(disk(), encrypted.clone()).unwrap());
    std::fs::remove_file(&lock_file).unwrap();

    assert!(Survey::take(disk(), encrypted.clone(), &mut |_, _| {}).is_ok());
    assert!(matches!(Log::open(disk(), small_blocks()), Err(Error::WrongKey { .. })));
    assert!(!lock_file.exists());

    let _log = Log::open(disk(), encrypted).unwrap();
    assert!(std::fs::File::open(&lock_file).unwrap().try_lock().is_err());
}

/// The blocks are retired by then, so the second erase finds none to rewrite.
#[test]
fn an_erase_that_could_not_sync_the_removal_of_its_blocks_is_finished_by_the_next() {
    let mut failed_removals = 0;
    for syncs in 0..10 {
        let disk = SimulatedDisk::new(1);
        // The block is sealed and mostly dead, so the erase rewrites it.
        put(&open(&disk), 0..4, 100);
        let log = open(&disk);
        delete(&log, 0..3);
        disk.fail_sync_after(syncs);
        if let Err(Error::Io { file, .. }) = log.erase(|_| true)
            && file.is_empty()
        {
            failed_removals += 1;
            log.erase(|_| true).unwrap();
            assert!((0..20).all(|_| !on_disk(&disk.crash(), b"<value 0>")));
        }
    }
    assert_eq!(failed_removals, 1);
}
