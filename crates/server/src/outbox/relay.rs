//! Makes each row exactly one message, although the send and the delete are two commits.
//!
//! A send's commit replaces its queue's [`Mark`] for that outbox, and only if the sweeper has named the
//! present one. So no pass can send without having seen which rows the one before it stored, and a pass
//! that timed out can't land after a newer one.

use doggedly_core::{Message, Refused};
use serde::{Deserialize, Serialize};

use crate::queue::Live;

/// The rows that the last pass stored in a queue, until they are known to be deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    /// Random; zero before the first.
    pub(super) pass: u64,
    /// The database cluster and the transaction that was to delete them.
    pub(super) cluster: Option<i64>,
    pub(super) transaction: i64,
    /// Ids and fingerprints.
    pub(super) rows: Vec<(i64, u64)>,
}

pub(super) struct Relay {
    pub(super) outbox: String,
    /// The pass whose mark the sweeper has accounted for.
    pub(super) after: u64,
    /// The new mark, with the rows of the old one that are still to be deleted.
    pub(super) mark: Mark,
    pub(super) rows: Vec<((i64, u64), Message)>,
}

pub(super) enum Relayed {
    /// Whether each row was a duplicate, for as many as were stored before the queue was full.
    Stored(Vec<bool>),
    /// Nothing was done, since the queue has this mark.
    Behind(Mark, Relay),
}

fn mark_of(live: &Live, outbox: &str) -> Mark {
    live.core
        .mark(outbox)
        .map(|json| serde_json::from_str(json).expect("only this module writes marks"))
        .unwrap_or_default()
}

fn set_mark(live: &mut Live, outbox: &str, mark: &Mark) {
    live.core.set_mark(outbox, serde_json::to_string(mark).expect("a mark is JSON"));
}

impl Relay {
    pub(super) fn apply(mut self, live: &mut Live) -> Relayed {
        let present = mark_of(live, &self.outbox);
        if present.pass != self.after {
            return Relayed::Behind(present, self);
        }
        let mut stored = Vec::new();
        for (row, message) in self.rows {
            let Ok::<_, Refused>(admitted) = live.core.send(message) else { break };
            self.mark.rows.push(row);
            stored.push(admitted.duplicate);
        }
        set_mark(live, &self.outbox, &self.mark);
        Relayed::Stored(stored)
    }
}

/// Forgets the rows of a pass whose delete has committed.
pub(super) fn release(live: &mut Live, outbox: &str, pass: u64) {
    if mark_of(live, outbox).pass == pass {
        set_mark(live, outbox, &Mark { pass, ..Mark::default() });
    }
}
