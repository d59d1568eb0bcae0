//! A map from numbers to rows of numbers.

use crate::pages::{Pages, Place};
use crate::rows::{Row, RowMut, Rows};

/// An ordered map to rows of `N` numbers. A column takes only as many bytes as its numbers differ by, among the rows of
/// 64 consecutive keys. So a column that the rows don't use costs them nothing.
#[derive(Debug, Default)]
pub struct RowMap<const N: usize> {
    pages: Pages<Box<Rows<N>>>,
}

impl<const N: usize> RowMap<N> {
    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// The row of `key`.
    #[inline]
    pub fn get(&self, key: u64) -> Option<Row<'_, N>> {
        let (rows, index) = self.pages.find(key)?;
        Some(rows.row(index))
    }

    /// The row of `key`, to change.
    #[inline]
    pub fn get_mut(&mut self, key: u64) -> Option<RowMut<'_, N>> {
        let (rows, index) = self.pages.find_mut(key)?;
        Some(rows.row_mut(index))
    }

    /// Sets the row of `key`.
    #[inline]
    pub fn insert(&mut self, key: u64, row: &[u64; N]) {
        match self.pages.occupy(key) {
            (rows, Place::Vacant(index)) => rows.insert(index, row),
            (rows, Place::Taken(index)) => {
                for (column, &number) in row.iter().enumerate() {
                    rows.row_mut(index).set(column, number);
                }
            }
        }
    }

    /// Takes the row of `key` out, and returns what `read` makes of it.
    #[inline]
    pub fn remove<T>(&mut self, key: u64, read: impl FnOnce(Row<'_, N>) -> T) -> Option<T> {
        self.pages.vacate(key, |rows, index| {
            let value = read(rows.row(index));
            rows.remove(index);
            value
        })
    }

    /// The entries whose key is `start` or above, in key order.
    pub fn iter_from(&self, start: u64) -> impl Iterator<Item = (u64, Row<'_, N>)> {
        self.pages.iter_from(start).map(|(key, rows, index)| (key, rows.row(index)))
    }

    /// The highest key.
    pub fn last_key(&self) -> Option<u64> {
        self.pages.last_key()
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
            let mut map = RowMap::<2>::default();
            let mut model = BTreeMap::new();
            for step in 0..3000 {
                // The keys move up, and with some seeds they are so far apart that most have a page of their own.
                let spacing = [1, 5, 70, 3000][seed as usize % 4];
                let key = spacing * random.u64(step / 20..step / 20 + 10 * (seed + 1));
                if random.u64(..3000) > step {
                    let row = [step, random.u64(..) >> random.u32(..64)];
                    map.insert(key, &row);
                    model.insert(key, row);
                } else {
                    assert_eq!(map.remove(key, |row| row.numbers()), model.remove(&key));
                }
                let probe = random.u64(..400 * spacing);
                assert_eq!(map.get(probe).map(Row::numbers), model.get(&probe).copied());
                let later = map.iter_from(probe).map(|(key, row)| (key, row.numbers()));
                assert!(later.take(70).eq(model.range(probe..).map(|(k, v)| (*k, *v)).take(70)));
                assert_eq!(map.last_key(), model.keys().next_back().copied());
            }
        }
    }
}
