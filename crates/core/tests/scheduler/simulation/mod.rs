//! Seeded random lives of a queue, checked against a ledger that shares no code with the scheduler.
//!
//! `SIMULATION_STEPS` sets the length, and `SIMULATION_SEED` the first seed.

mod ledger;
mod rules;
mod world;

const STEPS_PER_SEED: u64 = 2500;

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

#[test]
fn a_million_random_steps_break_no_promise() {
    let (first, steps) = (variable("SIMULATION_SEED", 1), variable("SIMULATION_STEPS", 1_000_000));
    let mut deliveries = 0;
    for seed in first..first + steps.div_ceil(STEPS_PER_SEED) {
        println!("SIMULATION_SEED={seed}");
        let mut world = world::World::new(seed);
        (0..STEPS_PER_SEED).for_each(|_| world.step());
        deliveries += world.calm_down();
    }
    assert!(deliveries > steps / 10, "only {deliveries} deliveries in {steps} steps");
}
