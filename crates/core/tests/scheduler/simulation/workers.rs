//! Workers, who claim, extend and settle, sometimes late or twice.

use doggedly_core::{Claim, Granted, Receipt, Verdict};
use doggedly_wire::{Outcome, Span, State, WaitReason};

use super::fairness::Asker;
use super::ledger::{Held, Life, Report};
use super::rules::{LANES, LONGEST_DELAY, WORKERS};
use super::world::{HORIZON, World};
use crate::fixture::up_to;

/// Successes and failures are the likeliest.
const OUTCOMES: [Outcome; 11] = [
    Outcome::Done,
    Outcome::Done,
    Outcome::Done,
    Outcome::Done,
    Outcome::Failed,
    Outcome::Failed,
    Outcome::Accepted,
    Outcome::NotReady,
    Outcome::Busy,
    Outcome::Contended,
    Outcome::Rejected,
];

pub(super) fn verdict_of(report: Report) -> Verdict {
    Verdict { retry_after: report.retry_after.map(Span::from_millis), ..report.outcome.into() }
}

impl World {
    pub(super) fn some_worker(&mut self) -> usize {
        self.random.usize(..self.ledger.rules.members.max(1))
    }

    pub(super) fn random_report(&mut self) -> Report {
        let outcome = OUTCOMES[self.random.usize(..OUTCOMES.len())];
        let retry_after = self.one_in(5).then(|| self.random.u64(..3) * LONGEST_DELAY / 2);
        Report::new(outcome, retry_after)
    }

    /// Has every checker look at what a claim or a push got, when it asked for `max` messages.
    pub(super) fn check_grants(&mut self, asker: &Asker, granted: &[Granted], max: usize) {
        let now = self.ledger.now;
        self.fixture.commit();
        for (index, granted) in granted.iter().enumerate() {
            let position = self.ledger.position(&granted.receipt.id.to_string());
            let position = position.expect("what has ended came back");
            let entry = &self.ledger.entries[position];
            assert_eq!(granted.deliveries, entry.deliveries + 1);
            assert_eq!(granted.failures, entry.failures, "wrong failures for {entry:?}");
            self.contents.check_delivery(
                &entry.id,
                &self.fixture.bodies[&granted.seq],
                entry.content,
            );
            if index == 0 {
                self.polls.check_first_grant(entry.lane);
            }
            if self.fairness.check_priority(&self.ledger, asker, position) {
                self.count("spare turn");
            }
            if self.fairness.check_delivery(&self.ledger, asker, position) {
                self.count("lane passed over");
            }
            let held = Held {
                token: granted.receipt.token,
                since: now,
                set_at: now,
                until: granted.expires_at.millis(),
                worker: asker.worker,
            };
            self.ledger.deliver(position, held);
            self.count("delivery");
        }
        assert!(granted.len() <= max, "{} messages went where {max} may", granted.len());
        if granted.len() < max {
            self.fairness.check_short_claim(&self.ledger, asker);
        }
    }

    pub(super) fn claim(&mut self, worker: usize, claim: Claim) -> Vec<Receipt> {
        let mut lanes: Vec<u8> = (0..LANES).collect();
        if let Some(names) = &claim.lanes {
            lanes.retain(|lane| names.contains(&lane.to_string()));
        }
        let claim = Claim { worker: Some(WORKERS[worker].into()), ..claim };
        let granted = self.fixture.queue.claim(&claim).unwrap();
        self.check_grants(&Asker { worker, lanes, is_probe: false }, &granted, claim.max);
        granted.iter().map(|granted| granted.receipt).collect()
    }

    pub(super) fn claim_at_random(&mut self) {
        let is_for_all_lanes = !self.one_in(4);
        let mut claim = up_to(self.random.usize(1..5));
        claim.lease = Some(Span::from_millis(self.random.u64(50..HORIZON)));
        if !is_for_all_lanes {
            claim.lanes = Some((0..2).map(|_| self.random.u8(..LANES).to_string()).collect());
        }
        let max = claim.max;
        let worker = self.some_worker();
        let receipts = self.claim(worker, claim);

        // After a short claim, no message says that it waits only for a worker. Under limits, a message may
        // also wait behind another's.
        let rules = &self.ledger.rules;
        let is_unlimited = !rules.queue.bounds_room() && !rules.lane.bounds_room();
        if is_for_all_lanes && is_unlimited && receipts.len() < max {
            for view in self.fixture.listing() {
                let reason = view.waiting.as_ref().map(|waiting| waiting.reason);
                assert_ne!(reason, Some(WaitReason::Worker), "{view:?}");
            }
        }
        self.receipts.extend(receipts);
    }

    fn some_receipt(&mut self) -> Option<Receipt> {
        // The newest are the likeliest to be good. The oldest are forgotten, as by workers that vanish.
        self.receipts.drain(..self.receipts.len().saturating_sub(12));
        let position = self.random.choice(0..self.receipts.len())?;
        let is_used_again = self.one_in(8);
        Some(if is_used_again { self.receipts[position] } else { self.receipts.remove(position) })
    }

    pub(super) fn settle_at_random(&mut self) {
        let report = self.random_report();
        if let Some(receipt) = self.some_receipt() {
            self.settle(receipt, report.outcome, report.retry_after);
        }
    }

    pub(super) fn settle(&mut self, receipt: Receipt, outcome: Outcome, retry_after: Option<u64>) {
        let report = Report::new(outcome, retry_after);
        let result = self.fixture.queue.settle(receipt, &verdict_of(report));
        match self.enter_report(receipt, report) {
            Entered::Taken => assert!(result.is_ok(), "a good receipt was refused"),
            Entered::Stale => assert!(result.is_err(), "a stale receipt was taken"),
            Entered::Over => {
                let state = result.unwrap().state;
                assert!(matches!(state, State::Done | State::Cancelled | State::Gone));
            }
        }
    }

    pub(super) fn enter_report(&mut self, receipt: Receipt, report: Report) -> Entered {
        let Some(position) = self.ledger.position(&receipt.id.to_string()) else {
            return Entered::Over;
        };
        let entry = &mut self.ledger.entries[position];
        let was_last_holder =
            entry.lapsed && entry.held.is_none() && entry.last_token == receipt.token;
        if entry.is_held_by(receipt.token) {
            self.ledger.end_lease(position, report);
            Entered::Taken
        } else if entry.life.is_over() {
            Entered::Over
        } else if report.outcome == Outcome::Done && was_last_holder {
            entry.end(Life::Done);
            Entered::Taken
        } else {
            Entered::Stale
        }
    }

    pub(super) fn extend(&mut self) {
        let Some(&receipt) = self.receipts.last() else { return };
        let now = self.ledger.now;
        let length = self.random.u64(1..HORIZON);
        let result = self.fixture.queue.extend(receipt, Some(Span::from_millis(length)), None);
        if let Some(position) = self.ledger.position(&receipt.id.to_string())
            && let entry = &mut self.ledger.entries[position]
            && entry.life == Life::Live
            && let Some(held) = &mut entry.held
            && held.token == receipt.token
        {
            assert!(result.is_ok(), "a lease could not be extended");
            if held.until != now + length {
                held.until = now + length;
                held.set_at = now;
            }
        } else {
            assert!(result.is_err(), "a lease that has ended was extended");
        }
    }
}

/// What the ledger makes of a holder's report.
#[derive(PartialEq)]
pub(super) enum Entered {
    Taken,
    Stale,
    /// The message is done or cancelled already.
    Over,
}
