//! What the two maps share: keys that are close together are bits of one page, and their values are packed in key order.

use std::collections::{BTreeMap, VecDeque};

const PAGE_KEYS: u64 = u64::BITS as u64;

/// How many pages [`Pages::newest`] may span.
const NEWEST_PAGES: u64 = 32;

/// Pages that each keep their values in a `List`. Memory follows the entries, and not the span of their keys.
///
/// Most work is on the highest keys, so their pages are kept in a row, where each is found without a search.
#[derive(Debug)]
pub(crate) struct Pages<List> {
    /// The pages whose numbers are below `newest_start`. None of them is empty.
    older: BTreeMap<u64, Page<List>>,
    /// The pages from `newest_start` on, with gaps where no key is present. The first and the last are no gaps.
    newest: VecDeque<Option<Page<List>>>,
    newest_start: u64,
}

/// The values of 64 consecutive keys.
#[derive(Debug, Default)]
struct Page<List> {
    /// A bit for each key that has a value.
    present: u64,
    values: List,
}

/// Where in a page's list a key's value belongs.
pub(crate) enum Place {
    Taken(usize),
    Vacant(usize),
}

impl<List> Page<List> {
    #[inline]
    fn has(&self, key: u64) -> bool {
        self.present & bit(key) != 0
    }

    /// Where the key's value is, or else where it would go.
    #[inline]
    fn index_of(&self, key: u64) -> usize {
        (self.present & (bit(key) - 1)).count_ones() as usize
    }
}

/// The key's bit in its page.
#[inline]
fn bit(key: u64) -> u64 {
    1 << (key % PAGE_KEYS)
}

impl<List> Default for Pages<List> {
    fn default() -> Self {
        Self { older: BTreeMap::new(), newest: VecDeque::new(), newest_start: 0 }
    }
}

impl<List: Default> Pages<List> {
    pub(crate) fn is_empty(&self) -> bool {
        self.newest.is_empty() && self.older.is_empty()
    }

    #[inline]
    fn page(&self, number: u64) -> Option<&Page<List>> {
        match number.checked_sub(self.newest_start) {
            Some(index) => self.newest.get(index as usize)?.as_ref(),
            None => self.older.get(&number),
        }
    }

    #[inline]
    fn page_mut(&mut self, number: u64) -> Option<&mut Page<List>> {
        match number.checked_sub(self.newest_start) {
            Some(index) => self.newest.get_mut(index as usize)?.as_mut(),
            None => self.older.get_mut(&number),
        }
    }

    /// The list that has the key's value, and the value's index in it.
    #[inline]
    pub(crate) fn find(&self, key: u64) -> Option<(&List, usize)> {
        let page = self.page(key / PAGE_KEYS)?;
        page.has(key).then(|| (&page.values, page.index_of(key)))
    }

    #[inline]
    pub(crate) fn find_mut(&mut self, key: u64) -> Option<(&mut List, usize)> {
        let page = self.page_mut(key / PAGE_KEYS)?;
        let index = page.index_of(key);
        page.has(key).then_some((&mut page.values, index))
    }

    /// Counts the key as present. If its place is vacant, the caller must insert a value there.
    #[inline]
    pub(crate) fn occupy(&mut self, key: u64) -> (&mut List, Place) {
        let number = key / PAGE_KEYS;
        let page = if number < self.newest_start {
            self.older.entry(number).or_default()
        } else {
            if number - self.newest_start >= self.newest.len() as u64 {
                self.extend_newest_to(number);
            }
            self.newest[(number - self.newest_start) as usize].get_or_insert_default()
        };
        let index = page.index_of(key);
        let place = if page.has(key) { Place::Taken(index) } else { Place::Vacant(index) };
        page.present |= bit(key);
        (&mut page.values, place)
    }

    /// Makes a gap the last of the newest pages. Those that are then too far behind it become older ones.
    #[inline(never)]
    fn extend_newest_to(&mut self, number: u64) {
        while number - self.newest_start >= NEWEST_PAGES
            && let Some(Some(page)) = self.newest.pop_front()
        {
            self.older.insert(self.newest_start, page);
            self.newest_start += 1;
            self.drop_leading_gaps();
        }
        if self.newest.is_empty() {
            self.newest_start = number;
        }
        self.newest.resize_with((number - self.newest_start) as usize + 1, || None);
    }

    fn drop_leading_gaps(&mut self) {
        while self.newest.pop_front_if(|page| page.is_none()).is_some() {
            self.newest_start += 1;
        }
    }

    /// Counts the key as absent, and has `take` take its value out of the list.
    #[inline]
    pub(crate) fn vacate<T>(
        &mut self,
        key: u64,
        take: impl FnOnce(&mut List, usize) -> T,
    ) -> Option<T> {
        let page = self.page_mut(key / PAGE_KEYS).filter(|page| page.has(key))?;
        let index = page.index_of(key);
        let value = take(&mut page.values, index);
        page.present &= !bit(key);
        if page.present == 0 {
            self.drop_page(key / PAGE_KEYS);
        }
        Some(value)
    }

    #[inline(never)]
    fn drop_page(&mut self, number: u64) {
        match number.checked_sub(self.newest_start) {
            Some(index) => self.newest[index as usize] = None,
            None => drop(self.older.remove(&number)),
        }
        self.drop_leading_gaps();
        while self.newest.pop_back_if(|page| page.is_none()).is_some() {}
        if self.is_empty() {
            *self = Self::default(); // Both collections keep memory when they are emptied.
        }
    }

    /// The pages from this number on, each with its number.
    fn pages_from(&self, start: u64) -> impl DoubleEndedIterator<Item = (u64, &Page<List>)> {
        let newest = self.newest.iter().enumerate().filter_map(move |(index, page)| {
            let number = self.newest_start + index as u64;
            Some((number, page.as_ref().filter(|_| number >= start)?))
        });
        self.older.range(start..).map(|(&number, page)| (number, page)).chain(newest)
    }

    /// The keys from `start` on, in order, each with the list that has its value, and the value's index in it.
    pub(crate) fn iter_from(&self, start: u64) -> impl Iterator<Item = (u64, &List, usize)> {
        self.pages_from(start / PAGE_KEYS).flat_map(move |(number, page)| {
            let first_key = start.max(number * PAGE_KEYS);
            let mut unvisited = page.present & !(bit(first_key) - 1);
            let indexes = page.index_of(first_key)..page.present.count_ones() as usize;
            indexes.map(move |index| {
                let key = number * PAGE_KEYS + u64::from(unvisited.trailing_zeros());
                unvisited &= unvisited - 1; // This clears the lowest bit.
                (key, &page.values, index)
            })
        })
    }

    /// The highest key.
    pub(crate) fn last_key(&self) -> Option<u64> {
        let (number, page) = self.pages_from(0).next_back()?;
        Some(number * PAGE_KEYS + u64::from(page.present.ilog2()))
    }
}
