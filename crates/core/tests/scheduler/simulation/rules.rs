//! A random policy, as plain numbers for the ledger and as JSON for the scheduler.

use fastrand::Rng;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug)]
pub(super) struct Limit {
    pub(super) weight: Option<u64>,
    pub(super) bytes: Option<u64>,
    /// So many in so many milliseconds.
    pub(super) rate: Option<(usize, u64)>,
}

#[derive(Clone, Debug)]
pub(super) struct Rules {
    pub(super) queue: Limit,
    pub(super) lane: Limit,
    pub(super) resend_rate: (usize, u64),
    pub(super) hold_quota: bool,
    pub(super) dead_blocks: bool,
    pub(super) max_failures: u32,
    pub(super) max_age: Option<u64>,
    pub(super) keep_done_count: u32,
    /// 0 without a pool.
    pub(super) members: usize,
}

pub(super) const WORKERS: [&str; 3] = ["a", "b", "c"];
/// In milliseconds, as are the three below.
pub(super) const TURN: u64 = 400;
pub(super) const RESEND_INTERVAL: u64 = 2000;
/// The shortest and the longest of all other delays.
pub(super) const DELAYS: (u64, u64) = (100, 1000);

fn sometimes<T>(random: &mut Rng, value: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (random.u8(..3) == 0).then(|| value(random))
}

impl Limit {
    fn random(random: &mut Rng) -> Self {
        Self {
            weight: sometimes(random, |random| random.u64(1..8)),
            bytes: sometimes(random, |random| random.u64(50..400)),
            rate: sometimes(random, |random| (random.usize(2..10), random.u64(100..1000))),
        }
    }

    fn json(self) -> Value {
        json!({ "in_flight": self.weight, "in_flight_bytes": self.bytes, "rate": self.rate.map(rate) })
    }
}

fn rate((count, millis): (usize, u64)) -> String {
    format!("{count}/{millis}ms")
}

impl Rules {
    pub(super) fn random(random: &mut Rng) -> Self {
        Self {
            queue: Limit::random(random),
            lane: Limit::random(random),
            resend_rate: (random.usize(1..6), random.u64(100..1000)),
            hold_quota: random.u8(..3) == 0,
            dead_blocks: random.bool(),
            max_failures: random.u32(1..6),
            max_age: sometimes(random, |random| random.u64(2000..30_000)),
            keep_done_count: random.u32(..5),
            members: sometimes(random, |random| random.usize(1..=3)).unwrap_or(0),
        }
    }

    pub(super) fn json(&self) -> Value {
        let time = |millis: u64| format!("{millis}ms");
        let backoff = json!({ "base": time(DELAYS.0), "max": time(DELAYS.1) });
        json!({
            "limits": self.queue.json(),
            "lane_limits": self.lane.json(),
            "on_dead": if self.dead_blocks { "block" } else { "continue" },
            "max_failures": self.max_failures,
            "max_age": self.max_age.map_or("forever".into(), time),
            "keep_done_count": self.keep_done_count,
            "dedup_window": "3s",
            "retry": { "failed": backoff, "not_ready": backoff, "busy": backoff, "contended": time(DELAYS.1) },
            "resend": { "interval": time(RESEND_INTERVAL), "backoff": time(DELAYS.0), "rate": rate(self.resend_rate), "hold_quota": self.hold_quota },
            "pool": (self.members > 0).then(|| json!({ "members": WORKERS[..self.members], "interval": time(TURN) })),
        })
    }
}
