//! The numbers of one space's live records, by id.

use doggedly_dense::RowMap;

/// A space with more records than this moves them into a map.
const MOST_LISTED: usize = 32;

/// Most spaces of a log with many queues hold a few records. A map takes 300 bytes for its first one, so
/// a small space is a list, at 16 bytes a record.
#[derive(Debug)]
pub(super) enum Space {
    /// Pairs of an id and its number, ordered by id.
    List(Vec<(u64, u64)>),
    Map(RowMap<1>),
}

impl Default for Space {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

/// Where an id is in the list, or else where it would go.
fn position(list: &[(u64, u64)], id: u64) -> Result<usize, usize> {
    list.binary_search_by_key(&id, |&(id, _)| id)
}

impl Space {
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::List(list) => list.is_empty(),
            Self::Map(map) => map.is_empty(),
        }
    }

    pub(super) fn get(&self, id: u64) -> Option<u64> {
        match self {
            Self::List(list) => {
                let (_, number) = list[position(list, id).ok()?];
                Some(number)
            }
            Self::Map(map) => map.get(id).map(|row| row.get(0)),
        }
    }

    pub(super) fn insert(&mut self, id: u64, number: u64) {
        match self {
            Self::List(list) => match position(list, id) {
                Ok(present) => list[present] = (id, number),
                Err(absent) if list.len() < MOST_LISTED => list.insert(absent, (id, number)),
                Err(_) => {
                    let mut map = RowMap::default();
                    for &(id, number) in list.iter() {
                        map.insert(id, &[number]);
                    }
                    map.insert(id, &[number]);
                    *self = Self::Map(map);
                }
            },
            Self::Map(map) => {
                map.insert(id, &[number]);
            }
        }
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<u64> {
        match self {
            Self::List(list) => {
                let (_, number) = list.remove(position(list, id).ok()?);
                Some(number)
            }
            Self::Map(map) => map.remove(id, |row| row.get(0)),
        }
    }

    /// The ids from `start` on, in order, each with its number.
    pub(super) fn iter_from(&self, start: u64) -> impl Iterator<Item = (u64, u64)> {
        let (listed, map) = match self {
            Self::List(list) => (&list[list.partition_point(|&(id, _)| id < start)..], None),
            Self::Map(map) => (&[][..], Some(map)),
        };
        let mapped = map.into_iter().flat_map(move |map| map.iter_from(start));
        listed.iter().copied().chain(mapped.map(|(id, row)| (id, row.get(0))))
    }

    /// The highest id.
    pub(super) fn last_id(&self) -> Option<u64> {
        match self {
            Self::List(list) => list.last().map(|&(id, _)| id),
            Self::Map(map) => map.last_key(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn behaves_like_a_map_while_small_and_after_growing() {
        for seed in 0..20 {
            println!("seed {seed}");
            let mut random = fastrand::Rng::with_seed(seed);
            let mut space = Space::default();
            let mut model = BTreeMap::new();
            let ids = 5 * (seed + 1);
            for number in 0..500 {
                let id = random.u64(..ids);
                if random.u8(..3) > 0 {
                    space.insert(id, number);
                    model.insert(id, number);
                } else {
                    assert_eq!(space.remove(id), model.remove(&id));
                }
                let probe = random.u64(..ids);
                assert_eq!(space.get(probe), model.get(&probe).copied());
                assert!(space.iter_from(probe).eq(model.clone().split_off(&probe)));
                assert_eq!(space.last_id(), model.keys().next_back().copied());
                assert_eq!(space.is_empty(), model.is_empty());
            }
            assert!(ids > MOST_LISTED as u64 || matches!(space, Space::List(_)));
        }
    }
}
