//! Logs of format 1, as its release wrote them, become logs of format 2.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use doggedly_log::*;

use crate::fixture::*;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../doggedly/tests/fixtures/f187b94")
}

/// Each combination of cipher and compression, with the files of its fixture.
fn logs_of_format_1() -> Vec<(Options, BTreeMap<String, Vec<u8>>)> {
    let key: MasterKey =
        fs::read_to_string(fixtures().join("fixture.key")).unwrap().parse().unwrap();
    let names = ["none", "aes-gcm", "chacha20-poly1305"]
        .into_iter()
        .flat_map(|cipher| [format!("{cipher}-none"), format!("{cipher}-zstd")]);
    let mut logs = Vec::new();
    for (options, name) in every_combination().into_iter().zip(names) {
        let mut files = BTreeMap::new();
        for file in fs::read_dir(fixtures().join("logs").join(name)).unwrap() {
            let file = file.unwrap();
            files.insert(file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap());
        }
        logs.push((Options { key: Some(key.clone()), ..options }, files));
    }
    logs
}

/// The versions in the blocks' headers, oldest first.
fn block_versions(disk: &SimulatedDisk) -> Vec<u8> {
    let blocks = disk.files().into_iter().filter(|(name, _)| name.ends_with(".block"));
    blocks.map(|(_, bytes)| bytes[8]).collect()
}

/// What a log holds, read without changing it.
fn surveyed(disk: &SimulatedDisk, options: &Options) -> Model {
    let survey = Survey::take(Arc::new(disk.clone()), options.clone(), &mut |_, _| {}).unwrap();
    let mut model = Model::new();
    for space in survey.spaces() {
        let keep = |id, value: Result<&[u8], Damage>| {
            model.insert(Key { space, id }, value.unwrap().into());
        };
        survey.scan(space, keep).unwrap();
    }
    model
}

#[test]
fn a_crash_at_any_step_of_the_upgrade_or_of_copying_the_old_blocks_loses_nothing() {
    for (options, files) in logs_of_format_1() {
        for seed in 0..5 {
            println!("{:?}, {:?}, seed {seed}", options.cipher, options.compression);
            let disk = SimulatedDisk::with_files(seed, files.clone());
            let expected = surveyed(&disk, &options);
            assert!(expected.len() > 20);
            assert!(block_versions(&disk).iter().all(|&version| version == 1));

            disk.take_crashes();
            let log = try_open(&disk, &options).unwrap();
            let mut old_blocks = block_ids(&log);
            old_blocks.pop();
            for id in old_blocks {
                log.rewrite_block(id).unwrap();
            }
            assert!(block_versions(&disk).iter().all(|&version| version == 2));

            let crashes = disk.take_crashes();
            assert!(crashes.len() > 20);
            for crashed in crashes {
                assert!(contents(&try_open(&crashed, &options).unwrap()) == expected);
                assert_eq!(crashed.files()["format"], b"doggedly log 2\n");
                assert_eq!(block_versions(&crashed).last(), Some(&2));
            }
        }
    }
}
