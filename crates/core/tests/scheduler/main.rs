//! The scheduler under a clock that the tests move, with a store in memory.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod acting;
mod clock;
mod damage;
mod dead_letters;
mod dedup;
mod fairness;
mod fixture;
mod intake;
mod leases;
mod limits;
mod moves;
mod order;
mod outage;
mod packing;
mod polls;
mod pools;
mod priorities;
mod replacing;
mod resends;
mod results;
mod retries;
mod schedules;
mod simulation;
