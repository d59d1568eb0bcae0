//! A random policy, as plain numbers for the checkers and as JSON for the scheduler. Times are in milliseconds.

use fastrand::Rng;
use serde_json::{Value, json};

pub(super) const LANES: u8 = 4;
pub(super) const WORKERS: [&str; 3] = ["a", "b", "c"];
pub(super) const TURN: u64 = 400;
pub(super) const RESEND_INTERVAL: u64 = 2000;
pub(super) const DEDUP_WINDOW: u64 = 3000;
pub(super) const REPLACE_MAX: u64 = 1000;
/// The bounds of all other delays, and of the rates' windows.
pub(super) const SHORTEST_DELAY: u64 = 100;
pub(super) const LONGEST_DELAY: u64 = 1000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Rate {
    pub(super) count: usize,
    pub(super) window: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Limit {
    pub(super) weight: Option<u64>,
    pub(super) bytes: Option<u64>,
    pub(super) rate: Option<Rate>,
}

#[derive(Clone, Debug)]
pub(super) struct Rules {
    pub(super) queue: Limit,
    pub(super) lane: Limit,
    pub(super) resend_rate: Rate,
    pub(super) hold_quota: bool,
    pub(super) dead_blocks: bool,
    pub(super) max_failures: u32,
    pub(super) max_age: Option<u64>,
    pub(super) after_lapse: Option<u64>,
    pub(super) keep_done_count: u32,
    pub(super) max_dedup_keys: usize,
    /// 0 without a pool.
    pub(super) members: usize,
    pub(super) priority_spare: u16,
    /// The share of lane 0. The others have 1.
    pub(super) first_share: u16,
}

fn sometimes<T>(random: &mut Rng, value: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (random.u8(..3) == 0).then(|| value(random))
}

impl Rate {
    fn random(random: &mut Rng, counts: std::ops::Range<usize>) -> Self {
        Self { count: random.usize(counts), window: random.u64(SHORTEST_DELAY..LONGEST_DELAY) }
    }

    fn text(self) -> String {
        format!("{}/{}ms", self.count, self.window)
    }
}

impl Limit {
    fn random(random: &mut Rng) -> Self {
        Self {
            weight: sometimes(random, |random| random.u64(1..8)),
            bytes: sometimes(random, |random| random.u64(50..400)),
            rate: sometimes(random, |random| Rate::random(random, 2..10)),
        }
    }

    pub(super) fn bounds_room(self) -> bool {
        self.weight.is_some() || self.bytes.is_some()
    }

    fn json(self) -> Value {
        json!({ "in_flight": self.weight, "in_flight_bytes": self.bytes, "rate": self.rate.map(Rate::text) })
    }
}

impl Rules {
    pub(super) fn random(random: &mut Rng) -> Self {
        Self {
            queue: Limit::random(random),
            lane: Limit::random(random),
            resend_rate: Rate::random(random, 1..6),
            hold_quota: random.u8(..3) == 0,
            dead_blocks: random.bool(),
            max_failures: random.u32(1..6),
            max_age: sometimes(random, |random| random.u64(2000..30_000)),
            after_lapse: sometimes(random, |random| random.u64(..2) * SHORTEST_DELAY),
            keep_done_count: random.u32(..5),
            max_dedup_keys: sometimes(random, |random| random.usize(1..4)).unwrap_or(100),
            members: sometimes(random, |random| random.usize(1..=3)).unwrap_or(0),
            priority_spare: random.u16(1..6),
            first_share: sometimes(random, |random| random.u16(2..5)).unwrap_or(1),
        }
    }

    pub(super) fn json(&self) -> Value {
        let time = |millis: u64| format!("{millis}ms");
        let backoff = json!({ "base": time(SHORTEST_DELAY), "max": time(LONGEST_DELAY) });
        json!({
            "limits": self.queue.json(),
            "lane_limits": self.lane.json(),
            "lanes": { "0": { "share": self.first_share } },
            "priority_spare": self.priority_spare,
            "replace_max": time(REPLACE_MAX),
            "on_dead": if self.dead_blocks { "block" } else { "continue" },
            "max_failures": self.max_failures,
            "max_age": self.max_age.map_or("forever".into(), time),
            "keep_done_count": self.keep_done_count,
            "dedup_window": time(DEDUP_WINDOW),
            "retry": {
                "failed": backoff,
                "not_ready": backoff,
                "busy": backoff,
                "contended": time(LONGEST_DELAY),
                "lease_expired": self.after_lapse.map(time),
            },
            "resend": {
                "interval": time(RESEND_INTERVAL),
                "backoff": time(SHORTEST_DELAY),
                "rate": self.resend_rate.text(),
                "hold_quota": self.hold_quota,
            },
            "pool": (self.members > 0).then(|| json!({ "members": WORKERS[..self.members], "interval": time(TURN) })),
        })
    }
}
