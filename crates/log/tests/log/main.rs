//! The log on a disk that crashes, fills up and rots.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod crashes;
mod damage;
mod encryption;
mod erase;
mod faults;
mod fixture;
mod rot;
mod space;
mod threads;
mod tombstones;
mod upgrade;
