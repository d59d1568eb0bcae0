//! Lives of a schedule through crashes, downtime, deploys, full queues and steps of the clock.

use std::collections::BTreeSet;

use doggedly_core::Time;
use fastrand::Rng;
use serde_json::json;

use super::variable;
use crate::fixture::{Fixture, START};

const INTERVAL: u64 = 1000;

/// Returns the ticks that were stored, in the order sent, and the time at the end.
fn live(random: &mut Rng, missed: &str, clock_goes_back: bool) -> (Vec<u64>, u64) {
    let written = json!({ "every": "1s", "missed": missed });
    let schedule = || serde_json::from_value(written.clone()).unwrap();
    let mut fixture = Fixture::new(json!({ "max_age": "forever" }));
    fixture.queue.set_schedule("s", schedule()).unwrap();
    fixture.commit();
    for _ in 0..150 {
        let now = fixture.queue.now().millis();
        let later = Time::from_millis(now + random.u64(..4 * INTERVAL));
        match random.u8(..20) {
            0 => fixture.restart_at(later),
            1 => fixture.crash_until(later),
            2 => fixture.queue.set_schedule("s", schedule()).unwrap(),
            3 => fixture.step_clock_to(later),
            4 if clock_goes_back => {
                fixture.step_clock_to(Time::from_millis(now - random.u64(..8 * INTERVAL)))
            }
            5 if clock_goes_back => {
                fixture.restart_at(Time::from_millis(now - random.u64(..8 * INTERVAL)))
            }
            6 => fixture.queue.set_store_is_full(random.bool()),
            7..12 => fixture.commit(),
            _ => fixture.pass_to(later),
        }
    }
    fixture.restart();
    let ticks = fixture.stored_run_ats().into_iter().map(Time::millis).collect();
    (ticks, fixture.queue.now().millis())
}

#[test]
fn no_tick_is_repeated_and_one_that_asks_for_all_misses_none() {
    let first = variable("SIMULATION_SEED", 1);
    for seed in first..first + 60 {
        println!("SIMULATION_SEED={seed}");
        let mut random = Rng::with_seed(seed);
        let (ticks, end) = live(&mut random, "all", false);
        assert_eq!(ticks, Vec::from_iter((START + INTERVAL..=end).step_by(INTERVAL as usize)));

        for missed in ["all", "latest", "skip"] {
            let (ticks, _) = live(&mut random, missed, true);
            assert!(ticks.len() > 10 && ticks.iter().all(|tick| tick % INTERVAL == 0), "{ticks:?}");
            assert_eq!(
                BTreeSet::from_iter(&ticks).len(),
                ticks.len(),
                "a tick was repeated: {ticks:?}"
            );
        }
    }
}
