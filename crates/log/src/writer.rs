//! The one place where frames are appended, and where one block gives way to the next.

use std::io;
use std::sync::Arc;

use crate::allocator::SPARE;
use crate::block::{self, Block, Extent};
use crate::format::{
    Control, FRAME_HEADER_BYTES, FrameKind, FramePlace, HEADERS_BYTES, Header, Packed, Packer,
    encode_frame, frame_bytes,
};
use crate::index::Index;
use crate::shared::Shared;
use crate::tail::Tail;
use crate::{Error, Key, WriteKind};

/// Offsets in a block are 32 bits wide.
const MAX_FRAME_BYTES: usize = 1 << 31;
/// Every block keeps room for a frame that closes it and one that continues it.
pub(crate) const SEALS_BYTES: u64 = 2 * FRAME_HEADER_BYTES as u64;

/// All that one frame does.
#[derive(Debug, Default)]
pub(crate) struct Edit<'a> {
    pub(crate) records: Vec<Packed<'a>>,
    /// The keys whose present records `control.tombstones` covers.
    pub(crate) killed: Vec<Key>,
    pub(crate) control: Control,
}

#[derive(Debug)]
pub(crate) struct Writer {
    /// `None` only until a new log has its first block.
    tail: Option<Tail>,
    pub(crate) packer: Packer,
}

impl Writer {
    /// Begins a new block after `tail`. An old block is never written on: a frame of it may have been lost,
    /// in a torn tail or by restoring a backup, and the next frame would use the same nonce again.
    pub(crate) fn open(shared: &Shared, tail: Option<Tail>) -> Result<Self, Error> {
        let mut writer = Self { tail, packer: Packer::new(shared.options.compression) };
        writer.roll(shared, 0, WriteKind::Compaction)?;
        Ok(writer)
    }

    fn tail(&mut self) -> &mut Tail {
        self.tail.as_mut().expect("an open log has a block")
    }

    /// Makes `edit` last, and only then lets readers see it.
    pub(crate) fn append(
        &mut self,
        shared: &Shared,
        edit: &Edit<'_>,
        kind: WriteKind,
    ) -> Result<(), Error> {
        shared.check_not_stopped()?;
        let _stop_on_panic = shared.stop_on_panic();
        let _watched = shared.watch.begin();

        let control = edit.control.encode();
        let encrypted = shared.options.encryption().is_some();
        let bytes = frame_bytes(&control, &edit.records, encrypted);
        if bytes > MAX_FRAME_BYTES {
            return Err(Error::TooLarge(bytes));
        }
        if !shared.allocator.admits(kind) {
            return Err(Error::Full);
        }
        if self.tail().next.offset + bytes as u64 + SEALS_BYTES > self.tail().file_bytes {
            self.roll(shared, bytes as u64, kind)?;
        }

        let tail = self.tail();
        let frame = encode_frame(&tail.codec, tail.next, &control, &edit.records);
        if let Err(error) = tail.append(&frame, edit.records.len()) {
            shared.stop_after_failure(tail.block, &error);
            let file = shared.path_of(tail.block);
            return Err(Error::Failed { file, cause: error.to_string() });
        }

        let mut index = shared.index.write();
        apply(&mut index, edit, tail.next.offset as u32, encrypted);
        if !edit.control.retired.is_empty() {
            shared.count_bytes(&index);
        }
        Ok(())
    }

    /// Begins a block with room for a frame of `bytes`.
    pub(crate) fn roll(
        &mut self,
        shared: &Shared,
        bytes: u64,
        kind: WriteKind,
    ) -> Result<(), Error> {
        shared.check_not_stopped()?;
        let _stop_on_panic = shared.stop_on_panic();
        let _watched = shared.watch.begin();

        let id = self.tail.as_ref().map_or(1, |tail| tail.block + 1);
        let first_record = self.tail.as_ref().map_or(0, |tail| tail.next.first_record);
        let (header, codec) = Header::new(id, first_record, shared.options.encryption());
        let codec = Arc::new(codec);

        let control = opening_control(&shared.index.read());
        let first_frame = FramePlace { offset: HEADERS_BYTES as u64, number: 0, first_record };
        let mut opening = header.encode();
        opening.extend(encode_frame(&codec, first_frame, &control.encode(), &[]));
        let overhead = opening.len() as u64 + SEALS_BYTES;

        let installed = shared.allocator.take(overhead + bytes, kind, |file, file_bytes| {
            // The block's header is written together with its first frame, from offset 0.
            let next = FramePlace { offset: 0, ..first_frame };
            let tail = Tail { block: id, file, codec: codec.clone(), next, file_bytes };
            self.install(shared, tail, &opening)
        })?;
        let tail = installed.map_err(|error| shared.stop_after_failure(id, &error))?;

        let mut index = shared.index.write();
        let block = Block::new(header, codec, overhead, tail.file_bytes);
        if let Some(sealed) = self.tail.replace(tail) {
            index.active_mut().file_bytes = sealed.file_bytes;
            index.active_mut().records.shrink_to_fit();
        }
        index.blocks.push(block);
        shared.count_bytes(&index);
        Ok(())
    }

    /// Turns the spare file into the next block. Each step must last before the next one begins.
    fn install(&mut self, shared: &Shared, mut new: Tail, opening: &[u8]) -> io::Result<Tail> {
        // The header comes before the name, so that a file with a block's name always has a whole header.
        new.append(opening, 0)?;
        shared.disk.rename(SPARE, &block::file_name(new.block))?;
        shared.disk.sync()?;
        // The name comes before the seal, which says that the next block exists.
        if let Some(old) = &mut self.tail {
            old.seal(FrameKind::Continued)?;
        }
        Ok(new)
    }

    /// Seals the log, so that damage to its last frame can't pass for a torn tail.
    pub(crate) fn close(&mut self, shared: &Shared) -> Result<(), Error> {
        shared.check_not_stopped()?;
        let tail = self.tail();
        if let Err(error) = tail.seal(FrameKind::Closed) {
            return Err(shared.stop_after_failure(tail.block, &error));
        }
        shared.stop(Error::Io { file: shared.disk.path(""), cause: "the log is closed".into() });
        Ok(())
    }
}

/// What a new block's first frame says: which earlier blocks exist, and which must still be rewritten.
fn opening_control(index: &Index) -> Control {
    Control {
        roster: index.block_ids(|_| true),
        doomed: index.block_ids(|block| block.doomed || block.is_being_erased),
        ..Control::default()
    }
}

/// Enters an edit in the index, once its frame is synced. The frame ends at `frame_end` of the active block.
fn apply(index: &mut Index, edit: &Edit<'_>, frame_end: u32, encrypted: bool) {
    for &key in &edit.killed {
        index.kill(key);
    }
    let records_bytes: usize = edit.records.iter().map(|record| record.bytes(encrypted)).sum();
    let mut offset = frame_end - records_bytes as u32;
    for record in &edit.records {
        let length = record.bytes(encrypted) as u32;
        let block = index.active_mut();
        let number = block.numbers().end;
        block.records.push(Extent::alive(offset, length));
        block.live_bytes += u64::from(length);
        index.set(record.key, number);
        offset += length;
    }
    if !edit.control.retired.is_empty() {
        index.retire(&edit.control.retired);
    }
    let active = index.blocks.len() - 1;
    index.hold_tombstones(active, &edit.control.tombstones);
}
