//! Numbers in LEB128: seven bits a byte, lowest first, with the top bit set on all bytes but the last.

/// The most bytes that a number takes.
pub const MAX_BYTES: usize = 10;

/// Appends a number.
pub fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Takes a number off the front.
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// How many bytes a number takes.
pub fn length(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}
