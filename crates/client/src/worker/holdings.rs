//! The leases that a worker holds, each from its claim until its report is answered.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use doggedly_wire::{
    ApiError, Code, Delivery, Extended, HeldLease, Outcome, Report, Settled, Timestamp, limits,
};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::error::Error;
use crate::verdict::{FOLLOW_UP_BYTES, Verdict, follow_up_bytes};

/// A lease is extended after a third of its time, but no sooner than this.
const MIN_EXTEND_AFTER: Duration = Duration::from_millis(50);
/// A lease is extended at least this often, so that a cancel is noticed soon, and a wrong clock on this machine
/// can't cost the lease.
const MAX_EXTEND_AFTER: Duration = Duration::from_secs(2);
/// Even if each has the largest result, so many reports fit in one request.
const REPORTS_PER_REQUEST: usize = 256;

#[derive(Default)]
pub(super) struct Holdings {
    /// By receipt. One that is lost or cancelled is no longer here.
    leases: HashMap<String, Lease>,
    /// Those that have yet to be sent.
    reports: VecDeque<Report>,
}

struct Lease {
    queue: String,
    extend_every: Duration,
    extend_at: Instant,
    tell_handler: oneshot::Sender<ApiError>,
}

impl Holdings {
    /// Begins to hold a delivery's lease. The receiver gets the cause if the lease is lost, or the message is cancelled.
    pub(super) fn add(&mut self, delivery: &Delivery) -> oneshot::Receiver<ApiError> {
        let time_left = delivery.lease_expires_at.duration_since(Timestamp::now());
        let time_left = Duration::try_from(time_left).unwrap_or_default();
        let extend_every = (time_left / 3).clamp(MIN_EXTEND_AFTER, MAX_EXTEND_AFTER);
        let (tell_handler, lost) = oneshot::channel();
        let lease = Lease {
            queue: delivery.queue.clone().unwrap_or_default(),
            extend_every,
            extend_at: Instant::now() + extend_every,
            tell_handler,
        };
        self.leases.insert(delivery.receipt.clone(), lease);
        lost
    }

    // Extending.

    pub(super) fn next_extension(&self) -> Option<Instant> {
        self.leases.values().map(|lease| lease.extend_at).min()
    }

    /// All leases, whether or not each is due, so that they share one request from now on. The duration is the
    /// shortest time between two extensions of any of them.
    pub(super) fn begin_extension(&mut self) -> (Vec<HeldLease>, Duration) {
        let now = Instant::now();
        let mut shortest = MAX_EXTEND_AFTER;
        let mut all = Vec::new();
        for (receipt, lease) in &mut self.leases {
            lease.extend_at = now + lease.extend_every;
            shortest = shortest.min(lease.extend_every);
            all.push(HeldLease::new(&lease.queue, receipt));
        }
        (all, shortest)
    }

    pub(super) fn end_extension(
        &mut self,
        leases: Vec<HeldLease>,
        results: Vec<Result<Extended, ApiError>>,
    ) {
        for (held, result) in leases.into_iter().zip(results) {
            if let Err(refusal) = result
                && !Error::Refused(refusal.clone()).is_passing()
                && let Some(lease) = self.leases.remove(&held.receipt)
            {
                let _handler_has_ended = lease.tell_handler.send(refusal);
            }
        }
    }

    // Reporting.

    pub(super) fn report(&mut self, report: Report) {
        self.reports.push_back(report);
    }

    pub(super) fn has_reports(&self) -> bool {
        !self.reports.is_empty()
    }

    pub(super) fn take_reports(&mut self) -> Vec<Report> {
        let mut bytes = 0;
        let mut follow_ups = 0;
        let fitting = self.reports.iter().take(REPORTS_PER_REQUEST).take_while(|report| {
            bytes += follow_up_bytes(report);
            follow_ups += report.then.as_ref().map_or(0, Vec::len);
            bytes <= FOLLOW_UP_BYTES && follow_ups <= limits::FOLLOW_UPS
        });
        let count = fitting.count().max(1).min(self.reports.len());
        self.reports.drain(..count).collect()
    }

    /// Has reports whose request got no answer sent again.
    pub(super) fn put_back(&mut self, reports: Vec<Report>) {
        self.reports.extend(reports);
    }

    pub(super) fn give_up(&mut self, reports: Vec<Report>) {
        for report in reports {
            self.leases.remove(&report.receipt);
        }
    }

    /// Takes in the answers to reports, and returns the refusals among them.
    pub(super) fn end_reports(
        &mut self,
        reports: Vec<Report>,
        results: Vec<Result<Settled, ApiError>>,
    ) -> Vec<Error> {
        let mut refusals = Vec::new();
        for (report, result) in reports.into_iter().zip(results) {
            let Err(refusal) = result.map_err(Error::Refused) else {
                self.leases.remove(&report.receipt);
                continue;
            };
            // The last two are for the queue of a follow-up.
            let codes = [Code::Invalid, Code::TooLarge, Code::Forbidden, Code::NotFound];
            let is_malformed = codes.into_iter().any(|code| refusal.is(code));
            if refusal.is_passing() {
                self.reports.push_back(report);
            } else if is_malformed && !is_plain_failure(&report) {
                // The lease would otherwise run out, with nothing in the record to say why.
                let queue = report.queue.unwrap_or_default();
                self.reports
                    .push_back(Verdict::failed(&refusal).into_report(queue, report.receipt));
            } else {
                self.leases.remove(&report.receipt);
            }
            refusals.push(refusal);
        }
        refusals
    }
}

fn is_plain_failure(report: &Report) -> bool {
    report.outcome == Outcome::Failed
        && report.result.is_none()
        && report.retry_after.is_none()
        && report.then.is_none()
}

const _: () = assert!(
    REPORTS_PER_REQUEST * (limits::RESULT_BYTES + 8 * limits::ERROR_BYTES) + FOLLOW_UP_BYTES
        < limits::REQUEST_BYTES
);
