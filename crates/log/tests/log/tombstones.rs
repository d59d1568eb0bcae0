//! A log once dropped a block with no live records. The block held the tombstones for an earlier one,
//! so after a crash the deleted records were there again. These tests rule that out.

use doggedly_log::*;

use crate::fixture::*;

/// Block 1 has 100 records of which the last is alive. Block 2 has their tombstones and record 100.
fn ninety_nine_deleted_from_a_later_block(disk: &SimulatedDisk) -> Log {
    let options = Options { block_size: 64 << 10, ..Options::default() };
    put(&try_open(disk, &options).unwrap(), 0..100, 100);
    let log = try_open(disk, &options).unwrap();
    delete(&log, 0..99);
    put(&log, 100..101, 100);
    try_open(disk, &options).unwrap()
}

#[test]
fn a_block_with_only_tombstones_stays_while_an_older_block_needs_them() {
    let disk = SimulatedDisk::new(1);
    let log = ninety_nine_deleted_from_a_later_block(&disk);
    delete(&log, 100..101);
    settle(&log);
    assert_eq!((block_ids(&log), log.blocks()[1].live_records), (vec![1, 2, 3], 0));
    assert_eq!(ids(&open(&disk.crash())), [99]);
}

#[test]
fn erasing_the_only_live_record_of_such_a_block_loses_no_tombstone() {
    let disk = SimulatedDisk::new(1);
    put(&open(&disk), 0..100, 20);
    let log = open(&disk);
    delete(&log, 0..99);
    // In a space of its own, so that the erase rewrites this block and not the first.
    let mut batch = Batch::new(WriteKind::Growth);
    batch.put(Key { space: 1, id: 100 }, |out| out.extend(b"secret".repeat(20)));
    log.commit([&batch]).unwrap();
    let mut batch = Batch::new(WriteKind::Release);
    batch.delete(1, 100..101);
    log.commit([&batch]).unwrap();
    let log = open(&disk); // Only a sealed block is rewritten.

    disk.take_crashes();
    log.erase(|space| space == 1).unwrap();
    assert!(
        block_ids(&log).contains(&1) && !block_ids(&log).contains(&2) && !on_disk(&disk, b"secret")
    );
    for crashed in disk.take_crashes() {
        assert_eq!(ids(&open(&crashed)), [99]);
    }
}

#[test]
fn an_erase_that_a_crash_interrupts_is_finished_after_it() {
    let disk = SimulatedDisk::new(1);
    let log = ninety_nine_deleted_from_a_later_block(&disk);
    disk.take_crashes();
    log.erase(|_| true).unwrap();
    // The first is from before the intent was synced.
    for crashed in disk.take_crashes().into_iter().skip(1) {
        let log =
            try_open(&crashed, &Options { block_size: 64 << 10, ..Options::default() }).unwrap();
        settle(&log);
        assert_eq!((ids(&log), on_disk(&crashed, b"<value 7>")), (vec![99, 100], false));
    }
}

#[test]
fn tombstones_go_once_their_block_is_gone() {
    let disk = SimulatedDisk::new(1);
    let log = ninety_nine_deleted_from_a_later_block(&disk);
    assert_eq!(log.blocks()[1].tombstones.as_slice(), std::slice::from_ref(&(0..99)));
    delete(&log, 99..101);
    settle(&log);
    assert_eq!((block_ids(&log), log.blocks()[0].tombstones.len()), (vec![3], 0));
    assert!(ids(&open(&disk.crash())).is_empty());
}

/// Deletes all but `survivors` of 20 blocks' records, each by itself, and has those tombstones carried
/// to a new block. Returns the ranges that this then holds.
fn carried_tombstones(survivors: &[u64]) -> Vec<(u64, u64)> {
    let (disk, options) =
        (SimulatedDisk::new(1), Options { block_size: 1 << 20, ..Options::default() });
    (0..20).for_each(|block| {
        put(&try_open(&disk, &options).unwrap(), block * 10..block * 10 + 10, 10)
    });
    // The odd ones are deleted from one block and the even ones from another, so neither has a run.
    for parity in [1, 0] {
        let log = try_open(&disk, &options).unwrap();
        (0..200)
            .filter(|id| id % 2 == parity && !survivors.contains(id))
            .for_each(|id| delete(&log, id..id + 1));
    }
    let log = try_open(&disk, &options).unwrap();
    assert!(log.blocks()[21].tombstones.len() > 90);
    log.rewrite_block(22).unwrap();
    assert_eq!(ids(&try_open(&disk.crash(), &options).unwrap()), survivors);
    log.blocks()
        .pop()
        .unwrap()
        .tombstones
        .into_iter()
        .map(|range| (range.start, range.end))
        .collect()
}

#[test]
fn the_tombstones_of_many_emptied_blocks_collapse_into_one_range() {
    assert_eq!(carried_tombstones(&[199]), [(0, 199)]);
}

#[test]
fn two_ranges_with_one_live_record_between_stay_two() {
    assert_eq!(carried_tombstones(&[77, 199]), [(0, 77), (78, 199)]);
}

#[test]
fn numbers_are_not_given_out_again_once_every_block_that_had_them_is_gone() {
    let disk = SimulatedDisk::new(1);
    let log = open(&disk);
    put(&log, 0..10, 10);
    delete(&log, 0..10);
    settle(&open(&disk));
    put(&open(&disk), 0..1, 10);
    let log = open(&disk);
    delete(&log, 0..1);
    assert_eq!(log.blocks().pop().unwrap().tombstones.as_slice(), std::slice::from_ref(&(10..11)));
}
