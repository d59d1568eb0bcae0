//! The messages that are due, and whose turn it is.
//!
//! Each priority that is in use has a *level*: its due messages, and a [`rotation`] of their lanes. The highest level that
//! has something for a claim goes, except in a [`spare`] turn. A queue that uses no priorities has one level and no spare turns.
//!
//! Each pool member has its own view, since a message is open to some members before others; a queue
//! without a pool has one member. In each view, first sends and re-sends stand apart, so that re-sends
//! which wait for their rate are in nobody's way.
//!
//! A lane that turns out to be unable to go is parked until something changes for that lane, so no claim looks at it twice.
//! It is parked on every level, or its light messages of one priority could overtake a heavy one of another forever.

mod rotation;
mod spare;
mod turn;

use self::rotation::{NextLane, Rotation};
use self::spare::Spare;
use self::turn::ByKind;
pub(crate) use self::turn::{ClaimScope, Line, SendKind, Turn};
use crate::id::LaneId;
use crate::timeline::LaneTimelines;
use crate::{Seq, Time};

#[derive(Debug)]
pub(crate) struct Ready {
    /// Highest first. The level of priority 0 is always there.
    levels: Vec<Level>,
    /// Made with the second level.
    spare: Option<Box<Spare>>,
    /// Indexed by lane.
    flags: Vec<LaneFlags>,
    /// The lanes that have joined a rotation since [`Ready::take_opened`], each once.
    opened: Vec<LaneId>,
    members: u8,
}

#[derive(Debug)]
struct Level {
    priority: i8,
    /// How many messages are due, for any member.
    due: u64,
    /// Indexed by member.
    messages: Vec<ByKind<LaneTimelines>>,
    rotation: Rotation,
}

#[derive(Clone, Copy, Debug, Default)]
struct LaneFlags {
    is_parked: bool,
    /// Whether the lane is in [`Ready::opened`].
    is_opened: bool,
}

impl Level {
    fn new(priority: i8, members: u8, rotation: Rotation) -> Self {
        let messages = (0..members).map(|_| ByKind::default()).collect();
        Self { priority, due: 0, messages, rotation }
    }

    fn messages_of(&self, line: Line) -> &LaneTimelines {
        &self.messages[usize::from(line.member)][line.kind]
    }

    fn has_messages(&self, line: Line) -> bool {
        self.messages_of(line).first(line.lane).is_some()
    }
}

impl Ready {
    pub(crate) fn new(members: u8) -> Self {
        let levels = vec![Level::new(0, members, Rotation::new(members))];
        Self { levels, spare: None, flags: Vec::new(), opened: Vec::new(), members }
    }

    /// The rotation that has every lane with a due message, but for those that are parked.
    fn rotation_of_all(&self) -> &Rotation {
        match &self.spare {
            Some(spare) => &spare.rotation,
            None => &self.levels[0].rotation,
        }
    }

    fn find_level(&self, priority: i8) -> Result<usize, usize> {
        self.levels.binary_search_by(|level| priority.cmp(&level.priority))
    }

    fn level_index(&self, priority: i8) -> usize {
        self.find_level(priority).expect("the priority of a due message has a level")
    }

    // Lanes.

    /// Gives a new lane a place behind all others.
    pub(crate) fn add_lane(&mut self, lane: LaneId, share: u16) {
        if self.flags.len() <= lane as usize {
            self.flags.resize(lane as usize + 1, LaneFlags::default());
        }
        // `is_opened` stays, since the last lane with this id may be in `opened` still.
        self.flags[lane as usize].is_parked = false;
        for level in &mut self.levels {
            level.rotation.add_lane(lane, share);
        }
        if let Some(spare) = &mut self.spare {
            spare.add_lane(lane, share);
        }
    }

    pub(crate) fn set_share(&mut self, lane: LaneId, share: u16) {
        for level in &mut self.levels {
            level.rotation.set_share(lane, share);
        }
        if let Some(spare) = &mut self.spare {
            spare.rotation.set_share(lane, share);
        }
    }

    /// Takes a lane that can't go out of a member's rotations, until [`Ready::wake`].
    pub(crate) fn park(&mut self, member: u8, kinds: &[SendKind], lane: LaneId) {
        self.flags[lane as usize].is_parked = true;
        for &kind in kinds {
            let line = Line { member, kind, lane };
            for level in &mut self.levels {
                level.rotation.set(line, false);
            }
            if let Some(spare) = &mut self.spare {
                spare.rotation.set(line, false);
            }
        }
    }

    /// Puts a parked lane back, with the tickets that it had.
    pub(crate) fn wake(&mut self, lane: LaneId) {
        if !std::mem::take(&mut self.flags[lane as usize].is_parked) {
            return;
        }
        for member in 0..self.members {
            for kind in SendKind::BOTH {
                let line = Line { member, kind, lane };
                for index in 0..self.levels.len() {
                    self.set_in_rotations(index, line, self.levels[index].has_messages(line));
                }
            }
        }
    }

    fn set_in_rotations(&mut self, level: usize, line: Line, present: bool) {
        if !self.levels[level].rotation.set(line, present) {
            return;
        }
        if let Some(spare) = &mut self.spare {
            let is_on_any_level =
                present || self.levels.iter().any(|level| level.rotation.has(line));
            spare.rotation.set(line, is_on_any_level);
        }
        let flags = &mut self.flags[line.lane as usize];
        if present && !flags.is_opened {
            flags.is_opened = true;
            self.opened.push(line.lane);
        }
    }

    pub(crate) fn take_opened(&mut self, mut visit: impl FnMut(LaneId)) {
        for lane in self.opened.drain(..) {
            self.flags[lane as usize].is_opened = false;
            visit(lane);
        }
    }

    pub(crate) fn is_in_any_rotation(&self, lane: LaneId) -> bool {
        self.rotation_of_all().has_lane(lane)
    }

    /// Whether any lane that is not parked has a due message of this kind.
    pub(crate) fn has_any(&self, kind: SendKind) -> bool {
        self.rotation_of_all().has_any(kind)
    }

    /// Whether a message of another priority may be what has parked this line.
    pub(crate) fn is_parked_among_priorities(&self, line: Line) -> bool {
        self.has_several_priorities() && !self.rotation_of_all().has(line)
    }

    // Messages.

    /// Counts a message as due, or ends that. Call it before the message is added to any member's view.
    pub(crate) fn count_due(&mut self, priority: i8, present: bool) {
        let index = self.find_level(priority).unwrap_or_else(|index| {
            self.add_level(index, priority);
            index
        });
        let due = &mut self.levels[index].due;
        *due = if present { *due + 1 } else { *due - 1 };
    }

    fn add_level(&mut self, index: usize, priority: i8) {
        if self.spare.is_none() {
            let spare = Spare::new(self.levels[0].rotation.copied(), self.flags.len());
            self.spare = Some(Box::new(spare));
        }
        let rotation = self.rotation_of_all().emptied();
        self.levels.insert(index, Level::new(priority, self.members, rotation));
    }

    /// Adds a due message to a member's view, or takes the message out.
    pub(crate) fn set(&mut self, line: Line, priority: i8, due: Time, seq: Seq, present: bool) {
        let index = self.level_index(priority);
        let level = &mut self.levels[index];
        level.messages[usize::from(line.member)][line.kind].set(line.lane, due, seq, present);
        let has_messages = present || level.has_messages(line);
        self.set_in_rotations(index, line, has_messages);
        self.wake(line.lane); // The lane's first message may be another now, and may fit.
    }

    /// For each priority, highest first, a lane's due messages of one kind, earliest first.
    pub(crate) fn messages(&self, line: Line) -> impl Iterator<Item = impl Iterator<Item = Seq>> {
        self.levels
            .iter()
            .map(move |level| level.messages_of(line).iter(line.lane).map(|(_, seq)| seq))
    }

    pub(crate) fn due_above(&self, priority: i8) -> u64 {
        self.levels
            .iter()
            .take_while(|level| level.priority > priority)
            .map(|level| level.due)
            .sum()
    }

    fn has_several_priorities(&self) -> bool {
        self.spare.is_some() && self.levels.iter().filter(|level| level.due > 0).count() > 1
    }

    // Turns.

    pub(crate) fn next_turn(&self, scope: ClaimScope<'_>) -> Option<Turn> {
        if let Some(spare) = &self.spare
            && self.has_several_priorities()
            && let Some((next, scope)) = spare.lane_due(scope)
        {
            let turn = earliest_of(&self.levels, next, scope)?;
            return Some(Turn { is_spare: true, ..turn });
        }
        for level in self.levels.iter().filter(|level| level.due > 0) {
            if let Some(next) = level.rotation.next_lane(scope) {
                return earliest_of(std::slice::from_ref(level), next, scope);
            }
        }
        None
    }

    /// Whether a turn goes before the turn of the message for which room is kept.
    pub(crate) fn goes_before(&self, turn: Turn, reserved: Turn) -> bool {
        if turn.is_spare {
            self.rotation_of_all().goes_before(turn.lane, reserved.lane)
        } else if reserved.is_spare {
            false
        } else if turn.priority == reserved.priority {
            self.levels[self.level_index(turn.priority)]
                .rotation
                .goes_before(turn.lane, reserved.lane)
        } else {
            turn.priority > reserved.priority
        }
    }

    /// Says that a claim has found no room for the message whose turn it is.
    pub(crate) fn note_lack_of_room(&mut self, scope: ClaimScope<'_>) {
        if self.has_several_priorities()
            && let Some(spare) = &mut self.spare
        {
            spare.count_last_turn(scope);
        }
    }

    /// Call this before a turn's message is leased, and [`Ready::end_turn`] after.
    pub(crate) fn begin_turn(&mut self, turn: Turn, scope: ClaimScope<'_>) {
        let passes_others = self.has_several_priorities();
        match &mut self.spare {
            Some(spare) if passes_others || turn.is_spare => spare.count(turn, scope),
            Some(spare) => spare.end_wait(turn.lane),
            None => {}
        }
        if !turn.is_spare {
            let index = self.level_index(turn.priority);
            self.levels[index].rotation.pay(turn.lane, scope);
        }
    }

    /// Sends the lane that has had its turn to the back.
    pub(crate) fn end_turn(&mut self, turn: Turn) {
        let index = self.level_index(turn.priority);
        let mut used_up = ByKind { first: true, resend: turn.could_resend };
        match &mut self.spare {
            Some(spare) if turn.is_spare => {
                // Spare turns are too rare for a re-send to cost a lane the one for its first sends.
                used_up.first = turn.could_send_first;
                spare.rotation.send_to_back(turn.lane, used_up);
            }
            _ => self.levels[index].rotation.send_to_back(turn.lane, used_up),
        }
    }
}

/// The turn of a lane's longest-waiting message on these levels.
fn earliest_of(levels: &[Level], next: NextLane, scope: ClaimScope<'_>) -> Option<Turn> {
    let NextLane { lane, could_resend } = next;
    let mut earliest: Option<(Time, Turn)> = None;
    for level in levels {
        for (kind, may_go) in
            [(SendKind::First, scope.first_sends), (SendKind::Resend, could_resend)]
        {
            let line = Line { member: scope.member, kind, lane };
            if may_go
                && level.rotation.has(line)
                && let Some((due, seq)) = level.messages_of(line).first(lane)
                && earliest.is_none_or(|(other_due, other)| (due, seq) < (other_due, other.seq))
            {
                let turn = Turn {
                    lane,
                    seq,
                    priority: level.priority,
                    kind,
                    could_resend,
                    could_send_first: scope.first_sends,
                    is_spare: false,
                };
                earliest = Some((due, turn));
            }
        }
    }
    earliest.map(|(_, turn)| turn)
}
