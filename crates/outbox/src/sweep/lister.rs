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
        listed: Listed,
        backlog: &mut Backlog,
        now: Duration,
    ) {
        self.was_cut_short = listed.ids.len() >= asked.listing.limit;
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
