//! An erase overwrites dead records where they lie, and leaves the live ones around them alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use doggedly_log::*;

use crate::fixture::*;

/// Ten sealed blocks of ten records, and one that is being written. In each, the record whose id ends in 3 is deleted.
fn one_in_ten_deleted(disk: &SimulatedDisk, options: &Options) -> Log {
    for first in (0..100).step_by(10) {
        put(&try_open(disk, options).unwrap(), first..first + 10, 100);
    }
    let log = try_open(disk, options).unwrap();
    put(&log, 100..110, 100);
    for id in (3..110).step_by(10) {
        delete(&log, id..id + 1);
    }
    log
}

fn survivors() -> Vec<u64> {
    (0..110).filter(|id| id % 10 != 3).collect()
}

fn has_any_deleted(disk: &SimulatedDisk, options: &Options) -> bool {
    let readable = Readable::on(disk, options);
    (3..110).step_by(10).any(|id| readable.contains(format!("<value {id}>").as_bytes()))
}

fn changed_bytes(before: &BTreeMap<String, Vec<u8>>, disk: &SimulatedDisk) -> usize {
    let after = disk.files();
    assert!(before.keys().eq(after.keys()), "a file was added or removed");
    let pairs = before.values().flatten().zip(after.values().flatten());
    pairs.filter(|(old, new)| old != new).count()
}

#[test]
fn an_erase_writes_no_more_than_what_it_destroys_and_a_second_one_next_to_nothing() {
    for options in every_combination() {
        let disk = SimulatedDisk::new(1);
        let log = one_in_ten_deleted(&disk, &options);
        assert!(has_any_deleted(&disk, &options));

        let before = disk.files();
        log.erase(|_| true).unwrap();
        assert!(!has_any_deleted(&disk.crash(), &options));
        // Eleven records of 100 bytes with their checksums and tags, and two frames.
        assert!(changed_bytes(&before, &disk) < 11 * 125 + 2 * 70);

        let before = disk.files();
        log.erase(|_| true).unwrap();
        assert!(changed_bytes(&before, &disk) < 70);

        // A start takes the blanks for neither damage nor unfinished work.
        let reopened = try_open(&disk.crash(), &options).unwrap();
        assert_eq!(ids(&reopened), survivors());
        assert!(!reopened.is_rewriting() && !reopened.has_new_damage());
    }
}

#[test]
fn a_crash_between_or_within_overwrites_loses_nothing_and_the_erase_is_finished() {
    for seed in 0..20 {
        println!("seed {seed}");
        let disk = SimulatedDisk::new(seed);
        let log = one_in_ten_deleted(&disk, &small_blocks());
        disk.take_crashes();
        log.erase(|_| true).unwrap();
        // The first is from before the intent was synced.
        for crashed in disk.take_crashes().into_iter().skip(1) {
            let log = open(&crashed);
            assert!(!log.has_new_damage(), "the disk is blamed for a torn overwrite");
            settle(&log);
            assert_eq!(ids(&log), survivors());
            assert!(!has_any_deleted(&crashed, &small_blocks()));
        }
    }
}

/// After a failed sync the page cache shows a blank, and the disk has the record still.
#[test]
fn an_erase_after_a_failed_one_does_not_believe_the_page_cache() {
    let disk = SimulatedDisk::new(1);
    // No other block has a dead record, or rewriting that one might take this one along.
    put(&open(&disk), 0..10, 100);
    let log = open(&disk);
    delete(&log, 3..4);
    disk.fail_sync_after(1);
    assert!(log.erase(|_| true).is_err());
    assert!(!on_disk(&disk, b"<value 3>"));
    drop(log);

    open(&disk).erase(|_| true).unwrap();
    assert!(!has_any_deleted(&disk.crash(), &small_blocks()));
}

/// After a change of key every block is doomed, and a stop that rewrote all of them would take too long.
#[test]
fn a_stop_does_not_wait_for_a_doomed_block_just_because_it_has_blanks() {
    let disk = SimulatedDisk::new(1);
    let log = one_in_ten_deleted(&disk, &small_blocks());
    disk.fail_sync_after(1);
    assert!(log.erase(|_| true).is_err());
    drop(log);

    let log = open(&disk);
    let blocks_before = log.blocks().len();
    log.close().unwrap();
    assert!(log.is_rewriting());
    assert_eq!(log.blocks().len(), blocks_before);
}

#[test]
fn the_dead_records_of_other_spaces_are_left_for_a_later_erase() {
    let disk = SimulatedDisk::new(1);
    let log = open(&disk);
    let mut batch = Batch::new(WriteKind::Growth);
    batch.put(Key { space: 1, id: 0 }, |out| out.extend(b"first secret"));
    batch.put(Key { space: 2, id: 0 }, |out| out.extend(b"second secret"));
    log.commit([&batch]).unwrap();
    let mut batch = Batch::new(WriteKind::Release);
    batch.delete(1, 0..1);
    batch.delete(2, 0..1);
    log.commit([&batch]).unwrap();

    log.erase(|space| space == 1).unwrap();
    assert!(!on_disk(&disk, b"first secret") && on_disk(&disk, b"second secret"));
    log.erase(|space| space == 2).unwrap();
    assert!(!on_disk(&disk, b"second secret"));
}

/// A blank has no key, and so can be forged. It must not be a way to delete a record in silence.
#[test]
fn a_blank_that_no_tombstone_covers_is_damage() {
    let disk = SimulatedDisk::new(1);
    put(&open(&disk), 0..10, 100);
    let log = open(&disk);
    let mut files = disk.files();
    delete(&log, 3..4);
    log.erase(|_| true).unwrap();
    let first_block = "000000000001.block".to_string();
    files.insert(first_block.clone(), disk.files().remove(&first_block).unwrap());
    let opened = try_open(&SimulatedDisk::with_files(1, files), &small_blocks());
    assert!(matches!(opened, Err(Error::Damaged { .. })), "{opened:?}");
}

#[test]
fn a_record_that_is_replaced_and_erased_during_a_read_is_read_anew() {
    let disk = SimulatedDisk::new(1);
    put(&open(&disk), 0..10, 100);
    let hooked = Arc::new(BeforeRead { inner: disk, hook: Arc::default() });
    let log = Arc::new(Log::open(hooked.clone(), small_blocks()).unwrap());
    let other_user = log.clone();
    *hooked.hook.lock().unwrap() = Some(Box::new(move || {
        put(&other_user, 1..2, 20);
        delete(&other_user, 2..3);
        other_user.erase(|_| true).unwrap();
    }));

    let mut found = Vec::new();
    log.scan(0, 0..4, |id, value| found.push((id, value.unwrap().len()))).unwrap();
    assert_eq!(found, [(0, 100), (1, 20), (3, 100)]);
    assert!(!log.has_new_damage());
}

type Hook = Arc<std::sync::Mutex<Option<Box<dyn FnOnce() + Send>>>>;

/// A disk or a file that runs a hook once, just before the next read of a block.
struct BeforeRead<T> {
    inner: T,
    hook: Hook,
}

impl<T> std::fmt::Debug for BeforeRead<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("BeforeRead")
    }
}

impl Disk for BeforeRead<SimulatedDisk> {
    fn open_to_read(&self, name: &str) -> std::io::Result<Arc<dyn File>> {
        Ok(Arc::new(BeforeRead { inner: self.inner.open(name)?, hook: self.hook.clone() }))
    }
    fn list(&self) -> std::io::Result<Vec<String>> {
        self.inner.list()
    }
    fn open(&self, name: &str) -> std::io::Result<Arc<dyn File>> {
        self.inner.open(name)
    }
    fn create(&self, name: &str) -> std::io::Result<Arc<dyn File>> {
        self.inner.create(name)
    }
    fn rename(&self, from: &str, to: &str) -> std::io::Result<()> {
        self.inner.rename(from, to)
    }
    fn remove(&self, name: &str) -> std::io::Result<()> {
        self.inner.remove(name)
    }
    fn sync(&self) -> std::io::Result<()> {
        self.inner.sync()
    }
    fn path(&self, name: &str) -> String {
        self.inner.path(name)
    }
}

impl File for BeforeRead<Arc<dyn File>> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> std::io::Result<()> {
        let hook = self.hook.lock().unwrap().take();
        if let Some(hook) = hook {
            hook();
        }
        self.inner.read_at(buffer, offset)
    }
    fn size(&self) -> std::io::Result<u64> {
        self.inner.size()
    }
    fn write_at(&self, bytes: &[u8], offset: u64) -> std::io::Result<()> {
        self.inner.write_at(bytes, offset)
    }
    fn truncate(&self, length: u64) -> std::io::Result<()> {
        self.inner.truncate(length)
    }
    fn sync(&self) -> std::io::Result<()> {
        self.inner.sync()
    }
}
