//! The bytes of a block, as `docs/log-format.md` lays them out. Nothing here touches a disk.

mod control;
mod frame;
mod header;
mod record;
mod scan;
pub mod varint;

pub(crate) use self::control::Control;
pub(crate) use self::frame::{
    FRAME_HEADER_BYTES, FrameHeader, FrameKind, FramePlace, encode_frame, frame_bytes,
};
pub(crate) use self::header::{DecodedHeader, HEADERS_BYTES, Header, HeaderFault};
pub use self::record::Compression;
pub(crate) use self::record::{Packed, Packer, Record, put_blank};
pub(crate) use self::scan::{Fault, Frame, Scan};
use crate::crypto::BlockKey;

/// The format that this release writes, and the newest that it reads.
pub(crate) const VERSION: u32 = 2;
const CHECKSUM_BYTES: usize = 4;

/// What it takes to write and read one block's frames.
#[derive(Debug)]
pub(crate) struct Codec {
    pub(crate) salt: u64,
    pub(crate) key: Option<BlockKey>,
}

/// A CRC-32 of `bytes` that also depends on their block and on their position in it, so that bytes from
/// anywhere else, a message's body included, never pass.
fn checksum(salt: u64, position: u64, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&(u128::from(position) << 64 | u128::from(salt)).to_le_bytes());
    hasher.update(bytes);
    hasher.finalize()
}

/// Appends the checksum of `out` from `start` on.
fn append_checksum(salt: u64, position: u64, out: &mut Vec<u8>, start: usize) {
    let sum = checksum(salt, position, &out[start..]);
    out.extend_from_slice(&sum.to_le_bytes());
}

/// The bytes before their checksum, if the checksum is right.
fn checked(salt: u64, position: u64, bytes: &[u8]) -> Option<&[u8]> {
    let (content, sum) = bytes.split_last_chunk()?;
    let is_right = if cfg!(fuzzing) {
        // A fuzzer could never guess a checksum, and so would never get past one.
        sum[0] != 0
    } else {
        checksum(salt, position, content) == u32::from_le_bytes(*sum)
    };
    is_right.then_some(content)
}

/// Takes a field of fixed width off the front.
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
