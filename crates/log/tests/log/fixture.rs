use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use doggedly_log::*;

pub(crate) const BLOCK: u64 = 4096;

/// What a log holds, in the plainest form.
pub(crate) type Model = BTreeMap<Key, Vec<u8>>;

pub(crate) fn small_blocks() -> Options {
    Options { block_size: BLOCK, ..Options::default() }
}

/// All six combinations of cipher and compression.
pub(crate) fn every_combination() -> Vec<Options> {
    let with = |cipher, compression| Options {
        cipher,
        compression,
        key: Some(MasterKey::generate()),
        ..small_blocks()
    };
    Cipher::ALL
        .into_iter()
        .flat_map(|cipher| [with(cipher, Compression::None), with(cipher, Compression::Zstd)])
        .collect()
}

pub(crate) fn try_open(disk: &SimulatedDisk, options: &Options) -> Result<Log, Error> {
    Log::open(Arc::new(disk.clone()), options.clone())
}

#[track_caller]
pub(crate) fn open(disk: &SimulatedDisk) -> Log {
    try_open(disk, &small_blocks()).unwrap()
}

/// A value that names its record, so that a search of the disk finds it.
pub(crate) fn value(id: u64, length: usize) -> Vec<u8> {
    format!("<value {id}>").into_bytes().into_iter().cycle().take(length).collect()
}

pub(crate) fn try_put(
    log: &Log,
    kind: WriteKind,
    ids: Range<u64>,
    length: usize,
) -> Result<(), Error> {
    let mut batch = Batch::new(kind);
    ids.for_each(|id| batch.put(Key { space: 0, id }, |out| out.extend(value(id, length))));
    log.commit([&batch])
}

pub(crate) fn put(log: &Log, ids: Range<u64>, length: usize) {
    try_put(log, WriteKind::Growth, ids, length).unwrap();
}

pub(crate) fn delete(log: &Log, ids: Range<u64>) {
    let mut batch = Batch::new(WriteKind::Release);
    batch.delete(0, ids);
    log.commit([&batch]).unwrap();
}

pub(crate) fn ids(log: &Log) -> Vec<u64> {
    contents(log).keys().map(|key| key.id).collect()
}

pub(crate) fn contents(log: &Log) -> Model {
    let mut model = Model::new();
    for space in log.spaces() {
        log.scan(space, 0..u64::MAX, |id, value| {
            model.insert(Key { space, id }, value.unwrap().into());
        })
        .unwrap();
    }
    model
}

/// Does all background work, which must come to an end.
pub(crate) fn settle(log: &Log) {
    assert!((0..100_000).any(|_| !log.maintain().unwrap()), "compaction never rests");
}

pub(crate) fn block_ids(log: &Log) -> Vec<u64> {
    log.blocks().iter().map(|block| block.id).collect()
}

/// Whether `text` stands in a file as it is.
pub(crate) fn on_disk(disk: &SimulatedDisk, text: &[u8]) -> bool {
    disk.find(text).is_some()
}

/// All that someone with the keys could read on a disk: each file's bytes, and the decrypted and
/// decompressed value of each record, dead or alive.
pub(crate) struct Readable {
    pieces: Vec<Vec<u8>>,
}

impl Readable {
    pub(crate) fn on(disk: &SimulatedDisk, options: &Options) -> Self {
        let mut pieces = Vec::new();
        for file in disk.files().into_values() {
            pieces.extend(fuzz::values_in(&file, options));
            pieces.push(file);
        }
        Self { pieces }
    }

    pub(crate) fn contains(&self, text: &[u8]) -> bool {
        self.pieces.iter().any(|piece| memchr::memmem::find(piece, text).is_some())
    }
}

pub(crate) fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}
