use std::collections::{BTreeMap, VecDeque};

const LEAF_KEYS: usize = 128;

/// An ordered set whose leaves are full when keys arrive in ascending order.
#[derive(Debug)]
pub struct SortedSet<K> {
    /// Each leaf stands under a bound that is at most its first key, and above every earlier leaf's
    /// keys. No leaf is empty.
    leaves: BTreeMap<K, VecDeque<K>>,
    len: usize,
}

impl<K> Default for SortedSet<K> {
    fn default() -> Self {
        Self { leaves: BTreeMap::new(), len: 0 }
    }
}

impl<K: Ord + Copy> SortedSet<K> {
    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no key.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The smallest key.
    pub fn first(&self) -> Option<K> {
        self.leaves.first_key_value()?.1.front().copied()
    }

    /// The smallest key that is `start` or above.
    pub fn first_from(&self, start: K) -> Option<K> {
        let within = self.leaves.range(..=start).next_back().and_then(|(_, leaf)| {
            let (Ok(index) | Err(index)) = position(leaf, start);
            leaf.get(index)
        });
        within.or_else(|| self.later_leaves(start).next()?.front()).copied()
    }

    /// The keys that are `start` or above, in order.
    pub fn iter_from(&self, start: K) -> impl Iterator<Item = K> {
        let within = self.leaves.range(..=start).next_back().map(|(_, leaf)| {
            let (Ok(index) | Err(index)) = position(leaf, start);
            leaf.range(index..)
        });
        within.into_iter().flatten().chain(self.later_leaves(start).flatten()).copied()
    }

    fn later_leaves(&self, key: K) -> impl Iterator<Item = &VecDeque<K>> {
        use std::ops::Bound::{Excluded, Unbounded};
        self.leaves.range((Excluded(key), Unbounded)).map(|(_, leaf)| leaf)
    }

    /// Adds `key`, and says whether it is new.
    pub fn insert(&mut self, key: K) -> bool {
        let Some((_, leaf)) = self.leaves.range_mut(..=key).next_back() else {
            // Below every bound: the first leaf takes a lower one.
            let leaf = self.leaves.pop_first().map(|(_, leaf)| leaf).unwrap_or_default();
            self.leaves.insert(key, leaf);
            return self.insert(key);
        };
        let Err(index) = position(leaf, key) else { return false };
        self.len += 1;
        if leaf.len() < LEAF_KEYS {
            leaf.insert(index, key);
        } else if index == LEAF_KEYS {
            self.leaves.insert(key, VecDeque::from([key]));
        } else {
            let mut upper = VecDeque::with_capacity(LEAF_KEYS);
            upper.extend(leaf.drain(LEAF_KEYS / 2..));
            match index.checked_sub(LEAF_KEYS / 2) {
                Some(index) => upper.insert(index, key),
                None => leaf.insert(index, key),
            }
            self.leaves.insert(upper[0], upper);
        }
        true
    }

    /// Takes `key` out, and says whether it was there.
    pub fn remove(&mut self, key: K) -> bool {
        let Some((&bound, leaf)) = self.leaves.range_mut(..=key).next_back() else { return false };
        let Ok(index) = position(leaf, key) else { return false };
        leaf.remove(index);
        self.len -= 1;
        if leaf.is_empty() {
            self.leaves.remove(&bound);
        } else if leaf.len() * 16 <= leaf.capacity() {
            leaf.shrink_to_fit();
        }
        true
    }

    /// Adds `key` or takes it out.
    pub fn set(&mut self, key: K, present: bool) {
        let changed = if present { self.insert(key) } else { self.remove(key) };
        debug_assert!(changed, "a key is added once, and removed once");
    }
}

/// A binary search that tries both ends first, where a queue does nearly all of its work.
fn position<K: Ord + Copy>(leaf: &VecDeque<K>, key: K) -> Result<usize, usize> {
    match (leaf.front(), leaf.back()) {
        (Some(&first), _) if key == first => Ok(0),
        (Some(&first), _) if key < first => Err(0),
        (_, Some(&last)) if key > last => Err(leaf.len()),
        _ => leaf.binary_search(&key),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn behaves_like_a_btree_set() {
        for seed in 0..10 {
            println!("seed {seed}");
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut set, mut model) = (SortedSet::default(), BTreeSet::new());
            for step in 0..10_000 {
                let key =
                    if seed % 2 == 0 { random.u32(..1500) } else { step / 8 + random.u32(..3) };
                if random.u32(..10_000) > step {
                    assert_eq!(set.insert(key), model.insert(key));
                } else {
                    let key = random.u32(..1500);
                    assert_eq!(set.remove(key), model.remove(&key));
                }
                let probe = random.u32(..1600);
                assert_eq!(set.first_from(probe), model.range(probe..).next().copied());
                assert!(set.iter_from(probe).take(9).eq(model.range(probe..).copied().take(9)));
                assert_eq!((set.first(), set.len()), (model.first().copied(), model.len()));
            }
        }
    }

    #[test]
    fn ascending_keys_fill_their_leaves() {
        let mut set = SortedSet::default();
        (0..10 * LEAF_KEYS).for_each(|key| set.set(key, true));
        assert_eq!(set.leaves.len(), 10);
    }
}
