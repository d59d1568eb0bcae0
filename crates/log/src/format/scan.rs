//! Reads a block's frames, and goes on past damage. Whether that is fatal is the caller's to say.

use std::ops::Range;

use super::{
    Codec, Control, FRAME_HEADER_BYTES, FrameHeader, FrameKind, HEADERS_BYTES, Header, Record,
    checked,
};
use crate::crypto::Place;

/// A frame, or a stretch of bytes where one should be.
#[derive(Debug)]
pub(crate) struct Frame<'a> {
    pub(crate) extent: Range<usize>,
    pub(crate) header: Option<FrameHeader>,
    /// The first thing that is wrong with it, and where.
    pub(crate) fault: Option<(usize, &'static str)>,
    /// Its header's bytes and its control section, if both checksums are right.
    control: Option<(&'a [u8], &'a [u8])>,
    /// Those of its records whose checksums are right, each with its place in the block.
    pub(crate) records: Vec<(Range<usize>, Record<'a>)>,
}

impl Frame<'_> {
    pub(crate) fn kind(&self) -> Option<FrameKind> {
        self.header.map(|header| header.kind)
    }

    /// Adds what the frame's control section says to `control`, unless that can't be read.
    pub(crate) fn read_control(&self, codec: &Codec, control: &mut Control) -> Option<()> {
        let header = self.header?;
        if header.kind != FrameKind::Data {
            return Some(());
        }
        let (header_bytes, bytes) = self.control?;
        match &codec.key {
            Some(key) => {
                control.absorb(&key.open(Place::Control(header.number), header_bytes, bytes)?)
            }
            None => control.absorb(bytes),
        }
    }
}

/// The frames of a block, up to the one that says that the log goes on elsewhere.
#[derive(Debug)]
pub(crate) struct Scan<'a> {
    block: &'a [u8],
    salt: u64,
    offset: usize,
    /// Only zeros follow this.
    written: usize,
    /// The numbers of the next frame and record, unless a header was lost.
    expected: Option<(u32, u64)>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(header: &Header, block: &'a [u8]) -> Self {
        let blank_pages =
            block.rchunks(4096).take_while(|page| **page == [0; 4096][..page.len()]).count();
        let used = &block[..block.len().saturating_sub(blank_pages * 4096)];
        let written = used.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        Self {
            block,
            salt: header.salt,
            offset: HEADERS_BYTES,
            written,
            expected: Some((0, header.first_record)),
        }
    }

    fn unreadable(&mut self) -> Frame<'a> {
        let next = (self.offset + 1..self.written)
            .find(|&offset| FrameHeader::decode(self.salt, self.block, offset).is_some());
        self.expected = None;
        Frame {
            extent: self.offset..next.unwrap_or(self.written),
            header: None,
            fault: Some((self.offset, "a frame's header fails its checksum")),
            control: None,
            records: Vec::new(),
        }
    }

    fn readable(&mut self, header: FrameHeader) -> Frame<'a> {
        let start = self.offset;
        let records_start = start + FRAME_HEADER_BYTES + header.control_bytes as usize;
        let extent = start..(start + header.frame_bytes()).min(self.block.len());
        let mut frame =
            Frame { extent, header: Some(header), fault: None, control: None, records: Vec::new() };
        let mut fault = |offset, cause| _ = frame.fault.get_or_insert((offset, cause));

        let next = (header.number + 1, header.first_record + u64::from(header.records));
        if self
            .expected
            .replace(next)
            .is_some_and(|expected| expected != (header.number, header.first_record))
        {
            fault(start, "a frame is out of sequence");
        }
        if header.kind == FrameKind::Data {
            let control = self.block.get(start + FRAME_HEADER_BYTES..records_start);
            match control.and_then(|bytes| checked(self.salt, start as u64, bytes)) {
                Some(control) => {
                    frame.control = Some((&self.block[start..][..FRAME_HEADER_BYTES], control))
                }
                None => {
                    fault(start + FRAME_HEADER_BYTES, "a frame's tombstones fail their checksum")
                }
            }
        }
        let mut offset = records_start;
        for number in header.first_record..next.1 {
            let Some(length) = self.block.get(offset..frame.extent.end).and_then(Record::length)
            else {
                fault(offset, "a record is cut short");
                break;
            };
            match Record::check(self.salt, number, &self.block[offset..offset + length]) {
                Some(record) => frame.records.push((offset..offset + length, record)),
                None => fault(offset, "a record fails its checksum"),
            }
            offset += length;
        }
        frame
    }
}

impl<'a> Iterator for Scan<'a> {
    type Item = Frame<'a>;

    fn next(&mut self) -> Option<Frame<'a>> {
        if self.offset >= self.written {
            return None;
        }
        let frame = match FrameHeader::decode(self.salt, self.block, self.offset) {
            Some(header) => self.readable(header),
            None => self.unreadable(),
        };
        self.offset = if frame.kind() == Some(FrameKind::Continued) {
            self.written
        } else {
            frame.extent.end
        };
        Some(frame)
    }
}
