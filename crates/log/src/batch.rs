use std::ops::Range;

use crate::Damage;

/// A record's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// A set of records that are scanned and erased together.
    pub space: u64,
    /// The record within its space. Ids that are close together cost the least memory.
    pub id: u64,
}

/// How much a write matters when the disk is full. Each variant may use more of the reserve than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteKind {
    /// It adds data.
    Growth,
    /// It changes data.
    Update,
    /// It leads to data being deleted.
    Release,
    /// It makes room.
    Compaction,
}

/// Writes that take effect in order, and all or not at all.
#[derive(Debug)]
pub struct Batch {
    pub(crate) kind: WriteKind,
    pub(crate) writes: Vec<Write>,
    pub(crate) bytes: Vec<u8>,
}

#[derive(Debug)]
pub(crate) enum Write {
    /// `bytes` is the value's place in [`Batch::bytes`].
    Put {
        key: Key,
        kind: ValueKind,
        bytes: Range<usize>,
    },
    Delete {
        space: u64,
        ids: Range<u64>,
    },
}

/// What a record's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueKind {
    /// What the log's user wrote.
    Data,
    /// The user's value was lost. In its place stands a text that says where and how.
    DamageMarker,
}

impl Batch {
    /// A batch with no writes.
    pub fn new(kind: WriteKind) -> Self {
        Self { kind, writes: Vec::new(), bytes: Vec::new() }
    }

    /// Makes room for so many more writes, and bytes of values.
    pub fn reserve(&mut self, writes: usize, bytes: usize) {
        self.writes.reserve(writes);
        self.bytes.reserve(bytes);
    }

    /// Gives back the memory that its values don't use. A buffer that has grown can be half empty.
    pub fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
    }

    /// How much memory it holds for values.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// Sets a record to the bytes that `write` appends.
    pub fn put(&mut self, key: Key, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.writes.push(Write::Put { key, kind: ValueKind::Data, bytes: start..self.bytes.len() });
    }

    /// Sets a record to a marker, for which every read gives `damage`.
    pub(crate) fn put_damage_marker(&mut self, key: Key, damage: &Damage) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(damage.to_string().as_bytes());
        let bytes = start..self.bytes.len();
        self.writes.push(Write::Put { key, kind: ValueKind::DamageMarker, bytes });
    }

    /// Deletes whichever of these records exist.
    pub fn delete(&mut self, space: u64, ids: Range<u64>) {
        self.writes.push(Write::Delete { space, ids });
    }

    /// How much it matters when the disk is full.
    pub fn kind(&self) -> WriteKind {
        self.kind
    }

    /// The summed length of its records.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }
}
