//! One damaged record once failed every read that came across it, and so stopped compaction and erase.
//! These tests rule that out: damage stays where it is.

use std::sync::Arc;

use doggedly_log::*;
use rustix::io::Errno;

use crate::fixture::*;

const FIRST_BLOCK: &str = "000000000001.block";

/// Ten records in a sealed block. Also returns an offset within record 4.
fn ten_sealed(disk: &SimulatedDisk, options: &Options) -> (Log, u64) {
    let log = try_open(disk, options).unwrap();
    put(&log, 0..10, 100);
    let record_bytes = log.blocks()[0].live_bytes / 10;
    let log = try_open(disk, options).unwrap();
    let seal_bytes = 32;
    let records_end = log.blocks()[0].bytes - seal_bytes;
    (log, records_end - 5 * record_bytes - 10)
}

/// Reads space 0, and checks each sound value. Returns the ids of the sound and of the damaged records.
#[track_caller]
fn sound_and_damaged(log: &Log) -> (Vec<u64>, Vec<u64>) {
    let mut sound = Vec::new();
    let mut damaged = Vec::new();
    log.scan(0, 0..u64::MAX, |id, found| match found {
        Ok(bytes) => {
            assert_eq!(bytes, value(id, 100));
            sound.push(id);
        }
        Err(damage) => {
            let text = damage.to_string();
            assert!(text.starts_with(&format!("{FIRST_BLOCK} is damaged at offset ")), "{text}");
            assert!(!text.contains("Nothing was changed"), "{text}");
            damaged.push(id);
        }
    })
    .unwrap();
    (sound, damaged)
}

fn all_but_4() -> (Vec<u64>, Vec<u64>) {
    (vec![0, 1, 2, 3, 5, 6, 7, 8, 9], vec![4])
}

#[test]
fn the_other_records_are_read_and_the_block_is_rewritten_so_that_the_log_opens_again() {
    for options in every_combination() {
        let disk = SimulatedDisk::new(1);
        let (log, offset) = ten_sealed(&disk, &options);
        disk.flip_bit(FIRST_BLOCK, offset);
        assert_eq!(sound_and_damaged(&log), all_but_4());
        assert!(matches!(try_open(&disk.crash(), &options), Err(Error::Damaged { .. })));

        settle(&log);
        assert_eq!(log.take_new_damage().len(), 1);
        assert!(!block_ids(&log).contains(&1));
        let log = try_open(&disk.crash(), &options).unwrap();
        assert_eq!(sound_and_damaged(&log), all_but_4());

        // The marker is a sound record. It is copied like any other, and condemns no block.
        assert_eq!(log.take_new_damage(), []);
        log.rewrite_block(2).unwrap();
        assert_eq!(sound_and_damaged(&log), all_but_4());
        delete(&log, 4..5);
        assert_eq!(ids(&log).len(), 9);
    }
}

#[test]
fn damage_in_the_block_that_is_being_written_is_rewritten_by_a_clean_shutdown() {
    let disk = SimulatedDisk::new(1);
    let log = open(&disk);
    put(&log, 0..10, 100);
    let (file, offset) = disk.find(b"<value 4>").unwrap();
    disk.flip_bit(&file, offset);
    assert_eq!(sound_and_damaged(&log), all_but_4());
    log.close().unwrap();
    assert_eq!(sound_and_damaged(&open(&disk)), all_but_4());
}

#[test]
fn a_bad_sector_is_damage_and_a_lack_of_descriptors_is_not() {
    let disk = SimulatedDisk::new(1);
    let (log, offset) = ten_sealed(&disk, &small_blocks());
    disk.fail_reads(FIRST_BLOCK, offset..offset + 1, Errno::MFILE.raw_os_error());
    assert!(matches!(log.scan(0, 0..10, |_, _| {}), Err(Error::Io { .. })));
    assert!(matches!(log.rewrite_block(1), Err(Error::Io { .. })));
    disk.mend_reads();
    assert_eq!(ids(&log).len(), 10);

    disk.fail_reads(FIRST_BLOCK, offset..offset + 1, Errno::IO.raw_os_error());
    assert_eq!(sound_and_damaged(&log), all_but_4());
    settle(&log);
    assert_eq!(sound_and_damaged(&open(&disk)), all_but_4());
}

#[test]
fn a_record_that_the_disk_reads_at_the_second_try_is_kept() {
    let disk = SimulatedDisk::new(1);
    let (log, offset) = ten_sealed(&disk, &small_blocks());
    disk.fail_reads(FIRST_BLOCK, offset..offset + 1, Errno::IO.raw_os_error());
    assert_eq!(sound_and_damaged(&log), all_but_4());
    disk.mend_reads();
    settle(&log);
    assert_eq!(ids(&log).len(), 10);
    assert!(!block_ids(&log).contains(&1));
}

#[test]
fn an_erase_gets_past_a_damaged_record_that_nobody_has_read() {
    for options in every_combination() {
        let disk = SimulatedDisk::new(1);
        let (log, offset) = ten_sealed(&disk, &options);
        disk.flip_bit(FIRST_BLOCK, offset);
        delete(&log, 0..1);
        log.erase(|space| space == 0).unwrap();
        assert!(!Readable::on(&disk, &options).contains(b"<value 0>"));
        assert_eq!(sound_and_damaged(&log), (vec![1, 2, 3, 5, 6, 7, 8, 9], vec![4]));
    }
}

#[test]
fn a_value_that_the_user_still_has_replaces_the_damaged_one() {
    let disk = SimulatedDisk::new(1);
    let (log, offset) = ten_sealed(&disk, &small_blocks());
    log.restore_damaged_from(|key| Some(value(key.id, 100)));
    disk.flip_bit(FIRST_BLOCK, offset);
    log.rewrite_block(1).unwrap();
    assert_eq!(sound_and_damaged(&open(&disk.crash())), ((0..10).collect(), vec![]));
}

/// The search for a damaged record's key goes through the index in steps.
#[test]
fn the_key_of_a_damaged_record_is_found_behind_many_others() {
    let disk = SimulatedDisk::new(1);
    let log = try_open(&disk, &Options { block_size: 4 << 20, ..Options::default() }).unwrap();
    put(&log, 0..70_000, 1);
    let key = Key { space: 5, id: 3 };
    let mut batch = Batch::new(WriteKind::Growth);
    batch.put(key, |out| out.extend(b"rotten"));
    log.commit([&batch]).unwrap();
    let (file, offset) = disk.find(b"rotten").unwrap();
    disk.flip_bit(&file, offset);
    let is_damaged = |log: &Log| {
        let mut is_damaged = false;
        log.read(&[key], Wait::ForDisk, |_, value| is_damaged = value.is_err()).unwrap();
        is_damaged
    };
    assert!(is_damaged(&log));
    settle(&log);
    assert!(is_damaged(&open(&disk)));
}

#[test]
fn damage_in_a_deleted_record_stops_no_start_and_the_next_erase_reaches_it() {
    let disk = SimulatedDisk::new(1);
    let (log, _) = ten_sealed(&disk, &small_blocks());
    // The block's last record, so that no sound record shows how far the block's numbers go.
    delete(&log, 9..10);
    let (file, offset) = disk.find(b"<value 9>").unwrap();
    disk.flip_bit(&file, offset);

    let survey = Survey::take(Arc::new(disk.clone()), small_blocks(), &mut |_, _| {}).unwrap();
    assert_eq!((survey.losses.len(), survey.harmless_damage.len()), (0, 1));
    // The tombstone must outlive the block that it was written in.
    open(&disk).rewrite_block(2).unwrap();
    let log = open(&disk);
    assert_eq!(ids(&log), (0..9).collect::<Vec<_>>());
    log.erase(|space| space == 0).unwrap();
    assert!(!on_disk(&disk, b"<value 9>"));
}

/// A record's length leads to the next record. So damage to it also hides the rest of its frame.
#[test]
fn damage_in_a_deleted_record_is_a_loss_if_it_hides_a_live_one() {
    let disk = SimulatedDisk::new(1);
    let (log, _) = ten_sealed(&disk, &small_blocks());
    delete(&log, 8..9);
    let (file, value_offset) = disk.find(b"<value 8>").unwrap();
    disk.flip_bit(&file, value_offset - 4);
    assert!(matches!(try_open(&disk, &small_blocks()), Err(Error::Damaged { .. })));
    delete(&log, 9..10);
    assert_eq!(ids(&open(&disk)).len(), 8);
}

/// Whatever followed the cut is lost too, and may have held tombstones.
#[test]
fn a_block_that_is_cut_short_within_a_deleted_record_is_a_loss() {
    let disk = SimulatedDisk::new(1);
    let (log, _) = ten_sealed(&disk, &small_blocks());
    delete(&log, 9..10);
    let (file, offset) = disk.find(b"<value 9>").unwrap();
    disk.open(&file).unwrap().truncate(offset).unwrap();
    let survey = Survey::take(Arc::new(disk), small_blocks(), &mut |_, _| {}).unwrap();
    assert!(matches!(survey.losses[..], [Loss { tombstones: true, .. }]));
}
