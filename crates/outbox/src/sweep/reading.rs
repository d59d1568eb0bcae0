//! The first half of a pass: finding and reading rows, and applying cancels.

use std::collections::HashMap;
use std::time::Duration;

use super::backlog::{Backlog, MAX_ROWS};
use super::lister::{Asked, Lister};
use super::obstacle::Obstacle;
use super::plan::{Entry, Verdict};
use super::report::Complaint;
use super::request::{Begun, Cancel, Listed, QueueError, Request};
use super::row::{Row, RowId};
use super::state::{Sweep, Uncancelled};

const CANCELS_PER_PASS: usize = 200;
/// How soon a queue that didn't apply a cancel is asked again.
const CANCEL_RETRY: Duration = Duration::from_millis(250);
/// A pass that had room for all its rows is followed by one that takes so many times more.
const PASS_GROWTH: usize = 4;

impl Sweep {
    pub(super) fn on_begun(&mut self, begun: Begun) -> Request {
        // A replayed row goes back to its old place, before rows that are known.
        if std::mem::replace(&mut self.replays, begun.replays) != begun.replays {
            self.backlog = Backlog::default();
            self.lister = Lister::new(self.setup.ids_count_up, self.setup.batch);
        }
        self.pass.has_dead_rows = begun.has_dead_rows;
        self.pass.has_lock = begun.has_lock;
        if !begun.has_lock {
            return Request::Rollback;
        }
        if self.backlog.len() >= MAX_ROWS {
            self.complain_of_table(format!(
                "{MAX_ROWS} rows wait, and no later ones are looked at until some have gone; \
                 drain the queues that are full"
            ));
        }
        match self.lister.listing(&self.backlog, self.now) {
            Some(listing) => {
                self.pass.list = Some(Asked {
                    listing: listing.clone(),
                    at: self.now,
                    oldest_running: begun.oldest_running,
                });
                Request::List(listing)
            }
            None => self.read_rows(),
        }
    }

    pub(super) fn on_listed(&mut self, listed: Listed) -> Request {
        if listed.has_null_id {
            self.complain_of_table(format!(
                "columns.id ({}) is null in a pending row; give that row an id, and make the column NOT NULL",
                self.setup.origin.id
            ));
        }
        let asked = self.pass.list.take().expect("a list was asked for");
        self.lister.take_in(&asked, listed, &mut self.backlog, self.now);
        self.read_rows()
    }

    fn complain_of_table(&mut self, cause: String) {
        if !self.complained_of.contains(&cause) {
            self.complained_of.push(cause.clone());
            self.pass.report.complaints.push(Complaint { row: None, cause });
        }
    }

    fn read_rows(&mut self) -> Request {
        self.pass.taken = self.backlog.take(self.pass_size, self.now);
        if self.pass.taken.is_empty() {
            return self.read_cancels();
        }
        Request::Read(self.pass.taken.iter().map(|row| row.id.clone()).collect())
    }

    pub(super) fn on_read(&mut self, rows: Vec<Row>, unread: &[RowId]) -> Request {
        let mut taken = std::mem::take(&mut self.pass.taken);
        let places: HashMap<&RowId, usize> = taken.iter().map(|row| &row.id).zip(0..).collect();
        let first_unread = unread.iter().filter_map(|id| places.get(id)).min().copied();
        let mut found: Vec<Option<(Row, Option<Obstacle>)>> = taken.iter().map(|_| None).collect();
        for row in rows {
            let Some(&place) = places.get(&row.id) else { continue };
            if let Some((_, obstacle)) = &mut found[place] {
                *obstacle = Some(Obstacle::Stuck(format!(
                    "another pending row has its columns.id ({}), so neither can be removed by itself; \
                     map a key that is unique",
                    self.setup.origin.id
                )));
            } else {
                let obstacle = (!row.is_ours).then_some(Obstacle::Locked);
                found[place] = Some((row, obstacle));
            }
        }

        if let Some(place) = first_unread {
            self.backlog.put_back(taken.split_off(place));
            // One row by itself is always read.
            self.pass_size = place.max(1);
        } else if taken.len() == self.pass_size {
            self.pass_size = (self.pass_size * PASS_GROWTH).min(self.setup.batch);
        }
        for (taken, found) in taken.into_iter().zip(found) {
            match found {
                Some((row, obstacle)) => {
                    self.pass.entries.push(Entry { taken, row, obstacle, verdict: Verdict::Send });
                }
                None => self.backlog.forget(&taken),
            }
        }
        self.read_cancels()
    }

    /// Cancels are read after the rows, so a row's pass sees every cancel that committed before the row.
    fn read_cancels(&mut self) -> Request {
        // After a pass that only cancels, the queues that failed stay left out, so that this one can move rows.
        if !std::mem::take(&mut self.had_more_cancels) {
            self.uncancelled.retain(|_, failure| self.now < failure.retry_at);
        }
        let except = self.uncancelled.keys().cloned().collect();
        Request::ReadCancels { except, limit: CANCELS_PER_PASS }
    }

    pub(super) fn on_cancels(&mut self, cancels: Vec<Cancel>) -> Request {
        if cancels.is_empty() {
            return self.find_dead_keys();
        }
        if cancels.len() == CANCELS_PER_PASS {
            // There may be more, and any of them may have to come before any of the rows.
            self.had_more_cancels = true;
            let rows = self.pass.entries.drain(..).map(|entry| entry.taken);
            self.backlog.put_back(rows.collect());
        }
        self.pass.cancels = cancels.clone();
        Request::Cancel(cancels)
    }

    pub(super) fn on_cancelled(&mut self, results: Vec<Result<(), QueueError>>) -> Request {
        let mut applied = Vec::new();
        for (cancel, result) in self.pass.cancels.drain(..).zip(results) {
            match result {
                Ok(()) => applied.push(cancel.id),
                Err(error) => {
                    let failure =
                        Uncancelled { cause: error.to_string(), retry_at: self.now + CANCEL_RETRY };
                    self.uncancelled.insert(cancel.queue, failure);
                }
            }
        }
        if applied.is_empty() { self.find_dead_keys() } else { Request::RemoveCancels(applied) }
    }
}
