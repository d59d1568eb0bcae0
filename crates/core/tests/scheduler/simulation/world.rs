//! Producers, workers and operators who act at random, and tell the ledger what they did.

use doggedly_core::{Action, Claim, Id, KeyHash, Receipt, Target, Time, Verdict, View};
use doggedly_wire::{Outcome, Selection, Span, State, WaitReason};
use fastrand::Rng;

use super::ledger::{Entry, Held, Ledger, Life};
use super::rules::{DELAYS, RESEND_INTERVAL, Rules, WORKERS};
use crate::fixture::{Fixture, START, up_to};

const LANES: u8 = 4;
/// Producers hold back at this many, which keeps the ledger quick.
const BACKLOG: usize = 40;
/// The longest that a lease or a schedule reaches ahead.
const HORIZON: u64 = 3000;

pub(super) struct World {
    random: Rng,
    fixture: Fixture,
    ledger: Ledger,
    /// Receipts that workers hold. Some are used late, twice or never.
    receipts: Vec<Receipt>,
    delivered: u64,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let rules = Rules::random(&mut random);
        let fixture = Fixture::seeded(rules.json(), seed << 32);
        let ledger =
            Ledger { rules, now: START, back_at: 0, entries: Vec::new(), deliveries: Vec::new() };
        Self { random, fixture, ledger, receipts: Vec::new(), delivered: 0 }
    }

    pub(super) fn step(&mut self) {
        match self.random.u32(..1000) {
            0..200 => self.send(),
            200..420 => self.claim_at_random(),
            420..700 => self.settle_at_random(),
            700..730 => self.extend(),
            730..760 => self.confirm(),
            760..840 => self.act(),
            840..990 => self.ledger.now += self.random.u64(..300),
            990..997 => self.reload(),
            _ => {
                self.ledger.rules = Rules::random(&mut self.random);
                self.ledger.deliveries.clear();
                self.fixture.set_policy(&self.ledger.rules.json());
            }
        }
        self.compare();
    }

    /// Brings both to the present, and checks that they agree.
    fn compare(&mut self) {
        self.fixture.pass_to(Time::from_millis(self.ledger.now));
        self.fixture.commit();
        self.ledger.catch_up();
        let figures = self.fixture.queue.figures();
        assert_eq!(
            (figures.counts.live(), figures.counts.dead),
            (self.ledger.count(Life::Live), self.ledger.count(Life::Dead))
        );
        assert_eq!((figures.in_flight, figures.in_flight_bytes), self.ledger.load(None));
        let waiting =
            self.ledger.entries.iter().filter(|entry| entry.life == Life::Live && !entry.accepted);
        assert_eq!(
            self.fixture.queue.age(figures.oldest_due_at).millis(),
            waiting.map(|entry| self.ledger.now.saturating_sub(entry.first_due)).max().unwrap_or(0)
        );
    }

    fn send(&mut self) {
        if self.ledger.entries.len() >= BACKLOG {
            return;
        }
        let (random, now) = (&mut self.random, self.ledger.now);
        let run_at = (random.u8(..5) == 0).then(|| now - 1000 + random.u64(..HORIZON));
        let mut entry = Entry {
            lane: random.u8(..LANES),
            order_key: Some(random.u8(..10)).filter(|&key| key < 3),
            dedup_key: Some(random.u8(..60)).filter(|&key| key < 15).map(|key| key.to_string()),
            weight: [1, 1, 1, 2, 5][random.usize(..5)],
            size: random.u64(..150),
            expires_at: (random.u8(..10) == 0).then(|| now + random.u64(..10_000)),
            first_due: run_at.unwrap_or(now).max(now),
            not_before: run_at.unwrap_or(now),
            turns_from: run_at.unwrap_or(now),
            ..Entry::default()
        };
        let sent = self.fixture.try_send(|terms| {
            (terms.lane, terms.weight, terms.size) =
                (entry.lane.to_string().into(), entry.weight as u32, entry.size);
            (terms.run_at, terms.expires_at) =
                (run_at.map(Time::from_millis), entry.expires_at.map(Time::from_millis));
            terms.keys.order = entry.order_key.map(|key| KeyHash::of(&key.to_string()));
            terms.keys.dedup = entry.dedup_key.as_deref().map(KeyHash::of);
        });
        let sent = sent.unwrap();
        let taken = |other: &Entry| {
            other.life == Life::Live
                && other.dedup_key.is_some()
                && other.dedup_key == entry.dedup_key
        };
        assert!(
            sent.duplicate || !self.ledger.entries.iter().any(taken),
            "a live dedup key was given out twice"
        );
        entry.id = sent.id.to_string();
        if !sent.duplicate {
            assert!(self.ledger.find(&entry.id).is_none(), "an id was given out twice");
            self.ledger.entries.push(entry);
        }
    }

    fn claim(&mut self, worker: usize, claim: Claim) -> Vec<Receipt> {
        let granted = self
            .fixture
            .queue
            .claim(&Claim { worker: Some(WORKERS[worker].into()), ..claim })
            .unwrap();
        for granted in &granted {
            let held = Held {
                token: granted.receipt.token,
                since: self.ledger.now,
                until: granted.expires_at.millis(),
                worker,
            };
            self.ledger.deliver(&granted.receipt.id.to_string(), granted.deliveries, held);
        }
        self.delivered += granted.len() as u64;
        granted.iter().map(|granted| granted.receipt).collect()
    }

    fn workers(&self) -> usize {
        self.ledger.rules.members.max(1)
    }

    fn claim_at_random(&mut self) {
        let lanes = (self.random.u8(..4) == 0)
            .then(|| (0..2).map(|_| self.random.u8(..LANES).to_string()).collect());
        let (max, worker, for_all) =
            (self.random.usize(1..5), self.random.usize(..self.workers()), lanes.is_none());
        let lease = Some(Span::from_millis(self.random.u64(50..HORIZON)));
        let receipts = self.claim(worker, Claim { lease, lanes, ..up_to(max) });

        // A claim comes back short only if nothing may go. Under limits, a message may also wait behind another's.
        let rules = &self.ledger.rules;
        let unlimited =
            [rules.queue, rules.lane].iter().all(|limit| limit.weight.or(limit.bytes).is_none());
        if for_all && unlimited && receipts.len() < max {
            let idle = |view: &View| {
                view.waiting.as_ref().is_some_and(|waiting| waiting.reason == WaitReason::Worker)
            };
            assert_eq!(self.fixture.listing().into_iter().find(idle), None);
        }
        self.receipts.extend(receipts);
    }

    fn some_receipt(&mut self) -> Option<Receipt> {
        // The newest are the likeliest to be good. The oldest are forgotten, as by workers that vanish.
        self.receipts.drain(..self.receipts.len().saturating_sub(12));
        let position = self.random.choice(0..self.receipts.len())?;
        Some(if self.random.u8(..8) == 0 {
            self.receipts[position]
        } else {
            self.receipts.remove(position)
        })
    }

    fn settle_at_random(&mut self) {
        let outcomes = [Outcome::Done, Outcome::Done, Outcome::Done, Outcome::Failed];
        let outcome = *self
            .random
            .choice(outcomes.iter().chain(&Outcome::ALL[..7]).collect::<Vec<_>>())
            .unwrap();
        let retry_after = (self.random.u8(..5) == 0).then(|| self.random.u64(..3) * DELAYS.1 / 2);
        self.some_receipt()
            .into_iter()
            .for_each(|receipt| self.settle(receipt, outcome, retry_after));
    }

    fn settle(&mut self, receipt: Receipt, outcome: Outcome, retry_after: Option<u64>) {
        let result = self.fixture.queue.settle(
            receipt,
            &Verdict { retry_after: retry_after.map(Span::from_millis), ..outcome.into() },
        );
        let (now, rules) = (self.ledger.now, self.ledger.rules.clone());
        match self.ledger.find(&receipt.id.to_string()) {
            Some(entry) if entry.held.is_some_and(|held| held.token == receipt.token) => {
                assert!(result.is_ok(), "a good receipt was refused");
                entry.end_lease(outcome, retry_after, now, &rules, false);
            }
            Some(entry)
                if outcome == Outcome::Done
                    && entry.life != Life::Over
                    && (entry.lapsed, entry.held.is_none(), entry.last_token)
                        == (true, true, receipt.token) =>
            {
                assert!(
                    result.is_ok(),
                    "a late done was refused, though nobody has had the message since"
                );
                entry.end(Life::Over);
            }
            Some(entry) if entry.life != Life::Over => {
                assert!(result.is_err(), "a stale receipt was taken")
            }
            _ => assert!(matches!(
                result.unwrap().state,
                State::Done | State::Cancelled | State::Gone
            )),
        }
    }

    fn extend(&mut self) {
        let Some(receipt) = self.receipts.last().copied() else { return };
        let (length, now) = (self.random.u64(1..HORIZON), self.ledger.now);
        let result = self.fixture.queue.extend(receipt, Some(Span::from_millis(length)));
        let entry =
            self.ledger.find(&receipt.id.to_string()).filter(|entry| entry.life == Life::Live);
        let held =
            entry.and_then(|entry| entry.held.as_mut()).filter(|held| held.token == receipt.token);
        assert_eq!(result.is_ok(), held.is_some());
        held.into_iter().for_each(|held| held.until = now + length);
    }

    fn some_entry(&mut self) -> Option<(usize, Id)> {
        let position = self.random.choice(0..self.ledger.entries.len())?;
        Some((position, self.ledger.entries[position].id.parse().unwrap()))
    }

    fn confirm(&mut self) {
        let Some((position, id)) = self.some_entry() else { return };
        let outcome = [Outcome::Done, Outcome::Failed, Outcome::Rejected][self.random.usize(..3)];
        let result = self.fixture.queue.confirm(Target::Id(id), &outcome.into());
        let entry = &mut self.ledger.entries[position];
        match outcome {
            _ if entry.life == Life::Over => assert!(!result.unwrap().is_live()),
            Outcome::Done => (entry.life, entry.held) = (Life::Over, None),
            _ if !entry.accepted || entry.life == Life::Dead => assert!(result.is_err()),
            Outcome::Rejected => entry.end(Life::Dead),
            _ => entry.not_before = entry.not_before.min(self.ledger.now + DELAYS.0),
        }
    }

    fn act(&mut self) {
        let Some((position, id)) = self.some_entry() else { return };
        let action =
            [Action::Cancel, Action::Erase, Action::Retry, Action::Replay][self.random.usize(..4)];
        let applied = self.fixture.act_on(action, id) == 1;
        let (entry, now) = (&mut self.ledger.entries[position], self.ledger.now);
        match action {
            Action::Cancel | Action::Erase => entry.end(Life::Over),
            Action::Retry if applied => {
                (entry.not_before, entry.first_due, entry.turns_from) =
                    (now, entry.first_due.min(now), entry.turns_from.min(now));
            }
            Action::Replay if entry.life == Life::Dead => {
                (entry.life, entry.failures, entry.accepted, entry.begun) =
                    (Life::Live, 0, false, entry.held.is_some());
                (entry.not_before, entry.first_due, entry.turns_from, entry.first_member) =
                    (now, now, now, None);
                entry.expires_at.take_if(|at| *at <= now);
                entry.lapsed = false;
            }
            Action::Retry | Action::Replay => assert!(!applied),
        }
    }

    fn reload(&mut self) {
        // What a message waits for may differ, since lanes' rests and reservations are not stored.
        let listing = |fixture: &Fixture| {
            fixture
                .listing()
                .into_iter()
                .map(|view| View { waiting: None, ..view })
                .collect::<Vec<_>>()
        };
        let before = listing(&self.fixture);
        self.fixture.restart();
        assert_eq!(listing(&self.fixture), before);
        // The server may have been away for three times the longest lease, while its workers went on.
        self.ledger.now += [0, 100, 3 * HORIZON][self.random.usize(..3)];
        self.ledger.back_at = self.ledger.now;
        self.fixture.queue.resume_after_absence(Time::from_millis(self.ledger.now), false);
    }

    /// The faults stop: one worker finishes all that it gets, and time moves only to the queue's own
    /// deadlines. Everything must then end within a bound, and leave nothing behind.
    pub(super) fn calm_down(mut self) -> u64 {
        let worker = self.random.usize(..self.workers());
        // Each message may have to wait for a rate's window, and for its turn after the one before it.
        let bound =
            self.ledger.now + HORIZON + RESEND_INTERVAL + 120_000 + BACKLOG as u64 * 2 * DELAYS.1;
        while !self.ledger.entries.is_empty() {
            self.fixture.act(
                Action::Cancel,
                Selection { state: Some(State::Dead), ..Selection::default() },
            );
            self.ledger
                .entries
                .iter_mut()
                .filter(|entry| entry.life == Life::Dead)
                .for_each(|entry| entry.end(Life::Over));
            self.compare();
            let receipts = self.claim(worker, up_to(3));
            receipts.iter().for_each(|&receipt| self.settle(receipt, Outcome::Done, None));
            if receipts.is_empty() && !self.ledger.entries.is_empty() {
                self.ledger.now = self
                    .fixture
                    .queue
                    .deadline()
                    .expect("messages wait, and nothing will ever wake them")
                    .millis();
            }
            assert!(
                self.ledger.now <= bound,
                "starved under {:?}: {:#?}",
                self.ledger.rules,
                self.ledger.entries
            );
            self.compare();
        }
        self.fixture.pass("2h");
        assert_eq!(
            (
                self.fixture.queue.figures().in_flight,
                self.fixture.stored(),
                self.fixture.queue.deadline()
            ),
            (0, 0, None)
        );
        self.delivered
    }
}
