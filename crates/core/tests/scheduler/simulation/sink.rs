//! A sink whose receiver has outages, and the checks of the manual's rules for those: five unanswered requests
//! stop the sink, a stopped sink probes with one message at a time, and an outage uses up no failures.

use doggedly_core::{Claim, PushTicket, Receipt};
use doggedly_wire::{Outcome, Span};

use super::fairness::Asker;
use super::ledger::Report;
use super::rules::{LANES, LONGEST_DELAY, SHORTEST_DELAY, WORKERS};
use super::workers::{Entered, verdict_of};
use super::world::{HORIZON, World};
use crate::fixture::up_to;

const REQUESTS_TO_STOP: u32 = 5;
const MAX_REQUESTS: usize = 8;

#[derive(Default)]
pub(super) struct Sink {
    receiver_is_down: bool,
    requests: Vec<Request>,
    unanswered_in_a_row: u32,
    stop: Option<Stop>,
}

struct Request {
    ticket: PushTicket,
    receipts: Vec<Receipt>,
    /// Whether this is the probe of the stop that still lasts.
    is_the_probe: bool,
    /// Whether the sink has been stopped at any time since the request began.
    has_seen_a_stop: bool,
    has_seen_a_success: bool,
}

/// The next probe is allowed from some time between `earliest` and `latest`, since its backoff is random.
struct Stop {
    failed_probes: u32,
    earliest: u64,
    latest: u64,
}

impl Stop {
    fn after(failed_probes: u32, now: u64) -> Self {
        let backoff = (SHORTEST_DELAY << failed_probes.min(10)).min(LONGEST_DELAY);
        let with_jitter = (backoff + backoff / 5).min(LONGEST_DELAY);
        Self { failed_probes, earliest: now + backoff, latest: now + with_jitter }
    }
}

impl Sink {
    pub(super) fn is_stopped(&self) -> bool {
        self.stop.is_some()
    }

    /// A sink that was stopped is so still, and may probe at once.
    pub(super) fn restart(&mut self, now: u64) {
        let stop =
            self.is_stopped().then_some(Stop { failed_probes: 0, earliest: now, latest: now });
        *self = Self { stop, ..Self::default() };
    }

    pub(super) fn move_next_probe(&mut self, new_time: impl Fn(u64) -> u64) {
        if let Some(stop) = &mut self.stop {
            stop.earliest = new_time(stop.earliest);
            stop.latest = new_time(stop.latest);
        }
    }

    fn enter_answer(&mut self, is_success: bool) {
        self.unanswered_in_a_row = 0;
        self.stop = None;
        for other in &mut self.requests {
            other.is_the_probe = false;
            other.has_seen_a_success |= is_success;
        }
    }

    fn enter_no_answer(&mut self, request: &mut Request, now: u64) {
        self.unanswered_in_a_row += 1;
        if let Some(stop) = &self.stop {
            if request.is_the_probe {
                self.stop = Some(Stop::after(stop.failed_probes + 1, now));
            }
        } else if self.unanswered_in_a_row >= REQUESTS_TO_STOP {
            self.stop = Some(Stop::after(0, now));
            request.has_seen_a_stop = true;
            for other in &mut self.requests {
                other.has_seen_a_stop = true;
            }
        }
    }
}

impl World {
    fn sink(&mut self) -> &mut Sink {
        self.sink.as_mut().unwrap()
    }

    pub(super) fn begin_push(&mut self) {
        if self.sink().requests.len() >= MAX_REQUESTS {
            return;
        }
        let now = self.ledger.now;
        let worker = self.some_worker();
        let claim = Claim {
            worker: Some(WORKERS[worker].into()),
            lease: Some(Span::from_millis(self.random.u64(50..HORIZON))),
            ..up_to(self.random.usize(1..4))
        };
        let push = self.fixture.queue.begin_push(&claim);

        let sink = self.sink();
        let is_probe = sink.is_stopped();
        if let Some(stop) = &sink.stop {
            let probe_is_under_way = sink.requests.iter().any(|request| request.is_the_probe);
            if push.is_some() {
                assert!(!probe_is_under_way, "two probes at once");
                assert!(stop.earliest <= now, "a probe went before its backoff had passed");
            } else if probe_is_under_way || now < stop.latest {
                return;
            }
        }
        let asker = Asker { worker, lanes: (0..LANES).collect(), is_probe };
        let max = if is_probe { 1 } else { claim.max };
        let Some((ticket, granted)) = push else { return self.check_grants(&asker, &[], max) };
        self.check_grants(&asker, &granted, max);
        self.sink().requests.push(Request {
            ticket,
            receipts: granted.iter().map(|granted| granted.receipt).collect(),
            is_the_probe: is_probe,
            has_seen_a_stop: is_probe,
            has_seen_a_success: false,
        });
        if is_probe {
            self.count("probe");
        }
    }

    pub(super) fn end_push(&mut self) {
        let under_way = self.sink().requests.len();
        let Some(mut position) = self.random.choice(0..under_way) else { return };
        // The oldest request tends to hang, so that successes and stops happen while it is under way.
        if position == 0 && !self.one_in(10) {
            if under_way == 1 && !self.sink().is_stopped() {
                return;
            }
            position = under_way - 1;
        }
        let mut request = self.sink().requests.remove(position);
        if self.one_in(30) {
            // The request was never made, so its leases run out.
            return self.fixture.queue.end_push(request.ticket, &[]);
        }

        let now = self.ledger.now;
        let mut reports = Vec::new();
        if self.sink().receiver_is_down || self.one_in(6) {
            self.sink().enter_no_answer(&mut request, now);
            let is_failure = request.has_seen_a_success && !request.has_seen_a_stop;
            let report = Report { outcome: Outcome::Unavailable, retry_after: None, is_failure };
            reports.resize(request.receipts.len(), report);
        } else {
            reports.resize_with(request.receipts.len(), || self.random_report());
            let is_success =
                |report: &Report| matches!(report.outcome, Outcome::Done | Outcome::Accepted);
            self.sink().enter_answer(reports.iter().any(is_success));
        }

        let mut verdicts = Vec::new();
        for (receipt, report) in request.receipts.into_iter().zip(reports) {
            verdicts.push((receipt, verdict_of(report)));
            let is_taken = self.enter_report(receipt, report) == Entered::Taken;
            if is_taken && report.outcome == Outcome::Unavailable && report.is_failure {
                self.count("unavailable as a failure");
            }
        }
        self.fixture.queue.end_push(request.ticket, &verdicts);
    }

    /// Begins or ends an outage of the receiver, or has a stopped sink probe at once.
    pub(super) fn disturb_sink(&mut self) {
        let now = self.ledger.now;
        if self.one_in(4) {
            self.fixture.queue.end_rests(None, false);
            self.sink().move_next_probe(|at| at.min(now));
        } else {
            self.sink().receiver_is_down = self.one_in(3);
        }
    }
}
