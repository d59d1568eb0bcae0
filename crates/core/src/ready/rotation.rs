//! The order in which lanes take turns.
//!
//! Lanes with the same share form a group. Within a group, a lane that was served takes a new ticket, and the lowest
//! ticket goes next. Most queues have one group, and that is all there is to it.
//!
//! Between groups, each turn is paid for. A group weighs its share times its lanes that wait. Every turn, each group earns
//! its part of one credit, and the group with the most credit goes and pays that one. So one lane with a share of 3 beside
//! two plain lanes goes in the order a, b, a, c, a.
//!
//! A claim that names its lanes can't go by those credits, since other lanes of a group would spend what its own have earned. There
//! each lane counts the rounds that it has had, and the one that has had the fewest decides which group goes.

use doggedly_dense::SortedSet;

use super::turn::{ByKind, ClaimScope, Line, SendKind};
use crate::id::LaneId;

/// A group's credit stays within this, also if it is served out of turn again and again for the sake of a heavy message.
const MAX_CREDIT: f64 = 8.0;

#[derive(Debug)]
pub(super) struct Rotation {
    groups: Vec<Group>,
    /// Indexed by lane.
    places: Vec<Place>,
    next_ticket: u64,
    members: u8,
}

#[derive(Debug)]
struct Group {
    share: u16,
    credit: f64,
    /// Indexed by member.
    views: Vec<View>,
}

/// The lanes of one group that have something for one member, and are not parked.
#[derive(Debug, Default)]
struct View {
    /// Each lane's ticket, and the lane.
    by_ticket: ByKind<SortedSet<2>>,
    /// How many lanes stand in either of the two.
    lanes: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Place {
    /// The `first` ticket decides whose turn it is. The `resend` ticket decides who gets the next of the scarce
    /// re-sends: with one ticket for both, a lane that is busy with first sends would never get a re-send.
    tickets: ByKind<u64>,
    /// A bit for each member in whose view the lane stands.
    members: ByKind<u64>,
    group: u16,
    /// How many rounds it has had from claims that name their lanes. A turn is one part in `share` of a round.
    rounds: f64,
}

impl Place {
    fn is_in_view(&self, member: u8, kind: SendKind) -> bool {
        self.members[kind] & (1 << member) != 0
    }

    fn waits_for(&self, scope: ClaimScope<'_>) -> bool {
        SendKind::BOTH
            .into_iter()
            .any(|kind| scope.takes(kind) && self.is_in_view(scope.member, kind))
    }
}

/// The lane that goes next.
#[derive(Clone, Copy, Debug)]
pub(super) struct NextLane {
    pub(super) lane: LaneId,
    pub(super) could_resend: bool,
}

impl Rotation {
    pub(super) fn new(members: u8) -> Self {
        Self { groups: Vec::new(), places: Vec::new(), next_ticket: 0, members }
    }

    /// A rotation of the same lanes in the same order, in which no lane waits yet.
    pub(super) fn emptied(&self) -> Self {
        let groups = self.groups.iter().map(|group| Group::new(group.share, self.members));
        let places = self.places.iter().map(|place| Place { members: ByKind::default(), ..*place });
        Self { groups: groups.collect(), places: places.collect(), ..*self }
    }

    pub(super) fn copied(&self) -> Self {
        let mut copy = self.emptied();
        for (lane, place) in self.places.iter().enumerate() {
            copy.set_in_views(lane as LaneId, place.members, true);
        }
        copy
    }

    fn place(&self, lane: LaneId) -> &Place {
        &self.places[lane as usize]
    }

    /// Gives a new lane a place behind all others.
    pub(super) fn add_lane(&mut self, lane: LaneId, share: u16) {
        if self.places.len() <= lane as usize {
            self.places.resize(lane as usize + 1, Place::default());
        }
        let ticket = self.take_ticket();
        self.places[lane as usize] = Place {
            tickets: ByKind { first: ticket, resend: ticket },
            members: ByKind::default(),
            group: self.group_for(share),
            rounds: 0.0,
        };
    }

    fn take_ticket(&mut self) -> u64 {
        self.next_ticket += 1;
        self.next_ticket
    }

    fn group_for(&mut self, share: u16) -> u16 {
        if let Some(index) = self.groups.iter().position(|group| group.share == share) {
            return index as u16;
        }
        self.groups.reserve_exact(1);
        self.groups.push(Group::new(share, self.members));
        self.groups.len() as u16 - 1
    }

    pub(super) fn set_share(&mut self, lane: LaneId, share: u16) {
        let Place { members, group, .. } = *self.place(lane);
        if self.groups[usize::from(group)].share != share {
            self.set_in_views(lane, members, false);
            self.places[lane as usize].group = self.group_for(share);
            self.set_in_views(lane, members, true);
        }
    }

    fn set_in_views(&mut self, lane: LaneId, members: ByKind<u64>, present: bool) {
        for member in 0..self.members {
            for kind in SendKind::BOTH {
                if members[kind] & (1 << member) != 0 {
                    self.set(Line { member, kind, lane }, present);
                }
            }
        }
    }

    /// Has a lane wait for a turn, or ends that. Returns whether this changed anything.
    pub(super) fn set(&mut self, Line { member, kind, lane }: Line, present: bool) -> bool {
        let place = &mut self.places[lane as usize];
        if place.is_in_view(member, kind) == present {
            return false;
        }
        let waits =
            |place: &Place| (place.members.first | place.members.resend) & (1 << member) != 0;
        let view = &mut self.groups[usize::from(place.group)].views[usize::from(member)];
        view.lanes -= usize::from(waits(place));
        place.members[kind] ^= 1 << member;
        view.lanes += usize::from(waits(place));
        view.by_ticket[kind].set([place.tickets[kind], lane.into()], present);
        true
    }

    pub(super) fn has(&self, line: Line) -> bool {
        self.place(line.lane).is_in_view(line.member, line.kind)
    }

    /// Whether the lane waits for any member.
    pub(super) fn has_lane(&self, lane: LaneId) -> bool {
        let members = self.place(lane).members;
        members.first != 0 || members.resend != 0
    }

    /// Whether any lane waits with this kind, for any member.
    pub(super) fn has_any(&self, kind: SendKind) -> bool {
        let mut views = self.groups.iter().flat_map(|group| &group.views);
        views.any(|view| !view.by_ticket[kind].is_empty())
    }

    pub(super) fn next_lane(&self, scope: ClaimScope<'_>) -> Option<NextLane> {
        let group = self.next_group(scope)?;
        let first_lane = self.front(group, scope, SendKind::First);
        let resend_lane = self.front(group, scope, SendKind::Resend);
        let lane = match (first_lane, resend_lane) {
            (Some(first), Some(resend)) if self.goes_before(resend, first) => resend,
            _ => first_lane.or(resend_lane)?,
        };
        // A lane may re-send if the next re-send is its own, or if the rate has a re-send left for every lane.
        let could_resend = resend_lane == Some(lane)
            || (resend_lane.is_some()
                && scope.resends_left >= self.lanes_with_resends(scope.member));
        Some(NextLane { lane, could_resend })
    }

    fn lanes_with_resends(&self, member: u8) -> u64 {
        let views = self.groups.iter().map(|group| &group.views[usize::from(member)]);
        views.map(|view| view.by_ticket.resend.len() as u64).sum()
    }

    /// The group's lane with the lowest ticket for this kind, of those that the claim may take from.
    fn front(&self, group: usize, scope: ClaimScope<'_>, kind: SendKind) -> Option<LaneId> {
        if !scope.takes(kind) {
            return None;
        }
        let Some(lanes) = scope.lanes else {
            let view = &self.groups[group].views[usize::from(scope.member)];
            return view.by_ticket[kind].first().map(|[_, lane]| lane as LaneId);
        };
        let waiting = lanes.iter().copied().filter(|&lane| {
            let place = self.place(lane);
            usize::from(place.group) == group && place.is_in_view(scope.member, kind)
        });
        waiting.min_by_key(|&lane| self.place(lane).tickets[kind])
    }

    fn next_group(&self, scope: ClaimScope<'_>) -> Option<usize> {
        if self.groups.len() == 1 {
            return Some(0);
        }
        if let Some(lanes) = scope.lanes {
            let waiting =
                lanes.iter().map(|&lane| self.place(lane)).filter(|place| place.waits_for(scope));
            let furthest_behind =
                waiting.min_by(|one, other| one.rounds.total_cmp(&other.rounds))?;
            return Some(furthest_behind.group.into());
        }
        let mut richest = None;
        let mut most_credit = f64::NEG_INFINITY;
        for (index, earning) in self.earnings(scope).into_iter().enumerate() {
            let credit = self.groups[index].credit + earning;
            if earning > 0.0 && credit > most_credit {
                richest = Some(index);
                most_credit = credit;
            }
        }
        richest
    }

    /// Each group's part of the one credit that a turn of a claim on all lanes gives out. All are 0 if no lane waits.
    fn earnings(&self, scope: ClaimScope<'_>) -> Vec<f64> {
        let weight = |group: &Group| f64::from(group.share) * group.lanes_for(scope) as f64;
        let total = self.groups.iter().map(weight).sum::<f64>().max(1.0);
        self.groups.iter().map(|group| weight(group) / total).collect()
    }

    /// Charges a lane for a turn. Call it while the lane still waits.
    pub(super) fn pay(&mut self, lane: LaneId, scope: ClaimScope<'_>) {
        if self.groups.len() == 1 {
            return;
        }
        match scope.lanes {
            Some(lanes) => self.count_part_of_round(lane, lanes),
            None => self.pay_credit(lane, scope),
        }
    }

    /// A lane that has been idle first catches up with the last turns of the others, so it has saved nothing up.
    fn count_part_of_round(&mut self, lane: LaneId, beside: &[LaneId]) {
        let one_turn = |place: &Place| 1.0 / f64::from(self.groups[usize::from(place.group)].share);
        let last_turns = beside
            .iter()
            .map(|&other| self.place(other))
            .map(|place| place.rounds - one_turn(place));
        let place = self.place(lane);
        let rounds = last_turns.fold(place.rounds, f64::max) + one_turn(place);
        self.places[lane as usize].rounds = rounds;
    }

    fn pay_credit(&mut self, lane: LaneId, scope: ClaimScope<'_>) {
        let earnings = self.earnings(scope);
        let payer = usize::from(self.place(lane).group);
        for (index, (group, earning)) in self.groups.iter_mut().zip(earnings).enumerate() {
            let price = if index == payer { 1.0 } else { 0.0 };
            group.credit = (group.credit + earning - price).clamp(-MAX_CREDIT, MAX_CREDIT);
        }
    }

    /// Whether a lane has waited longer for a turn than another.
    pub(super) fn goes_before(&self, lane: LaneId, other: LaneId) -> bool {
        self.place(lane).tickets.first < self.place(other).tickets.first
    }

    /// Sends a lane to the back, for each kind of send whose chance its turn has used up.
    pub(super) fn send_to_back(&mut self, lane: LaneId, used_up: ByKind<bool>) {
        let ticket = self.take_ticket();
        for kind in SendKind::BOTH {
            if used_up[kind] {
                self.replace_ticket(lane, kind, ticket);
            }
        }
    }

    fn replace_ticket(&mut self, lane: LaneId, kind: SendKind, ticket: u64) {
        let place = &mut self.places[lane as usize];
        let old_ticket = std::mem::replace(&mut place.tickets[kind], ticket);
        for (member, view) in self.groups[usize::from(place.group)].views.iter_mut().enumerate() {
            if place.is_in_view(member as u8, kind) {
                view.by_ticket[kind].set([old_ticket, lane.into()], false);
                view.by_ticket[kind].set([ticket, lane.into()], true);
            }
        }
    }
}

impl Group {
    fn new(share: u16, members: u8) -> Self {
        Self { share, credit: 0.0, views: (0..members).map(|_| View::default()).collect() }
    }

    /// How many of its lanes have something for a claim on all lanes.
    fn lanes_for(&self, scope: ClaimScope<'_>) -> usize {
        let view = &self.views[usize::from(scope.member)];
        match (scope.takes(SendKind::First), scope.takes(SendKind::Resend)) {
            (true, true) => view.lanes,
            (true, false) => view.by_ticket.first.len(),
            (false, true) => view.by_ticket.resend.len(),
            (false, false) => 0,
        }
    }
}
