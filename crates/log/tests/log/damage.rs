use std::collections::BTreeMap;
use std::sync::Arc;

use doggedly_log::*;

use crate::fixture::*;

type Files = BTreeMap<String, Vec<u8>>;

const BLOCKS: [&str; 3] = ["000000000001.block", "000000000002.block", "000000000003.block"];

/// Three blocks with two records each, of which record 0 is deleted from the second.
fn three_blocks(options: &Options, close: bool) -> Files {
    let disk = SimulatedDisk::new(1);
    for block in 0..3 {
        let log = try_open(&disk, options).unwrap();
        (block * 2..block * 2 + 2).for_each(|id| put(&log, id..id + 1, 30));
        if block == 1 {
            delete(&log, 0..1);
        }
        if close {
            log.close().unwrap();
        }
    }
    disk.files()
}

/// The error of a log that must not open, and must stay as it is.
#[track_caller]
fn refusal(files: Files, options: &Options) -> Error {
    let disk = SimulatedDisk::with_files(1, files.clone());
    let error = try_open(&disk, options).unwrap_err();
    assert!(disk.files() == files, "a log that didn't open was changed");
    error
}

fn salvage(files: Files) -> (Vec<Loss>, Vec<u64>) {
    let survey =
        Survey::take(Arc::new(SimulatedDisk::with_files(1, files)), small_blocks(), &mut |_, _| {})
            .unwrap();
    let copy =
        survey.salvage(Arc::new(SimulatedDisk::new(2)), small_blocks(), &mut |_, _| {}).unwrap();
    (survey.losses, ids(&copy))
}

#[test]
fn any_flipped_bit_in_a_closed_log_is_named_by_file_and_offset_unless_its_record_is_deleted() {
    for options in every_combination() {
        let files = three_blocks(&options, true);
        let mut harmless = Vec::new();
        for name in BLOCKS {
            // The seal that closes the log is its last frame, which can't be told from a torn one.
            let length = files[name].len() - if name == BLOCKS[2] { 64 } else { 0 };
            for position in 0..length {
                let mut files = files.clone();
                files.get_mut(name).unwrap()[position] ^= 1 << (position % 8);
                if let Ok(log) = try_open(&SimulatedDisk::with_files(1, files.clone()), &options) {
                    assert_eq!(ids(&log), [1, 2, 3, 4, 5]);
                    harmless.push((name, position));
                    continue;
                }
                let Error::Damaged { file, offset, .. } = refusal(files, &options) else {
                    panic!("{name} at {position}")
                };
                assert!(
                    file == name
                        && (position.saturating_sub(112)..=position).contains(&(offset as usize)),
                    "{name} at {position}: {offset}"
                );
            }
        }
        // Those are the bytes of record 0: its length, three varints, its value, a tag and a checksum.
        let record_bytes = 1 + 3 + 30 + if options.cipher == Cipher::None { 0 } else { 16 } + 4;
        let (_, start) = harmless[0];
        let record: Vec<_> = (start..start + record_bytes).map(|at| (BLOCKS[0], at)).collect();
        assert_eq!(harmless, record);
    }
}

#[test]
fn any_missing_or_shortened_block_is_named() {
    let files = three_blocks(&small_blocks(), false);
    for name in BLOCKS {
        let mut files = files.clone();
        files.remove(name);
        assert_eq!(refusal(files, &small_blocks()), Error::Missing { file: name.into() });
    }
    for length in 0..files[BLOCKS[0]].len() {
        let mut files = files.clone();
        files.get_mut(BLOCKS[0]).unwrap().truncate(length);
        assert!(
            matches!(refusal(files, &small_blocks()), Error::Damaged { file, .. } if file == BLOCKS[0]),
            "at {length}"
        );
    }
    let no_blocks = files.into_iter().filter(|(name, _)| !name.ends_with(".block"));
    assert!(matches!(refusal(no_blocks.collect(), &small_blocks()), Error::Missing { .. }));
}

#[test]
fn the_blocks_alone_are_enough_and_other_files_change_nothing() {
    let mut files = three_blocks(&small_blocks(), false);
    files.retain(|name, _| name.ends_with(".block"));
    files.insert("000000000001.idx".into(), b"not ours".into());
    assert_eq!(ids(&open(&SimulatedDisk::with_files(1, files))), [1, 2, 3, 4, 5]);
}

#[test]
fn a_torn_last_write_is_cut_off_and_reported() {
    let mut files = three_blocks(&small_blocks(), false);
    let last = files.get_mut(BLOCKS[2]).unwrap();
    let end = last.iter().rposition(|&byte| byte != 0).unwrap();
    last[end - 20..].fill(0);
    let disk = SimulatedDisk::with_files(1, files);
    let log = open(&disk);
    assert_eq!((ids(&log), log.torn_tails()[0].file.as_str()), (vec![1, 2, 3, 4], BLOCKS[2]));
    assert!(!on_disk(&disk, b"<value 5>") && open(&disk).torn_tails().is_empty());
}

#[test]
fn a_newer_format_is_refused_by_its_marker_or_by_any_block() {
    let files = three_blocks(&small_blocks(), true);
    let mut marked = files.clone();
    marked.insert("format".into(), b"doggedly log 3\n".into());
    let mut headed = files;
    let header = headed.get_mut(BLOCKS[1]).unwrap();
    header[8] = 3;
    let checksum = crc32fast::hash(&[&[0; 16], &header[..108]].concat());
    header[108..112].copy_from_slice(&checksum.to_le_bytes());
    for files in [marked, headed] {
        assert!(matches!(
            refusal(files, &small_blocks()),
            Error::NewerFormat { found: 3, known: 2, .. }
        ));
    }
}

#[test]
fn salvage_loses_only_a_damaged_record_and_warns_only_where_tombstones_may_be_lost() {
    let files = three_blocks(&small_blocks(), true);
    let mut rotten = files.clone();
    let block = rotten.get_mut(BLOCKS[1]).unwrap();
    let position = block.windows(9).position(|window| window == b"<value 2>").unwrap();
    block[position] ^= 1;
    block[20] ^= 1;
    let (losses, kept) = salvage(rotten);
    assert_eq!(
        (losses.iter().map(|loss| loss.tombstones).collect(), kept),
        (vec![false, false], vec![1, 3, 4, 5])
    );

    let mut holed = files;
    holed.remove(BLOCKS[1]);
    let (losses, kept) = salvage(holed);
    assert_eq!((losses[0].tombstones, kept), (true, vec![0, 1, 4, 5]));
}

#[test]
fn no_mangled_block_makes_the_decoder_or_salvage_panic() {
    println!("seed 1");
    let (mut random, files) = (fastrand::Rng::with_seed(1), three_blocks(&small_blocks(), true));
    assert_eq!(fuzz::decode_block(&files[BLOCKS[0]]), 2);
    for _ in 0..2000 {
        let mut files = files.clone();
        let block = files.get_mut(BLOCKS[random.usize(..3)]).unwrap();
        let (from, to) = (random.usize(..block.len()), random.usize(..block.len()));
        let length = random.usize(..=block.len() - from.max(to));
        block.copy_within(from..from + length, to);
        assert!(fuzz::decode_block(block) <= 2);
        let (losses, kept) = salvage(files);
        assert!(!losses.is_empty() || kept.starts_with(&[1, 2, 3]));
    }
}

#[test]
fn a_page_that_the_disk_cant_read_is_damage_like_any_other_and_never_the_end_of_the_log() {
    const EIO: i32 = 5;
    let options = Options { block_size: 64 << 10, ..Options::default() };
    let disk = SimulatedDisk::new(1);
    let log = try_open(&disk, &options).unwrap();
    (0..3).for_each(|id| put(&log, id..id + 1, 10_000));
    log.close().unwrap();
    // The middle of a record; the last frames; the zeros after them.
    for (offset, kept) in [(15_000, vec![0, 2]), (30_000, vec![0, 1]), (60_000, vec![0, 1, 2])] {
        let disk = SimulatedDisk::with_files(1, disk.files());
        disk.fail_reads(BLOCKS[0], offset..offset + 1, EIO);
        let survey = Survey::take(Arc::new(disk.clone()), options.clone(), &mut |_, _| {}).unwrap();
        let copy = survey.salvage(Arc::new(SimulatedDisk::new(2)), options.clone(), &mut |_, _| {});
        assert_eq!(ids(&copy.unwrap()), kept, "at {offset}");
        assert_eq!(try_open(&disk, &options).is_ok(), kept.len() == 3, "at {offset}");
    }
}
