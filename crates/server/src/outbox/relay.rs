//! Makes each row exactly one message, although the send and the delete are two commits.
//!
//! A send's commit replaces its queue's [`Mark`] for that outbox, and only if the sweeper has named the
//! present one. So no pass can send without having seen which rows the one before it stored, and a pass
//! that timed out can't land after a newer one.

use std::sync::Arc;

use doggedly_core::{Action, Refused};
use doggedly_store::Need;
use doggedly_wire::{Selection, Timestamp};
use serde::{Deserialize, Serialize};

use crate::cluster::Errand;
use crate::error::Result;
use crate::queue::{Live, Registry};
use crate::travelling::Travelling;

/// The rows that the last pass stored in a queue, until they are known to be deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// Random; zero before the first.
    pub(super) pass: u64,
    /// The database cluster and the transaction that was to delete them.
    pub(super) cluster: Option<i64>,
    pub(super) transaction: i64,
    /// Ids and fingerprints.
    pub(super) rows: Vec<(i64, u64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Relay {
    pub(super) outbox: String,
    /// The pass whose mark the sweeper has accounted for.
    pub(super) after: u64,
    /// The new mark, with the rows of the old one that are still to be deleted.
    pub(super) mark: Mark,
    pub(super) rows: Vec<((i64, u64), Travelling)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Relayed {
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

impl Errand for Relay {
    type Output = Relayed;
    const NAME: &str = "relay";

    async fn run_here(self, registry: &Arc<Registry>, queue: &str) -> Result<Relayed> {
        registry.context.admit(Need::Growth)?;
        registry
            .get(queue, registry.context.auto_create)
            .await?
            .run(|live| Ok(self.apply(live)))
            .await
    }
}

impl Relay {
    fn apply(mut self, live: &mut Live) -> Relayed {
        let present = mark_of(live, &self.outbox);
        if present.pass != self.after {
            return Relayed::Behind(present, self);
        }
        let mut stored = Vec::new();
        for (row, Travelling(message)) in self.rows {
            let Ok::<_, Refused>(admitted) = live.core.send(message) else { break };
            self.mark.rows.push(row);
            stored.push(admitted.duplicate);
        }
        set_mark(live, &self.outbox, &self.mark);
        Relayed::Stored(stored)
    }
}

/// Forgets the rows of a pass whose delete has committed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Release {
    pub(super) outbox: String,
    pub(super) pass: u64,
}

impl Errand for Release {
    type Output = ();
    const NAME: &str = "release";

    async fn run_here(self, registry: &Arc<Registry>, queue: &str) -> Result<()> {
        let release = move |live: &mut Live| {
            if mark_of(live, &self.outbox).pass == self.pass {
                set_mark(live, &self.outbox, &Mark { pass: self.pass, ..Mark::default() });
            }
            Ok(())
        };
        registry.get(queue, false).await?.run(release).await
    }
}

/// What a cancel marker asks for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CancelTag {
    pub(super) tag: String,
    pub(super) before: Timestamp,
}

impl Errand for CancelTag {
    type Output = u64;
    const NAME: &str = "cancel";

    async fn run_here(self, registry: &Arc<Registry>, queue: &str) -> Result<u64> {
        let selection =
            Selection { tag: Some(self.tag), before: Some(self.before), ..Selection::default() };
        registry.get(queue, false).await?.act(Action::Cancel, selection).await
    }
}
