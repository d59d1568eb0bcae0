//! Takes in one block, and tells a torn write, harmless damage and a loss apart.

use std::sync::Arc;

use super::recovered::TornTail;
use super::recovery::{Recovery, TombstoneLoss};
use super::scanned::ScannedBlock;
use crate::block::{Block, Extent};
use crate::format::{
    Codec, Control, DecodedHeader, Fault, Frame, FrameKind, HEADERS_BYTES, Header, HeaderFault,
    VERSION,
};
use crate::tail::UnprovenTail;
use crate::writer::SEALS_BYTES;
use crate::{Damage, Error};

/// Where a block stands in the log, which decides how it may end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    /// Its last frame may be torn. If it says that the log goes on, the next block is missing.
    Newest,
    /// The newest block has only its first frame. So a crash may have interrupted the roll, and this
    /// block's seal may be torn or missing.
    BeforeEmptyNewest,
    /// It must be whole, and end with the frame that says that the log goes on.
    Sealed,
}

/// What a block's frames say about the rest of the log.
pub(super) struct BlockRead {
    /// All that its control sections say, but for the tombstones and the doomed blocks.
    pub(super) control: Control,
    pub(super) has_only_its_first_frame: bool,
}

impl Recovery<'_> {
    /// Adds a block to the index. Returns `None` if not even its header can be read.
    pub(super) fn read_block(
        &mut self,
        scanned: ScannedBlock<'_>,
        position: Position,
    ) -> Result<Option<BlockRead>, Error> {
        let ScannedBlock { id, file_bytes, header, mut frames, unreadable_until } = scanned;
        let Some(header) = self.check_header(id, header)? else { return Ok(None) };
        let codec = Arc::new(self.codec(&header)?);
        if position != Position::Sealed {
            self.drop_torn_frame(id, &mut frames);
            self.check_that_end_was_read(id, frames.last(), unreadable_until);
        }

        let mut control = self.read_controls(id, &codec, &frames);
        if self.found.index.blocks.is_empty() {
            self.doomed = std::mem::take(&mut control.doomed);
        }
        self.dead.extend(control.tombstones.iter());
        self.tombstones.push(std::mem::take(&mut control.tombstones));

        let overhead = frames.first().map_or(0, |first| first.extent.end as u64 + SEALS_BYTES);
        let mut block = Block::new(header, codec.clone(), overhead, file_bytes);
        self.check_records(&mut block, &frames);
        self.check_end(id, position, codec, frames.last());
        self.index_records(&mut block, &frames);
        self.found.index.blocks.push(block);
        Ok(Some(BlockRead { control, has_only_its_first_frame: frames.len() == 1 }))
    }

    fn check_header(
        &mut self,
        id: u64,
        header: Result<DecodedHeader, HeaderFault>,
    ) -> Result<Option<Header>, Error> {
        let next_block = self.found.index.blocks.last();
        let highest_start = next_block.map_or(u64::MAX, |block| block.header.first_record);
        match header {
            Ok(DecodedHeader { header, damaged_copy })
                if header.block == id && header.first_record <= highest_start =>
            {
                if let Some(offset) = damaged_copy {
                    let fault = Fault { offset, cause: "a copy of the header fails its checksum" };
                    self.report_damaged(id, fault, TombstoneLoss::NoTombstones);
                }
                Ok(Some(header))
            }
            Ok(_) | Err(HeaderFault::Unreadable) => {
                let fault = Fault { offset: 0, cause: "it doesn't have this block's header" };
                self.report_damaged(id, fault, TombstoneLoss::PerhapsTombstones);
                Ok(None)
            }
            Err(HeaderFault::Newer(found)) => {
                Err(Error::NewerFormat { file: self.path_of(id), found, known: VERSION })
            }
        }
    }

    fn codec(&self, header: &Header) -> Result<Codec, Error> {
        if let Some(codec) = header.codec(self.options.keys()) {
            return Ok(codec);
        }
        let fingerprints: Vec<String> =
            self.options.keys().map(|key| format!("{:016x}", key.fingerprint())).collect();
        let given = if fingerprints.is_empty() {
            "no key was given".into()
        } else {
            format!("what was given is {}", fingerprints.join(", "))
        };
        let wanted = format!("{:016x}", header.fingerprint);
        Err(Error::WrongKey { file: self.path_of(header.block), wanted, given })
    }

    /// Only the last frame can be torn, since each frame is synced before the next is written. A block's
    /// first frame is never torn, since it is synced before the file gets a block's name.
    fn drop_torn_frame(&mut self, id: u64, frames: &mut Vec<Frame<'_>>) {
        if frames.len() > 1
            && let Some(torn) = frames.pop_if(|frame| !frame.is_whole())
        {
            self.found.torn.push(TornTail {
                file: self.path_of(id),
                offset: torn.extent.start as u64,
                bytes: torn.extent.len() as u64,
            });
        }
    }

    /// A page that can't be read must not pass for the zeros after the log's end, or for a torn write.
    fn check_that_end_was_read(
        &mut self,
        id: u64,
        last: Option<&Frame<'_>>,
        unreadable_until: usize,
    ) {
        let Some(last) = last else { return };
        let is_sealed = last.header.is_some_and(|header| header.kind != FrameKind::Data);
        if !is_sealed && unreadable_until > last.extent.end {
            let fault =
                Fault { offset: last.extent.end, cause: "the disk can't read what follows" };
            self.report_damaged(id, fault, TombstoneLoss::PerhapsTombstones);
        }
    }

    /// Gathers what the frames' control sections say, and reports each frame that is damaged.
    fn read_controls(&mut self, id: u64, codec: &Codec, frames: &[Frame<'_>]) -> Control {
        let mut control = Control::default();
        for frame in frames {
            if frame.read_control(codec, &mut control).is_none() {
                let forged =
                    Fault { offset: frame.extent.start, cause: "a frame is not authentic" };
                self.report_damaged(
                    id,
                    frame.fault.unwrap_or(forged),
                    TombstoneLoss::PerhapsTombstones,
                );
            } else if let Some(fault) = frame.fault {
                self.report_damaged(id, fault, TombstoneLoss::NoTombstones);
            }
        }
        control
    }

    /// Reports the frames in which a live record can't be read.
    ///
    /// A frame's header says which numbers its records have, and each record's checksum depends on its
    /// number. So it is certain which records are unreadable, even if the damage has hit a length.
    fn check_records(&mut self, block: &mut Block, frames: &[Frame<'_>]) {
        for frame in frames.iter().filter(|frame| frame.fault.is_none()) {
            let Some(fault) = frame.record_fault else { continue };
            if self.dead.covers(&frame.unreadable_records()) {
                self.note_harmless_damage(block, fault);
            } else {
                self.report_damaged(block.id(), fault, TombstoneLoss::NoTombstones);
            }
        }
    }

    /// Damage in a dead record loses nothing. The block is rewritten all the same: the disk is failing
    /// there, and no erase could tell to which space the record belonged.
    fn note_harmless_damage(&mut self, block: &mut Block, fault: Fault) {
        // An erase that a crash has interrupted leaves such records too, and then the disk is not at fault.
        if !std::mem::replace(&mut block.damaged, true) && !self.doomed.contains(block.id()) {
            let damage = Damage::new(&self.path_of(block.id()), fault.offset as u64, fault.cause);
            self.found.index.unreported_damage.push(damage);
        }
    }

    /// Checks that the block ends as one in its position must, and keeps its tail if that is unproven.
    fn check_end(
        &mut self,
        id: u64,
        position: Position,
        codec: Arc<Codec>,
        last: Option<&Frame<'_>>,
    ) {
        let cut_short = |offset| Fault { offset, cause: "the block is cut short" };
        let Some(last) = last else {
            self.report_damaged(id, cut_short(HEADERS_BYTES), TombstoneLoss::PerhapsTombstones);
            return;
        };
        // A frame without a header has been reported already.
        let Some(last_header) = last.header else { return };
        let is_continued = last_header.kind == FrameKind::Continued;
        let tail = UnprovenTail { block: id, codec, last_frame: last.extent.clone(), last_header };
        match position {
            Position::Newest if is_continued => self.report_missing(id + 1),
            Position::Newest => self.found.newest_tail = Some(tail),
            Position::BeforeEmptyNewest => self.found.previous_tail = Some(tail),
            Position::Sealed if is_continued => {}
            Position::Sealed => {
                self.report_damaged(
                    id,
                    cut_short(last.extent.end),
                    TombstoneLoss::PerhapsTombstones,
                );
            }
        }
    }

    fn index_records(&mut self, block: &mut Block, frames: &[Frame<'_>]) {
        // The block also gets the numbers of its unreadable records, or their tombstones would be dropped.
        // Each record takes a byte at least, so a count above the file's length can't be true.
        let first_number = block.header.first_record;
        let count = frames
            .iter()
            .filter_map(|frame| frame.header?.record_numbers().end.checked_sub(first_number))
            .map(|count| count.min(block.file_bytes))
            .max();
        block.records = vec![Extent::default(); count.unwrap_or(0) as usize];

        for (place, record) in frames.iter().flat_map(|frame| &frame.records).rev() {
            let is_dead = self.dead.contains(record.number);
            let is_in_block = block.numbers().contains(&record.number);
            let key = match record.open(&block.codec) {
                Some(packed) if is_in_block => packed.key,
                None if is_dead && record.is_blank() => {
                    block.may_have_unsynced_blanks = self.doomed.contains(block.id());
                    continue;
                }
                _ => {
                    let fault = Fault { offset: place.start, cause: "a record is not authentic" };
                    if is_dead && is_in_block {
                        self.note_harmless_damage(block, fault);
                    } else {
                        self.report_damaged(block.id(), fault, TombstoneLoss::NoTombstones);
                    }
                    continue;
                }
            };
            let extent = Extent::alive(place.start as u32, place.len() as u32);
            // Only where a tombstone was lost can a key have a newer record already.
            if is_dead || self.found.index.number(key).is_some() {
                *block.extent_mut(record.number) = extent.killed();
                block.dead_spaces.insert(key.space);
            } else {
                *block.extent_mut(record.number) = extent;
                block.live_bytes += u64::from(extent.length());
                self.found.index.set(key, record.number);
            }
        }
    }
}
