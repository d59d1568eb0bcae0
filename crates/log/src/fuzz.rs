//! Decodes blocks by themselves: for the fuzzer, and for tests that must see all that a file gives away.

use crate::Options;
use crate::format::{Codec, Control, DecodedHeader, Header, Scan};

/// Decodes all that can be decoded of an unencrypted block, and returns how many records that gave.
pub fn decode_block(block: &[u8]) -> usize {
    let Ok(DecodedHeader { header, .. }) = Header::decode(block) else { return 0 };
    let codec = Codec { salt: header.salt, key: None };
    let mut control = Control::default();
    let records = Scan::new(&header, block).flat_map(|frame| {
        frame.read_control(&codec, &mut control);
        frame.records
    });
    records.filter_map(|(_, record)| record.open(&codec)?.value()).count()
}

/// The value of every record in a file, dead or alive, decrypted and decompressed. A file that is no block has none.
///
/// # Panics
///
/// If `options` lacks the block's key, since a caller would take the empty answer for an empty block.
pub fn values_in(file: &[u8], options: &Options) -> Vec<Vec<u8>> {
    let Ok(DecodedHeader { header, .. }) = Header::decode(file) else { return Vec::new() };
    let codec = header.codec(options.keys()).expect("the options have the block's key");
    let records = Scan::new(&header, file).flat_map(|frame| frame.records);
    records.filter_map(|(_, record)| Some(record.open(&codec)?.value()?.into_owned())).collect()
}
