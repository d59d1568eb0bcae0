//! A frame: all that one sync adds to a block.

use std::ops::Range;

use super::{CHECKSUM_BYTES, Codec, Packed, append_checksum, checked, take};
use crate::crypto::{Place, TAG_BYTES};

pub(crate) const FRAME_HEADER_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FrameKind {
    /// Has a control section, and perhaps records.
    Data,
    /// The log was shut down cleanly here. It proves that the frame before it was whole.
    Closed,
    /// The log goes on in the next block, which therefore must exist.
    Continued,
}

impl FrameKind {
    const ALL: [Self; 3] = [Self::Data, Self::Closed, Self::Continued];

    /// The bytes with which such a frame begins.
    fn magic(self) -> &'static [u8; 4] {
        match self {
            Self::Data => b"DATA",
            Self::Closed => b"SHUT",
            Self::Continued => b"NEXT",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameHeader {
    pub(crate) kind: FrameKind,
    /// Counts from 0 in each block.
    pub(crate) number: u32,
    pub(crate) first_record: u64,
    pub(crate) records: u32,
    pub(crate) control_bytes: u32,
    pub(crate) record_bytes: u32,
}

impl FrameHeader {
    /// A frame that is nothing but its header. It uses no nonce, so it may take a torn frame's place.
    pub(crate) fn seal(kind: FrameKind, number: u32, first_record: u64) -> Self {
        Self { kind, number, first_record, records: 0, control_bytes: 0, record_bytes: 0 }
    }

    pub(crate) fn encode(&self, salt: u64, offset: u64) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.frame_bytes());
        out.extend(self.kind.magic());
        out.extend(self.number.to_le_bytes());
        out.extend(self.first_record.to_le_bytes());
        out.extend(
            [self.records, self.control_bytes, self.record_bytes]
                .map(u32::to_le_bytes)
                .as_flattened(),
        );
        append_checksum(salt, offset, &mut out, 0);
        out
    }

    /// The header at `offset` of a block, if a valid one is there.
    pub(super) fn decode(salt: u64, block: &[u8], offset: usize) -> Option<Self> {
        let bytes = block.get(offset..offset + FRAME_HEADER_BYTES)?;
        let kind = FrameKind::ALL.into_iter().find(|kind| bytes.starts_with(kind.magic()))?;
        let bytes = &mut checked(salt, offset as u64, bytes)?.get(4..)?;
        let number = u32::from_le_bytes(take(bytes)?);
        let first_record = u64::from_le_bytes(take(bytes)?);
        let mut count = || take(bytes).map(u32::from_le_bytes);
        let header = Self {
            kind,
            number,
            first_record,
            records: count()?,
            control_bytes: count()?,
            record_bytes: count()?,
        };
        // With these bounds, no sum of the header's numbers can overflow.
        let is_plausible = header.records <= header.record_bytes
            && first_record <= u64::MAX / 2
            && number < u32::MAX;
        is_plausible.then_some(header)
    }

    pub(crate) fn record_numbers(&self) -> Range<u64> {
        self.first_record..self.first_record + u64::from(self.records)
    }

    pub(super) fn frame_bytes(&self) -> usize {
        FRAME_HEADER_BYTES + self.control_bytes as usize + self.record_bytes as usize
    }
}

fn control_bytes(control: &[u8], encrypted: bool) -> usize {
    control.len() + usize::from(encrypted) * TAG_BYTES + CHECKSUM_BYTES
}

/// The length of the data frame that holds these.
pub(crate) fn frame_bytes(control: &[u8], records: &[Packed<'_>], encrypted: bool) -> usize {
    FRAME_HEADER_BYTES
        + control_bytes(control, encrypted)
        + records.iter().map(|record| record.bytes(encrypted)).sum::<usize>()
}

/// Where in a block a frame goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FramePlace {
    pub(crate) offset: u64,
    pub(crate) number: u32,
    pub(crate) first_record: u64,
}

/// The data frame for this place of the codec's block. Its records are its last bytes.
pub(crate) fn encode_frame(
    codec: &Codec,
    place: FramePlace,
    control: &[u8],
    records: &[Packed<'_>],
) -> Vec<u8> {
    let FramePlace { offset, number, first_record } = place;
    let encrypted = codec.key.is_some();
    let header = FrameHeader {
        kind: FrameKind::Data,
        number,
        first_record,
        records: records.len() as u32,
        control_bytes: control_bytes(control, encrypted) as u32,
        record_bytes: records.iter().map(|record| record.bytes(encrypted) as u32).sum(),
    };
    let mut out = header.encode(codec.salt, offset);
    out.extend_from_slice(control);
    if let Some(key) = &codec.key {
        let header = out[..FRAME_HEADER_BYTES].to_vec();
        key.seal(Place::Control(number), &header, &mut out, FRAME_HEADER_BYTES);
    }
    append_checksum(codec.salt, offset, &mut out, FRAME_HEADER_BYTES);
    for (record, number) in records.iter().zip(first_record..) {
        record.encode(codec, number, &mut out);
    }
    out
}
