//! An ordered set of keys, each of which is a few numbers.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound;

use crate::rows::{Row, Rows};

/// An ordered set of keys of `N` numbers, which are compared from the first number on.
///
/// Neighbouring keys share a leaf, which stores only how they differ. Leaves are full when keys arrive in ascending order.
/// An empty set has no allocation.
#[derive(Debug, Default)]
pub struct SortedSet<const N: usize> {
    /// The keys below all bounds of `later_leaves`. This leaf is empty only if the set is.
    first_leaf: Rows<N>,
    /// Each leaf stands under a bound that is at most its first key, and above every earlier leaf's
    /// keys. None of these leaves is empty.
    later_leaves: BTreeMap<Key<N>, Rows<N>>,
    len: usize,
}

/// Arrays are compared as slices are, by a loop. This comparison is unrolled, and several times as quick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Key<const N: usize>([u64; N]);

impl<const N: usize> Ord for Key<N> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        for column in 0..N {
            if self.0[column] != other.0[column] {
                return self.0[column].cmp(&other.0[column]);
            }
        }
        Ordering::Equal
    }
}

impl<const N: usize> PartialOrd for Key<N> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<const N: usize> SortedSet<N> {
    /// The set of keys that come in ascending order, none of them twice. This is much quicker than inserting each.
    pub fn of_sorted(keys: impl IntoIterator<Item = [u64; N]>) -> Self {
        let mut keys = keys.into_iter();
        let mut len = 0;
        let mut leaf_keys = Vec::new();
        let mut leaves = std::iter::from_fn(|| {
            leaf_keys.clear();
            leaf_keys.extend(keys.by_ref().take(Rows::<N>::MOST));
            len += leaf_keys.len();
            Some((Key(*leaf_keys.first()?), Rows::of(&leaf_keys)))
        });
        let first_leaf = leaves.next().map(|(_, leaf)| leaf).unwrap_or_default();
        let later_leaves = leaves.collect();
        Self { first_leaf, later_leaves, len }
    }

    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no key.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The smallest key.
    #[inline]
    pub fn first(&self) -> Option<[u64; N]> {
        (!self.is_empty()).then(|| self.first_leaf.row(0).numbers())
    }

    /// The smallest key that is `start` or above.
    #[inline]
    pub fn first_from(&self, start: [u64; N]) -> Option<[u64; N]> {
        let first = self.first()?;
        if Key(start) <= Key(first) {
            return Some(first);
        }
        let leaf = self.leaf_for(start);
        let (Ok(index) | Err(index)) = position(leaf, start);
        if index < leaf.len() {
            return Some(leaf.row(index).numbers());
        }
        Some(self.leaves_after(start).next()?.row(0).numbers())
    }

    /// The largest key that is below `end`.
    pub fn last_below(&self, end: [u64; N]) -> Option<[u64; N]> {
        let later_leaves = self.later_leaves.range(..Key(end)).rev().map(|(_, leaf)| leaf);
        // The first of these may have no key below `end`, since its bound can be lower than its first key.
        for leaf in later_leaves.chain([&self.first_leaf]) {
            let (Ok(index) | Err(index)) = position(leaf, end);
            if index > 0 {
                return Some(leaf.row(index - 1).numbers());
            }
        }
        None
    }

    /// The keys that are `start` or above, in order.
    pub fn iter_from(&self, start: [u64; N]) -> impl Iterator<Item = [u64; N]> {
        let leaf = self.leaf_for(start);
        let (Ok(index) | Err(index)) = position(leaf, start);
        leaf.iter_from(index).chain(self.leaves_after(start).flat_map(|leaf| leaf.iter_from(0)))
    }

    /// The leaf that has `key`, or would get it.
    #[inline]
    fn leaf_for(&self, key: [u64; N]) -> &Rows<N> {
        match self.later_leaves.range(..=Key(key)).next_back() {
            Some((_, leaf)) => leaf,
            None => &self.first_leaf,
        }
    }

    /// The same leaf, to change, with its bound unless it is the first leaf. A queue does nearly all of its work at the
    /// two ends, so those are tried before a search.
    #[inline]
    fn leaf_to_change(&mut self, key: [u64; N]) -> (Option<Key<N>>, &mut Rows<N>) {
        let key = Key(key);
        let is_in_last = self.later_leaves.last_key_value().is_some_and(|(bound, _)| *bound <= key);
        let found = if is_in_last {
            self.later_leaves.last_entry().map(|entry| (*entry.key(), entry.into_mut()))
        } else if self.later_leaves.first_key_value().is_none_or(|(bound, _)| key < *bound) {
            None
        } else {
            self.later_leaves.range_mut(..=key).next_back().map(|(&bound, leaf)| (bound, leaf))
        };
        match found {
            Some((bound, leaf)) => (Some(bound), leaf),
            None => (None, &mut self.first_leaf),
        }
    }

    /// The leaves that follow the leaf for `key`.
    fn leaves_after(&self, key: [u64; N]) -> impl Iterator<Item = &Rows<N>> {
        let later = (Bound::Excluded(Key(key)), Bound::Unbounded);
        self.later_leaves.range(later).map(|(_, leaf)| leaf)
    }

    /// Adds `key`, and says whether it is new.
    pub fn insert(&mut self, key: [u64; N]) -> bool {
        let (_, leaf) = self.leaf_to_change(key);
        let Err(index) = position(leaf, key) else { return false };
        if leaf.len() < Rows::<N>::MOST {
            leaf.insert(index, &key);
        } else {
            let upper = split(leaf, index, key);
            self.later_leaves.insert(Key(upper.row(0).numbers()), upper);
        }
        self.len += 1;
        true
    }

    /// Takes `key` out, and says whether it was there.
    pub fn remove(&mut self, key: [u64; N]) -> bool {
        let (bound, leaf) = self.leaf_to_change(key);
        let Ok(index) = position(leaf, key) else { return false };
        leaf.remove(index);
        if leaf.is_empty() {
            self.drop_leaf(bound);
        }
        self.len -= 1;
        true
    }

    /// Drops the empty leaf under `bound`, or the first leaf for `None`.
    fn drop_leaf(&mut self, bound: Option<Key<N>>) {
        if let Some(bound) = bound {
            self.later_leaves.remove(&bound);
        } else if let Some((_, next)) = self.later_leaves.pop_first() {
            self.first_leaf = next;
        } else {
            return;
        }
        if self.later_leaves.is_empty() {
            self.later_leaves = BTreeMap::new(); // An emptied B-tree keeps its root node.
        }
    }

    /// Adds `key` or takes it out.
    #[inline]
    pub fn set(&mut self, key: [u64; N], present: bool) {
        let changed = if present { self.insert(key) } else { self.remove(key) };
        debug_assert!(changed, "a key is added once, and removed once");
    }
}

/// Adds `key` at `index` of a full leaf, and returns a new leaf with the upper keys.
#[inline(never)]
fn split<const N: usize>(leaf: &mut Rows<N>, index: usize, key: [u64; N]) -> Rows<N> {
    if index == leaf.len() {
        // Halving here would leave each leaf half empty under ascending keys.
        return Rows::of(&[key]);
    }
    let mut keys: Vec<[u64; N]> = leaf.iter_from(0).collect();
    keys.insert(index, key);
    let (lower, upper) = keys.split_at(keys.len() / 2);
    *leaf = Rows::of(lower);
    Rows::of(upper)
}

/// This reads no more of the row than it must.
#[inline(always)]
fn compare<const N: usize>(key: [u64; N], row: Row<'_, N>) -> Ordering {
    for (column, number) in key.into_iter().enumerate() {
        let other = row.get(column);
        if number != other {
            return number.cmp(&other);
        }
    }
    Ordering::Equal
}

/// Where a key is in a leaf, or else where it would go. This tries both ends before a binary search.
#[inline]
fn position<const N: usize>(leaf: &Rows<N>, key: [u64; N]) -> Result<usize, usize> {
    let Some(last) = leaf.len().checked_sub(1) else { return Err(0) };
    match compare(key, leaf.row(0)) {
        Ordering::Less => return Err(0),
        Ordering::Equal => return Ok(0),
        Ordering::Greater if compare(key, leaf.row(last)) == Ordering::Greater => {
            return Err(leaf.len());
        }
        Ordering::Greater => {}
    }
    let mut candidates = 1..leaf.len();
    while !candidates.is_empty() {
        let middle = candidates.start.midpoint(candidates.end);
        match compare(key, leaf.row(middle)) {
            Ordering::Less => candidates.end = middle,
            Ordering::Equal => return Ok(middle),
            Ordering::Greater => candidates.start = middle + 1,
        }
    }
    Err(candidates.start)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn key(number: u64) -> [u64; 2] {
        [number / 7, (number % 7) << 33]
    }

    #[test]
    fn behaves_like_a_btree_set() {
        for seed in 0..10 {
            println!("seed {seed}");
            let mut random = fastrand::Rng::with_seed(seed);
            let mut set = SortedSet::default();
            let mut model = BTreeSet::new();
            for step in 0..10_000 {
                let new =
                    if seed % 2 == 0 { random.u64(..1500) } else { step / 8 + random.u64(..3) };
                if random.u64(..10_000) > step {
                    assert_eq!(set.insert(key(new)), model.insert(key(new)));
                } else {
                    let old = key(random.u64(..1500));
                    assert_eq!(set.remove(old), model.remove(&old));
                }
                if step % 2500 == 0 {
                    set = SortedSet::of_sorted(model.iter().copied());
                }
                let probe = key(random.u64(..1600));
                assert_eq!(set.first_from(probe), model.range(probe..).next().copied());
                assert_eq!(set.last_below(probe), model.range(..probe).next_back().copied());
                assert!(set.iter_from(probe).take(9).eq(model.range(probe..).copied().take(9)));
                assert_eq!((set.first(), set.len()), (model.first().copied(), model.len()));
            }
        }
    }

    #[test]
    fn ascending_keys_fill_their_leaves() {
        let mut set = SortedSet::default();
        for number in 0..10 * Rows::<2>::MOST {
            set.set(key(number as u64), true);
        }
        assert_eq!(1 + set.later_leaves.len(), 10);
    }
}
