//! Checks that no lane and no message is passed over without bound.
//!
//! The ledger knows some times only within bounds, so this checker counts a message as waiting only if the
//! message surely could have gone.

use std::collections::BTreeSet;

use super::ledger::{Entry, Ledger, Life};
use super::rules::LANES;

/// Who asks, and for what.
pub(super) struct Asker {
    pub(super) worker: usize,
    pub(super) lanes: Vec<u8>,
    /// A stopped sink's probe takes the least recently tried message of a lane, and not the first.
    pub(super) is_probe: bool,
}

/// Indexed by the lane that waits, and then by the lane that went.
type Passes = [[u8; LANES as usize]; LANES as usize];

#[derive(Default)]
pub(super) struct Fairness {
    /// How often each other lane has gone before a lane's first send, since that lane's last turn.
    passes: Passes,
    /// The same, for re-sends that have gone before a lane's re-send.
    resend_passes: Passes,
    /// The messages for which a claim may have reserved room. Such a message keeps its place if an earlier
    /// one turns up in its lane.
    may_be_reserved: BTreeSet<String>,
}

/// The messages of one lane that are surely due and open to the asker.
struct DueMessages {
    positions: Vec<usize>,
    /// Whether the lane is surely not resting, and within its own limits whichever message is first.
    lane_may_go: bool,
}

impl DueMessages {
    fn of(ledger: &Ledger, lane: u8, asker: &Asker) -> Self {
        let rules = &ledger.rules;
        let load = ledger.load(Some(lane));
        let mut positions = Vec::new();
        let mut lane_may_go = ledger.rested_by[usize::from(lane)] <= ledger.now
            && ledger.allows(rules.lane.rate, |delivery| delivery.lane == lane);
        for (position, entry) in ledger.entries.iter().enumerate() {
            if entry.lane != lane || !may_be_due(ledger, entry) {
                continue;
            }
            lane_may_go &= ledger.fits(entry, load, rules.lane);
            if entry.due_by <= ledger.now
                && entry.turn_of(asker.worker, rules.members) <= ledger.now
                && surely_holds_its_key(ledger, position)
            {
                positions.push(position);
            }
        }
        Self { positions, lane_may_go }
    }

    fn first_send_may_go(&self, ledger: &Ledger) -> bool {
        self.lane_may_go && self.positions.iter().any(|&at| !ledger.entries[at].accepted)
    }

    fn resend_may_go(&self, ledger: &Ledger) -> bool {
        self.lane_may_go
            && self.positions.iter().any(|&at| ledger.entries[at].accepted)
            && ledger.allows(Some(ledger.rules.resend_rate), |delivery| delivery.is_resend)
    }

    /// The messages that have surely waited longer than the one at `position`, and stand in its way.
    fn ahead_of<'a>(
        &'a self,
        ledger: &'a Ledger,
        position: usize,
    ) -> impl Iterator<Item = &'a Entry> {
        let entry = &ledger.entries[position];
        self.positions.iter().filter_map(move |&other_position| {
            let other = &ledger.entries[other_position];
            // A re-send that waits for its rate holds up no first send. A first send that waits for room
            // holds up no re-send that has its quota already, nor one whose spare turn it is.
            let waits_for_first_sends = !ledger.rules.hold_quota && !ledger.has_priorities;
            let is_in_same_line =
                other.accepted == entry.accepted || (entry.accepted && waits_for_first_sends);
            let is_earlier = (other.due_by, other_position) < (entry.not_before, position);
            (is_in_same_line && is_earlier).then_some(other)
        })
    }

    /// A message of the same priority that must go before the one at `position`.
    fn earlier_than<'a>(&'a self, ledger: &'a Ledger, position: usize) -> Option<&'a Entry> {
        self.ahead_of(ledger, position)
            .find(|other| other.priority == ledger.entries[position].priority)
    }
}

fn may_be_due(ledger: &Ledger, entry: &Entry) -> bool {
    entry.life == Life::Live && entry.held.is_none() && entry.not_before <= ledger.now
}

fn surely_holds_its_key(ledger: &Ledger, position: usize) -> bool {
    let entry = &ledger.entries[position];
    if entry.order_key.is_none() || entry.begun {
        return true;
    }
    for (other_position, other) in ledger.entries.iter().enumerate() {
        let may_be_ahead = other_position < position || other.deliveries > 0;
        if other_position != position && other.order_key == entry.order_key && may_be_ahead {
            return false;
        }
    }
    true
}

impl Fairness {
    /// A lane that has been empty starts again behind all others.
    pub(super) fn forget_empty_lanes(&mut self, ledger: &Ledger) {
        for lane in 0..LANES {
            if !ledger.entries.iter().any(|entry| entry.lane == lane) {
                self.end_wait(lane);
            }
        }
    }

    /// A load or a new policy may start the rotation anew.
    pub(super) fn forget_turns(&mut self) {
        for lane in 0..LANES {
            self.end_wait(lane);
        }
    }

    fn end_wait(&mut self, lane: u8) {
        self.passes[usize::from(lane)] = Default::default();
        self.resend_passes[usize::from(lane)] = Default::default();
    }

    /// Checks that a delivery which passes a higher priority is of its lane's longest-waiting message. Returns whether it
    /// passes one. How often that may happen shows only [under load](super::overload).
    pub(super) fn check_priority(&self, ledger: &Ledger, asker: &Asker, position: usize) -> bool {
        let entry = &ledger.entries[position];
        // A message for which room is kept may pass others too.
        if asker.is_probe || ledger.rules.queue.bounds_room() {
            return false;
        }
        let is_higher = |&other: &usize| {
            !ledger.entries[other].accepted && ledger.entries[other].priority > entry.priority
        };
        let passes_one = asker.lanes.iter().any(|&lane| {
            let due = DueMessages::of(ledger, lane, asker);
            due.lane_may_go && due.positions.iter().any(is_higher)
        });
        if passes_one
            && let Some(earlier) =
                DueMessages::of(ledger, entry.lane, asker).ahead_of(ledger, position).next()
        {
            panic!(
                "{entry:?} passed a higher priority, though this had waited longer in its lane: {earlier:?}"
            );
        }
        passes_one
    }

    /// Checks a delivery that the ledger has yet to enter. Returns whether a lane had to wait for it.
    pub(super) fn check_delivery(
        &mut self,
        ledger: &Ledger,
        asker: &Asker,
        position: usize,
    ) -> bool {
        let entry = &ledger.entries[position];
        assert!(asker.lanes.contains(&entry.lane), "a lane that was not asked for: {entry:?}");
        // A re-send that has its quota may go while first sends wait for room.
        let needs_no_room =
            entry.accepted && ledger.rules.hold_quota && ledger.rules.queue.bounds_room();
        let mut has_passed = false;
        for &lane in &asker.lanes {
            let due = DueMessages::of(ledger, lane, asker);
            self.note_reservations(ledger, lane, &due);
            if lane == entry.lane {
                let is_excused = asker.is_probe || self.may_be_reserved.remove(&entry.id);
                if !is_excused && let Some(earlier) = due.earlier_than(ledger, position) {
                    panic!("{entry:?} went before an earlier message of its lane: {earlier:?}");
                }
                continue;
            }
            // Where lanes differ in more than their waits, `overload` checks their turns.
            if ledger.has_priorities || ledger.rules.first_share > 1 {
                continue;
            }
            if !needs_no_room && due.first_send_may_go(ledger) {
                let passes = &mut self.passes[usize::from(lane)][usize::from(entry.lane)];
                *passes += 1;
                assert!(*passes == 1, "lane {} went twice while lane {lane} waited", entry.lane);
                has_passed = true;
            }
            if entry.accepted && !needs_no_room && due.resend_may_go(ledger) {
                // While the rate has enough for all, a lane may re-send ahead of its turn for re-sends.
                let passes = &mut self.resend_passes[usize::from(lane)][usize::from(entry.lane)];
                *passes += 1;
                assert!(*passes < LANES, "lane {} takes the re-sends of lane {lane}", entry.lane);
            }
        }
        self.end_wait(entry.lane);
        has_passed
    }

    /// Checks a claim that got less than it asked for: nothing else could go.
    pub(super) fn check_short_claim(&mut self, ledger: &Ledger, asker: &Asker) {
        let limit = ledger.rules.queue;
        let queue_may_go = !limit.bounds_room() && ledger.allows(limit.rate, |_| true);
        for &lane in &asker.lanes {
            let due = DueMessages::of(ledger, lane, asker);
            self.note_reservations(ledger, lane, &due);
            let lane_may_go = due.first_send_may_go(ledger) || due.resend_may_go(ledger);
            assert!(!(queue_may_go && lane_may_go), "a claim left lane {lane} waiting");
        }
    }

    fn note_reservations(&mut self, ledger: &Ledger, lane: u8, due: &DueMessages) {
        if !ledger.rules.queue.bounds_room() {
            return;
        }
        for (position, entry) in ledger.entries.iter().enumerate() {
            if entry.lane == lane
                && may_be_due(ledger, entry)
                && due.earlier_than(ledger, position).is_none()
            {
                self.may_be_reserved.insert(entry.id.clone());
            }
        }
    }
}
