//! What a claim may take, and what it is offered.

use std::ops::{Index, IndexMut};

use crate::Seq;
use crate::id::LaneId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SendKind {
    /// Any delivery of a message that was never accepted.
    First,
    Resend,
}

impl SendKind {
    pub(crate) const BOTH: [Self; 2] = [Self::First, Self::Resend];
}

/// One value for first sends, and one for re-sends.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ByKind<T> {
    pub(super) first: T,
    pub(super) resend: T,
}

impl<T> Index<SendKind> for ByKind<T> {
    type Output = T;

    fn index(&self, kind: SendKind) -> &T {
        match kind {
            SendKind::First => &self.first,
            SendKind::Resend => &self.resend,
        }
    }
}

impl<T> IndexMut<SendKind> for ByKind<T> {
    fn index_mut(&mut self, kind: SendKind) -> &mut T {
        match kind {
            SendKind::First => &mut self.first,
            SendKind::Resend => &mut self.resend,
        }
    }
}

/// What a claim may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClaimScope<'a> {
    pub(crate) member: u8,
    /// `None` for all lanes. No lane is named twice.
    pub(crate) lanes: Option<&'a [LaneId]>,
    pub(crate) first_sends: bool,
    pub(crate) resends_left: u64,
    /// One turn in so many is a spare turn.
    pub(crate) spare_every: u16,
}

impl ClaimScope<'_> {
    pub(super) fn takes(self, kind: SendKind) -> bool {
        match kind {
            SendKind::First => self.first_sends,
            SendKind::Resend => self.resends_left > 0,
        }
    }

    pub(super) fn resends_only(self) -> Self {
        Self { first_sends: false, ..self }
    }
}

/// A lane's turn, with the message that is first in that lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub(crate) lane: LaneId,
    pub(crate) seq: Seq,
    pub(crate) priority: i8,
    pub(crate) kind: SendKind,
    /// Whether the lane had the chance to re-send. A turn uses that chance up, even with a first send.
    pub(crate) could_resend: bool,
    /// Whether it had the chance of a first send.
    pub(crate) could_send_first: bool,
    /// Whether the turn is given as if there were no priorities.
    pub(crate) is_spare: bool,
}

/// Where a due message stands.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Line {
    pub(crate) member: u8,
    pub(crate) kind: SendKind,
    pub(crate) lane: LaneId,
}
