//! Where there may be new rows, in a table whose ids count up.
//!
//! While an old snapshot is open, deleted rows stay in the index, and a scan from its start gets slower
//! with each pass. So a pass lists from the last id on, together with the gaps below it: ids that some
//! transaction may yet commit.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Beyond this, the closest gaps are joined. None is ever dropped early, or a later row of its order key
/// could overtake it.
const MAX_GAPS: usize = 200;
/// An id is drawn a moment before its transaction shows in snapshots.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
struct Gap {
    first: i64,
    last: i64,
    /// Whichever transaction may fill the gap is older than this one.
    noticed_by: i64,
    noticed_at: Duration,
}

#[derive(Debug)]
pub(super) struct Cursor {
    /// In order.
    gaps: Vec<Gap>,
    /// The id after the highest that has been listed.
    next: i64,
}

/// What one list has shown.
pub(super) struct Seen<'a> {
    /// In order.
    pub(super) ids: &'a [i64],
    /// The list has every row up to this id.
    pub(super) through: i64,
    /// Every transaction below this had ended before the list was made.
    pub(super) oldest_running: i64,
    /// A transaction that began after the list was made.
    pub(super) transaction: i64,
    pub(super) began: Duration,
    pub(super) ended: Duration,
}

impl Cursor {
    pub(super) fn at_start() -> Self {
        Self { gaps: Vec::new(), next: i64::MIN }
    }

    pub(super) fn ranges(&self) -> Vec<RangeInclusive<i64>> {
        self.gaps.iter().map(|gap| gap.first..=gap.last).chain([self.next..=i64::MAX]).collect()
    }

    /// Goes back to `id` if a row was not expected there, as happens when ids are set back or chosen by hand.
    pub(super) fn go_back_if_passed(&mut self, id: i64) {
        if id >= self.next || self.gaps.iter().any(|gap| (gap.first..=gap.last).contains(&id)) {
            return;
        }
        self.gaps.retain(|gap| gap.last < id);
        self.next = self.gaps.last().map_or(i64::MIN, |gap| gap.last + 1);
    }

    pub(super) fn advance(&mut self, seen: &Seen<'_>) {
        let is_closed = |gap: &Gap| {
            gap.last <= seen.through
                && gap.noticed_by < seen.oldest_running
                && gap.noticed_at + GRACE < seen.began
        };
        self.gaps.retain(|gap| !is_closed(gap));
        if let Some(&last) = seen.ids.last()
            && last >= self.next
        {
            self.gaps.push(Gap {
                first: self.next,
                last,
                noticed_by: seen.transaction,
                noticed_at: seen.ended,
            });
            self.next = last.saturating_add(1);
        }
        for gap in std::mem::take(&mut self.gaps) {
            self.keep_unfilled_parts(gap, seen.ids);
        }
        if self.gaps.len() > MAX_GAPS {
            self.join_closest_gaps();
        }
    }

    fn keep_unfilled_parts(&mut self, gap: Gap, ids: &[i64]) {
        let from_first = &ids[ids.partition_point(|&id| id < gap.first)..];
        let mut first = gap.first;
        for &id in from_first.iter().take_while(|&&id| id <= gap.last) {
            if first < id {
                self.gaps.push(Gap { first, last: id - 1, ..gap });
            }
            first = id.saturating_add(1);
        }
        if first <= gap.last {
            self.gaps.push(Gap { first, ..gap });
        }
    }

    /// Leaves [`MAX_GAPS`], split at the longest stretches between them.
    fn join_closest_gaps(&mut self) {
        let gaps = std::mem::take(&mut self.gaps);
        let mut by_distance: Vec<usize> = (1..gaps.len()).collect();
        by_distance.sort_by_key(|&index| gaps[index].first.abs_diff(gaps[index - 1].last));
        let mut joins_previous = vec![false; gaps.len()];
        for &index in &by_distance[..gaps.len() - MAX_GAPS] {
            joins_previous[index] = true;
        }
        for (gap, joins_previous) in gaps.into_iter().zip(joins_previous) {
            match self.gaps.last_mut() {
                // A higher gap was noticed no earlier, so its times hold for both.
                Some(previous) if joins_previous => {
                    *previous = Gap { first: previous.first, ..gap }
                }
                _ => self.gaps.push(gap),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(cursor: &mut Cursor, ids: impl IntoIterator<Item = i64>, oldest_running: i64) {
        cursor.advance(&Seen {
            ids: &Vec::from_iter(ids),
            through: i64::MAX,
            oldest_running,
            transaction: 50,
            began: 2 * GRACE,
            ended: Duration::ZERO,
        });
    }

    #[test]
    fn a_gap_stays_until_it_is_filled_or_every_transaction_that_could_fill_it_has_ended() {
        let mut cursor = Cursor::at_start();
        list(&mut cursor, [2, 6], 40);
        list(&mut cursor, [4, 7], 40);
        assert_eq!(cursor.ranges(), [i64::MIN..=1, 3..=3, 5..=5, 8..=i64::MAX]);
        list(&mut cursor, [], 51);
        assert_eq!(cursor.ranges().as_slice(), std::slice::from_ref(&(8..=i64::MAX)));
    }

    #[test]
    fn too_many_gaps_are_joined_and_not_forgotten() {
        let mut cursor = Cursor::at_start();
        list(&mut cursor, (0..2000).step_by(2), 40);
        let ranges = cursor.ranges();
        assert_eq!(ranges.len(), MAX_GAPS + 1);
        assert!((1..2000).step_by(2).all(|id| ranges.iter().any(|range| range.contains(&id))));
    }

    #[test]
    fn an_id_that_was_not_expected_has_the_cursor_go_back() {
        let mut cursor = Cursor::at_start();
        list(&mut cursor, [1, 2, 3, 90], 40);
        list(&mut cursor, [], 51);
        cursor.go_back_if_passed(7);
        list(&mut cursor, [7], 40);
        assert_eq!(cursor.ranges(), [i64::MIN..=6, 8..=i64::MAX]);
    }
}
