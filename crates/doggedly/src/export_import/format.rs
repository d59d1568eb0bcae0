//! An export is a file of JSON Lines, each numbered and with a checksum of its item.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(super) const VERSION: u32 = 2;

/// The first line.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    /// The version of the format.
    pub(super) doggedly_export: u32,
    /// Tells this export from every other.
    #[serde(default)]
    pub(super) id: String,
}

/// Every other line. The last line has no queue and no item.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line<'a> {
    pub(super) number: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) queue: Option<&'a str>,
    #[serde(default, borrow, skip_serializing_if = "Option::is_none")]
    pub(super) item: Option<&'a RawValue>,
    crc32: u32,
}

impl<'a> Line<'a> {
    pub(super) fn new(number: u64, queue: Option<&'a str>, item: Option<&'a RawValue>) -> Self {
        Self { number, queue, item, crc32: checksum(queue, item) }
    }

    pub(super) fn has_right_checksum(&self) -> bool {
        self.crc32 == checksum(self.queue, self.item)
    }
}

fn checksum(queue: Option<&str>, item: Option<&RawValue>) -> u32 {
    let mut sum = crc32fast::Hasher::new();
    if let Some(queue) = queue {
        sum.update(queue.as_bytes());
    }
    if let Some(item) = item {
        sum.update(item.get().as_bytes());
    }
    sum.finalize()
}
