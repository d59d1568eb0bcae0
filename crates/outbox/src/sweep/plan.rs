//! What becomes of each row of a pass.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::backlog::{Backlog, LineId, Taken};
use super::obstacle::Obstacle;
use super::recovery::Target;
use super::request::{DeadRow, Removal};
use super::row::{OrderKey, Row};

/// A row in a pass.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) taken: Taken,
    pub(super) row: Row,
    /// What has been found to be in this row's own way.
    pub(super) obstacle: Option<Obstacle>,
    pub(super) verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// It becomes a message, and is removed.
    Send,
    /// An earlier pass made it a message, so it is only removed.
    SentBefore,
    /// It moves to the dead table, with this error.
    Bury(String),
    /// It begins this line, which halts.
    Halt(LineId, Obstacle),
    /// It waits behind an earlier row of this line.
    Follow(LineId),
}

/// What is known of a queue in a pass.
#[derive(Debug)]
pub(super) enum QueueState {
    Open(Target),
    /// It doesn't exist, and is not created on demand.
    Missing,
    /// None of its rows may leave the table in this pass.
    Closed(Obstacle),
}

/// What the verdicts rest on, beside the rows themselves.
#[derive(Debug, Default)]
pub(super) struct Facts {
    pub(super) queues: BTreeMap<Arc<str>, QueueState>,
    /// The order keys of this pass's rows that a dead row has.
    pub(super) dead_keys: HashSet<OrderKey>,
}

/// Gives each entry its verdict, and returns what is to be removed. Entries are by ascending ticket.
pub(super) fn decide(entries: &mut [Entry], facts: &Facts, backlog: &Backlog) -> Removal {
    let mut judge =
        Judge { facts, backlog, stopped_lines: HashSet::new(), dying_keys: HashSet::new() };
    let mut removal = Removal::default();
    for entry in entries {
        entry.verdict = judge.verdict(entry);
        let Row { id, order_key, .. } = &entry.row;
        match &entry.verdict {
            Verdict::Send | Verdict::SentBefore => removal.ids.push(id.clone()),
            Verdict::Bury(error) => {
                let order_key = order_key.clone().filter(|key| !key.is_of_replacing());
                judge.dying_keys.extend(order_key.clone());
                removal.ids.push(id.clone());
                removal.dead.push(DeadRow { id: id.clone(), error: error.clone(), order_key });
            }
            Verdict::Halt(line, _) | Verdict::Follow(line) => {
                judge.stopped_lines.insert(line.clone());
            }
        }
    }
    removal
}

struct Judge<'a> {
    facts: &'a Facts,
    backlog: &'a Backlog,
    /// The lines that earlier rows of this pass stay in.
    stopped_lines: HashSet<LineId>,
    /// The order keys of earlier rows of this pass that are buried.
    dying_keys: HashSet<OrderKey>,
}

impl Judge<'_> {
    fn verdict(&self, entry: &Entry) -> Verdict {
        let row = &entry.row;
        let state = row.queue.as_ref().map(|queue| &self.facts.queues[queue]);
        let alone = LineId::Alone(entry.taken.ticket);

        // Its message has its place in the queue, so the row waits for no other and holds up no other.
        if let Some(QueueState::Open(target)) = state
            && target.stored.get(&row.id) == Some(&row.fingerprint)
        {
            return match &entry.obstacle {
                Some(obstacle) => Verdict::Halt(alone, obstacle.clone()),
                None => Verdict::SentBefore,
            };
        }

        let key_line = row.order_key.clone().map(LineId::OrderKey);
        let queue_line = row.queue.clone().map(LineId::Queue);
        for line in [&key_line, &queue_line].into_iter().flatten() {
            if self.stopped_lines.contains(line) || self.backlog.is_ahead(line, entry.taken.ticket)
            {
                return Verdict::Follow(line.clone());
            }
        }

        let obstacle = match state {
            Some(QueueState::Closed(obstacle)) => Some(obstacle),
            Some(QueueState::Open(target)) if target.dead_rows_block && self.has_dead_key(row) => {
                Some(&Obstacle::BehindDeadRow)
            }
            _ => entry.obstacle.as_ref(),
        };
        if let Some(obstacle) = obstacle {
            let line = if obstacle.stops_queue() { queue_line } else { key_line };
            return Verdict::Halt(line.unwrap_or(alone), obstacle.clone());
        }

        match (&row.message, &row.queue, state) {
            (Err(error), ..) => Verdict::Bury(error.clone()),
            (Ok(_), Some(queue), Some(QueueState::Missing)) => {
                Verdict::Bury(format!("there is no queue named {queue:?}"))
            }
            (Ok(_), ..) => Verdict::Send,
        }
    }

    fn has_dead_key(&self, row: &Row) -> bool {
        let Some(key) = &row.order_key else { return false };
        self.facts.dead_keys.contains(key) || self.dying_keys.contains(key)
    }
}
