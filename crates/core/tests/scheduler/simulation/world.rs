//! A queue and its checkers, with the random choice of what happens next.

use std::collections::BTreeMap;

use doggedly_core::{Action, Receipt, Time};
use doggedly_wire::{Outcome, Selection, State};
use fastrand::Rng;

use super::contents::Contents;
use super::fairness::Fairness;
use super::ledger::{Ledger, Life};
use super::polls::Polls;
use super::rules::{LONGEST_DELAY, RESEND_INTERVAL, Rules};
use super::sink::Sink;
use crate::fixture::{Fixture, START, up_to};

/// Producers hold back at this many messages, which keeps the checkers quick.
pub(super) const BACKLOG: usize = 40;
/// The longest that a lease or a schedule reaches ahead.
pub(super) const HORIZON: u64 = 3000;

pub(super) struct World {
    pub(super) random: Rng,
    pub(super) fixture: Fixture,
    pub(super) ledger: Ledger,
    pub(super) fairness: Fairness,
    pub(super) contents: Contents,
    pub(super) polls: Polls,
    /// In some worlds a sink takes the workers' place.
    pub(super) sink: Option<Sink>,
    /// Receipts that workers hold. Some are used late, twice or never.
    pub(super) receipts: Vec<Receipt>,
    /// How often each kind of event has happened.
    pub(super) tally: BTreeMap<&'static str, u64>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let rules = Rules::random(&mut random);
        Self {
            fixture: Fixture::seeded(rules.json(), seed << 32),
            ledger: Ledger::new(rules, seed.is_multiple_of(3), START),
            fairness: Fairness::default(),
            contents: Contents::default(),
            polls: Polls::default(),
            sink: seed.is_multiple_of(4).then(Sink::default),
            receipts: Vec::new(),
            tally: BTreeMap::new(),
            random,
        }
    }

    pub(super) fn count(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }

    pub(super) fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    pub(super) fn step(&mut self) {
        let has_sink = self.sink.is_some();
        match self.random.u32(..1000) {
            0..200 => self.send(),
            200..420 if has_sink => self.begin_push(),
            200..420 => self.claim_at_random(),
            420..700 if has_sink => self.end_push(),
            420..700 => self.settle_at_random(),
            700..730 if has_sink => self.disturb_sink(),
            700..730 => self.extend(),
            730..760 => self.confirm(),
            760..835 => self.act(),
            835..838 => self.damage(),
            838..987 => self.ledger.now += self.random.u64(..300),
            987..990 => self.step_clock(),
            990..997 => self.reload(),
            _ => self.change_rules(),
        }
        self.compare();
    }

    /// Brings the queue and the ledger to the present, and checks that they agree.
    pub(super) fn compare(&mut self) {
        self.fixture.pass_to(Time::from_millis(self.ledger.now));
        self.fixture.commit();
        self.contents.forgive_those_ended(&self.ledger);
        self.ledger.catch_up();
        self.contents.forgive_those_ended(&self.ledger);
        self.fairness.forget_empty_lanes(&self.ledger);
        self.polls.check_opened_lanes(&mut self.fixture.queue);

        let figures = self.fixture.queue.figures();
        assert_eq!(figures.counts.live(), self.ledger.count(Life::Live), "{}", self.differences());
        assert_eq!(figures.counts.dead, self.ledger.count(Life::Dead), "{}", self.differences());
        let load = self.ledger.load(None);
        assert_eq!((figures.in_flight, figures.in_flight_bytes), (load.weight, load.bytes));
        let mut oldest_age = 0;
        for entry in &self.ledger.entries {
            if entry.life == Life::Live && !entry.accepted {
                oldest_age = oldest_age.max(self.ledger.now.saturating_sub(entry.first_due));
            }
        }
        assert_eq!(self.fixture.queue.age(figures.oldest_due_at).millis(), oldest_age);
        if let Some(sink) = &self.sink {
            assert_eq!(figures.sink.up, !sink.is_stopped(), "the sink's health is wrong");
        }
    }

    /// Describes the messages that are live for only one of the queue and the ledger.
    fn differences(&self) -> String {
        let mut text = format!("at {}, under {:?}", self.ledger.now, self.ledger.rules);
        for entry in &self.ledger.entries {
            let view = self.fixture.queue.get(entry.id.parse().unwrap());
            if view.as_ref().is_some_and(|view| view.state.is_live()) != (entry.life == Life::Live)
            {
                text += &format!("\n{entry:?}\n{view:?}");
            }
        }
        text
    }

    /// The faults stop: one worker finishes all that it gets, and time moves only to the queue's own
    /// deadlines. Everything must then end within a bound, and leave nothing behind.
    pub(super) fn calm_down(&mut self) {
        let worker = self.some_worker();
        // A backward step of the clock can leave a `run_at` or a lease far ahead.
        let mut last_wait = self.ledger.now;
        for entry in &self.ledger.entries {
            last_wait = last_wait.max(entry.due_by).max(entry.held.map_or(0, |held| held.until));
        }
        // Each message may have to wait for a rate's window, and for its turn after the one before it.
        let bound =
            last_wait + HORIZON + RESEND_INTERVAL + 120_000 + BACKLOG as u64 * 2 * LONGEST_DELAY;
        while !self.ledger.entries.is_empty() {
            self.cancel_the_dead();
            self.compare();
            let receipts = self.claim(worker, up_to(3));
            for &receipt in &receipts {
                self.settle(receipt, Outcome::Done, None);
            }
            if receipts.is_empty() && !self.ledger.entries.is_empty() {
                let deadline = self.fixture.queue.deadline();
                self.ledger.now =
                    deadline.expect("messages wait, and nothing will ever wake them").millis();
            }
            assert!(
                self.ledger.now <= bound,
                "starved under {:?}: {:#?}",
                self.ledger.rules,
                self.ledger.entries
            );
            self.compare();
        }
        self.contents.check_all_are_delivered();
        self.fixture.pass("2h");
        assert_eq!(self.fixture.queue.figures().in_flight, 0);
        assert_eq!(self.fixture.stored(), 0);
        assert_eq!(self.fixture.queue.deadline(), None);
    }

    fn cancel_the_dead(&mut self) {
        let dead = Selection { state: Some(State::Dead), ..Selection::default() };
        self.fixture.act(Action::Cancel, dead);
        for entry in &mut self.ledger.entries {
            if entry.life == Life::Dead {
                entry.end(Life::Cancelled);
            }
        }
    }
}
