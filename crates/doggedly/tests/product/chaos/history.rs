//! What clients saw, and what must hold of it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use doggedly_client::Timestamp;

/// A queue, an order key, and a place in that key's order.
pub(super) type Message = (usize, usize, usize);

/// The sink's receiver runs in tasks of its own.
pub(super) type Shared = Arc<Mutex<History>>;

/// What a holder said of a delivery.
#[derive(Clone, Copy, Debug)]
pub(super) struct Report {
    pub(super) outcome: &'static str,
    /// The node can't have heard it before this.
    pub(super) at: Timestamp,
    /// The node to which a worker tried to say it first.
    pub(super) node: Option<usize>,
}

/// The time for which a worker could be sure that it held a message: from the claim's reply until it began
/// to settle or its lease ended. If the reply came late, that is no time at all. The sink's receiver is never
/// sure, since it isn't told when its lease ends.
#[derive(Debug)]
pub(super) struct Hold {
    pub(super) id: String,
    pub(super) number: u64,
    pub(super) from: Timestamp,
    pub(super) until: Timestamp,
    pub(super) report: Option<Report>,
    /// Whether `done` came back within the lease. A later `done` may tell of another holder's.
    pub(super) acknowledged: bool,
}

impl Hold {
    fn said_done(&self) -> Option<Timestamp> {
        self.report.filter(|report| report.outcome == "done").map(|report| report.at)
    }
}

#[derive(Default)]
pub(super) struct History {
    /// The ids that sends were acknowledged with. An insert into the outbox learns none.
    pub(super) sent: BTreeMap<Message, Option<String>>,
    pub(super) holds: BTreeMap<Message, Vec<Hold>>,
}

impl History {
    pub(super) fn check(&mut self, limit: usize) {
        println!(
            "{} messages, {} deliveries",
            self.sent.len(),
            self.holds.values().flatten().count()
        );
        assert!(self.sent.keys().eq(self.holds.keys()), "what was delivered is not what was sent");
        self.holds.values_mut().for_each(|holds| holds.sort_by_key(|hold| hold.number));
        for (message, holds) in &self.holds {
            let id = self.sent[message].as_ref().unwrap_or(&holds[0].id);
            assert!(holds.iter().all(|hold| hold.id == *id), "{message:?} was doubled: {holds:?}");
            assert!(holds.last().unwrap().said_done().is_some(), "{message:?} was lost: {holds:?}");
            for [earlier, later] in holds.array_windows() {
                assert!(
                    !earlier.acknowledged,
                    "{message:?} came back after it was done: {holds:?}"
                );
                assert!(
                    earlier.number < later.number && earlier.until <= later.from,
                    "{message:?} had two holders: {holds:?}"
                );
            }
            self.check_order(*message, holds);
        }
        self.check_limit(limit);
    }

    fn check_order(&self, (queue, key, place): Message, holds: &[Hold]) {
        let Some(next) = self.holds.get(&(queue, key, place + 1)) else { return };
        let done = holds.last().unwrap().said_done().unwrap();
        assert!(next.iter().all(|hold| done <= hold.from), "{next:?} overtook {holds:?}");
    }

    fn check_limit(&self, limit: usize) {
        let mut steps = Vec::new();
        for ((queue, ..), holds) in &self.holds {
            for hold in holds.iter().filter(|hold| hold.from < hold.until) {
                steps.extend([(queue, hold.from, 1), (queue, hold.until, -1)]);
            }
        }
        steps.sort();
        let held = steps.iter().scan(0, |held, (.., step)| {
            *held += step;
            Some(*held)
        });
        assert_eq!(held.max(), Some(limit as i64), "the most that were held at once");
    }
}
