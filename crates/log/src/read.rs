//! Reading records back, with one read for each run of neighbours. Reading goes on past a damaged record.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::batch::ValueKind;
use crate::block::{self, Block, Extent};
use crate::disk::is_damage;
use crate::format::{Codec, Record};
use crate::index::Index;
use crate::{Damage, Disk, Error, File, Key};

const OPEN_FILES: usize = 64;
/// Reading across a gap this small is cheaper than another read.
const LONGEST_GAP: u32 = 4 << 10;
const LONGEST_RUN: u32 = 256 << 10;
const KEYS_PER_SCAN_STEP: usize = 4096;

/// Whether a read may wait for the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// It takes as long as it takes.
    ForDisk,
    /// It fails unless the kernel has the bytes in memory, so it needs no thread of its own.
    Never,
}

/// What stands where the index says that a record is.
#[derive(Debug)]
pub(crate) enum Found<'a> {
    Value(Key, Cow<'a, [u8]>),
    /// A sound record, which says that this key's value was lost earlier.
    DamageMarker(Key, Damage),
    /// Not even the key can be read.
    Unreadable(Damage),
}

impl Found<'_> {
    /// What the log's user is shown.
    #[inline]
    pub(crate) fn value(&self) -> Result<&[u8], Damage> {
        match self {
            Self::Value(_, value) => Ok(value),
            Self::DamageMarker(_, damage) | Self::Unreadable(damage) => Err(damage.clone()),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Reader {
    disk: Arc<dyn Disk>,
    /// The open files, by block.
    files: Mutex<BTreeMap<u64, Arc<dyn File>>>,
}

/// Records that lie close together in one block.
struct Run {
    block: u64,
    file: Arc<dyn File>,
    codec: Arc<Codec>,
    bytes: Range<u32>,
    records: Vec<Located>,
}

struct Located {
    /// The record's position among those that the caller wants.
    position: usize,
    number: u64,
    extent: Extent,
}

impl Reader {
    pub(crate) fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, files: Mutex::default() }
    }

    /// Visits, in order, each of `wanted` for which `number_of` finds a live record. A block in which
    /// a record can't be read is marked in the index, for compaction to rewrite.
    pub(crate) fn read<T>(
        &self,
        index: &RwLock<Index>,
        wanted: &[T],
        wait: Wait,
        number_of: impl Fn(&Index, &T) -> Option<u64>,
        mut visit: impl FnMut(usize, Found<'_>),
    ) -> Result<(), Error> {
        let mut next = 0;
        let mut buffer = Vec::new();
        loop {
            // The lock is not held while reading. The run's open file outlasts its block's removal.
            let run = self.next_run(&index.read(), wanted, &mut next, &number_of)?;
            let Some(run) = run else { return Ok(()) };
            let mut is_outdated = false;
            self.read_run(&run, wait, &mut buffer, |record, found| {
                if is_outdated {
                    return;
                }
                if let Found::Unreadable(damage) = &found {
                    let mut index = index.write();
                    // The record may have been deleted or replaced since it was looked up, and then erased.
                    if number_of(&index, &wanted[record.position]) != Some(record.number) {
                        is_outdated = true;
                        next = record.position;
                        return;
                    }
                    index.note_damage(run.block, damage);
                }
                visit(record.position, found);
            })?;
        }
    }

    /// Takes as many records of `wanted`, from `next` on, as one read can fetch.
    fn next_run<T>(
        &self,
        index: &Index,
        wanted: &[T],
        next: &mut usize,
        number_of: impl Fn(&Index, &T) -> Option<u64>,
    ) -> Result<Option<Run>, Error> {
        let mut run: Option<Run> = None;
        let mut last_block: Option<&Block> = None;
        while let Some(item) = wanted.get(*next) {
            if let Some(number) = number_of(index, item) {
                let (block, extent) = match last_block {
                    Some(block) if block.numbers().contains(&number) => {
                        (block, block.extent(number))
                    }
                    _ => index.locate(number),
                };
                last_block = Some(block);
                let record = Located { position: *next, number, extent };
                match &mut run {
                    None => {
                        run = Some(Run {
                            block: block.id(),
                            file: self.file(block.id())?,
                            codec: block.codec.clone(),
                            bytes: extent.offset..extent.end(),
                            records: vec![record],
                        });
                    }
                    Some(run) if run.reaches(block.id(), extent) => {
                        run.bytes.end = extent.end();
                        run.records.push(record);
                    }
                    Some(_) => break,
                }
            }
            *next += 1;
        }
        Ok(run)
    }

    fn read_run(
        &self,
        run: &Run,
        wait: Wait,
        buffer: &mut Vec<u8>,
        mut visit: impl FnMut(&Located, Found<'_>),
    ) -> Result<(), Error> {
        buffer.resize(run.bytes.len(), 0);
        let read = match wait {
            Wait::ForDisk => run.file.read_at(buffer, run.bytes.start.into()),
            Wait::Never => run.file.read_cached_at(buffer, run.bytes.start.into()),
        };
        match read {
            Ok(()) => {}
            Err(error) if wait == Wait::ForDisk && is_damage(&error) => {
                return self.read_one_by_one(run, buffer, visit);
            }
            Err(error) => return Err(self.failure(run, &error)),
        }
        for record in &run.records {
            let start = (record.extent.offset - run.bytes.start) as usize;
            let bytes = &buffer[start..start + record.extent.length() as usize];
            visit(record, self.decode(run, record, bytes));
        }
        Ok(())
    }

    /// One bad sector fails the read of a whole run. This finds the records that don't touch it.
    fn read_one_by_one(
        &self,
        run: &Run,
        buffer: &mut [u8],
        mut visit: impl FnMut(&Located, Found<'_>),
    ) -> Result<(), Error> {
        for record in &run.records {
            let bytes = &mut buffer[..record.extent.length() as usize];
            let found = match run.file.read_at(bytes, record.extent.offset.into()) {
                Ok(()) => self.decode(run, record, bytes),
                Err(error) if is_damage(&error) => {
                    self.unreadable(run, record, &format!("a record can't be read: {error}"))
                }
                Err(error) => return Err(self.failure(run, &error)),
            };
            visit(record, found);
        }
        Ok(())
    }

    #[inline]
    fn decode<'a>(&self, run: &Run, record: &Located, bytes: &'a [u8]) -> Found<'a> {
        let Some(checked) = Record::check(run.codec.salt, record.number, bytes) else {
            return self.unreadable(run, record, "a record fails its checksum");
        };
        let Some(packed) = checked.open(&run.codec) else {
            return self.unreadable(run, record, "a record is not authentic");
        };
        let key = packed.key;
        match (packed.kind(), packed.value()) {
            (ValueKind::Data, Some(value)) => Found::Value(key, value),
            (ValueKind::DamageMarker, Some(text)) => {
                Found::DamageMarker(key, Damage::from_marker(&text))
            }
            (_, None) => self.unreadable(run, record, "a record doesn't decompress"),
        }
    }

    fn unreadable(&self, run: &Run, record: &Located, cause: &str) -> Found<'static> {
        let file = self.disk.path(&block::file_name(run.block));
        Found::Unreadable(Damage::new(&file, record.extent.offset.into(), cause))
    }

    fn failure(&self, run: &Run, error: &io::Error) -> Error {
        Error::io(self.disk.path(&block::file_name(run.block)), error)
    }

    /// Visits, in order, those of `keys` that exist, each with its position among them.
    pub(crate) fn read_keys(
        &self,
        index: &RwLock<Index>,
        keys: &[Key],
        wait: Wait,
        mut visit: impl FnMut(usize, Result<&[u8], Damage>),
    ) -> Result<(), Error> {
        let number_of = |index: &Index, key: &Key| index.number(*key);
        self.read(index, keys, wait, number_of, |position, found| visit(position, found.value()))
    }

    /// Visits the live records of a space among `ids`, in order.
    pub(crate) fn scan(
        &self,
        index: &RwLock<Index>,
        space: u64,
        mut ids: Range<u64>,
        mut visit: impl FnMut(u64, Result<&[u8], Damage>),
    ) -> Result<(), Error> {
        loop {
            let (deaths, listed) = {
                let index = index.read();
                let records = index.range(space, ids.clone()).take(KEYS_PER_SCAN_STEP);
                (index.deaths, Vec::from_iter(records))
            };
            let Some((last, _)) = listed.last() else { return Ok(()) };
            ids.start = last.id + 1;
            let number_of = |index: &Index, &(key, number): &(Key, u64)| {
                if index.deaths == deaths { Some(number) } else { index.number(key) }
            };
            self.read(index, &listed, Wait::ForDisk, number_of, |position, found| {
                let (key, _) = listed[position];
                visit(key.id, found.value());
            })?;
        }
    }

    fn file(&self, block: u64) -> Result<Arc<dyn File>, Error> {
        let mut files = self.files.lock();
        if let Some(file) = files.get(&block) {
            return Ok(file.clone());
        }
        if files.len() == OPEN_FILES {
            files.pop_first();
        }
        let name = block::file_name(block);
        let file = self.disk.on(&name, || self.disk.open_to_read(&name))?;
        files.insert(block, file.clone());
        Ok(file)
    }

    /// Closes a retired block's file, so that removing it frees its space.
    pub(crate) fn forget(&self, block: u64) {
        self.files.lock().remove(&block);
    }
}

impl Run {
    /// Whether the record at `extent` of `block` can join the run.
    fn reaches(&self, block: u64, extent: Extent) -> bool {
        block == self.block
            && extent.offset.checked_sub(self.bytes.end).is_some_and(|gap| gap <= LONGEST_GAP)
            && extent.end() - self.bytes.start <= LONGEST_RUN
    }
}
