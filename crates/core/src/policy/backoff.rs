use doggedly_wire::Span;
use serde::{Deserialize, Serialize};

/// A delay that doubles from `base` up to `max`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a backoff, such as { base = \"2s\", max = \"1h\" }")]
pub(crate) struct Backoff {
    pub(crate) base: Span,
    pub(crate) max: Span,
}

impl Backoff {
    /// The `n`th delay, counting from 1, made longer by a random share of up to `jitter`.
    pub(crate) fn delay(self, n: u32, jitter: f64, random: &mut fastrand::Rng) -> Span {
        let plain = self.plain(n);
        Span::from_millis(plain + (plain as f64 * jitter * random.f64()) as u64).min(self.max)
    }

    /// The sum of the first `count` delays, without jitter.
    pub(crate) fn total(self, count: u32) -> Span {
        // After 64 doublings every delay is the same, so the rest are multiplied and not added up.
        let rising_count = count.min(u64::BITS);
        let rising: u64 = (1..=rising_count).map(|n| self.plain(n)).sum();
        let flat = u64::from(count - rising_count).saturating_mul(self.plain(count));
        Span::from_millis(rising.saturating_add(flat))
    }

    /// The `n`th delay in milliseconds, without jitter.
    fn plain(self, n: u32) -> u64 {
        let factor = 2u64.saturating_pow(n.saturating_sub(1));
        self.base.millis().saturating_mul(factor).min(self.max.millis())
    }
}
