//! The messages that are due, and the rotation in which their lanes take turns.
//!
//! Each pool member has its own view, since a message is open to some members before others; a queue
//! without a pool has one member. In each view, first sends and re-sends stand apart, so that re-sends
//! which wait for their rate are in nobody's way.
//!
//! A lane that was served takes a new ticket, and the lowest ticket goes next. A lane that turns out
//! to be unable to go is parked until something changes for it, so no claim looks at it twice.

use doggedly_dense::SortedSet;

use crate::lanes::LaneId;
use crate::timeline::LaneTimelines;
use crate::{Seq, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    First,
    Resend,
}

impl Kind {
    pub(crate) const BOTH: [Self; 2] = [Self::First, Self::Resend];
}

#[derive(Debug, Default)]
struct Line {
    messages: LaneTimelines,
    /// The lanes that have a message here and are not parked, by ticket.
    rotation: SortedSet<(u64, LaneId)>,
}

/// A lane's place in the rotations. Arrays are indexed by [`Kind`].
#[derive(Clone, Copy, Debug, Default)]
struct Seat {
    /// The first ticket decides whose turn it is. The second decides who gets the next of the scarce
    /// re-sends: with one ticket for both, a lane that is busy with first sends would never get any.
    tickets: [u64; 2],
    /// A bit for each member in whose rotation it stands.
    listed: [u64; 2],
    parked: bool,
    /// Whether this lane is in [`Ready::opened`].
    opened: bool,
}

/// What a claim may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reach<'a> {
    pub(crate) member: u8,
    /// `None` for all lanes.
    pub(crate) lanes: Option<&'a [LaneId]>,
    pub(crate) first_sends: bool,
    pub(crate) resends_left: u64,
}

/// A lane's turn, with the message that is first in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub(crate) lane: LaneId,
    pub(crate) seq: Seq,
    pub(crate) kind: Kind,
    /// Whether it had the chance to re-send, which a turn uses up whether or not it does.
    pub(crate) could_resend: bool,
}

#[derive(Debug)]
pub(crate) struct Ready {
    /// Indexed by member, then by [`Kind`].
    lines: Vec<[Line; 2]>,
    seats: Vec<Seat>,
    next_ticket: u64,
    /// The lanes that have joined a rotation since [`Ready::take_opened`], each once.
    opened: Vec<LaneId>,
}

impl Ready {
    pub(crate) fn new(members: u8) -> Self {
        Self {
            lines: (0..members).map(|_| Default::default()).collect(),
            seats: Vec::new(),
            next_ticket: 0,
            opened: Vec::new(),
        }
    }

    /// Seats a new lane behind all others.
    pub(crate) fn seat(&mut self, lane: LaneId) {
        self.seats.resize(self.seats.len().max(lane as usize + 1), Seat::default());
        let ticket = self.take_ticket();
        let seat = &mut self.seats[lane as usize];
        *seat = Seat { tickets: [ticket; 2], opened: seat.opened, ..Seat::default() };
    }

    fn take_ticket(&mut self) -> u64 {
        self.next_ticket += 1;
        self.next_ticket
    }

    pub(crate) fn set(
        &mut self,
        member: u8,
        kind: Kind,
        lane: LaneId,
        (due, seq): (Time, Seq),
        present: bool,
    ) {
        let messages = &mut self.lines[usize::from(member)][kind as usize].messages;
        messages.set(lane, due, seq, present);
        let occupied = present || messages.first(lane).is_some();
        self.list(member, kind, lane, occupied);
        self.wake(lane); // Its first message may be another now, and fit.
    }

    fn is_listed(&self, member: u8, kind: Kind, lane: LaneId) -> bool {
        self.seats[lane as usize].listed[kind as usize] & 1 << member != 0
    }

    fn list(&mut self, member: u8, kind: Kind, lane: LaneId, listed: bool) {
        if self.is_listed(member, kind, lane) != listed {
            let seat = &mut self.seats[lane as usize];
            seat.listed[kind as usize] ^= 1 << member;
            if listed && !seat.opened {
                seat.opened = true;
                self.opened.push(lane);
            }
            self.lines[usize::from(member)][kind as usize]
                .rotation
                .set((seat.tickets[kind as usize], lane), listed);
        }
    }

    pub(crate) fn take_opened(&mut self, mut visit: impl FnMut(LaneId)) {
        for lane in self.opened.drain(..) {
            self.seats[lane as usize].opened = false;
            visit(lane);
        }
    }

    pub(crate) fn is_in_any_rotation(&self, lane: LaneId) -> bool {
        self.seats[lane as usize].listed != [0, 0]
    }

    /// Takes a lane that can't go out of a member's rotations, until [`Ready::wake`].
    pub(crate) fn park(&mut self, member: u8, kinds: &[Kind], lane: LaneId) {
        self.seats[lane as usize].parked = true;
        kinds.iter().for_each(|&kind| self.list(member, kind, lane, false));
    }

    /// Puts a parked lane back, with the tickets that it had.
    pub(crate) fn wake(&mut self, lane: LaneId) {
        if !std::mem::take(&mut self.seats[lane as usize].parked) {
            return;
        }
        for member in 0..self.lines.len() as u8 {
            for kind in Kind::BOTH {
                let occupied = self.line(member, kind).messages.first(lane).is_some();
                self.list(member, kind, lane, occupied);
            }
        }
    }

    fn line(&self, member: u8, kind: Kind) -> &Line {
        &self.lines[usize::from(member)][kind as usize]
    }

    pub(crate) fn next_turn(&self, reach: Reach<'_>) -> Option<Turn> {
        let first = if reach.first_sends { self.front(reach, Kind::First) } else { None };
        let resend = if reach.resends_left > 0 { self.front(reach, Kind::Resend) } else { None };
        let lane = [first, resend]
            .into_iter()
            .flatten()
            .min_by_key(|&lane| self.seats[lane as usize].tickets[0])?;

        let enough_for_all =
            reach.resends_left >= self.line(reach.member, Kind::Resend).rotation.len() as u64;
        let could_resend = resend.is_some_and(|front| front == lane || enough_for_all);
        let head = |kind, allowed: bool| {
            let messages = &self.line(reach.member, kind).messages;
            (allowed && self.is_listed(reach.member, kind, lane))
                .then(|| Some((messages.first(lane)?, kind)))?
        };
        let heads = [head(Kind::First, reach.first_sends), head(Kind::Resend, could_resend)];
        let ((_, seq), kind) = heads.into_iter().flatten().min()?;
        Some(Turn { lane, seq, kind, could_resend })
    }

    fn front(&self, reach: Reach<'_>, kind: Kind) -> Option<LaneId> {
        match reach.lanes {
            None => self.line(reach.member, kind).rotation.first().map(|(_, lane)| lane),
            Some(lanes) => (lanes.iter().copied())
                .filter(|&lane| self.is_listed(reach.member, kind, lane))
                .min_by_key(|&lane| self.seats[lane as usize].tickets[kind as usize]),
        }
    }

    /// A lane's due messages of one kind, earliest first.
    pub(crate) fn messages(
        &self,
        member: u8,
        kind: Kind,
        lane: LaneId,
    ) -> impl Iterator<Item = Seq> {
        self.line(member, kind).messages.iter(lane).map(|(_, seq)| seq)
    }

    pub(crate) fn goes_before(&self, lane: LaneId, other: LaneId) -> bool {
        self.seats[lane as usize].tickets[0] < self.seats[other as usize].tickets[0]
    }

    /// Sends the lane to the back.
    pub(crate) fn served(&mut self, turn: Turn) {
        let ticket = self.take_ticket();
        let seat = &mut self.seats[turn.lane as usize];
        for kind in 0..=usize::from(turn.could_resend) {
            let before = std::mem::replace(&mut seat.tickets[kind], ticket);
            for (_, lines) in self
                .lines
                .iter_mut()
                .enumerate()
                .filter(|(member, _)| seat.listed[kind] & 1 << member != 0)
            {
                lines[kind].rotation.set((before, turn.lane), false);
                lines[kind].rotation.set((ticket, turn.lane), true);
            }
        }
    }
}
