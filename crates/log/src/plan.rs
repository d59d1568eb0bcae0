//! Works out what a frame must hold for some batches to take effect.

use crate::batch::Write;
use crate::format::{Control, Packer};
use crate::index::Index;
use crate::ranges::Ranges;
use crate::writer::Edit;
use crate::{Batch, Error, Key};

/// Only the last value of each key is written. Records go in key order, which keeps a space's records
/// together, so that they are read in one go and die in ranges.
pub(crate) fn plan<'a>(
    index: &Index,
    batches: impl IntoIterator<Item = &'a Batch>,
    packer: &mut Packer,
) -> Result<Edit<'a>, Error> {
    // Each with its turn among all writes. A value is `None` once it has been deleted.
    let (mut puts, mut deletes) = (Vec::new(), Vec::new());
    let mut killed: Vec<(Key, u64)> = Vec::new();
    let writes =
        batches.into_iter().flat_map(|batch| batch.writes.iter().map(move |write| (batch, write)));
    for (turn, (batch, write)) in writes.enumerate() {
        match write {
            Write::Put(key, bytes) => {
                puts.push((*key, turn, Some(&batch.bytes[bytes.clone()])));
                killed.extend(index.number(*key).map(|number| (*key, number)));
            }
            &Write::Delete { space, ref ids } => {
                deletes.push((Key { space, id: ids.start }..Key { space, id: ids.end }, turn));
                killed.extend(index.range(space, ids.clone()));
            }
        }
    }
    puts.sort_by_key(|&(key, turn, _)| (key, std::cmp::Reverse(turn)));
    puts.dedup_by_key(|(key, ..)| *key);
    for (keys, deleted) in deletes {
        let first = puts.partition_point(|(key, ..)| *key < keys.start);
        let covered = puts[first..].iter_mut().take_while(|(key, ..)| *key < keys.end);
        covered.filter(|(_, turn, _)| *turn < deleted).for_each(|(.., value)| *value = None);
    }
    killed.sort_unstable_by_key(|&(_, number)| number);
    killed.dedup();
    Ok(Edit {
        records: puts
            .into_iter()
            .filter_map(|(key, _, value)| Some(packer.pack(key, value?)))
            .collect::<Result<_, _>>()?,
        control: Control {
            tombstones: Ranges::of_sorted(killed.iter().map(|&(_, number)| number)),
            ..Control::default()
        },
        killed: killed.into_iter().map(|(key, _)| key).collect(),
    })
}
