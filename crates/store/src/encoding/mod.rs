//! The values that both stores keep, as `docs/log-format.md` lays them out.
//!
//! `layouts.rs` lists the fields of each value, and `tagged.rs` lets a value take new ones. This file
//! encodes the numbers, texts and times of which they are made.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod layouts;
mod macros;
mod tagged;
#[cfg(test)]
mod tests;

use std::num::NonZeroU32;
use std::sync::Arc;

use doggedly_core::{KeyHash, Time};
use doggedly_log::varint;
use doggedly_wire::Timestamp;

pub(crate) use self::layouts::LostContent;

/// A value that can be stored.
pub(crate) trait Encoded: Sized {
    /// Appends the value.
    fn put(&self, out: &mut Vec<u8>);
    /// Takes a value off the front, unless the bytes there are no such value.
    fn take(bytes: &mut &[u8]) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Encoded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                varint::put(out, (*self).into());
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                varint::take(bytes)?.try_into().ok()
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64);

impl Encoded for i8 {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(self.cast_unsigned());
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(bytes.split_off_first()?.cast_signed())
    }
}

impl Encoded for NonZeroU32 {
    fn put(&self, out: &mut Vec<u8>) {
        self.get().put(out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Self::new(u32::take(bytes)?)
    }
}

impl Encoded for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        match bytes.split_off_first()? {
            0 => Some(false),
            1 => Some(true),
            _ => None,
        }
    }
}

impl<T: Encoded> Encoded for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let is_present = bool::take(bytes)?;
        if is_present { Some(Some(T::take(bytes)?)) } else { Some(None) }
    }
}

/// Appends bytes, with their length first.
fn put_with_length(bytes: &[u8], out: &mut Vec<u8>) {
    (bytes.len() as u64).put(out);
    out.extend_from_slice(bytes);
}

/// Takes what [`put_with_length`] has appended.
fn take_with_length<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u64::take(bytes)?.try_into().ok()?;
    bytes.split_off(..length)
}

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl Encoded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                put_with_length(self.as_bytes(), out);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                let text = str::from_utf8(take_with_length(bytes)?).ok()?;
                // The default takes no allocation, and most lanes are empty.
                Some(if text.is_empty() { Self::default() } else { text.into() })
            }
        }
    )*};
}

texts!(String, Arc<str>);

/// A name with its value, as a header is.
impl Encoded for (String, String) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some((String::take(bytes)?, String::take(bytes)?))
    }
}

/// A list, with its length first.
impl<T: Encoded> Encoded for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        for entry in self {
            entry.put(out);
        }
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let length = u64::take(bytes)?;
        // Little is reserved by the length, which damage could make huge.
        let mut entries = Self::with_capacity(length.min(16) as usize);
        for _ in 0..length {
            entries.push(T::take(bytes)?);
        }
        Some(entries)
    }
}

impl<T: Encoded> Encoded for Arc<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        T::take(bytes).map(Self::new)
    }
}

impl<T: Encoded> Encoded for Box<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        T::take(bytes).map(Self::new)
    }
}

impl Encoded for Time {
    fn put(&self, out: &mut Vec<u8>) {
        self.millis().put(out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        u64::take(bytes).map(Self::from_millis)
    }
}

impl Encoded for Timestamp {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_microsecond().cast_unsigned().put(out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Self::from_microsecond(u64::take(bytes)?.cast_signed()).ok()
    }
}

impl Encoded for KeyHash {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.to_bytes());
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off(..16)?.try_into().ok().map(Self::from_bytes)
    }
}
