//! Works out what a frame must hold for some batches to take effect.

use std::cmp::Reverse;
use std::ops::Range;

use crate::batch::{ValueKind, Write};
use crate::format::{Control, Packer};
use crate::index::Index;
use crate::ranges::Ranges;
use crate::writer::Edit;
use crate::{Batch, Error, Key};

struct Put<'a> {
    key: Key,
    /// Its position among all writes of the batches.
    turn: usize,
    kind: ValueKind,
    value: &'a [u8],
    is_deleted_later: bool,
}

struct Delete {
    keys: Range<Key>,
    turn: usize,
}

/// Only the last value of each key is written. Records go in key order, which keeps a space's records
/// together, so that they are read in one go and die in ranges.
pub(crate) fn plan<'a>(
    index: &Index,
    batches: impl IntoIterator<Item = &'a Batch>,
    packer: &mut Packer,
) -> Result<Edit<'a>, Error> {
    let mut puts = Vec::new();
    let mut deletes = Vec::new();
    // The live records that are replaced or deleted, each with its number.
    let mut killed: Vec<(Key, u64)> = Vec::new();
    for batch in batches {
        for write in &batch.writes {
            let turn = puts.len() + deletes.len();
            match *write {
                Write::Put { key, kind, ref bytes } => {
                    let value = &batch.bytes[bytes.clone()];
                    puts.push(Put { key, turn, kind, value, is_deleted_later: false });
                    if let Some(number) = index.number(key) {
                        killed.push((key, number));
                    }
                }
                Write::Delete { space, ref ids } => {
                    let keys = Key { space, id: ids.start }..Key { space, id: ids.end };
                    deletes.push(Delete { keys, turn });
                    killed.extend(index.range(space, ids.clone()));
                }
            }
        }
    }
    keep_lasting_puts(&mut puts, &deletes);
    killed.sort_unstable_by_key(|&(_, number)| number);
    killed.dedup();

    let records = puts.into_iter().map(|put| packer.pack(put.key, put.kind, put.value));
    let tombstones = Ranges::of_sorted(killed.iter().map(|&(_, number)| number));
    Ok(Edit {
        records: records.collect::<Result<_, _>>()?,
        control: Control { tombstones, ..Control::default() },
        killed: killed.into_iter().map(|(key, _)| key).collect(),
    })
}

/// Sorts the puts by key, and drops those that a later put or delete undoes.
fn keep_lasting_puts(puts: &mut Vec<Put<'_>>, deletes: &[Delete]) {
    puts.sort_by_key(|put| (put.key, Reverse(put.turn)));
    puts.dedup_by_key(|put| put.key);
    for delete in deletes {
        let first = puts.partition_point(|put| put.key < delete.keys.start);
        for put in puts[first..].iter_mut().take_while(|put| put.key < delete.keys.end) {
            put.is_deleted_later |= put.turn < delete.turn;
        }
    }
    puts.retain(|put| !put.is_deleted_later);
}
