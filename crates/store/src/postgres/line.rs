//! Lets a queue's commit do its writes while the one ahead of it syncs, on another connection.
//!
//! It says `COMMIT` only once that one is stored, so none ever lands out of order or after a failure.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use doggedly_core::Seq;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Error;

/// A commit is compared only with the one ahead, so the one before that must have ended.
pub(super) const COMMITS_AT_ONCE: usize = 2;

/// A row that a commit writes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Written {
    /// The queue's own, which every commit locks.
    Queue,
    Message(Seq),
    Note(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Stage {
    Waiting,
    /// It has a connection. Until then, the one behind could take the last that a pooler has.
    Begun,
    Stored,
}

/// The end of one queue's line of commits.
#[derive(Debug, Default)]
pub(super) struct Line(Mutex<Option<Last>>);

#[derive(Debug)]
struct Last {
    rows: Weak<BTreeSet<Written>>,
    stage: watch::Receiver<Stage>,
}

/// One commit's place in a line. Dropping it before [`Place::stored`] fails the one behind.
pub(super) struct Place {
    _rows: Arc<BTreeSet<Written>>,
    stage: watch::Sender<Stage>,
    ahead: Option<watch::Receiver<Stage>>,
    /// How far the one ahead must have come for this one to begin.
    begins_after: Stage,
}

impl Line {
    pub(super) fn join(&self, rows: BTreeSet<Written>) -> Place {
        let (rows, (stage, watched)) = (Arc::new(rows), watch::channel(Stage::Waiting));
        let ahead = self.0.lock().replace(Last { rows: Arc::downgrade(&rows), stage: watched });
        let collides =
            ahead.as_ref().and_then(|ahead| ahead.rows.upgrade()).is_some_and(|theirs| {
                [&rows, &theirs].iter().any(|rows| rows.contains(&Written::Queue))
                    || !rows.is_disjoint(&theirs)
            });
        let begins_after = if collides { Stage::Stored } else { Stage::Begun };
        Place { _rows: rows, stage, ahead: ahead.map(|ahead| ahead.stage), begins_after }
    }
}

impl Place {
    pub(super) async fn may_begin(&self) -> Result<(), Error> {
        self.wait_for(self.begins_after).await
    }

    pub(super) fn begun(&self) {
        self.stage.send_replace(Stage::Begun);
    }

    pub(super) async fn may_commit(&self) -> Result<(), Error> {
        self.wait_for(Stage::Stored).await
    }

    pub(super) fn stored(self) {
        self.stage.send_replace(Stage::Stored);
    }

    async fn wait_for(&self, wanted: Stage) -> Result<(), Error> {
        let Some(mut ahead) = self.ahead.clone() else { return Ok(()) };
        let reached = ahead.wait_for(|&stage| stage >= wanted).await;
        reached.map(drop).map_err(|_| Error::Failed("an earlier commit has failed".into()))
    }
}
