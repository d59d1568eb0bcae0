//! Rebuilds the index from the blocks alone, without changing them.
//!
//! Blocks are read newest first. A tombstone is never older than its record, so by the time that a
//! record is read it is known whether it is alive, and memory follows what is.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::block::{self, Block, Extent};
use crate::format::{
    Codec, Control, FRAME_HEADER_BYTES, Frame, FrameKind, HEADERS_BYTES, Header, HeaderFault, Scan,
    VERSION,
};
use crate::index::Index;
use crate::ranges::Ranges;
use crate::writer::Tail;
use crate::{Disk, Error, Loss, Options};

/// Says that the folder has held a log, so that the loss of all its blocks is noticed too.
const MARKER: &str = "format";
const MARKER_PREFIX: &str = "doggedly log ";

/// The remains of a write that a crash interrupted, and that was therefore never acknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    /// The block's file.
    pub file: String,
    /// Where the remains begin.
    pub offset: u64,
    /// How long they are.
    pub bytes: u64,
}

/// A block whose last frame no later one proves to be synced.
#[derive(Debug)]
pub(crate) struct Unproven {
    block: u64,
    codec: Arc<Codec>,
    last_frame: Range<usize>,
    next_frame: u32,
    next_record: u64,
    continued: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Recovered {
    pub(crate) index: Index,
    pub(crate) losses: Vec<Loss>,
    pub(crate) torn: Vec<TornTail>,
    /// The newest block, and before it the one from which a roll may not have finished.
    pub(crate) unproven: Vec<Unproven>,
    /// Blocks that were retired, and whose files are still there.
    pub(crate) leftovers: Vec<u64>,
    pub(crate) marked: bool,
}

struct Recovery<'a> {
    disk: &'a dyn Disk,
    options: &'a Options,
    found: Recovered,
    dead: Ranges,
    /// The tombstones of each block in `found.index`.
    tombstones: Vec<Ranges>,
}

/// Reads every block. Damage is collected in `losses`; only what stops all reading is an error.
pub(crate) fn recover(
    disk: &dyn Disk,
    options: &Options,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<Recovered, Error> {
    let names = disk.on("", || disk.list())?;
    let mut files: BTreeSet<u64> = names.iter().filter_map(|name| block::id_of(name)).collect();
    let mut recovery = Recovery {
        disk,
        options,
        found: Recovered::default(),
        dead: Ranges::default(),
        tombstones: Vec::new(),
    };
    recovery.found.marked = names.iter().any(|name| name == MARKER) && recovery.check_marker()?;
    if recovery.found.marked && files.is_empty() {
        recovery.lose(Error::Missing { file: disk.path("*.block") }, (0, 0), true);
    }

    let (total, mut doomed) = (files.len() as u64, Ranges::default());
    let mut may_be_torn = files.last().copied();
    while let Some(id) = files.pop_last() {
        let newest = recovery.found.index.blocks.is_empty();
        let read = recovery.read_block(id, newest, may_be_torn == Some(id))?;
        if let Some((control, only_opening)) = read.filter(|_| newest) {
            may_be_torn = id.checked_sub(1).filter(|_| only_opening);
            recovery.call_roll(&control, &mut files);
            doomed = control.doomed;
        }
        progress(total - files.len() as u64, total);
    }

    let mut found = recovery.found;
    found.index.blocks.reverse();
    for (position, tombstones) in recovery.tombstones.iter().rev().enumerate() {
        found.index.hold_tombstones(position, tombstones);
    }
    let wanted = options
        .encryption()
        .map_or(Default::default(), |(cipher, key)| (cipher, key.fingerprint()));
    for block in &mut found.index.blocks {
        block.doomed = doomed.contains(block.id())
            || (block.header.cipher, block.header.fingerprint) != wanted;
    }
    Ok(found)
}

impl Recovery<'_> {
    /// Whether the marker is whole. One that isn't is written again.
    fn check_marker(&self) -> Result<bool, Error> {
        let text = String::from_utf8(self.disk.read(MARKER)?).unwrap_or_default();
        match text.strip_prefix(MARKER_PREFIX).and_then(|version| version.trim().parse().ok()) {
            Some(found) if found > VERSION => {
                Err(Error::NewerFormat { file: self.disk.path(MARKER), found, known: VERSION })
            }
            version => Ok(version.is_some()),
        }
    }

    fn lose(&mut self, error: Error, place: (u64, u64), tombstones: bool) {
        self.found.losses.push(Loss { error, place, tombstones });
    }

    fn damage(&mut self, block: u64, (offset, cause): (usize, &'static str), tombstones: bool) {
        self.lose(
            Error::Damaged {
                file: self.disk.path(&block::file_name(block)),
                offset: offset as u64,
                cause,
            },
            (block, offset as u64),
            tombstones,
        );
    }

    fn miss(&mut self, block: u64) {
        self.lose(
            Error::Missing { file: self.disk.path(&block::file_name(block)) },
            (block, 0),
            true,
        );
    }

    /// Compares the earlier blocks' files with what the newest block says should exist.
    fn call_roll(&mut self, newest: &Control, files: &mut BTreeSet<u64>) {
        if self.found.losses.iter().any(|loss| loss.tombstones) {
            // The list may be incomplete. Reading a retired block does less harm than skipping a live one.
            return files.retain(|&id| !newest.retired.contains(id));
        }
        let expected = |id: &u64| newest.roster.contains(*id) && !newest.retired.contains(*id);
        self.found.leftovers = files.extract_if(.., |id| !expected(id)).collect();
        for id in newest.roster.iter().flatten().filter(|id| expected(id) && !files.contains(id)) {
            self.miss(id);
        }
    }

    fn read_header(&mut self, id: u64, bytes: &[u8]) -> Result<Option<(Header, Codec)>, Error> {
        let file = self.disk.path(&block::file_name(id));
        let newer = self.found.index.blocks.last().map(|block| block.header.first_record);
        let header = match Header::decode(bytes) {
            Err(HeaderFault::Newer(found)) => {
                return Err(Error::NewerFormat { file, found, known: VERSION });
            }
            Ok((header, damaged_copy))
                if header.block == id && newer.is_none_or(|newer| header.first_record <= newer) =>
            {
                damaged_copy.into_iter().for_each(|offset| {
                    self.damage(id, (offset, "a copy of the header fails its checksum"), false)
                });
                header
            }
            Ok(_) | Err(HeaderFault::Unreadable) => {
                self.damage(id, (0, "it doesn't have this block's header"), true);
                return Ok(None);
            }
        };
        let Some(codec) = header.codec(self.options.keys()) else {
            let given: Vec<_> =
                self.options.keys().map(|key| format!("{:016x}", key.fingerprint())).collect();
            let given = if given.is_empty() {
                "no key was given".into()
            } else {
                format!("what was given is {}", given.join(", "))
            };
            return Err(Error::WrongKey {
                file,
                wanted: format!("{:016x}", header.fingerprint),
                given,
            });
        };
        Ok(Some((header, codec)))
    }

    /// Adds a block to the index. Returns what its frames say, and whether it has only its first.
    fn read_block(
        &mut self,
        id: u64,
        newest: bool,
        may_be_torn: bool,
    ) -> Result<Option<(Control, bool)>, Error> {
        let bytes = self.disk.read(&block::file_name(id))?;
        let Some((header, codec)) = self.read_header(id, &bytes)? else { return Ok(None) };
        let codec = Arc::new(codec);
        let mut frames: Vec<Frame<'_>> = Scan::new(&header, &bytes).collect();

        // A bad frame with any frame after it had been synced, and so had a block's first frame.
        if may_be_torn
            && frames.len() > 1
            && let Some(torn) = frames.pop_if(|frame| frame.fault.is_some())
        {
            let (offset, bytes) = (torn.extent.start as u64, torn.extent.len() as u64);
            self.found.torn.push(TornTail {
                file: self.disk.path(&block::file_name(id)),
                offset,
                bytes,
            });
        }
        let mut control = Control::default();
        for frame in &frames {
            let control_lost = frame.read_control(&codec, &mut control).is_none();
            let forged = control_lost.then_some((frame.extent.start, "a frame is not authentic"));
            frame
                .fault
                .or(forged)
                .into_iter()
                .for_each(|fault| self.damage(id, fault, control_lost));
        }
        let last = frames.last();
        let continued = last.and_then(Frame::kind) == Some(FrameKind::Continued);
        if continued && newest {
            self.miss(id + 1);
        } else if last.is_none_or(|last| !continued && !may_be_torn && last.fault.is_none()) {
            self.damage(
                id,
                (last.map_or(HEADERS_BYTES, |last| last.extent.end), "the block is cut short"),
                true,
            );
        }
        if let Some((last, header)) =
            last.and_then(|last| Some((last, last.header?))).filter(|_| may_be_torn)
        {
            let (next_frame, next_record) =
                (header.number + 1, header.first_record + u64::from(header.records));
            let (codec, last_frame) = (codec.clone(), last.extent.clone());
            self.found.unproven.insert(
                0,
                Unproven { block: id, codec, last_frame, next_frame, next_record, continued },
            );
        }

        self.dead.extend(control.tombstones.iter());
        self.tombstones.push(std::mem::take(&mut control.tombstones));
        let overhead = frames.first().map_or(0, |first| first.extent.end + 2 * FRAME_HEADER_BYTES);
        self.index_records(Block::new(header, codec, overhead as u64, bytes.len() as u64), &frames);
        Ok(Some((control, frames.len() == 1)))
    }

    fn index_records(&mut self, mut block: Block, frames: &[Frame<'_>]) {
        let records = || frames.iter().flat_map(|frame| &frame.records);
        // Each record takes a byte at least, so a number further out than that can't be this block's.
        let numbers =
            block.header.first_record..block.header.first_record.saturating_add(block.file_bytes);
        let end = records()
            .map(|(_, record)| record.number + 1)
            .filter(|end| numbers.contains(end))
            .max();
        block.records = vec![Extent::default(); end.map_or(0, |end| end - numbers.start) as usize];

        for (place, record) in records().rev() {
            let Some(packed) =
                record.open(&block.codec).filter(|_| block.numbers().contains(&record.number))
            else {
                self.damage(block.id(), (place.start, "a record is not authentic"), false);
                continue;
            };
            // Only where a tombstone was lost can a key have a newer record already.
            if self.dead.contains(record.number) || self.found.index.number(packed.key).is_some() {
                block.dead_spaces.insert(packed.key.space);
            } else {
                let extent = Extent { offset: place.start as u32, length: place.len() as u32 };
                block.records[(record.number - numbers.start) as usize] = extent;
                block.live_bytes += u64::from(extent.length);
                self.found.index.set(packed.key, record.number);
            }
        }
        self.found.index.blocks.push(block);
    }
}

impl Unproven {
    /// Cuts off whatever follows the last frame, and writes that frame again: after a failed sync it may
    /// be in the page cache only, and no longer marked for writing. Returns the block's tail, unless the
    /// log goes on in the next block already.
    pub(crate) fn settle(self, disk: &dyn Disk) -> Result<Option<Tail>, Error> {
        let name = block::file_name(self.block);
        disk.on(&name, || {
            let file = disk.open(&name)?;
            let (start, end) = (self.last_frame.start as u64, self.last_frame.end as u64);
            let mut bytes =
                vec![0; self.last_frame.len() + usize::from(!self.continued) * FRAME_HEADER_BYTES];
            file.read_at(&mut bytes[..self.last_frame.len()], start)?;
            file.write_at(&bytes, start)?;
            let capacity = start + bytes.len() as u64;
            file.truncate(capacity)?;
            file.sync()?;
            let Self { block, codec, next_frame, next_record, .. } = self;
            Ok((!self.continued).then_some(Tail {
                block,
                file,
                codec,
                offset: end,
                next_frame,
                next_record,
                capacity,
            }))
        })
    }
}

/// Writes the marker. It must not last before the first block does.
pub(crate) fn mark(disk: &dyn Disk) -> Result<(), Error> {
    disk.remove_if_there(MARKER)?;
    disk.on(MARKER, || {
        let file = disk.create(MARKER)?;
        file.write_at(format!("{MARKER_PREFIX}{VERSION}\n").as_bytes(), 0)?;
        file.sync()?;
        disk.sync()
    })
}
