use std::ops::Range;

/// A record's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// A set of records that are scanned and erased together.
    pub space: u64,
    /// The record within its space. Ids that are close together cost the least memory.
    pub id: u64,
}

/// How much a write matters when the disk is full. Each may use room that those before it may not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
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
    pub(crate) need: Need,
    pub(crate) writes: Vec<Write>,
    pub(crate) bytes: Vec<u8>,
}

#[derive(Debug)]
pub(crate) enum Write {
    Put(Key, Range<usize>),
    Delete { space: u64, ids: Range<u64> },
}

impl Batch {
    /// A batch with no writes.
    pub fn new(need: Need) -> Self {
        Self { need, writes: Vec::new(), bytes: Vec::new() }
    }

    /// Makes room for so many more writes, and bytes of values.
    pub fn reserve(&mut self, writes: usize, bytes: usize) {
        self.writes.reserve(writes);
        self.bytes.reserve(bytes);
    }

    /// Sets a record to the bytes that `write` appends.
    pub fn put(&mut self, key: Key, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.writes.push(Write::Put(key, start..self.bytes.len()));
    }

    /// Deletes whichever of these records exist.
    pub fn delete(&mut self, space: u64, ids: Range<u64>) {
        self.writes.push(Write::Delete { space, ids });
    }

    /// How much it matters when the disk is full.
    pub fn need(&self) -> Need {
        self.need
    }

    /// The summed length of its records.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }
}
