//! The transfers of one source for one destination.

use std::collections::BTreeSet;

use crate::{Seq, Time};

#[derive(Debug, Default)]
pub(super) struct Link {
    /// The transfers that have yet to arrive.
    pub(super) waiting: BTreeSet<Seq>,
    /// The transfers that have arrived, and are kept for an export. All are older than the waiting ones.
    pub(super) kept: BTreeSet<Seq>,
    pub(super) turn: Turn,
    /// How many more messages the destination last had room for, if it has a limit.
    pub(super) room: Option<u64>,
    /// Why the last shipment failed. While this is set, only empty ones are tried.
    pub(super) failure: Option<String>,
    /// How many shipments in a row have moved nothing.
    pub(super) vain_tries: u32,
    /// What is stored of how far the link has come. That is needed only while it shares records with a slower link.
    pub(super) position: Option<Position>,
}

/// When a link's next shipment may begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Turn {
    /// It has nothing to ship.
    #[default]
    Idle,
    InLine,
    /// One shipment is under way, and the next may begin when that has ended.
    Shipping,
    /// The destination is full or can't be reached, and is asked again at this time.
    Resting(Time),
}

/// The link is through with every transfer below `next`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub(super) next: Seq,
    pub(super) note: u64,
}

impl Link {
    pub(super) fn has(&self, seq: Seq) -> bool {
        self.waiting.contains(&seq) || self.kept.contains(&seq)
    }

    pub(super) fn first(&self) -> Option<Seq> {
        self.kept.first().or(self.waiting.first()).copied()
    }

    pub(super) fn is_unused(&self) -> bool {
        self.first().is_none() && self.position.is_none() && self.turn == Turn::Idle
    }

    /// Why nothing can move now, if that is so.
    pub(super) fn obstacle(&self) -> Option<&str> {
        let is_full = self.room == Some(0);
        self.failure.as_deref().or(is_full.then_some("the queue is full"))
    }
}
