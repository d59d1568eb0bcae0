//! Optional fields that a value can take on without a new format.
//!
//! Each value that can grow has one place for them, just before a byte that is never 255: the byte that
//! says whether an option is present, or a variant's number. If any tagged field differs from its default,
//! that place holds the byte 255, then each such field as its tag, its length and its value, and then
//! a 0. Otherwise it holds nothing, so the value has the same bytes as in version 1.

use super::{Encoded, put_with_length, take_with_length};

const START: u8 = 255;
/// Stands in place of a tag. So tags count from 1.
const END: u64 = 0;

/// Appends a value's tagged fields. Call [`TagWriter::finish`] after the last.
pub(super) struct TagWriter<'a> {
    out: &'a mut Vec<u8>,
    has_started: bool,
}

impl<'a> TagWriter<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, has_started: false }
    }

    /// Appends a field, unless it has its default value.
    pub(super) fn field<T: Encoded + Default + PartialEq>(mut self, tag: u64, value: &T) -> Self {
        if *value == T::default() {
            return self;
        }
        if !self.has_started {
            self.out.push(START);
            self.has_started = true;
        }
        let mut bytes = Vec::new();
        value.put(&mut bytes);
        tag.put(self.out);
        put_with_length(&bytes, self.out);
        self
    }

    pub(super) fn finish(self) {
        if self.has_started {
            END.put(self.out);
        }
    }
}

/// The tagged fields of one stored value. Those for which nobody asks are passed over.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tagged<'a> {
    /// Whole fields, without the bytes that start and end them.
    fields: &'a [u8],
}

impl<'a> Tagged<'a> {
    /// Takes the tagged fields off the front. Where there are none, it takes nothing.
    pub(super) fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let Some(all) = bytes.strip_prefix(&[START]) else { return Some(Self { fields: &[] }) };
        *bytes = all;
        loop {
            let fields = &all[..all.len() - bytes.len()];
            if u64::take(bytes)? == END {
                return Some(Self { fields });
            }
            take_with_length(bytes)?;
        }
    }

    /// The field with this tag, or its default if it is absent. `None` if its bytes are no `T`.
    pub(super) fn field<T: Encoded + Default>(self, tag: u64) -> Option<T> {
        let mut rest = self.fields;
        while !rest.is_empty() {
            let found = u64::take(&mut rest)?;
            let mut value = take_with_length(&mut rest)?;
            if found == tag {
                return T::take(&mut value);
            }
        }
        Some(T::default())
    }
}
