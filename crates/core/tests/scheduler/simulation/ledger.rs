//! What must be true, worked out from the commands alone, in the plainest way and with no index.

use doggedly_wire::Outcome;
use sha2::{Digest, Sha256};

use super::rules::{DELAYS, Limit, RESEND_INTERVAL, Rules, TURN};

/// How long holders have to be heard from, once the server is back.
const GRACE: u64 = 5000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Life {
    #[default]
    Live,
    Dead,
    Over,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub(super) token: u64,
    pub(super) since: u64,
    pub(super) until: u64,
    pub(super) worker: usize,
}

#[derive(Debug, Default)]
pub(super) struct Entry {
    pub(super) id: String,
    pub(super) lane: u8,
    pub(super) order_key: Option<u8>,
    pub(super) dedup_key: Option<String>,
    pub(super) weight: u64,
    pub(super) size: u64,
    pub(super) expires_at: Option<u64>,
    pub(super) first_due: u64,
    pub(super) not_before: u64,
    pub(super) turns_from: u64,
    pub(super) first_member: Option<usize>,
    pub(super) life: Life,
    pub(super) held: Option<Held>,
    pub(super) last_token: u64,
    /// Whether its latest outcome is that a lease ran out.
    pub(super) lapsed: bool,
    pub(super) begun: bool,
    pub(super) accepted: bool,
    pub(super) deliveries: u32,
    pub(super) failures: u32,
}

pub(super) struct Ledger {
    pub(super) rules: Rules,
    pub(super) now: u64,
    /// When the server last came back.
    pub(super) back_at: u64,
    /// In the order sent. One that is over and not held is dropped, so any later sign of it is a fault.
    pub(super) entries: Vec<Entry>,
    /// Time, lane and whether it was a re-send, for each delivery under the present rules.
    pub(super) deliveries: Vec<(u64, u8, bool)>,
}

impl Entry {
    fn holds_quota(&self, rules: &Rules) -> bool {
        self.held.is_some() || (rules.hold_quota && self.accepted && self.life == Life::Live)
    }

    pub(super) fn end(&mut self, life: Life) {
        (self.life, self.begun) = (life, false);
    }

    pub(super) fn end_lease(
        &mut self,
        outcome: Outcome,
        retry_after: Option<u64>,
        at: u64,
        rules: &Rules,
        is_excused: bool,
    ) {
        let held = self.held.take().unwrap();
        if outcome == Outcome::Done {
            return self.end(Life::Over);
        }
        if self.life != Life::Live || (outcome, retry_after) == (Outcome::NotReady, Some(0)) {
            return;
        }
        self.lapsed = outcome == Outcome::LeaseExpired;
        self.accepted |= outcome == Outcome::Accepted;
        let counts = !self.accepted
            && !is_excused
            && matches!(outcome, Outcome::Failed | Outcome::Contended | Outcome::LeaseExpired);
        self.failures += u32::from(counts);
        if outcome == Outcome::Rejected || (counts && self.failures >= rules.max_failures) {
            return self.end(Life::Dead);
        }
        let shortest = match outcome {
            Outcome::Accepted => RESEND_INTERVAL,
            Outcome::LeaseExpired => 0,
            _ => DELAYS.0,
        };
        self.not_before = at + retry_after.unwrap_or(shortest);
        if rules.members > 0 && matches!(outcome, Outcome::Contended | Outcome::LeaseExpired) {
            (self.not_before, self.turns_from) =
                (at + TURN, at + TURN.max(retry_after.unwrap_or(0)));
            self.first_member =
                (held.worker < rules.members).then_some((held.worker + 1) % rules.members);
        }
    }
}

impl Ledger {
    pub(super) fn find(&mut self, id: &str) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.id == id)
    }

    /// Ends the leases and the lives whose time has come.
    pub(super) fn catch_up(&mut self) {
        for entry in &mut self.entries {
            let grace_ends = self.back_at + GRACE;
            if let Some(held) = &mut entry.held
                && held.since < self.back_at
                && held.until <= self.now
            {
                held.until = held.until.max(grace_ends);
            }
            if let Some(held) = entry.held.filter(|held| held.until <= self.now) {
                let is_excused = held.since < self.back_at && held.until == grace_ends;
                entry.end_lease(Outcome::LeaseExpired, None, held.until, &self.rules, is_excused);
            }
            let by_age =
                self.rules.max_age.filter(|_| !entry.accepted).map(|age| entry.first_due + age);
            if entry.life == Life::Live
                && entry.held.is_none()
                && entry.expires_at.or(by_age).is_some_and(|at| at <= self.now)
            {
                entry.end(Life::Dead);
            }
        }
        self.entries.retain(|entry| entry.life != Life::Over || entry.held.is_some());
        self.deliveries.retain(|(at, ..)| at + 1000 > self.now);
    }

    /// Weight and bytes in flight.
    pub(super) fn load(&self, lane: Option<u8>) -> (u64, u64) {
        let holding = self.entries.iter().filter(|entry| {
            entry.holds_quota(&self.rules) && lane.is_none_or(|lane| lane == entry.lane)
        });
        holding.fold((0, 0), |(weight, bytes), entry| (weight + entry.weight, bytes + entry.size))
    }

    pub(super) fn count(&self, life: Life) -> u64 {
        self.entries.iter().filter(|entry| entry.life == life).count() as u64
    }

    /// Checks a delivery against every promise, and enters it.
    pub(super) fn deliver(&mut self, id: &str, deliveries: u32, held: Held) {
        let position =
            self.entries.iter().position(|entry| entry.id == id).expect("what has ended came back");
        let entry = &self.entries[position];
        assert_eq!(entry.life, Life::Live, "what has ended came back: {entry:?}");
        assert!(entry.held.is_none(), "two holders at once: {entry:?}");
        assert_eq!(deliveries, entry.deliveries + 1);
        assert!(entry.not_before <= self.now, "delivered early, at {}: {entry:?}", self.now);
        self.check_order(position);
        self.check_turn(entry, held.worker);
        self.check_limit(entry, None, self.rules.queue);
        self.check_limit(entry, Some(entry.lane), self.rules.lane);
        let (count, window) = self.rules.resend_rate;
        let resends = self
            .deliveries
            .iter()
            .filter(|(at, _, resend)| *resend && at + window > self.now)
            .count();
        assert!(!entry.accepted || resends < count, "the re-send rate is exceeded");

        self.deliveries.push((self.now, entry.lane, entry.accepted));
        let entry = &mut self.entries[position];
        (entry.held, entry.begun, entry.deliveries) = (Some(held), true, deliveries);
        entry.last_token = held.token;
    }

    fn check_order(&self, position: usize) {
        let entry = &self.entries[position];
        for (other_position, other) in self.entries.iter().enumerate() {
            if other_position != position
                && entry.order_key.is_some()
                && other.order_key == entry.order_key
            {
                assert!(
                    !other.begun && other.held.is_none(),
                    "two under way with one key: {entry:?} and {other:?}"
                );
                let in_the_way = other.life == Life::Live || self.rules.dead_blocks;
                assert!(
                    entry.begun || other_position > position || !in_the_way,
                    "{entry:?} overtook {other:?}"
                );
            }
        }
    }

    fn check_turn(&self, entry: &Entry, worker: usize) {
        let members = self.rules.members;
        if members > 0 {
            let digest = Sha256::digest(entry.dedup_key.as_ref().unwrap_or(&entry.id));
            let by_hash =
                (u64::from_be_bytes(digest[..8].try_into().unwrap()) % members as u64) as usize;
            let rank =
                (worker + members - entry.first_member.unwrap_or(by_hash) % members) % members;
            assert!(entry.turns_from + rank as u64 * TURN <= self.now, "out of turn: {entry:?}");
        }
    }

    fn check_limit(&self, entry: &Entry, lane: Option<u8>, limit: Limit) {
        let (weight, bytes) = self.load(lane);
        if weight > 0 && !entry.holds_quota(&self.rules) {
            assert!(
                limit.weight.is_none_or(|limit| weight + entry.weight <= limit),
                "too much weight in {lane:?}"
            );
            assert!(
                limit.bytes.is_none_or(|limit| bytes + entry.size <= limit),
                "too many bytes in {lane:?}"
            );
        }
        if let Some((count, window)) = limit.rate {
            let recent = self.deliveries.iter().filter(|(at, of, _)| {
                at + window > self.now && lane.is_none_or(|lane| lane == *of)
            });
            assert!(recent.count() < count, "the rate of {lane:?} is exceeded");
        }
    }
}
