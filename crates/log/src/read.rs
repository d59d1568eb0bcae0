//! Reading records back, with one read for each run of neighbours.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::block::{self, Extent};
use crate::format::{Codec, Record};
use crate::index::Index;
use crate::{Disk, Error, File, Key};

const OPEN_FILES: usize = 64;
/// Reading across a gap this small is cheaper than another read.
const LONGEST_GAP: u32 = 4 << 10;
const LONGEST_RUN: u32 = 256 << 10;
const KEYS_PER_SCAN_STEP: usize = 4096;

/// Whether a read may wait for the disk.
#[derive(Clone, Copy, Debug)]
pub enum Wait {
    /// It takes as long as it takes.
    ForDisk,
    /// It fails unless the kernel has the bytes in memory, so it needs no thread of its own.
    Never,
}

#[derive(Debug)]
pub(crate) struct Reader {
    disk: Arc<dyn Disk>,
    files: Mutex<BTreeMap<u64, Arc<dyn File>>>,
}

/// Records that lie close together in one block.
struct Run {
    block: u64,
    file: Arc<dyn File>,
    codec: Arc<Codec>,
    bytes: Range<u32>,
    /// Each with its position among the wanted, and its number.
    records: Vec<(usize, u64, Extent)>,
}

impl Reader {
    pub(crate) fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, files: Mutex::default() }
    }

    /// Visits, in order, each of `wanted` for which `number` finds a live record.
    pub(crate) fn read<T>(
        &self,
        index: &RwLock<Index>,
        wanted: &[T],
        wait: Wait,
        number: impl Fn(&Index, &T) -> Option<u64>,
        mut visit: impl FnMut(usize, Key, &[u8]),
    ) -> Result<(), Error> {
        let (mut next, mut buffer) = (0, Vec::new());
        loop {
            // The lock is not held while reading. The run's open file outlasts its block's removal.
            let run = self.next_run(&index.read(), wanted, &mut next, &number)?;
            let Some(run) = run else { return Ok(()) };
            buffer.resize(run.bytes.len(), 0);
            let path = || self.disk.path(&block::file_name(run.block));
            let read = match wait {
                Wait::ForDisk => run.file.read_at(&mut buffer, run.bytes.start.into()),
                Wait::Never => run.file.read_cached_at(&mut buffer, run.bytes.start.into()),
            };
            read.map_err(|error| Error::io(path(), &error))?;
            for (position, number, extent) in run.records {
                let bytes =
                    &buffer[(extent.offset - run.bytes.start) as usize..][..extent.length as usize];
                let record = Record::check(run.codec.salt, number, bytes)
                    .and_then(|record| record.open(&run.codec));
                let Some((key, value)) =
                    record.and_then(|record| Some((record.key, record.value()?)))
                else {
                    return Err(Error::Damaged {
                        file: path(),
                        offset: extent.offset.into(),
                        cause: "a record fails its checksum",
                    });
                };
                visit(position, key, &value);
            }
        }
    }

    fn next_run<T>(
        &self,
        index: &Index,
        wanted: &[T],
        next: &mut usize,
        number: impl Fn(&Index, &T) -> Option<u64>,
    ) -> Result<Option<Run>, Error> {
        let mut run: Option<Run> = None;
        while let Some(item) = wanted.get(*next) {
            if let Some(number) = number(index, item) {
                let (block, extent) = index.locate(number);
                let (record, end) = ((*next, number, extent), extent.offset + extent.length);
                match &mut run {
                    None => {
                        let (file, codec) = (self.file(block.id())?, block.codec.clone());
                        run = Some(Run {
                            block: block.id(),
                            file,
                            codec,
                            bytes: extent.offset..end,
                            records: vec![record],
                        });
                    }
                    Some(run) if run.reaches(block.id(), extent) => {
                        run.bytes.end = end;
                        run.records.push(record);
                    }
                    Some(_) => break,
                }
            }
            *next += 1;
        }
        Ok(run)
    }

    /// Visits the live records of a space among `ids`, in order.
    pub(crate) fn scan(
        &self,
        index: &RwLock<Index>,
        space: u64,
        mut ids: Range<u64>,
        mut visit: impl FnMut(u64, &[u8]),
    ) -> Result<(), Error> {
        loop {
            let keys: Vec<Key> = index
                .read()
                .range(space, ids.clone())
                .take(KEYS_PER_SCAN_STEP)
                .map(|(key, _)| key)
                .collect();
            let Some(last) = keys.last() else { return Ok(()) };
            ids.start = last.id + 1;
            self.read(
                index,
                &keys,
                Wait::ForDisk,
                |index, &key| index.number(key),
                |_, key, value| visit(key.id, value),
            )?;
        }
    }

    fn file(&self, block: u64) -> Result<Arc<dyn File>, Error> {
        let mut files = self.files.lock();
        if let Some(file) = files.get(&block) {
            return Ok(file.clone());
        }
        let name = block::file_name(block);
        let file = self.disk.on(&name, || self.disk.open(&name))?;
        if files.len() == OPEN_FILES {
            files.pop_first();
        }
        files.insert(block, file.clone());
        Ok(file)
    }

    /// Closes a retired block's file, so that removing it frees its space.
    pub(crate) fn forget(&self, block: u64) {
        self.files.lock().remove(&block);
    }
}

impl Run {
    fn reaches(&self, block: u64, extent: Extent) -> bool {
        block == self.block
            && extent.offset.checked_sub(self.bytes.end).is_some_and(|gap| gap <= LONGEST_GAP)
            && extent.offset + extent.length - self.bytes.start <= LONGEST_RUN
    }
}
