//! The end of a block, where its next frame goes.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::format::{Codec, FRAME_HEADER_BYTES, FrameHeader, FrameKind, FramePlace};
use crate::{Disk, Error, File, block};

#[derive(Debug)]
pub(crate) struct Tail {
    pub(crate) block: u64,
    pub(crate) file: Arc<dyn File>,
    pub(crate) codec: Arc<Codec>,
    pub(crate) next: FramePlace,
    pub(crate) file_bytes: u64,
}

impl Tail {
    /// Writes and syncs a frame that holds so many records.
    pub(crate) fn append(&mut self, frame: &[u8], records: usize) -> io::Result<()> {
        self.file.write_at(frame, self.next.offset)?;
        self.file.sync()?;
        self.next.offset += frame.len() as u64;
        self.next.number += 1;
        self.next.first_record += records as u64;
        Ok(())
    }

    /// Ends the block, and gives back the space that it didn't use.
    pub(crate) fn seal(&mut self, kind: FrameKind) -> io::Result<()> {
        let header = FrameHeader::seal(kind, self.next.number, self.next.first_record);
        self.append(&header.encode(self.codec.salt, self.next.offset), 0)?;
        self.file_bytes = self.next.offset;
        if kind == FrameKind::Closed {
            // The next start adds the frame that continues the block, and the disk may be full by then.
            self.file_bytes += FRAME_HEADER_BYTES as u64;
        }
        self.file.truncate(self.file_bytes)
    }
}

/// The end of a block as recovery found it. No later frame proves that its last frame was synced.
#[derive(Debug)]
pub(crate) struct UnprovenTail {
    pub(crate) block: u64,
    pub(crate) codec: Arc<Codec>,
    pub(crate) last_frame: Range<usize>,
    pub(crate) last_header: FrameHeader,
}

impl UnprovenTail {
    /// Cuts off whatever follows the last frame, and writes that frame again: after a failed sync it may
    /// be in the page cache only, and no longer marked for writing. Returns the block's tail, unless the
    /// log goes on in the next block already.
    pub(crate) fn make_durable(self, disk: &dyn Disk) -> Result<Option<Tail>, Error> {
        let is_continued = self.last_header.kind == FrameKind::Continued;
        let room_for_seal = if is_continued { 0 } else { FRAME_HEADER_BYTES };
        let start = self.last_frame.start as u64;
        let mut bytes = vec![0; self.last_frame.len() + room_for_seal];
        let file_bytes = start + bytes.len() as u64;

        let name = block::file_name(self.block);
        let file = disk.on(&name, || {
            let file = disk.open(&name)?;
            file.read_at(&mut bytes[..self.last_frame.len()], start)?;
            file.write_at(&bytes, start)?;
            file.truncate(file_bytes)?;
            file.sync()?;
            Ok(file)
        })?;
        if is_continued {
            return Ok(None);
        }
        let next = FramePlace {
            offset: self.last_frame.end as u64,
            number: self.last_header.number + 1,
            first_record: self.last_header.record_numbers().end,
        };
        Ok(Some(Tail { block: self.block, file, codec: self.codec, next, file_bytes }))
    }
}
