//! Seeded random lives of a queue, watched by checkers that share no code with the scheduler.
//!
//! The [`world`] acts, through [`producers`], [`workers`], [`operators`] and [`machine`]. The [`ledger`]
//! checks each delivery, and [`fairness`], [`dedup_keys`], [`contents`], [`sink`] and [`polls`] check one promise each.
//! [`overload`] and [`ticks`] are lives of their own, for what shows only under endless load or with schedules.
//!
//! `SIMULATION_STEPS` sets the length, and `SIMULATION_SEED` the first seed.

mod contents;
mod dedup_keys;
mod fairness;
mod ledger;
mod machine;
mod moves;
mod operators;
mod overload;
mod polls;
mod producers;
mod rules;
mod sink;
mod ticks;
mod workers;
mod world;

use std::collections::BTreeMap;

const STEPS_PER_SEED: u64 = 2500;

/// What must happen at least once in so many steps, or else its checker has checked nothing.
const EXPECTED: [(&str, u64); 14] = [
    ("delivery", 10),
    ("lane passed over", 200),
    ("duplicate of a live message", 1000),
    ("duplicate of an ended message", 1000),
    ("replaced in place", 1000),
    ("replaced after a delivery", 2000),
    ("key taken over", 1000),
    ("held to replace_max", 10_000),
    ("spare turn", 2000),
    ("too many dedup keys", 10_000),
    ("probe", 2000),
    ("unavailable as a failure", 50_000),
    ("send during a load", 1000),
    ("step of the clock", 1000),
];

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

#[test]
fn a_million_random_steps_break_no_promise() {
    let first_seed = variable("SIMULATION_SEED", 1);
    let steps = variable("SIMULATION_STEPS", 1_000_000);
    let mut totals: BTreeMap<&str, u64> = BTreeMap::new();
    for seed in first_seed..first_seed + steps.div_ceil(STEPS_PER_SEED) {
        println!("SIMULATION_SEED={seed}");
        let mut world = world::World::new(seed);
        for _ in 0..STEPS_PER_SEED {
            world.step();
        }
        world.calm_down();
        for (event, count) in world.tally {
            *totals.entry(event).or_default() += count;
        }
    }
    println!("{totals:?}");
    for (event, steps_for_each) in EXPECTED {
        let count = totals.get(event).copied().unwrap_or(0);
        assert!(count >= steps / steps_for_each, "only {count} of {event:?} in {steps} steps");
    }
}
