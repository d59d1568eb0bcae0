use std::collections::BTreeMap;
use std::ops::Range;

/// A set of numbers, held as ranges that neither overlap nor touch.
///
/// Every commit builds one of these from its tombstones. Where those are scattered, the `rangemap` crate
/// takes twice as long to do that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ranges {
    /// Each range's end, under its start.
    ends: BTreeMap<u64, u64>,
}

impl Ranges {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.ends.iter().map(|(&start, &end)| start..end)
    }

    /// How many ranges there are.
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub(crate) fn contains(&self, number: u64) -> bool {
        self.ends.range(..=number).next_back().is_some_and(|(_, &end)| number < end)
    }

    /// Whether every number of `other` is in this set.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.iter().all(|range| {
            let candidate = self.ends.range(..=range.start).next_back();
            candidate.is_some_and(|(_, &end)| range.end <= end)
        })
    }

    pub(crate) fn insert(&mut self, mut range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        // The new range swallows each one that it overlaps or touches, from the last to the first.
        while let Some((&start, &end)) = self.ends.range(..=range.end).next_back()
            && end >= range.start
        {
            self.ends.remove(&start);
            range = range.start.min(start)..range.end.max(end);
        }
        self.ends.insert(range.start, range.end);
    }

    pub(crate) fn remove(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        // Each range that overlaps is taken out, and its parts before and after `range` are put back.
        while let Some((&start, &end)) = self.ends.range(..range.end).next_back()
            && end > range.start
        {
            self.ends.remove(&start);
            if start < range.start {
                self.ends.insert(start, range.start);
            }
            if range.end < end {
                self.ends.insert(range.end, end);
            }
        }
    }

    /// The set of these numbers, which are in ascending order.
    pub(crate) fn of_sorted(numbers: impl IntoIterator<Item = u64>) -> Self {
        let mut runs: Vec<(u64, u64)> = Vec::new();
        for number in numbers {
            match runs.last_mut() {
                Some((_, end)) if number <= *end => *end = number + 1,
                _ => runs.push((number, number + 1)),
            }
        }
        Self { ends: runs.into_iter().collect() }
    }
}

impl Extend<Range<u64>> for Ranges {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        for range in ranges {
            self.insert(range);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn behaves_like_a_set_of_numbers() {
        println!("seed 1");
        let mut random = fastrand::Rng::with_seed(1);
        let mut ranges = Ranges::default();
        let mut model = BTreeSet::new();
        for _ in 0..5000 {
            let start = random.u64(..200);
            let range = start..start + random.u64(..12);
            if random.bool() {
                ranges.insert(range.clone());
                model.extend(range);
            } else {
                ranges.remove(range.clone());
                model.retain(|number| !range.contains(number));
            }
            assert_eq!(ranges, Ranges::of_sorted(model.iter().copied()));
            assert_eq!(ranges.contains(start + 1), model.contains(&(start + 1)));
            let probe = [start / 2, start / 2 + 1, start / 2 + 4];
            let is_covered = probe.iter().all(|number| model.contains(number));
            assert_eq!(ranges.covers(&Ranges::of_sorted(probe)), is_covered);
        }
    }
}
