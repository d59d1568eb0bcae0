//! What must be true, worked out from the commands alone, in the plainest way and with no index.

use doggedly_wire::Outcome;

use super::dedup_keys::DedupKeys;
use super::rules::{
    LANES, LONGEST_DELAY, Limit, RESEND_INTERVAL, Rate, Rules, SHORTEST_DELAY, TURN,
};

/// How long holders have to be heard from, once the server is back.
const GRACE: u64 = 5000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Life {
    #[default]
    Live,
    Dead,
    Done,
    /// Or erased.
    Cancelled,
}

impl Life {
    pub(super) fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub(super) token: u64,
    pub(super) since: u64,
    /// When the lease was granted, or last made longer or shorter.
    pub(super) set_at: u64,
    pub(super) until: u64,
    pub(super) worker: usize,
}

/// How a delivery ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Report {
    pub(super) outcome: Outcome,
    pub(super) retry_after: Option<u64>,
    /// Whether that is a failure, for a message that is not accepted.
    pub(super) is_failure: bool,
}

impl Report {
    pub(super) fn new(outcome: Outcome, retry_after: Option<u64>) -> Self {
        let is_failure = matches!(outcome, Outcome::Failed | Outcome::Contended);
        Self { outcome, retry_after, is_failure }
    }
}

#[derive(Debug, Default)]
pub(super) struct Entry {
    pub(super) id: String,
    pub(super) lane: u8,
    /// Its body is this number, which no other send has.
    pub(super) content: u64,
    pub(super) priority: i8,
    pub(super) max_failures: Option<u32>,
    /// Once it has been replaced: when it was first due.
    pub(super) first_due_unreplaced: Option<u64>,
    pub(super) order_key: Option<u8>,
    pub(super) dedup_key: Option<String>,
    /// The first 8 bytes of the SHA-256 of the dedup key, or else of the id.
    pub(super) hash: u64,
    pub(super) weight: u64,
    pub(super) size: u64,
    pub(super) created_at: u64,
    pub(super) run_at: Option<u64>,
    pub(super) expires_at: Option<u64>,
    /// An `expires_at` that had passed when the message was replayed.
    pub(super) expiry_set_aside: Option<u64>,
    pub(super) first_due: u64,
    /// The message is due at some time from `not_before` to `due_by`, since backoffs are random.
    pub(super) not_before: u64,
    pub(super) due_by: u64,
    /// When its last delivery ended.
    pub(super) delay_began: u64,
    pub(super) turns_from: u64,
    pub(super) first_member: Option<usize>,
    pub(super) life: Life,
    /// The ends that the dedup keys have yet to hear of.
    pub(super) new_ends: Vec<Life>,
    pub(super) held: Option<Held>,
    pub(super) last_token: u64,
    /// Whether its latest outcome is that a lease ran out.
    pub(super) lapsed: bool,
    pub(super) begun: bool,
    pub(super) accepted: bool,
    pub(super) deliveries: u32,
    pub(super) failures: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Delivery {
    pub(super) lane: u8,
    pub(super) is_resend: bool,
    /// The delivery counts against a rate for a window that begins between these two times. They differ once
    /// the rules have changed or the clock has stepped back.
    pub(super) earliest: u64,
    pub(super) latest: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub(super) weight: u64,
    pub(super) bytes: u64,
}

pub(super) struct Ledger {
    pub(super) rules: Rules,
    /// Whether any message has a priority.
    pub(super) has_priorities: bool,
    pub(super) now: u64,
    /// When the server last came back.
    pub(super) back_at: u64,
    /// Whether the leases from before that were a sink's, whose pushes ended with the server.
    pub(super) holder_is_gone: bool,
    /// In the order sent. An entry that is over and not held is dropped, so any later sign of it is a fault.
    pub(super) entries: Vec<Entry>,
    /// The deliveries that may still count against a rate.
    pub(super) deliveries: Vec<Delivery>,
    /// For each lane, the time by which its rest is surely over.
    pub(super) rested_by: [u64; LANES as usize],
    pub(super) dedup_keys: DedupKeys,
}

impl Entry {
    fn holds_quota(&self, rules: &Rules) -> bool {
        self.held.is_some() || (rules.hold_quota && self.accepted && self.life == Life::Live)
    }

    pub(super) fn is_held_by(&self, token: u64) -> bool {
        self.held.is_some_and(|held| held.token == token)
    }

    pub(super) fn end(&mut self, life: Life) {
        if life != self.life && !self.life.is_over() {
            self.life = life;
            self.new_ends.push(life);
        }
        self.begun = false;
    }

    pub(super) fn set_due(&mut self, at: u64) {
        self.not_before = at;
        self.due_by = at;
    }

    /// When this worker may claim the message, if the queue has a pool.
    pub(super) fn turn_of(&self, worker: usize, members: usize) -> u64 {
        if members == 0 {
            return 0;
        }
        let first = self.first_member.unwrap_or((self.hash % members as u64) as usize) % members;
        let rank = (worker + members - first) % members;
        self.turns_from + rank as u64 * TURN
    }

    fn end_lease(&mut self, report: Report, at: u64, rules: &Rules) {
        let Report { outcome, retry_after, is_failure } = report;
        let held = self.held.take().unwrap();
        if outcome == Outcome::Done {
            return self.end(Life::Done);
        }
        let is_handed_back = outcome == Outcome::NotReady && retry_after == Some(0);
        if self.life != Life::Live || is_handed_back {
            return;
        }
        self.lapsed = outcome == Outcome::LeaseExpired;
        self.accepted |= outcome == Outcome::Accepted;
        let counts = is_failure && !self.accepted;
        self.failures += u32::from(counts);
        if outcome == Outcome::Rejected
            || (counts && self.failures >= self.max_failures.unwrap_or(rules.max_failures))
        {
            return self.end(Life::Dead);
        }

        self.delay_began = at;
        let may_have_sent =
            matches!(outcome, Outcome::Contended | Outcome::LeaseExpired | Outcome::Unavailable);
        if rules.members > 0 && may_have_sent {
            self.turns_from = at + TURN.max(retry_after.unwrap_or(0));
            self.set_due(self.turns_from);
            self.first_member =
                (held.worker < rules.members).then_some((held.worker + 1) % rules.members);
        } else if let Some(retry_after) = retry_after {
            self.set_due(at + retry_after);
        } else if outcome == Outcome::Accepted {
            self.set_due(at + RESEND_INTERVAL);
        } else if let Some(delay) = rules.after_lapse.filter(|_| self.lapsed && counts) {
            self.set_due(at + delay);
        } else {
            self.not_before = if self.lapsed { at } else { at + SHORTEST_DELAY };
            self.due_by = at + LONGEST_DELAY;
        }
    }
}

impl Ledger {
    pub(super) fn new(rules: Rules, has_priorities: bool, now: u64) -> Self {
        Self {
            rules,
            has_priorities,
            now,
            back_at: 0,
            holder_is_gone: false,
            entries: Vec::new(),
            deliveries: Vec::new(),
            rested_by: Default::default(),
            dedup_keys: DedupKeys::default(),
        }
    }

    pub(super) fn position(&self, id: &str) -> Option<usize> {
        self.entries.iter().position(|entry| entry.id == id)
    }

    /// Enters a holder's report.
    pub(super) fn end_lease(&mut self, position: usize, report: Report) {
        let entry = &mut self.entries[position];
        entry.end_lease(report, self.now, &self.rules);
        if report.outcome == Outcome::Busy {
            let rested_by = &mut self.rested_by[usize::from(entry.lane)];
            *rested_by = (*rested_by).max(self.now + report.retry_after.unwrap_or(LONGEST_DELAY));
        }
    }

    /// Ends the leases and the lives whose time has come.
    pub(super) fn catch_up(&mut self) {
        let grace_ends = self.back_at + GRACE;
        for entry in &mut self.entries {
            if let Some(held) = &mut entry.held
                && held.until <= self.now
            {
                let is_from_before = held.since < self.back_at;
                if is_from_before && !self.holder_is_gone && held.until < grace_ends {
                    held.until = grace_ends;
                    held.set_at = self.now;
                }
                let until = held.until;
                let is_excused = is_from_before && (self.holder_is_gone || until == grace_ends);
                if until <= self.now {
                    let outcome = Outcome::LeaseExpired;
                    let report = Report { outcome, retry_after: None, is_failure: !is_excused };
                    entry.end_lease(report, until, &self.rules);
                }
            }
            let max_age = self.rules.max_age.filter(|_| !entry.accepted);
            let dies_at = entry.expires_at.or(max_age.map(|age| entry.first_due + age));
            if entry.life == Life::Live
                && entry.held.is_none()
                && dies_at.is_some_and(|at| at <= self.now)
            {
                entry.end(Life::Dead);
            }
        }
        self.dedup_keys.catch_up(&mut self.entries, self.now);
        self.entries.retain(|entry| !entry.life.is_over() || entry.held.is_some());
        self.deliveries.retain(|delivery| delivery.latest + LONGEST_DELAY > self.now);
    }

    /// What is in flight in one lane, or in all.
    pub(super) fn load(&self, lane: Option<u8>) -> Load {
        let mut load = Load::default();
        for entry in &self.entries {
            if entry.holds_quota(&self.rules) && lane.is_none_or(|lane| lane == entry.lane) {
                load.weight += entry.weight;
                load.bytes += entry.size;
            }
        }
        load
    }

    pub(super) fn fits(&self, entry: &Entry, load: Load, limit: Limit) -> bool {
        let fits_weight = limit.weight.is_none_or(|limit| load.weight + entry.weight <= limit);
        let fits_bytes = limit.bytes.is_none_or(|limit| load.bytes + entry.size <= limit);
        load.weight == 0 || entry.holds_quota(&self.rules) || (fits_weight && fits_bytes)
    }

    /// Whether the rate surely allows another delivery, beside those that `is_counted` picks.
    pub(super) fn allows(
        &self,
        rate: Option<Rate>,
        is_counted: impl Fn(&Delivery) -> bool,
    ) -> bool {
        let Some(rate) = rate else { return true };
        let counted = self.deliveries.iter().filter(|delivery| is_counted(delivery));
        counted.filter(|delivery| delivery.latest + rate.window > self.now).count() < rate.count
    }

    /// Whether the rate surely forbids another delivery.
    fn forbids(&self, rate: Option<Rate>, is_counted: impl Fn(&Delivery) -> bool) -> bool {
        let Some(rate) = rate else { return false };
        let counted = self.deliveries.iter().filter(|delivery| is_counted(delivery));
        counted.filter(|delivery| delivery.earliest + rate.window > self.now).count() >= rate.count
    }

    pub(super) fn count(&self, life: Life) -> u64 {
        self.entries.iter().filter(|entry| entry.life == life).count() as u64
    }

    /// Checks a delivery against every promise of safety, and enters it.
    pub(super) fn deliver(&mut self, position: usize, held: Held) {
        let entry = &self.entries[position];
        assert_eq!(entry.life, Life::Live, "what has ended came back: {entry:?}");
        assert!(entry.held.is_none(), "two holders at once: {entry:?}");
        assert!(entry.not_before <= self.now, "delivered early, at {}: {entry:?}", self.now);
        let turn = entry.turn_of(held.worker, self.rules.members);
        assert!(turn <= self.now, "out of turn: {entry:?}");
        self.check_order(position);
        self.check_limit(entry, None, self.rules.queue);
        self.check_limit(entry, Some(entry.lane), self.rules.lane);
        let is_resend = entry.accepted;
        let resends_are_used_up =
            self.forbids(Some(self.rules.resend_rate), |other| other.is_resend);
        assert!(!(is_resend && resends_are_used_up), "the re-send rate is exceeded");

        let delivery =
            Delivery { lane: entry.lane, is_resend, earliest: self.now, latest: self.now };
        self.deliveries.push(delivery);
        let entry = &mut self.entries[position];
        entry.held = Some(held);
        entry.begun = true;
        entry.deliveries += 1;
        entry.last_token = held.token;
    }

    fn check_order(&self, position: usize) {
        let entry = &self.entries[position];
        if entry.order_key.is_none() {
            return;
        }
        for (other_position, other) in self.entries.iter().enumerate() {
            if other_position == position || other.order_key != entry.order_key {
                continue;
            }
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

    fn check_limit(&self, entry: &Entry, lane: Option<u8>, limit: Limit) {
        assert!(self.fits(entry, self.load(lane), limit), "too much is in flight in {lane:?}");
        let is_counted = |other: &Delivery| lane.is_none_or(|lane| lane == other.lane);
        assert!(!self.forbids(limit.rate, is_counted), "the rate of {lane:?} is exceeded");
    }
}
