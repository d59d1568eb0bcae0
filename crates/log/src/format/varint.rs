//! Numbers in LEB128: seven bits a byte, lowest first, with the top bit set on all bytes but the last.

/// The most bytes that a number takes.
pub const MAX_BYTES: usize = 10;

/// Appends a number.
#[inline]
pub fn put(out: &mut Vec<u8>, mut number: u64) {
    if number < 0x80 {
        return out.push(number as u8);
    }
    if number >= 1 << 56 {
        while number >= 0x80 {
            out.push(number as u8 | 0x80);
            number >>= 7;
        }
        return out.push(number as u8);
    }
    // Up to eight bytes are made at once. The bits are spread in halves of 28, then quarters of 14, then bytes of 7.
    let length = length(number);
    let halves = (number & 0x0fff_ffff) | (number >> 28) << 32;
    let quarters = (halves & 0x0000_3fff_0000_3fff) | (halves & 0x0fff_c000_0fff_c000) << 2;
    let bytes = (quarters & 0x007f_007f_007f_007f) | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
    let top_bits = 0x0080_8080_8080_8080 >> (8 * (8 - length));
    out.extend_from_slice(&(bytes | top_bits).to_le_bytes());
    out.truncate(out.len() - (8 - length));
}

/// Takes a number off the front.
#[inline]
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
#[inline]
pub fn length(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_read_back() {
        for shift in 0..64 {
            for number in [u64::MAX >> shift, 1 << shift, 0xa5c3_96f0_1e78_d24b >> shift] {
                let mut bytes = vec![7];
                put(&mut bytes, number);
                assert_eq!(bytes.len(), 1 + length(number));
                let mut rest = &bytes[1..];
                assert_eq!((take(&mut rest), rest.len()), (Some(number), 0));
            }
        }
    }
}
