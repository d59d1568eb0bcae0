//! Tells a sink's outage from a few bad messages, and paces its probes.

use crate::clock_step::ClockStep;
use crate::policy::Retry;
use crate::{SinkHistory, Time};

/// So many requests in a row that end `unavailable` stop the sink.
const REQUESTS_TO_STOP: u32 = 5;

/// What a sink takes with it on one request, and hands back with the result.
#[derive(Clone, Copy, Debug)]
pub struct PushTicket {
    /// The breaker's two counts when the request began.
    successes: u64,
    stops: u64,
    probe: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Breaker {
    /// How many requests in a row have ended `unavailable`.
    unanswered: u32,
    successes: u64,
    stops: u64,
    outage: Option<Outage>,
    pub(crate) last_error: Option<String>,
}

#[derive(Debug)]
struct Outage {
    probes: u32,
    next_probe: Time,
    probe_in_flight: bool,
}

impl Breaker {
    /// A sink that was down before a load is down still, and probes at once.
    pub(crate) fn restore(&mut self, history: &SinkHistory, now: Time) {
        self.last_error = Some(history.cause.clone());
        if history.is_down {
            self.outage = Some(Outage { probes: 1, next_probe: now, probe_in_flight: false });
        }
    }

    /// When the next probe may go; `None` while the sink is up.
    pub(crate) fn next_probe(&self) -> Option<Time> {
        self.outage.as_ref().map(|outage| outage.next_probe)
    }

    pub(crate) fn may_push(&self, now: Time) -> bool {
        self.outage
            .as_ref()
            .is_none_or(|outage| !outage.probe_in_flight && outage.next_probe <= now)
    }

    pub(crate) fn begin(&mut self) -> PushTicket {
        if let Some(outage) = &mut self.outage {
            outage.probe_in_flight = true;
        }
        PushTicket { successes: self.successes, stops: self.stops, probe: self.outage.is_some() }
    }

    /// A request got an answer, which ends any outage.
    pub(crate) fn answered(&mut self, succeeded: bool) {
        self.unanswered = 0;
        self.outage = None;
        self.successes += u64::from(succeeded);
    }

    /// A request ended `unavailable`.
    pub(crate) fn unanswered(
        &mut self,
        ticket: PushTicket,
        now: Time,
        retry: &Retry,
        random: &mut fastrand::Rng,
    ) {
        self.unanswered = self.unanswered.saturating_add(1);
        let probes = match &self.outage {
            Some(outage) if self.is_current_probe(ticket) => outage.probes.saturating_add(1),
            None if self.unanswered >= REQUESTS_TO_STOP => {
                self.stops += 1;
                1
            }
            _ => return,
        };
        let next_probe = now + retry.busy.delay(probes, retry.jitter, random);
        self.outage = Some(Outage { probes, next_probe, probe_in_flight: false });
    }

    /// A request was never made, and so says nothing of the receiver.
    pub(crate) fn abandoned(&mut self, ticket: PushTicket) {
        if self.is_current_probe(ticket)
            && let Some(outage) = &mut self.outage
        {
            outage.probe_in_flight = false;
        }
    }

    fn is_current_probe(&self, ticket: PushTicket) -> bool {
        ticket.probe && ticket.stops == self.stops
    }

    /// Whether another message succeeded after this request began, with no stop since.
    pub(crate) fn others_got_through(&self, ticket: PushTicket) -> bool {
        !ticket.probe && ticket.stops == self.stops && ticket.successes < self.successes
    }

    pub(crate) fn follow_clock(&mut self, step: ClockStep) {
        if let Some(outage) = &mut self.outage {
            outage.next_probe = step.shift(outage.next_probe);
        }
    }

    pub(crate) fn probe_at_once(&mut self, now: Time) {
        if let Some(outage) = &mut self.outage {
            outage.next_probe = outage.next_probe.min(now);
        }
    }
}
