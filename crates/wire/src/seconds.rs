//! A time that was measured.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A length of time to the microsecond, which is a number of seconds in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Seconds {
    /// The length in microseconds.
    pub micros: u64,
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        Self { micros: duration.as_micros() as u64 }
    }
}

impl From<f64> for Seconds {
    fn from(seconds: f64) -> Self {
        Self { micros: (seconds * 1e6).round() as u64 }
    }
}

impl From<Seconds> for f64 {
    fn from(seconds: Seconds) -> Self {
        seconds.micros as Self / 1e6
    }
}
