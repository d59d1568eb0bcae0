//! The failures that the nodes charged, against what the clients did: an outage costs no message a failure.

use std::time::Duration;

use doggedly_client::Timestamp;
use serde_json::Value;

use super::clients::message_in;
use super::history::{History, Hold};
use super::{LEASE, WORKER_QUEUES};
use crate::harness::*;

/// How much of a lease must lie in an outage for it to be surely excused. A lease that was all but over when the
/// outage began has had its chance, and a node takes a quarter of a lease to notice that its store hangs.
const MARGIN: Duration = LEASE.checked_div(2).unwrap();

/// A time in which some queues could not be served.
#[derive(Debug)]
pub(super) struct Outage {
    /// The node that the fault was aimed at.
    pub(super) node: usize,
    pub(super) queues: Vec<usize>,
    /// When the test asked who owns them. A later lease may be from another owner, which the fault didn't touch.
    pub(super) looked_at: Timestamp,
    pub(super) began: Timestamp,
    /// Whether only the database was away. Then an owner need not notice before a holder reports to it.
    pub(super) owner_runs_on: bool,
}

impl Outage {
    /// Whether it kept the holder of a delivery from being heard. `attempt` is the delivery as the node recorded it.
    fn silenced(&self, queue: usize, attempt: &Value, hold: Option<&Hold>) -> bool {
        let time = |field| text(&attempt[field]).parse::<Timestamp>().unwrap();
        let silent_from = match hold.and_then(|hold| hold.report) {
            _ if !self.owner_runs_on => self.began,
            Some(report) if report.node == Some(self.node) => report.at.max(self.began),
            _ => return false,
        };
        self.queues.contains(&queue)
            && time("at") < self.looked_at
            && silent_from + MARGIN < time("ended_at")
    }
}

/// `records` are those of all messages, once they are done.
pub(super) fn check(records: &[Value], history: &History, outages: &[Outage]) {
    assert_eq!(records.len(), history.sent.len(), "messages that are done, and that were sent");
    let mut excused = 0;
    for record in records {
        let message = message_in(&record["body"]);
        let (queue, ..) = message;
        let holds = &history.holds[&message];
        let attempts = list(&record["history"]);
        let mut certain = 0;
        // A record keeps only its last ten deliveries.
        let mut possible = record["deliveries"].as_u64().unwrap() - attempts.len() as u64;
        for attempt in attempts {
            let hold = holds.iter().find(|hold| attempt["delivery"] == hold.number);
            let reported = hold.and_then(|hold| hold.report).map(|report| report.outcome);
            match text(&attempt["outcome"]) {
                outcome @ ("done" | "failed") => {
                    assert_eq!(reported, Some(outcome), "nobody reported {attempt}: {holds:?}");
                    certain += u64::from(outcome == "failed");
                }
                // A sink's lease runs out only if its node has gone.
                "lease_expired" if queue >= WORKER_QUEUES => excused += 1,
                "lease_expired" | "unavailable" => {
                    if outages.iter().any(|outage| outage.silenced(queue, attempt, hold)) {
                        excused += 1;
                    } else {
                        // Its worker died, or was held up by another node than the owner.
                        possible += 1;
                    }
                }
                // The owner took the lease back, since the node that passed the claim on had gone.
                "not_ready" if hold.is_none() => {}
                _ => panic!("nobody reported {attempt}: {holds:?}"),
            }
        }
        assert!(
            (certain..=certain + possible).contains(&record["failures"].as_u64().unwrap()),
            "{message:?} has earned {certain} failures, or up to {possible} more: {record}\n{holds:?}\n{outages:?}"
        );
    }
    println!("{excused} deliveries ended in an outage, and cost no failure");
}
