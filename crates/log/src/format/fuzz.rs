//! The entry point for fuzzing the block decoder.

use super::{Codec, Control, Header, Scan};

/// Decodes all that can be decoded of an unencrypted block, and returns how many records that gave.
pub fn decode_block(block: &[u8]) -> usize {
    let Ok((header, _)) = Header::decode(block) else { return 0 };
    let (codec, mut control) = (Codec { salt: header.salt, key: None }, Control::default());
    let records = Scan::new(&header, block).flat_map(|frame| {
        frame.read_control(&codec, &mut control);
        frame.records
    });
    records.filter_map(|(_, record)| record.open(&codec)?.value()).count()
}
