use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

const LEAF_KEYS: usize = 128;

/// Up to [`LEAF_KEYS`] keys, in order.
type Leaf<K> = VecDeque<K>;

/// An ordered set whose leaves are full when keys arrive in ascending order. A small set has one allocation,
/// and an empty set has none.
#[derive(Debug)]
pub struct SortedSet<K> {
    /// The keys below all bounds of `later_leaves`. This leaf is empty only if the set is.
    first_leaf: Leaf<K>,
    /// Each leaf stands under a bound that is at most its first key, and above every earlier leaf's
    /// keys. None of these leaves is empty.
    later_leaves: BTreeMap<K, Leaf<K>>,
    len: usize,
}

impl<K> Default for SortedSet<K> {
    fn default() -> Self {
        Self { first_leaf: Leaf::new(), later_leaves: BTreeMap::new(), len: 0 }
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
        self.first_leaf.front().copied()
    }

    /// The smallest key that is `start` or above.
    pub fn first_from(&self, start: K) -> Option<K> {
        let leaf = self.leaf_for(start);
        let (Ok(index) | Err(index)) = position(leaf, start);
        match leaf.get(index) {
            Some(&key) => Some(key),
            None => self.leaves_after(start).next()?.front().copied(),
        }
    }

    /// The keys that are `start` or above, in order.
    pub fn iter_from(&self, start: K) -> impl Iterator<Item = K> {
        let leaf = self.leaf_for(start);
        let (Ok(index) | Err(index)) = position(leaf, start);
        leaf.range(index..).chain(self.leaves_after(start).flatten()).copied()
    }

    /// The leaf that has `key`, or would get it.
    fn leaf_for(&self, key: K) -> &Leaf<K> {
        match self.later_leaves.range(..=key).next_back() {
            Some((_, leaf)) => leaf,
            None => &self.first_leaf,
        }
    }

    /// The leaves that follow the leaf for `key`.
    fn leaves_after(&self, key: K) -> impl Iterator<Item = &Leaf<K>> {
        self.later_leaves.range((Bound::Excluded(key), Bound::Unbounded)).map(|(_, leaf)| leaf)
    }

    /// Adds `key`, and says whether it is new.
    pub fn insert(&mut self, key: K) -> bool {
        let leaf = match self.later_leaves.range_mut(..=key).next_back() {
            Some((_, leaf)) => leaf,
            None => &mut self.first_leaf,
        };
        let Err(index) = position(leaf, key) else { return false };
        self.len += 1;
        if leaf.len() < LEAF_KEYS {
            leaf.insert(index, key);
        } else if index == LEAF_KEYS {
            // Splitting here would leave each leaf half empty under ascending keys.
            self.later_leaves.insert(key, Leaf::from([key]));
        } else {
            let mut upper_half = Leaf::with_capacity(LEAF_KEYS);
            upper_half.extend(leaf.drain(LEAF_KEYS / 2..));
            if index < LEAF_KEYS / 2 {
                leaf.insert(index, key);
            } else {
                upper_half.insert(index - LEAF_KEYS / 2, key);
            }
            self.later_leaves.insert(upper_half[0], upper_half);
        }
        true
    }

    /// Takes `key` out, and says whether it was there.
    pub fn remove(&mut self, key: K) -> bool {
        let (bound, leaf) = match self.later_leaves.range_mut(..=key).next_back() {
            Some((&bound, leaf)) => (Some(bound), leaf),
            None => (None, &mut self.first_leaf),
        };
        let Ok(index) = position(leaf, key) else { return false };
        leaf.remove(index);
        self.len -= 1;
        if leaf.is_empty() {
            self.drop_leaf(bound);
        } else if leaf.len() * 16 <= leaf.capacity() {
            leaf.shrink_to_fit();
        }
        true
    }

    /// Drops the empty leaf under `bound`, or the first leaf for `None`.
    fn drop_leaf(&mut self, bound: Option<K>) {
        if let Some(bound) = bound {
            self.later_leaves.remove(&bound);
        } else if let Some((_, next)) = self.later_leaves.pop_first() {
            self.first_leaf = next;
        } else {
            self.first_leaf = Leaf::new();
        }
        if self.later_leaves.is_empty() {
            self.later_leaves = BTreeMap::new(); // An emptied B-tree keeps its root node.
        }
    }

    /// Adds `key` or takes it out.
    pub fn set(&mut self, key: K, present: bool) {
        let changed = if present { self.insert(key) } else { self.remove(key) };
        debug_assert!(changed, "a key is added once, and removed once");
    }
}

/// A binary search that tries both ends first, where a queue does nearly all of its work.
fn position<K: Ord + Copy>(leaf: &Leaf<K>, key: K) -> Result<usize, usize> {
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
            let mut set = SortedSet::default();
            let mut model = BTreeSet::new();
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
        for key in 0..10 * LEAF_KEYS {
            set.set(key, true);
        }
        assert_eq!(1 + set.later_leaves.len(), 10);
    }
}
