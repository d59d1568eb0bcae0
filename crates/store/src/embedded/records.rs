//! Turns what the log reads into values, or into the cause for which a record can't be read.

use std::ops::Range;

use doggedly_core::{Message, Metadata};
use doggedly_log::{Damage, Key, Log};

use crate::encoding::{Encoded, LostContent};
use crate::{Error, Found};

/// As much of the front of a record as makes a `T`.
#[inline]
pub(super) fn decode<T: Encoded>(key: Key, value: Result<&[u8], Damage>) -> Result<T, String> {
    let mut bytes = value.map_err(|damage| damage.to_string())?;
    T::take(&mut bytes).ok_or_else(|| {
        format!(
            "record {} of space {} has a right checksum, but its value makes no sense; please report this",
            key.id, key.space
        )
    })
}

/// Visits the records of a space among `ids`, each as [`decode`] gives it.
pub(super) fn scan<T: Encoded>(
    log: &Log,
    space: u64,
    ids: Range<u64>,
    mut visit: impl FnMut(u64, Result<T, String>),
) -> Result<(), Error> {
    log.scan(space, ids, |id, value| visit(id, decode(Key { space, id }, value)))?;
    Ok(())
}

/// What a message's record holds.
#[allow(clippy::large_enum_variant, reason = "nearly all are whole")]
pub(super) enum MessageRecord {
    Whole(Message),
    /// The record was damaged, and has been replaced by one that has the metadata alone.
    MetadataOnly(LostContent),
    Unreadable(String),
}

impl MessageRecord {
    pub(super) fn new(key: Key, value: Result<&[u8], Damage>) -> Self {
        let cause = match decode(key, value.clone()) {
            Ok(message) => return Self::Whole(message),
            Err(cause) => cause,
        };
        if let Ok(mut bytes) = value
            && Metadata::take(&mut bytes).is_some()
            && let Some(lost) = LostContent::take(&mut bytes)
        {
            return Self::MetadataOnly(lost);
        }
        Self::Unreadable(cause)
    }

    /// Appends the record that stands in for an unreadable one.
    pub(super) fn put_metadata_only(metadata: &Metadata, cause: String, out: &mut Vec<u8>) {
        metadata.put(out);
        LostContent { cause }.put(out);
    }
}

impl From<MessageRecord> for Found {
    fn from(record: MessageRecord) -> Self {
        match record {
            MessageRecord::Whole(message) => Self::Sound(message),
            MessageRecord::MetadataOnly(LostContent { cause })
            | MessageRecord::Unreadable(cause) => Self::Damaged(cause),
        }
    }
}
