//! The calls by which a driver takes a sweep through its passes.

use std::sync::Arc;
use std::time::Duration;

use super::position::Relay;
use super::report::Report;
use super::request::{Answer, Request};
use super::state::{Pass, Sweep};

/// What a driver is to do next.
#[derive(Debug)]
pub enum Next {
    /// Do this, and give the result to [`Sweep::answer`].
    Do(Request),
    /// The pass has ended.
    Done(Report),
}

impl Sweep {
    /// The first request of a pass. The pass before it must have ended.
    pub fn begin_pass(&mut self, now: Duration) -> Request {
        self.now = now;
        self.pass = Pass { began: now, ..Pass::default() };
        Request::Begin
    }

    /// Takes the result of the last request.
    pub fn answer(&mut self, answer: Answer, now: Duration) -> Next {
        self.now = now;
        Next::Do(match answer {
            Answer::Begun(begun) => self.on_begun(begun),
            Answer::Listed(listed) => self.on_listed(listed),
            Answer::Read { rows, unread } => self.on_read(rows, &unread),
            Answer::Cancels(cancels) => self.on_cancels(cancels),
            Answer::Cancelled(results) => self.on_cancelled(results),
            Answer::CancelsRemoved => self.find_dead_keys(),
            Answer::DeadKeys(keys) => self.on_dead_keys(keys),
            Answer::Looked(views) => self.on_looked(views),
            Answer::Inspected(inspections) => self.on_inspected(inspections),
            Answer::Stuck(rows) => self.on_stuck(rows),
            Answer::Removed { transaction } => self.on_removed(transaction),
            Answer::Relayed(results) => self.on_relayed(results),
            Answer::Committed => return Next::Done(self.on_committed()),
            Answer::RolledBack => return Next::Done(self.on_rolled_back()),
        })
    }

    /// Relays that have queues forget the rows whose removal has committed. They are for when the sweep is idle
    /// or stops. One that fails does no harm: the next pass that meets its position asks the database.
    pub fn releases(&mut self) -> Vec<(Arc<str>, Relay)> {
        let mut releases = Vec::new();
        for (queue, position) in std::mem::take(&mut self.committed) {
            let name = self.setup.names.own.clone();
            // The pass stays the same, so another node's pass that has seen the position is not outdated.
            let after = Some(position.pass);
            releases.push((
                queue,
                Relay { name, after, stamp: 0, position, replaces: None, rows: Vec::new() },
            ));
        }
        releases
    }
}
