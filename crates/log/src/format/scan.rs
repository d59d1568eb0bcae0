//! Reads a block's frames, and goes on past damage. Whether that is fatal is the caller's to say.

use std::ops::Range;

use super::{
    Codec, Control, FRAME_HEADER_BYTES, FrameHeader, FrameKind, HEADERS_BYTES, Header, Record,
    checked,
};
use crate::crypto::Place;
use crate::ranges::Ranges;

/// Something that is wrong with a block's bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub(crate) offset: usize,
    pub(crate) cause: &'static str,
}

#[derive(Clone, Copy, Debug)]
struct ControlBytes<'a> {
    /// An encrypted section is authenticated together with this.
    frame_header: &'a [u8],
    section: &'a [u8],
}

/// The number of a frame, and of its first record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Numbers {
    frame: u32,
    record: u64,
}

/// A frame, or a stretch of bytes where one should be.
#[derive(Debug)]
pub(crate) struct Frame<'a> {
    pub(crate) extent: Range<usize>,
    pub(crate) header: Option<FrameHeader>,
    /// The first thing that is wrong with its header or its control section.
    pub(crate) fault: Option<Fault>,
    /// The first thing that is wrong with its records.
    pub(crate) record_fault: Option<Fault>,
    /// Its control section, if the checksum is right.
    control: Option<ControlBytes<'a>>,
    /// Those of its records whose checksums are right, each with its place in the block.
    pub(crate) records: Vec<(Range<usize>, Record<'a>)>,
}

impl Frame<'_> {
    fn new(extent: Range<usize>, header: Option<FrameHeader>) -> Self {
        Self { extent, header, fault: None, record_fault: None, control: None, records: Vec::new() }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.fault.is_none() && self.record_fault.is_none()
    }

    /// The numbers of the records that the header announces and that can't be read.
    pub(crate) fn unreadable_records(&self) -> Ranges {
        let mut numbers = Ranges::default();
        if let Some(header) = self.header {
            numbers.insert(header.record_numbers());
        }
        for (_, record) in &self.records {
            numbers.remove(record.number..record.number + 1);
        }
        numbers
    }

    pub(crate) fn kind(&self) -> Option<FrameKind> {
        self.header.map(|header| header.kind)
    }

    /// Adds what the frame's control section says to `control`, unless that can't be read.
    pub(crate) fn read_control(&self, codec: &Codec, control: &mut Control) -> Option<()> {
        let header = self.header?;
        if header.kind != FrameKind::Data {
            return Some(());
        }
        let ControlBytes { frame_header, section } = self.control?;
        match &codec.key {
            Some(key) => {
                control.absorb(&key.open(Place::Control(header.number), frame_header, section)?)
            }
            None => control.absorb(section),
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
    expected: Option<Numbers>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(header: &Header, block: &'a [u8]) -> Self {
        Self {
            block,
            salt: header.salt,
            offset: HEADERS_BYTES,
            written: length_without_trailing_zeros(block),
            expected: Some(Numbers { frame: 0, record: header.first_record }),
        }
    }

    /// The bytes up to the next valid frame header.
    fn unreadable(&mut self) -> Frame<'a> {
        let next = (self.offset + 1..self.written)
            .find(|&offset| FrameHeader::decode(self.salt, self.block, offset).is_some());
        self.expected = None;
        let mut frame = Frame::new(self.offset..next.unwrap_or(self.written), None);
        frame.fault =
            Some(Fault { offset: self.offset, cause: "a frame's header fails its checksum" });
        frame
    }

    fn readable(&mut self, header: FrameHeader) -> Frame<'a> {
        let start = self.offset;
        let control_start = start + FRAME_HEADER_BYTES;
        let records_start = control_start + header.control_bytes as usize;
        let end = (start + header.frame_bytes()).min(self.block.len());
        let mut frame = Frame::new(start..end, Some(header));

        let found = Numbers { frame: header.number, record: header.first_record };
        if self.expected.is_some_and(|expected| expected != found) {
            frame.fault = Some(Fault { offset: start, cause: "a frame is out of sequence" });
        }
        self.expected =
            Some(Numbers { frame: header.number + 1, record: header.record_numbers().end });

        if header.kind == FrameKind::Data {
            let section = self.block.get(control_start..records_start);
            match section.and_then(|bytes| checked(self.salt, start as u64, bytes)) {
                Some(section) => {
                    let frame_header = &self.block[start..control_start];
                    frame.control = Some(ControlBytes { frame_header, section });
                }
                None => {
                    let cause = "a frame's tombstones fail their checksum";
                    frame.fault.get_or_insert(Fault { offset: control_start, cause });
                }
            }
        }
        self.read_records(&mut frame, header.record_numbers(), records_start);
        frame
    }

    fn read_records(&self, frame: &mut Frame<'a>, numbers: Range<u64>, mut offset: usize) {
        for number in numbers {
            let rest = self.block.get(offset..frame.extent.end);
            let Some(length) = rest.and_then(Record::length) else {
                frame.record_fault.get_or_insert(Fault { offset, cause: "a record is cut short" });
                return;
            };
            let place = offset..offset + length;
            match Record::check(self.salt, number, &self.block[place.clone()]) {
                Some(record) => frame.records.push((place, record)),
                None => {
                    let cause = "a record fails its checksum";
                    frame.record_fault.get_or_insert(Fault { offset, cause });
                }
            }
            offset += length;
        }
    }
}

/// Most of a new block is zeros, so whole chunks are compared before single bytes.
fn length_without_trailing_zeros(block: &[u8]) -> usize {
    const ZEROS: [u8; 4096] = [0; _];
    let blank_chunks =
        block.rchunks(ZEROS.len()).take_while(|chunk| ZEROS.starts_with(chunk)).count();
    let rest = &block[..block.len().saturating_sub(blank_chunks * ZEROS.len())];
    rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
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
