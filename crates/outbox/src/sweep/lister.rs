//! When and where to list the ids of pending rows.
//!
//! A list comes from one snapshot, in the order of sending. If a row is in it, so is every pending row that
//! committed before that row was inserted. Working through lists in order therefore keeps each key's order,
//! however late a transaction commits.

use std::collections::HashSet;
use std::time::Duration;

use super::backlog::{Backlog, MAX_ROWS};
use super::cursor::{Cursor, Seen};
use super::request::{Listed, Listing};
use super::row::RowId;

/// A list has up to so many passes' worth of new rows. A scan from the start walks over the remains of removed
/// rows, and this shares that cost among many.
const PASSES_PER_LIST: usize = 20;
/// Where the cursor finds new rows, scans from the start take at most one part in so many of the time.
const SHARE_BESIDE_CURSOR: u32 = 20;
/// While the cursor has a backlog to work through, they are also at least this far apart.
const PAUSE_WHILE_BUSY: Duration = Duration::from_secs(2);
/// Their share where there is no cursor, and the last scan reached the end of the table.
const SHARE_WITHOUT_CURSOR: u32 = 4;

#[derive(Debug)]
pub(super) struct Lister {
    /// Only a table whose ids count up has one.
    cursor: Option<Cursor>,
    new_rows_per_list: usize,
    next_scan_from_start: Duration,
    /// Whether the last list ended at its limit.
    was_cut_short: bool,
    /// How many entries of the last list repeated an id.
    repeats: usize,
}

/// A list that was asked for.
#[derive(Debug)]
pub(super) struct Asked {
    pub(super) listing: Listing,
    pub(super) at: Duration,
    pub(super) oldest_running: i64,
}

impl Lister {
    pub(super) fn new(ids_count_up: bool, batch: usize) -> Self {
        Self {
            cursor: ids_count_up.then(Cursor::at_start),
            new_rows_per_list: batch * PASSES_PER_LIST,
            next_scan_from_start: Duration::ZERO,
            was_cut_short: false,
            repeats: 0,
        }
    }

    /// Whether there are rows that no list has reached, and room for them.
    pub(super) fn has_more(&self, backlog: &Backlog) -> bool {
        self.was_cut_short && backlog.len() < MAX_ROWS
    }

    /// What to list now, if anything.
    pub(super) fn listing(&self, backlog: &Backlog, now: Duration) -> Option<Listing> {
        if backlog.has_new_rows() || backlog.len() >= MAX_ROWS {
            return None;
        }
        // The rows that wait are listed again, and must not crowd out the new ones. Taking as many new ones as
        // there are waiting keeps the cost of that in proportion.
        let new_rows = self.new_rows_per_list.max(backlog.len()).min(MAX_ROWS - backlog.len());
        let limit = backlog.len() + self.repeats + new_rows;
        match &self.cursor {
            _ if now >= self.next_scan_from_start => Some(Listing { ranges: None, limit }),
            Some(cursor) => Some(Listing { ranges: Some(cursor.ranges()), limit }),
            None if self.was_cut_short => Some(Listing { ranges: None, limit }),
            None => None,
        }
    }

    /// Adds the new rows of a list to the backlog.
    pub(super) fn take_in(
        &mut self,
        asked: &Asked,
        mut listed: Listed,
        backlog: &mut Backlog,
        now: Duration,
    ) {
        self.was_cut_short = listed.ids.len() >= asked.listing.limit;
        // The limit left room for the rows that wait, and the cursor may have passed those.
        let room = MAX_ROWS.saturating_sub(backlog.len());
        if let Some(end) = place_of_first_beyond(room, &listed.ids, backlog) {
            listed.ids.truncate(end);
            self.was_cut_short = true;
        }
        if asked.listing.ranges.is_none() {
            let took = now - asked.at;
            self.next_scan_from_start = asked.at
                + match self.cursor {
                    Some(_) if self.was_cut_short => {
                        (took * SHARE_BESIDE_CURSOR).max(PAUSE_WHILE_BUSY)
                    }
                    Some(_) => took * SHARE_BESIDE_CURSOR,
                    None => took * SHARE_WITHOUT_CURSOR,
                };
        }

        if let Some(cursor) = &mut self.cursor {
            let first_new = listed.ids.iter().find(|id| !backlog.is_waiting(id));
            if let Some(id) = first_new.and_then(RowId::number) {
                cursor.go_back_if_passed(id);
            }
            let ids: Vec<i64> = listed.ids.iter().filter_map(RowId::number).collect();
            let last = ids.last().copied();
            cursor.advance(&Seen {
                ids: &ids,
                through: last.filter(|_| self.was_cut_short).unwrap_or(i64::MAX),
                oldest_running: asked.oldest_running,
                transaction: listed.transaction,
                began: asked.at,
                ended: now,
            });
        }

        let mut ids = listed.ids;
        let length = ids.len();
        if ids.is_sorted() {
            ids.dedup();
        } else {
            let mut seen = HashSet::with_capacity(length);
            ids.retain(|id| seen.insert(id.clone()));
        }
        self.repeats = length - ids.len();
        for id in ids {
            backlog.add(id);
        }
    }
}

/// Where a list has its first new row for which there is no `room`.
fn place_of_first_beyond(room: usize, ids: &[RowId], backlog: &Backlog) -> Option<usize> {
    if ids.len() <= room {
        return None;
    }
    (0..ids.len()).filter(|&place| !backlog.is_waiting(&ids[place])).nth(room)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_list_takes_the_backlog_past_its_bound() {
        let (mut lister, mut backlog) = (Lister::new(true, 100), Backlog::default());
        let last = MAX_ROWS as i64;
        (1..last - 1).for_each(|id| backlog.add(RowId::Number(id)));
        let listing = Listing { ranges: Some(vec![last - 1..=i64::MAX]), limit: MAX_ROWS };
        let asked = Asked { listing, at: Duration::ZERO, oldest_running: 1 };
        let ids = (last - 1..last + 10).map(RowId::Number).collect();
        lister.take_in(&asked, Listed { ids, ..Listed::default() }, &mut backlog, Duration::ZERO);

        assert_eq!(backlog.len(), MAX_ROWS);
        // What was left out is listed once there is room.
        let ranges = lister.cursor.unwrap().ranges();
        assert!(lister.was_cut_short && ranges.iter().any(|range| range.contains(&(last + 1))));
    }
}
