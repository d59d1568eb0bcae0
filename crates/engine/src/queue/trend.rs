//! A queue's figures over the last hour, for charts. They are in memory only, and a queue adds none while it is idle.

use std::collections::VecDeque;
use std::time::Duration;

use doggedly_core::{Figures, Time};
use doggedly_wire::{Outcome, Period, Trend};

const PERIOD_SECONDS: u64 = 30;
const PERIODS: u64 = 3600 / PERIOD_SECONDS;

/// How the queue stood after the last commit of one period.
#[derive(Clone, Copy, Debug, Default)]
struct Sample {
    /// Periods count from the start of the server's clock.
    period: u32,
    backlog: u64,
    oldest_due_at: Option<Time>,
    /// The counts since the load. Only their differences are used, so they may wrap.
    outcomes: [u32; Outcome::ALL.len()],
}

#[derive(Debug, Default)]
pub(super) struct Samples {
    /// Oldest first. The first may be from before the last hour, and then tells how that began.
    kept: VecDeque<Sample>,
}

impl Samples {
    /// `elapsed` is the time since the server's clock started.
    pub(super) fn record(
        &mut self,
        elapsed: Duration,
        figures: &Figures,
        outcomes: &[u64; Outcome::ALL.len()],
    ) {
        let period = (elapsed.as_secs() / PERIOD_SECONDS) as u32;
        self.kept.pop_back_if(|last| last.period == period);
        self.kept.push_back(Sample {
            period,
            backlog: figures.counts.live(),
            oldest_due_at: figures.oldest_due_at,
            outcomes: outcomes.map(|count| count as u32),
        });
        while self.kept.get(1).is_some_and(|second| u64::from(period - second.period) > PERIODS) {
            self.kept.pop_front();
        }
    }

    /// A period without a sample is as the one before it ended.
    pub(super) fn trend(&self, elapsed: Duration, now: Time) -> Trend {
        let present = elapsed.as_secs() / PERIOD_SECONDS;
        let loaded_in = self.kept.front().map_or(present, |first| first.period.into());
        let first = loaded_in.max(present.saturating_sub(PERIODS));
        let mut samples = self.kept.iter().copied().peekable();
        let mut latest = Sample::default();
        while let Some(earlier) = samples.next_if(|sample| u64::from(sample.period) < first) {
            latest = earlier;
        }

        let mut periods = Vec::new();
        for period in first..=present {
            let before = latest;
            latest = samples.next_if(|sample| u64::from(sample.period) == period).unwrap_or(before);
            let began = Duration::from_secs(period * PERIOD_SECONDS);
            let ended = elapsed.min(began + Duration::from_secs(PERIOD_SECONDS));
            let ended_ago = elapsed - ended;
            let age_now = latest.oldest_due_at.map(|at| now.since(at).duration());
            let outcomes = Outcome::ALL.iter().filter_map(|outcome| {
                let count =
                    latest.outcomes[outcome.index()].wrapping_sub(before.outcomes[outcome.index()]);
                (count > 0).then(|| (outcome.to_string(), count.into()))
            });
            periods.push(Period {
                ended_seconds_ago: ended_ago.as_millis() as f64 / 1000.0,
                seconds: (ended - began).as_millis() as f64 / 1000.0,
                backlog: latest.backlog,
                oldest_age_seconds: age_now.unwrap_or_default().saturating_sub(ended_ago).as_secs()
                    as f64,
                outcomes: outcomes.collect(),
            });
        }
        Trend { periods }
    }
}

#[cfg(test)]
mod tests {
    use doggedly_core::{Policy, Queue};

    use super::*;

    #[test]
    fn an_hour_is_kept_and_idle_periods_go_on_as_the_last_busy_one_ended() {
        let at = |seconds| Time::from_millis(seconds * 1000);
        let mut figures =
            Queue::new(Policy::new(&serde_json::json!({})).unwrap(), at(0), 1).figures();
        let mut outcomes = [0; Outcome::ALL.len()];
        let mut samples = Samples::default();
        // One is done each second, past the wrap of a count, until the queue stalls at 7,000 s.
        outcomes[Outcome::Done.index()] = u64::from(u32::MAX) - 5000;
        for second in 0..7000 {
            outcomes[Outcome::Done.index()] += 1;
            figures.counts.ready = second;
            figures.oldest_due_at = Some(at(second));
            samples.record(Duration::from_secs(second), &figures, &outcomes);
        }
        assert!(samples.kept.len() <= PERIODS as usize + 2);

        let periods = samples.trend(Duration::from_secs(7210), at(7210)).periods;
        let done =
            Vec::from_iter(periods.iter().map(|period| period.outcomes.get("done").copied()));
        assert_eq!(done, [vec![Some(30); 113], vec![Some(10)], vec![None; 7]].concat());
        let [first, .., last] = &periods[..] else { panic!() };
        assert_eq!(
            (first.ended_seconds_ago, first.backlog, first.oldest_age_seconds),
            (3580.0, 3629, 1.0)
        );
        assert_eq!((last.seconds, last.backlog, last.oldest_age_seconds), (10.0, 6999, 211.0));
    }
}
