//! Real schedulers as the queues, behind a network that loses and delays calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use doggedly_core::{Action, Change, Policy, Queue, Selector, Time};
use doggedly_outbox::sweep::{
    ExportedPosition, PositionNames, QueueError, QueueView, Relay, Relayed,
};
use serde_json::json;

use crate::ledger::Ledger;

/// Dead rows hold their order keys here.
pub(crate) const BLOCKING: &str = "blocking";
/// It is often full.
pub(crate) const SMALL: &str = "small";
/// Dead rows don't hold their order keys here.
pub(crate) const CONTINUING: &str = "continuing";
pub(crate) const MISSING: &str = "missing";

#[derive(Debug)]
pub(crate) struct Queues {
    queues: BTreeMap<&'static str, Queue>,
    pub(crate) unreachable: BTreeSet<&'static str>,
    /// Relays whose callers have given up on them.
    pub(crate) in_flight: Vec<(Arc<str>, Relay)>,
}

fn new_queue(name: &str) -> Queue {
    let policy = match name {
        SMALL => json!({ "limits": { "messages": 4 }, "keep_done_count": 0 }),
        CONTINUING => json!({ "on_dead": "continue", "keep_done_count": 0 }),
        _ => json!({ "keep_done_count": 0 }),
    };
    Queue::new(Policy::new(&policy).unwrap(), Time::from_millis(0), 1)
}

impl Queues {
    pub(crate) fn new() -> Self {
        Self {
            queues: [BLOCKING, SMALL, CONTINUING].map(|name| (name, new_queue(name))).into(),
            unreachable: BTreeSet::new(),
            in_flight: Vec::new(),
        }
    }

    pub(crate) fn reach(&self, name: &str) -> Result<(), QueueError> {
        if self.unreachable.contains(name) {
            Err(QueueError::NotApplied("unreachable".into()))
        } else {
            Ok(())
        }
    }

    pub(crate) fn look(
        &self,
        name: &str,
        names: &PositionNames,
    ) -> Result<Option<QueueView>, QueueError> {
        self.reach(name)?;
        Ok(self.queues.get(name).map(|queue| QueueView::of(queue, names)))
    }

    /// Applies a relay, and tells the ledger of each message that the queue has stored.
    pub(crate) fn apply(
        &mut self,
        name: &str,
        relay: Relay,
        ledger: &mut Ledger,
    ) -> Result<Relayed, String> {
        let queue = self.queues.get_mut(name).unwrap();
        let relayed = relay.apply(queue);
        for change in queue.take_changes() {
            if let Change::Insert(_, message) = change {
                ledger.message(u64::from_le_bytes(message.content.body.try_into().unwrap()))?;
            }
        }
        Ok(relayed)
    }

    /// The ledger needs no more of a cancel than that nothing it was for comes afterwards.
    pub(crate) fn cancel(&mut self, name: &str) {
        if let Some(queue) = self.queues.get_mut(name) {
            queue.change_stamp();
        }
    }

    /// Ends up to `count` messages of the small queue.
    pub(crate) fn make_room(&mut self, count: usize) {
        let queue = self.queues.get_mut(SMALL).unwrap();
        let all = Action::Cancel.narrow(Selector::new(&Default::default()));
        let seqs = queue.select(&all, 0, count).seqs;
        queue.act(Action::Cancel, &all, &seqs);
    }

    /// Moves to another store, by an export and an import. The ledger has seen the messages, so they are left out.
    pub(crate) fn move_to_new_store(&mut self, with_positions: bool) {
        self.in_flight.clear();
        for (name, queue) in &mut self.queues {
            let export = serde_json::to_string(&ExportedPosition::all_of(queue)).unwrap();
            *queue = new_queue(name);
            let positions: Vec<ExportedPosition> = serde_json::from_str(&export).unwrap();
            for position in positions.into_iter().filter(|_| with_positions) {
                position.import(queue);
            }
        }
    }
}
