//! The messages that are due, and the rotation in which their lanes take turns.
//!
//! Each pool member has its own view, since a message is open to some members before others; a queue
//! without a pool has one member. In each view, first sends and re-sends stand apart, so that re-sends
//! which wait for their rate are in nobody's way.
//!
//! A lane that was served takes a new ticket, and the lowest ticket goes next. A lane that turns out
//! to be unable to go is parked until something changes for that lane, so no claim looks at it twice.

use std::ops::{Index, IndexMut};

use doggedly_dense::SortedSet;

use crate::id::LaneId;
use crate::timeline::LaneTimelines;
use crate::{Seq, Time};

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
struct ByKind<T> {
    first: T,
    resend: T,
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

/// The messages of one kind that one member may claim.
#[derive(Debug, Default)]
struct DueMessages {
    by_lane: LaneTimelines,
    /// The lanes that have a message here and are not parked, by ticket.
    rotation: SortedSet<(u64, LaneId)>,
}

/// A lane's place in the rotations.
#[derive(Clone, Copy, Debug, Default)]
struct LanePlace {
    /// The `first` ticket decides whose turn it is. The `resend` ticket decides who gets the next of the scarce
    /// re-sends: with one ticket for both, a lane that is busy with first sends would never get a re-send.
    tickets: ByKind<u64>,
    /// A bit for each member in whose rotation the lane stands.
    members: ByKind<u64>,
    parked: bool,
    /// Whether the lane is in [`Ready::opened`].
    opened: bool,
}

impl LanePlace {
    fn is_in_rotation(&self, member: u8, kind: SendKind) -> bool {
        self.members[kind] & (1 << member) != 0
    }
}

/// What a claim may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClaimScope<'a> {
    pub(crate) member: u8,
    /// `None` for all lanes.
    pub(crate) lanes: Option<&'a [LaneId]>,
    pub(crate) first_sends: bool,
    pub(crate) resends_left: u64,
}

/// A lane's turn, with the message that is first in that lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub(crate) lane: LaneId,
    pub(crate) seq: Seq,
    pub(crate) kind: SendKind,
    /// Whether the lane had the chance to re-send. A turn uses that chance up, even with a first send.
    pub(crate) could_resend: bool,
}

#[derive(Debug)]
pub(crate) struct Ready {
    /// Indexed by member.
    views: Vec<ByKind<DueMessages>>,
    /// Indexed by lane.
    places: Vec<LanePlace>,
    next_ticket: u64,
    /// The lanes that have joined a rotation since [`Ready::take_opened`], each once.
    opened: Vec<LaneId>,
}

impl Ready {
    pub(crate) fn new(members: u8) -> Self {
        Self {
            views: (0..members).map(|_| ByKind::default()).collect(),
            places: Vec::new(),
            next_ticket: 0,
            opened: Vec::new(),
        }
    }

    fn due(&self, member: u8, kind: SendKind) -> &DueMessages {
        &self.views[usize::from(member)][kind]
    }

    fn place(&self, lane: LaneId) -> &LanePlace {
        &self.places[lane as usize]
    }

    /// Gives a new lane a place behind all others.
    pub(crate) fn add_lane(&mut self, lane: LaneId) {
        if self.places.len() <= lane as usize {
            self.places.resize(lane as usize + 1, LanePlace::default());
        }
        let ticket = self.take_ticket();
        let place = &mut self.places[lane as usize];
        *place = LanePlace {
            tickets: ByKind { first: ticket, resend: ticket },
            opened: place.opened, // The last lane with this id may be in `opened` still.
            ..LanePlace::default()
        };
    }

    fn take_ticket(&mut self) -> u64 {
        self.next_ticket += 1;
        self.next_ticket
    }

    /// Adds a due message to a member's view, or takes the message out.
    pub(crate) fn set(
        &mut self,
        member: u8,
        kind: SendKind,
        lane: LaneId,
        due: Time,
        seq: Seq,
        present: bool,
    ) {
        let messages = &mut self.views[usize::from(member)][kind].by_lane;
        messages.set(lane, due, seq, present);
        let has_messages = present || messages.first(lane).is_some();
        self.set_in_rotation(member, kind, lane, has_messages);
        self.wake(lane); // The lane's first message may be another now, and may fit.
    }

    fn set_in_rotation(&mut self, member: u8, kind: SendKind, lane: LaneId, present: bool) {
        let place = &mut self.places[lane as usize];
        if place.is_in_rotation(member, kind) == present {
            return;
        }
        place.members[kind] ^= 1 << member;
        self.views[usize::from(member)][kind].rotation.set((place.tickets[kind], lane), present);
        if present && !place.opened {
            place.opened = true;
            self.opened.push(lane);
        }
    }

    pub(crate) fn take_opened(&mut self, mut visit: impl FnMut(LaneId)) {
        for lane in self.opened.drain(..) {
            self.places[lane as usize].opened = false;
            visit(lane);
        }
    }

    pub(crate) fn is_in_any_rotation(&self, lane: LaneId) -> bool {
        let members = self.place(lane).members;
        members.first != 0 || members.resend != 0
    }

    /// Takes a lane that can't go out of a member's rotations, until [`Ready::wake`].
    pub(crate) fn park(&mut self, member: u8, kinds: &[SendKind], lane: LaneId) {
        self.places[lane as usize].parked = true;
        for &kind in kinds {
            self.set_in_rotation(member, kind, lane, false);
        }
    }

    /// Puts a parked lane back, with the tickets that it had.
    pub(crate) fn wake(&mut self, lane: LaneId) {
        if !self.place(lane).parked {
            return;
        }
        self.places[lane as usize].parked = false;
        for member in 0..self.views.len() as u8 {
            for kind in SendKind::BOTH {
                let has_messages = self.due(member, kind).by_lane.first(lane).is_some();
                self.set_in_rotation(member, kind, lane, has_messages);
            }
        }
    }

    pub(crate) fn next_turn(&self, scope: ClaimScope<'_>) -> Option<Turn> {
        let member = scope.member;
        let first_lane = if scope.first_sends { self.front(scope, SendKind::First) } else { None };
        let resend_lane =
            if scope.resends_left > 0 { self.front(scope, SendKind::Resend) } else { None };
        let lane = match (first_lane, resend_lane) {
            (Some(first), Some(resend)) if self.goes_before(resend, first) => resend,
            _ => first_lane.or(resend_lane)?,
        };

        // A lane may re-send if the next re-send is its own, or if the rate has a re-send left for every lane.
        let lanes_with_resends = self.due(member, SendKind::Resend).rotation.len() as u64;
        let could_resend = resend_lane == Some(lane)
            || (resend_lane.is_some() && scope.resends_left >= lanes_with_resends);
        let first_send =
            if scope.first_sends { self.earliest(member, SendKind::First, lane) } else { None };
        let resend =
            if could_resend { self.earliest(member, SendKind::Resend, lane) } else { None };

        if let Some((due, seq)) = resend
            && first_send.is_none_or(|first_send| (due, seq) < first_send)
        {
            return Some(Turn { lane, seq, kind: SendKind::Resend, could_resend });
        }
        let (_, seq) = first_send?;
        Some(Turn { lane, seq, kind: SendKind::First, could_resend })
    }

    /// The lane with the lowest ticket for this kind, of those that the claim may take from.
    fn front(&self, scope: ClaimScope<'_>, kind: SendKind) -> Option<LaneId> {
        let Some(lanes) = scope.lanes else {
            return self.due(scope.member, kind).rotation.first().map(|(_, lane)| lane);
        };
        let lanes = lanes.iter().copied();
        let waiting = lanes.filter(|&lane| self.place(lane).is_in_rotation(scope.member, kind));
        waiting.min_by_key(|&lane| self.place(lane).tickets[kind])
    }

    /// A lane's earliest due message of this kind, unless the lane is parked.
    fn earliest(&self, member: u8, kind: SendKind, lane: LaneId) -> Option<(Time, Seq)> {
        if !self.place(lane).is_in_rotation(member, kind) {
            return None;
        }
        self.due(member, kind).by_lane.first(lane)
    }

    /// A lane's due messages of one kind, earliest first.
    pub(crate) fn messages(
        &self,
        member: u8,
        kind: SendKind,
        lane: LaneId,
    ) -> impl Iterator<Item = Seq> {
        self.due(member, kind).by_lane.iter(lane).map(|(_, seq)| seq)
    }

    pub(crate) fn goes_before(&self, lane: LaneId, other: LaneId) -> bool {
        self.place(lane).tickets.first < self.place(other).tickets.first
    }

    /// Sends the lane that has had its turn to the back.
    pub(crate) fn served(&mut self, turn: Turn) {
        let ticket = self.take_ticket();
        self.replace_ticket(turn.lane, SendKind::First, ticket);
        if turn.could_resend {
            self.replace_ticket(turn.lane, SendKind::Resend, ticket);
        }
    }

    fn replace_ticket(&mut self, lane: LaneId, kind: SendKind, ticket: u64) {
        let place = &mut self.places[lane as usize];
        let old_ticket = std::mem::replace(&mut place.tickets[kind], ticket);
        for (member, view) in self.views.iter_mut().enumerate() {
            if place.is_in_rotation(member as u8, kind) {
                view[kind].rotation.set((old_ticket, lane), false);
                view[kind].rotation.set((ticket, lane), true);
            }
        }
    }
}
