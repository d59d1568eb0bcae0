//! The ids of the rows that have been listed, and are still in the table.
//!
//! Each row has a ticket, in the order of sending. A new row is read once, and most then leave the table. One
//! that can't joins a line, which is tried again later. A row never passes one with a lower ticket in the
//! line of its queue or of its order key.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use doggedly_wire::Timestamp;

use super::obstacle::Obstacle;
use super::row::{OrderKey, RowId};

/// No more rows are listed while this many are in the backlog.
pub(super) const MAX_ROWS: usize = 5_000_000;
/// A line that has met an obstacle is tried with one row, and then with so many times more in each pass.
const GROWTH: usize = 8;
/// Lines get so many passes for each one that new rows get, so that a line catches up with its new rows.
const TURNS_OF_LINES: u32 = 2;
/// Each line adds this to the longest pause of all, so that many stuck rows don't keep the database busy.
const PAUSE_PER_LINE: Duration = Duration::from_millis(1);

pub(super) type Ticket = u64;

/// What the rows of a line have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum LineId {
    Queue(Arc<str>),
    OrderKey(OrderKey),
    /// A row that holds up no other.
    Alone(Ticket),
}

#[derive(Debug)]
struct Line {
    rows: BTreeMap<Ticket, RowId>,
    due: Duration,
    /// How many rows its next try takes.
    offer: usize,
    /// When the row that it last began with was created.
    oldest: Timestamp,
    halt: Option<Halt>,
}

/// The first row of a line has met an obstacle in each try.
#[derive(Debug)]
struct Halt {
    ticket: Ticket,
    since: Duration,
    is_reported: bool,
}

/// A row that a pass has taken out of the backlog.
#[derive(Clone, Debug)]
pub(super) struct Taken {
    pub(super) ticket: Ticket,
    pub(super) id: RowId,
    /// `None` for a new row.
    from: Option<LineId>,
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// The ids in all lines, with those that the present pass has taken from one.
    waiting: HashSet<RowId>,
    next_ticket: Ticket,
    new_rows: VecDeque<(Ticket, RowId)>,
    lines: HashMap<LineId, Line>,
    by_due: BTreeSet<(Duration, LineId)>,
    /// The lines that the present pass has taken rows from, unless they have halted again.
    tried: BTreeSet<LineId>,
    turns_of_lines: u32,
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.waiting.len() + self.new_rows.len()
    }

    pub(super) fn is_waiting(&self, id: &RowId) -> bool {
        self.waiting.contains(id)
    }

    pub(super) fn has_new_rows(&self) -> bool {
        !self.new_rows.is_empty()
    }

    /// Adds a row after all others, unless it is waiting. It must not be among the new rows.
    pub(super) fn add(&mut self, id: RowId) {
        if !self.is_waiting(&id) {
            self.new_rows.push_back((self.next_ticket, id));
            self.next_ticket += 1;
        }
    }

    /// When a line is next to be tried.
    pub(super) fn next_due(&self) -> Option<Duration> {
        self.by_due.first().map(|(due, _)| *due)
    }

    /// Takes up to `limit` rows for a pass, by ascending ticket. The pass must give each to
    /// [`Backlog::forget`], [`Backlog::put_back`] or [`Backlog::join`], and then call [`Backlog::end_pass`].
    pub(super) fn take(&mut self, limit: usize, now: Duration) -> Vec<Taken> {
        let mut taken = Vec::new();
        if self.turns_of_lines < TURNS_OF_LINES || self.new_rows.is_empty() {
            self.take_from_lines(limit, now, &mut taken);
            taken.sort_by_key(|row| row.ticket);
        }
        let room = limit - taken.len();
        self.turns_of_lines = if room == 0 { self.turns_of_lines.saturating_add(1) } else { 0 };
        let new_rows = self.new_rows.drain(..room.min(self.new_rows.len()));
        taken.extend(new_rows.map(|(ticket, id)| Taken { ticket, id, from: None }));
        taken
    }

    fn take_from_lines(&mut self, limit: usize, now: Duration, taken: &mut Vec<Taken>) {
        for (_, line_id) in self.by_due.iter().take_while(|(due, _)| *due <= now) {
            if taken.len() == limit {
                return;
            }
            let line = self.lines.get_mut(line_id).expect("a line that is due exists");
            for _ in 0..line.offer.min(limit - taken.len()) {
                let Some((ticket, id)) = line.rows.pop_first() else { break };
                taken.push(Taken { ticket, id, from: Some(line_id.clone()) });
            }
            self.tried.insert(line_id.clone());
        }
    }

    /// Whether a line has a row, outside the present pass, that comes before this ticket.
    pub(super) fn is_ahead(&self, line: &LineId, ticket: Ticket) -> bool {
        let first = self.lines.get(line).and_then(|line| line.rows.first_key_value());
        first.is_some_and(|(&first, _)| first < ticket)
    }

    /// The row has left the table.
    pub(super) fn forget(&mut self, row: &Taken) {
        if row.from.is_some() {
            self.waiting.remove(&row.id);
        }
    }

    /// Returns rows, given by ascending ticket, to where they were taken from.
    pub(super) fn put_back(&mut self, rows: Vec<Taken>) {
        for Taken { ticket, id, from } in rows.into_iter().rev() {
            match from.and_then(|line| self.lines.get_mut(&line)) {
                Some(line) => drop(line.rows.insert(ticket, id)),
                None => self.new_rows.push_front((ticket, id)),
            }
        }
    }

    /// Has a row wait in a line.
    pub(super) fn join(&mut self, line_id: &LineId, row: Taken, created_at: Timestamp) {
        if !self.lines.contains_key(line_id) {
            let line = Line {
                rows: BTreeMap::new(),
                due: Duration::ZERO,
                offer: 1,
                oldest: created_at,
                halt: None,
            };
            self.by_due.insert((line.due, line_id.clone()));
            self.lines.insert(line_id.clone(), line);
        }
        let is_first = !self.is_ahead(line_id, row.ticket);
        let line = self.lines.get_mut(line_id).expect("the line was just made");
        // Where `created_at` is not mapped, each reading of a row gives a later time than the last.
        let was_first = line.halt.as_ref().is_some_and(|halt| halt.ticket == row.ticket);
        if is_first && !was_first {
            line.oldest = created_at;
        }
        self.waiting.insert(row.id.clone());
        line.rows.insert(row.ticket, row.id);
    }

    /// Has a line pause, because its first row has met an obstacle. Returns whether it is time to report that.
    pub(super) fn halt(
        &mut self,
        line_id: &LineId,
        ticket: Ticket,
        obstacle: &Obstacle,
        now: Duration,
    ) -> bool {
        let longest_pause = obstacle.longest_pause() + PAUSE_PER_LINE * self.lines.len() as u32;
        let line = self.lines.get_mut(line_id).expect("the row has joined its line");
        line.halt.take_if(|halt| halt.ticket != ticket);
        let halt = line.halt.get_or_insert(Halt { ticket, since: now, is_reported: false });
        let lasted = now - halt.since;
        let reports =
            !halt.is_reported && obstacle.reported_after().is_some_and(|after| lasted >= after);
        halt.is_reported |= reports;
        line.offer = 1;
        // Waiting for as long as the halt has lasted doubles each pause.
        self.set_due(line_id, now + lasted.clamp(Obstacle::SHORTEST_PAUSE, longest_pause));
        self.tried.remove(line_id);
        reports
    }

    /// Has each line that met no obstacle go on at once, and drops those that are empty.
    pub(super) fn end_pass(&mut self, now: Duration) {
        for line_id in std::mem::take(&mut self.tried) {
            let line = self.lines.get_mut(&line_id).expect("a line that was tried exists");
            if line.rows.is_empty() {
                self.by_due.remove(&(line.due, line_id.clone()));
                self.lines.remove(&line_id);
            } else {
                line.offer = line.offer.saturating_mul(GROWTH);
                line.halt.take_if(|halt| !line.rows.contains_key(&halt.ticket));
                self.set_due(&line_id, now);
            }
        }
        if self.lines.is_empty() {
            self.waiting.shrink_to_fit();
            self.lines.shrink_to_fit();
        }
    }

    fn set_due(&mut self, line_id: &LineId, due: Duration) {
        let line = self.lines.get_mut(line_id).expect("a line that is scheduled exists");
        self.by_due.remove(&(line.due, line_id.clone()));
        line.due = due;
        self.by_due.insert((due, line_id.clone()));
    }

    /// When the oldest row that begins a line was created.
    pub(super) fn oldest(&self) -> Option<Timestamp> {
        self.lines.values().map(|line| line.oldest).min()
    }

    /// How many rows wait in lines whose obstacle has been reported.
    pub(super) fn stuck_rows(&self) -> usize {
        let is_stuck = |line: &&Line| line.halt.as_ref().is_some_and(|halt| halt.is_reported);
        self.lines.values().filter(is_stuck).map(|line| line.rows.len()).sum()
    }
}
