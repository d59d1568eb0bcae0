//! Seeded random lives of an outbox, checked against a ledger that shares no code with the sweep.
//!
//! `SIMULATION_RUNS` sets how many, and `SIMULATION_SEED` the first seed.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod database;
mod ledger;
mod queues;
mod session;
mod world;

use self::session::Fault;
use self::world::World;

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

#[test]
fn each_committed_row_is_one_message_one_dead_row_or_one_complaint_and_each_key_is_in_order() {
    let first = variable("SIMULATION_SEED", 1);
    let runs = variable("SIMULATION_RUNS", 400);
    let mut totals = std::collections::BTreeMap::new();
    for seed in first..first + runs {
        println!("SIMULATION_SEED={seed}");
        for (event, count) in World::new(seed, None).live().unwrap() {
            *totals.entry(event).or_insert(0) += count;
        }
    }
    println!("{totals:?}");
    // A simulation in which these never happen would prove nothing.
    let events = [
        "message",
        "sent before",
        "buried",
        "complaint",
        "refused",
        "late relay",
        "reused transaction",
        "replay",
        "restart of ids",
        "restore",
        "move",
    ];
    for event in events.iter().filter(|_| runs >= 100) {
        assert!(totals.contains_key(event), "no {event} in {runs} runs");
    }
}

/// Each fault has the sweep trust something that a real database doesn't keep to.
#[test]
fn the_ledger_finds_what_a_sweep_that_trusts_too_much_does() {
    let cases = [
        (Fault::TrustsThatIdsAreUnique, "is lost"),
        (Fault::TrustsThatDeletesDelete, "twice"),
        (Fault::TrustsTransactionNumbers, "twice"),
        (Fault::TrustsThatBodiesAreSteady, "twice"),
        (Fault::LeavesPositionsOutOfExports, "twice"),
        (Fault::IgnoresDeadRows, "has passed"),
        (Fault::TrustsCachedSequences, "has passed"),
    ];
    for (fault, words) in cases {
        let mut findings = (1..=2000).filter_map(|seed| World::new(seed, Some(fault)).live().err());
        let finding = findings.find(|finding| finding.contains(words));
        println!("{fault:?}: {finding:?}");
        assert!(finding.is_some(), "{fault:?} went unnoticed");
    }
}
