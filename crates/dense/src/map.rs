//! A map from numbers to any values.

use std::collections::VecDeque;

use crate::pages::{Pages, Place};

/// An ordered map that spends about one bit on each key, where keys are close together.
#[derive(Debug)]
pub struct DenseMap<V> {
    /// Most values are taken out at the front of their page.
    pages: Pages<VecDeque<V>>,
}

impl<V> Default for DenseMap<V> {
    fn default() -> Self {
        Self { pages: Pages::default() }
    }
}

impl<V> DenseMap<V> {
    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// The value of `key`.
    #[inline]
    pub fn get(&self, key: u64) -> Option<&V> {
        let (values, index) = self.pages.find(key)?;
        values.get(index)
    }

    /// The value of `key`, to change.
    #[inline]
    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        let (values, index) = self.pages.find_mut(key)?;
        values.get_mut(index)
    }

    /// Sets the value of `key`, and returns the one that it replaces.
    pub fn insert(&mut self, key: u64, value: V) -> Option<V> {
        match self.pages.occupy(key) {
            (values, Place::Taken(index)) => Some(std::mem::replace(&mut values[index], value)),
            (values, Place::Vacant(index)) => {
                values.insert(index, value);
                None
            }
        }
    }

    /// The value of `key`, to change. If there is none, `make` gives it.
    #[inline]
    pub fn get_or_insert_with(&mut self, key: u64, make: impl FnOnce() -> V) -> &mut V {
        match self.pages.occupy(key) {
            (values, Place::Taken(index)) => &mut values[index],
            (values, Place::Vacant(index)) => {
                values.insert(index, make());
                &mut values[index]
            }
        }
    }

    /// Takes the value of `key` out.
    pub fn remove(&mut self, key: u64) -> Option<V> {
        self.pages.vacate(key, |values, index| {
            let value = values.remove(index).expect("a key that is present has a value");
            if !values.is_empty() && values.len() * 16 <= values.capacity() {
                values.shrink_to_fit();
            }
            value
        })
    }

    /// The entries whose key is `start` or above, in key order.
    pub fn iter_from(&self, start: u64) -> impl Iterator<Item = (u64, &V)> {
        self.pages.iter_from(start).map(|(key, values, index)| (key, &values[index]))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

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
