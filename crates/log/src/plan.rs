//! Works out what a frame must hold for some batches to take effect.

use std::collections::BTreeMap;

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
    let mut values: BTreeMap<Key, &[u8]> = BTreeMap::new();
    let mut killed: Vec<(Key, u64)> = Vec::new();
    for batch in batches {
        for write in &batch.writes {
            match write {
                Write::Put(key, bytes) => {
                    values.insert(*key, &batch.bytes[bytes.clone()]);
                    killed.extend(index.number(*key).map(|number| (*key, number)));
                }
                &Write::Delete { space, ref ids } => {
                    values
                        .extract_if(
                            Key { space, id: ids.start }..Key { space, id: ids.end },
                            |_, _| true,
                        )
                        .for_each(drop);
                    killed.extend(index.range(space, ids.clone()));
                }
            }
        }
    }
    killed.sort_unstable_by_key(|&(_, number)| number);
    killed.dedup();
    Ok(Edit {
        records: values
            .into_iter()
            .map(|(key, value)| packer.pack(key, value))
            .collect::<Result<_, _>>()?,
        control: Control {
            tombstones: Ranges::of_sorted(killed.iter().map(|&(_, number)| number)),
            ..Control::default()
        },
        killed: killed.into_iter().map(|(key, _)| key).collect(),
    })
}
