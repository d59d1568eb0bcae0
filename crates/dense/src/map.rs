use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

const PAGE_KEYS: u64 = u64::BITS as u64;

/// An ordered map that spends about one bit on each key where keys are close together, and whose
/// memory follows its entries, not the span of their keys, where they are not.
#[derive(Debug)]
pub struct DenseMap<V> {
    pages: BTreeMap<u64, Page<V>>,
}

/// The values of 64 consecutive keys, packed in key order.
#[derive(Debug)]
struct Page<V> {
    /// A bit for each key that has a value.
    present: u64,
    /// Most are taken out at the front.
    values: VecDeque<V>,
}

impl<V> Page<V> {
    /// Where the key's value is, or else where it would go.
    fn position(&self, key: u64) -> Result<usize, usize> {
        let index = (self.present & (bit(key) - 1)).count_ones() as usize;
        if self.present & bit(key) == 0 { Err(index) } else { Ok(index) }
    }
}

/// The key's bit in its page.
fn bit(key: u64) -> u64 {
    1 << (key % PAGE_KEYS)
}

impl<V> Default for DenseMap<V> {
    fn default() -> Self {
        Self { pages: BTreeMap::new() }
    }
}

impl<V> DenseMap<V> {
    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// The value of `key`.
    pub fn get(&self, key: u64) -> Option<&V> {
        let page = self.pages.get(&(key / PAGE_KEYS))?;
        page.values.get(page.position(key).ok()?)
    }

    /// The value of `key`, to change.
    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        let page = self.pages.get_mut(&(key / PAGE_KEYS))?;
        let index = page.position(key).ok()?;
        page.values.get_mut(index)
    }

    /// Sets the value of `key`, and returns the one that it replaces.
    pub fn insert(&mut self, key: u64, value: V) -> Option<V> {
        let page = self
            .pages
            .entry(key / PAGE_KEYS)
            .or_insert(Page { present: 0, values: VecDeque::new() });
        match page.position(key) {
            Ok(index) => Some(std::mem::replace(&mut page.values[index], value)),
            Err(index) => {
                page.present |= bit(key);
                page.values.insert(index, value);
                None
            }
        }
    }

    /// Takes the value of `key` out.
    pub fn remove(&mut self, key: u64) -> Option<V> {
        let Entry::Occupied(mut entry) = self.pages.entry(key / PAGE_KEYS) else { return None };
        let page = entry.get_mut();
        let value = page.values.remove(page.position(key).ok()?)?;
        page.present &= !bit(key);
        if page.values.is_empty() {
            entry.remove();
            if self.pages.is_empty() {
                self.pages = BTreeMap::new(); // An emptied B-tree keeps its root node.
            }
        } else if page.values.len() * 8 <= page.values.capacity() {
            page.values.shrink_to_fit();
        }
        Some(value)
    }

    /// The entries whose key is `start` or above, in key order.
    pub fn iter_from(&self, start: u64) -> impl Iterator<Item = (u64, &V)> {
        let entries = self.pages.range(start / PAGE_KEYS..).flat_map(|(&number, page)| {
            // Each value's key is the lowest bit that no earlier value has used.
            let mut unused = page.present;
            page.values.iter().map(move |value| {
                let key = number * PAGE_KEYS + u64::from(unused.trailing_zeros());
                unused &= unused - 1;
                (key, value)
            })
        });
        entries.skip_while(move |&(key, _)| key < start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_like_a_btree_map() {
        for seed in 0..20 {
            println!("seed {seed}");
            let mut random = fastrand::Rng::with_seed(seed);
            let mut map = DenseMap::default();
            let mut model = BTreeMap::new();
            for step in 0..3000 {
                let key = random.u64(..40 * (seed + 1));
                if random.u32(..3000) > step {
                    assert_eq!(map.insert(key, step), model.insert(key, step));
                } else {
                    assert_eq!(map.remove(key), model.remove(&key));
                }
                let probe = random.u64(..900);
                assert_eq!(map.get(probe), model.get(&probe));
                assert!(
                    map.iter_from(probe)
                        .take(70)
                        .eq(model.range(probe..).map(|(k, v)| (*k, v)).take(70))
                );
                assert_eq!(map.is_empty(), model.is_empty());
            }
        }
    }
}
