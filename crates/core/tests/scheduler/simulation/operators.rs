//! Operators and others outside, who confirm, cancel, retry and replay, and change the policy.

use doggedly_core::{Action, Id, Target};
use doggedly_wire::Outcome;

use super::ledger::Life;
use super::rules::{Rules, SHORTEST_DELAY};
use super::world::World;

impl World {
    pub(super) fn some_entry(&mut self) -> Option<(usize, Id)> {
        let position = self.random.choice(0..self.ledger.entries.len())?;
        Some((position, self.ledger.entries[position].id.parse().unwrap()))
    }

    pub(super) fn confirm(&mut self) {
        let Some((position, id)) = self.some_entry() else { return };
        let outcome = [Outcome::Done, Outcome::Failed, Outcome::Rejected][self.random.usize(..3)];
        let result = self.fixture.queue.confirm(Target::Id(id), &outcome.into());
        let entry = &mut self.ledger.entries[position];
        if entry.life.is_over() {
            assert!(!result.unwrap().is_live());
        } else if outcome == Outcome::Done {
            entry.held = None;
            entry.end(Life::Done);
        } else if !entry.accepted || entry.life == Life::Dead {
            assert!(result.is_err());
        } else if outcome == Outcome::Rejected {
            entry.end(Life::Dead);
        } else {
            let due = (self.ledger.now + SHORTEST_DELAY).max(entry.turns_from);
            entry.not_before = entry.not_before.min(due);
            entry.due_by = entry.due_by.min(due);
        }
    }

    pub(super) fn act(&mut self) {
        let Some((position, id)) = self.some_entry() else { return };
        let action =
            [Action::Cancel, Action::Erase, Action::Retry, Action::Replay][self.random.usize(..4)];
        let applied = self.fixture.act_on(action, id) == 1;
        let now = self.ledger.now;
        let entry = &mut self.ledger.entries[position];
        match action {
            Action::Cancel | Action::Erase => entry.end(Life::Cancelled),
            Action::Retry if applied => {
                entry.not_before = entry.not_before.min(now);
                entry.due_by = entry.due_by.min(now);
                entry.first_due = entry.first_due.min(now);
                entry.turns_from = entry.turns_from.min(now);
            }
            Action::Replay if entry.life == Life::Dead => {
                entry.life = Life::Live;
                entry.failures = 0;
                entry.first_due_unreplaced = None;
                entry.accepted = false;
                entry.lapsed = false;
                entry.begun = entry.held.is_some();
                entry.set_due(now);
                entry.first_due = now;
                entry.turns_from = now;
                entry.first_member = None;
                entry.expires_at = entry.expires_at.or(entry.expiry_set_aside);
                entry.expiry_set_aside = entry.expires_at.take_if(|at| *at <= now);
            }
            Action::Retry | Action::Replay => assert!(!applied),
        }
    }

    pub(super) fn change_rules(&mut self) {
        self.ledger.rules = Rules::random(&mut self.random);
        for delivery in &mut self.ledger.deliveries {
            delivery.earliest = 0;
        }
        self.fairness.forget_turns();
        self.fixture.set_policy(&self.ledger.rules.json());
    }
}
