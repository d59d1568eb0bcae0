//! The second half of a pass: deciding which rows go, removing and sending them, and what follows its end.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::backlog::LineId;
use super::obstacle::Obstacle;
use super::plan::{self, Entry, QueueState, Verdict};
use super::position::{Position, QueueView, Relay, Relayed};
use super::recovery;
use super::report::{Complaint, Report};
use super::request::{Inspection, QueueError, Request};
use super::row::{OrderKey, RowId};
use super::state::Sweep;

impl Sweep {
    pub(super) fn find_dead_keys(&mut self) -> Request {
        if !self.pass.has_dead_rows {
            return self.look_at_queues();
        }
        let keys: BTreeSet<&OrderKey> =
            self.pass.entries.iter().filter_map(|entry| entry.row.order_key.as_ref()).collect();
        if keys.is_empty() {
            return self.look_at_queues();
        }
        Request::FindDeadKeys(keys.into_iter().cloned().collect())
    }

    pub(super) fn on_dead_keys(&mut self, keys: HashSet<OrderKey>) -> Request {
        self.pass.facts.dead_keys = keys;
        self.look_at_queues()
    }

    fn look_at_queues(&mut self) -> Request {
        let queues: BTreeSet<&Arc<str>> =
            self.pass.entries.iter().filter_map(|entry| entry.row.queue.as_ref()).collect();
        for queue in queues {
            match self.uncancelled.get(queue) {
                Some(failure) => {
                    let closed = QueueState::Closed(Obstacle::QueueAway(failure.cause.clone()));
                    self.pass.facts.queues.insert(queue.clone(), closed);
                }
                None => self.pass.asked_queues.push(queue.clone()),
            }
        }
        if self.pass.asked_queues.is_empty() {
            return self.remove_rows();
        }
        Request::Look(self.pass.asked_queues.clone())
    }

    pub(super) fn on_looked(
        &mut self,
        views: Vec<Result<Option<QueueView>, QueueError>>,
    ) -> Request {
        for (queue, view) in std::mem::take(&mut self.pass.asked_queues).into_iter().zip(views) {
            let committed = self.committed.get(&queue);
            let state = match view {
                Ok(Some(view)) => match recovery::read_view(&view, &self.setup, committed) {
                    Ok((target, doubts)) => {
                        self.pass
                            .doubts
                            .extend(doubts.into_iter().map(|doubt| (queue.clone(), doubt)));
                        QueueState::Open(target)
                    }
                    Err(cause) => QueueState::Closed(Obstacle::QueueAway(cause)),
                },
                Ok(None) => QueueState::Missing,
                Err(error) => QueueState::Closed(Obstacle::QueueAway(error.to_string())),
            };
            self.pass.facts.queues.insert(queue, state);
        }
        if self.pass.doubts.is_empty() {
            return self.remove_rows();
        }
        Request::Inspect(self.pass.doubts.iter().map(|(_, doubt)| doubt.position.clone()).collect())
    }

    pub(super) fn on_inspected(&mut self, inspections: Vec<Inspection>) -> Request {
        for ((queue, doubt), inspection) in self.pass.doubts.drain(..).zip(inspections) {
            let state = self.pass.facts.queues.get_mut(&queue).expect("the queue was looked at");
            if let QueueState::Open(target) = state
                && let Err(cause) =
                    doubt.resolve(inspection, target, &self.setup, &mut self.ancestors, self.now)
            {
                *state = QueueState::Closed(Obstacle::QueueAway(cause));
            }
        }
        self.remove_rows()
    }

    /// Decides by all that is known now, and commits if the removal that stands is the right one.
    ///
    /// A pass comes back here each time that it learns of an obstacle: after a removal that was stuck, and after
    /// the relays. An obstacle holds up only its own row and later ones. So after the relays the removal can only
    /// shrink, and it keeps every row that a queue has taken.
    fn remove_rows(&mut self) -> Request {
        let removal = plan::decide(&mut self.pass.entries, &self.pass.facts, &self.backlog);
        if removal == self.pass.removal {
            return Request::Commit;
        }
        self.pass.removal = removal.clone();
        Request::Remove(removal)
    }

    pub(super) fn on_stuck(&mut self, rows: Vec<(RowId, Option<String>)>) -> Request {
        let mut causes: HashMap<RowId, Option<String>> = rows.into_iter().collect();
        for entry in &mut self.pass.entries {
            let Some(cause) = causes.remove(&entry.row.id) else { continue };
            let obstacle = cause.map_or(Obstacle::Untried, Obstacle::Stuck);
            if let Some(queue) = entry.row.queue.clone().filter(|_| self.pass.has_relayed) {
                // Or the next pass would take the same rows together, and fail in the same way.
                self.pass.facts.queues.insert(queue, QueueState::Closed(Obstacle::QueueBusy));
            }
            entry.obstacle = Some(obstacle);
        }
        // The queues' positions say that this transaction removes the rows, so it must not commit without.
        if self.pass.has_relayed {
            return Request::Rollback;
        }
        self.pass.removal = Default::default();
        self.remove_rows()
    }

    pub(super) fn on_removed(&mut self, transaction: i64) -> Request {
        if self.pass.has_relayed {
            return Request::Commit;
        }
        let relays = self.make_relays(transaction);
        if relays.is_empty() {
            return Request::Commit;
        }
        self.pass.has_relayed = true;
        self.pass.asked_queues = relays.keys().cloned().collect();
        for (queue, relay) in &relays {
            let position = Position { removing: Vec::new(), ..relay.position.clone() };
            self.pass.positions.insert(queue.clone(), position);
        }
        Request::Relay(relays.into_iter().collect())
    }

    /// A queue gets a relay even if all its rows are buried. That keeps an earlier pass's relay of those rows
    /// from landing later.
    fn make_relays(&mut self, transaction: i64) -> BTreeMap<Arc<str>, Relay> {
        let pass = self.random.u64(..);
        let mut relays = BTreeMap::new();
        for Entry { row, verdict, .. } in &mut self.pass.entries {
            let Some(queue) = &row.queue else { continue };
            let QueueState::Open(target) = &self.pass.facts.queues[queue] else { continue };
            if matches!(verdict, Verdict::Halt(..) | Verdict::Follow(_)) {
                continue;
            }
            let relay = relays.entry(queue.clone()).or_insert_with(|| Relay {
                name: self.setup.names.own.clone(),
                after: target.after,
                stamp: target.stamp,
                position: Position {
                    pass,
                    origin: self.setup.origin.clone(),
                    transaction,
                    removing: Vec::new(),
                    lingering: target.stored.clone().into_iter().collect(),
                },
                replaces: target.replaces.clone(),
                rows: Vec::new(),
            });
            match (verdict, &mut row.message) {
                (Verdict::Send, Ok(message)) => {
                    relay.rows.push((row.id.clone(), row.fingerprint, std::mem::take(message)));
                }
                (Verdict::SentBefore, _) => {
                    relay.position.removing.push((row.id.clone(), row.fingerprint));
                }
                _ => {}
            }
        }
        for Relay { position, .. } in relays.values_mut() {
            let removing: HashSet<&RowId> = position.removing.iter().map(|(id, _)| id).collect();
            position.lingering.retain(|(id, _)| !removing.contains(id));
        }
        relays
    }

    pub(super) fn on_relayed(&mut self, results: Vec<Result<Relayed, QueueError>>) -> Request {
        let mut room: HashMap<Arc<str>, usize> = HashMap::new();
        let mut is_in_doubt = false;
        for (queue, result) in std::mem::take(&mut self.pass.asked_queues).into_iter().zip(results)
        {
            let obstacle = match result {
                Ok(Relayed::Stored { taken, duplicates }) => {
                    self.pass.report.dispatched += taken - duplicates;
                    self.pass.report.duplicates += duplicates;
                    room.insert(queue, taken);
                    continue;
                }
                Ok(Relayed::Outdated) => Obstacle::QueueBusy,
                Err(QueueError::NotApplied(cause)) => Obstacle::QueueAway(cause),
                Err(QueueError::Unknown(cause)) => {
                    is_in_doubt = true;
                    Obstacle::QueueAway(cause)
                }
            };
            self.pass.positions.remove(&queue);
            self.pass.facts.queues.insert(queue, QueueState::Closed(obstacle));
        }
        for entry in self.pass.entries.iter_mut().filter(|entry| entry.verdict == Verdict::Send) {
            match entry.row.queue.as_ref().and_then(|queue| room.get_mut(queue)) {
                Some(room @ 1..) => *room -= 1,
                _ => {
                    entry.obstacle = Some(Obstacle::QueueBusy);
                    self.pass.report.retried += 1;
                }
            }
        }
        // If that relay has landed, its position says that its rows are gone once this transaction commits. If
        // it has not, they must stay. Only a rollback is right in both cases.
        if is_in_doubt { Request::Rollback } else { self.remove_rows() }
    }

    pub(super) fn on_committed(&mut self) -> Report {
        self.committed.append(&mut self.pass.positions);
        let oldest = self.pass.entries.iter().map(|entry| entry.row.created_at).min();
        for entry in std::mem::take(&mut self.pass.entries) {
            match entry.verdict.clone() {
                Verdict::Send => self.backlog.forget(&entry.taken),
                Verdict::SentBefore => {
                    self.pass.report.duplicates += 1;
                    self.backlog.forget(&entry.taken);
                }
                Verdict::Bury(_) => {
                    self.pass.report.buried += 1;
                    self.backlog.forget(&entry.taken);
                }
                Verdict::Halt(line, obstacle) => self.halt(entry, &line, &obstacle),
                Verdict::Follow(line) => {
                    self.backlog.join(&line, entry.taken, entry.row.created_at)
                }
            }
        }
        // The rows that have yet to be read are about as old as those of this pass.
        self.pass.report.oldest = oldest.filter(|_| self.backlog.has_new_rows());
        self.end_pass()
    }

    /// The rows of the queues that failed wait. The others are read again, and their queues know them.
    pub(super) fn on_rolled_back(&mut self) -> Report {
        let mut read_again = Vec::new();
        let mut halted = HashSet::new();
        for entry in std::mem::take(&mut self.pass.entries) {
            if let Some(queue) = entry.row.queue.clone()
                && let QueueState::Closed(obstacle) = &self.pass.facts.queues[&queue]
            {
                let line = LineId::Queue(queue.clone());
                if halted.insert(queue) {
                    self.halt(entry, &line, &obstacle.clone());
                } else {
                    self.backlog.join(&line, entry.taken, entry.row.created_at);
                }
            } else {
                read_again.push(entry.taken);
            }
        }
        self.backlog.put_back(read_again);
        self.end_pass()
    }

    fn halt(&mut self, entry: Entry, line: &LineId, obstacle: &Obstacle) {
        let ticket = entry.taken.ticket;
        self.backlog.join(line, entry.taken, entry.row.created_at);
        if self.backlog.halt(line, ticket, obstacle, self.now) {
            let cause = obstacle.explain(entry.row.queue.as_deref().unwrap_or_default());
            self.pass.report.complaints.push(Complaint { row: Some(entry.row.id), cause });
        }
    }

    fn end_pass(&mut self) -> Report {
        self.backlog.end_pass(self.now);
        let has_work = self.had_more_cancels
            || self.backlog.has_new_rows()
            || self.lister.has_more(&self.backlog);
        if self.pass.has_relayed {
            self.relayed_at = Some(self.now);
        }
        let quiet_for = self.relayed_at.map(|at| self.now.saturating_sub(at));
        let when_idle = self.pass.began + pause(self.setup.interval, quiet_for);
        let next_pass = match self.backlog.next_due() {
            _ if !self.pass.has_lock => when_idle,
            _ if has_work => self.now,
            Some(due) => due.min(when_idle),
            None => when_idle,
        };
        let report = std::mem::take(&mut self.pass.report);
        Report {
            stuck_rows: self.backlog.stuck_rows(),
            oldest: report.oldest.into_iter().chain(self.backlog.oldest()).min(),
            next_pass,
            ..report
        }
    }
}

/// The time between two passes. Rows tend to come in runs, so it is a tenth of `interval` just after one, and grows back as
/// the table stays quiet: with the default of 50 ms, within 400 ms.
fn pause(interval: Duration, quiet_for: Option<Duration>) -> Duration {
    quiet_for.map_or(interval, |quiet_for| (quiet_for / 8).clamp(interval / 10, interval))
}

#[test]
fn a_table_is_looked_at_often_only_while_rows_keep_coming() {
    let millis = Duration::from_millis;
    let pauses = [None, Some(0), Some(160), Some(400), Some(1_000_000)]
        .map(|quiet_for| pause(millis(50), quiet_for.map(millis)));
    assert_eq!(pauses, [50, 5, 20, 50, 50].map(millis));
}
