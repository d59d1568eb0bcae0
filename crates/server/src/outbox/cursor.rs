//! Where in an outbox's table there may be rows.
//!
//! While an old snapshot is open, deleted rows stay in the index, and a scan from its start gets slower
//! with each pass. So a pass reads on from the last id, together with the gaps below it: ids that some
//! transaction may yet commit.

use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::Instant;

/// Beyond this, the closest gaps are joined. None is ever dropped early, or a later row of its order key
/// could overtake it.
const MAX_GAPS: usize = 200;
/// An id is drawn a moment before its transaction shows in snapshots.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
struct Gap {
    ids: RangeInclusive<i64>,
    /// Whichever transaction may fill it is older than this one.
    noticed_by: i64,
    noticed_at: Instant,
}

#[derive(Debug)]
pub(super) struct Cursor {
    /// In order.
    gaps: Vec<Gap>,
    /// The first id that has not been read past.
    pub(super) next: i64,
}

/// What one pass has read.
pub(super) struct Reading {
    /// In order.
    pub(super) ids: Vec<i64>,
    /// It has seen every row up to this id.
    pub(super) through: i64,
    /// Every transaction below this had ended before it read.
    pub(super) oldest_running: i64,
    /// Its own transaction, if it found a row.
    pub(super) transaction: i64,
    pub(super) began: Instant,
}

impl Cursor {
    pub(super) fn at_start() -> Self {
        Self { gaps: Vec::new(), next: i64::MIN }
    }

    pub(super) fn spans(&self) -> Vec<RangeInclusive<i64>> {
        self.gaps.iter().map(|gap| gap.ids.clone()).chain([self.next..=i64::MAX]).collect()
    }

    /// Reads on from `id` again.
    pub(super) fn rewind(&mut self, id: i64) {
        self.gaps.retain(|gap| *gap.ids.start() < id);
        self.gaps
            .iter_mut()
            .for_each(|gap| gap.ids = *gap.ids.start()..=(id - 1).min(*gap.ids.end()));
        self.next = self.next.min(id);
    }

    pub(super) fn advance(&mut self, reading: &Reading) {
        let is_closed = |gap: &Gap| {
            *gap.ids.end() <= reading.through
                && gap.noticed_by < reading.oldest_running
                && gap.noticed_at + GRACE < reading.began
        };
        self.gaps.retain(|gap| !is_closed(gap));
        if let Some(&last) = reading.ids.last().filter(|&&last| last >= self.next) {
            self.gaps.push(Gap {
                ids: self.next..=last,
                noticed_by: reading.transaction,
                noticed_at: Instant::now(),
            });
            self.next = last.saturating_add(1);
        }
        for gap in std::mem::take(&mut self.gaps) {
            let (mut start, end) = gap.ids.clone().into_inner();
            for &id in reading.ids[reading.ids.partition_point(|&id| id < start)..]
                .iter()
                .take_while(|&&id| id <= end)
            {
                self.gaps.extend((start < id).then(|| Gap { ids: start..=id - 1, ..gap }));
                start = id.saturating_add(1);
            }
            self.gaps.extend((start <= end).then_some(Gap { ids: start..=end, ..gap }));
        }
        while self.gaps.len() > MAX_GAPS {
            let closest = (1..self.gaps.len()).min_by_key(|&index| {
                self.gaps[index].ids.start().abs_diff(*self.gaps[index - 1].ids.end())
            });
            let Some(index) = closest else { return };
            let (later, earlier) = (self.gaps.remove(index), &mut self.gaps[index - 1]);
            *earlier = Gap { ids: *earlier.ids.start()..=*later.ids.end(), ..later };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cursor: &mut Cursor, ids: impl IntoIterator<Item = i64>, oldest_running: i64) {
        cursor.advance(&Reading {
            ids: ids.into_iter().collect(),
            through: i64::MAX,
            oldest_running,
            transaction: 50,
            began: Instant::now() + 2 * GRACE,
        });
    }

    #[test]
    fn a_gap_stays_until_it_is_filled_or_every_transaction_that_could_fill_it_has_ended() {
        let mut cursor = Cursor::at_start();
        read(&mut cursor, [2, 6], 40);
        read(&mut cursor, [4, 7], 40);
        assert_eq!(cursor.spans(), [i64::MIN..=1, 3..=3, 5..=5, 8..=i64::MAX]);
        read(&mut cursor, [], 51);
        assert_eq!(cursor.spans().as_slice(), std::slice::from_ref(&(8..=i64::MAX)));
    }

    #[test]
    fn too_many_gaps_are_joined_and_not_forgotten() {
        let mut cursor = Cursor::at_start();
        read(&mut cursor, (0..2000).step_by(2), 40);
        let spans = cursor.spans();
        assert!(
            spans.len() == MAX_GAPS + 1
                && (1..2000).step_by(2).all(|id| spans.iter().any(|span| span.contains(&id)))
        );
    }
}
