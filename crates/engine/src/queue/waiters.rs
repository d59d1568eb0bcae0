//! Claims that wait for something to go, served first come, first served.
//!
//! Claims that could get the same messages stand in one line. If the first of a line gets nothing, so would the rest.
//! And a lane's lines are looked at only while that lane has something due. So a send costs by the claims that it
//! can satisfy, however many others wait.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use doggedly_core::{Claim, Granted, Queue};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::leases::Leases;
use crate::error::Result;

/// Claims whose callers have gone are looked for each time that the number of claims has doubled, from this one.
const FIRST_SWEEP_AT: usize = 64;

pub(super) type WaiterReply = oneshot::Sender<Result<Leases>>;

/// The number of a claim, in the order of coming.
type Arrival = u64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    /// `None` for claims that take from any lane.
    lane: Option<Arc<str>>,
    /// The worker's name, in a queue with a pool.
    member: Option<Arc<str>>,
}

struct Waiter {
    claim: Claim,
    until: Instant,
    reply: WaiterReply,
}

#[derive(Default)]
pub(super) struct Waiters {
    by_arrival: BTreeMap<Arrival, Waiter>,
    deadlines: BTreeSet<(Instant, Arrival)>,
    lines: BTreeMap<Line, BTreeSet<Arrival>>,
    /// The lanes that have a line and may have something due.
    promising: BTreeSet<Arc<str>>,
    has_pool: bool,
    last_arrival: Arrival,
    after_last_sweep: usize,
}

impl Waiters {
    pub(super) fn add(&mut self, claim: Claim, until: Instant, reply: WaiterReply) {
        if self.by_arrival.len() >= FIRST_SWEEP_AT.max(2 * self.after_last_sweep) {
            self.drop_those_whose_callers_have_gone();
        }
        self.last_arrival += 1;
        self.insert(self.last_arrival, Waiter { claim, until, reply });
    }

    fn drop_those_whose_callers_have_gone(&mut self) {
        let gone = self.by_arrival.iter().filter(|(_, waiter)| waiter.reply.is_closed());
        for arrival in gone.map(|(&arrival, _)| arrival).collect::<Vec<_>>() {
            self.remove(arrival);
        }
        self.after_last_sweep = self.by_arrival.len();
    }

    fn lines_for(&self, claim: &Claim) -> Vec<Line> {
        let member = claim.worker.clone().filter(|_| self.has_pool);
        match &claim.lanes {
            None => vec![Line { lane: None, member }],
            Some(lanes) => lanes
                .iter()
                .map(|lane| Line { lane: Some(lane.as_str().into()), member: member.clone() })
                .collect(),
        }
    }

    /// The lines of one lane, each with its first claim.
    fn firsts_of(&self, lane: Option<Arc<str>>) -> impl Iterator<Item = (Arrival, &Line)> {
        let lines = self.lines.range(Line { lane: lane.clone(), member: None }..);
        lines
            .take_while(move |(line, _)| line.lane == lane)
            .filter_map(|(line, arrivals)| Some((*arrivals.first()?, line)))
    }

    fn has_line(&self, lane: &Arc<str>) -> bool {
        self.firsts_of(Some(lane.clone())).next().is_some()
    }

    fn insert(&mut self, arrival: Arrival, waiter: Waiter) {
        for line in self.lines_for(&waiter.claim) {
            self.promising.extend(line.lane.clone());
            self.lines.entry(line).or_default().insert(arrival);
        }
        self.deadlines.insert((waiter.until, arrival));
        self.by_arrival.insert(arrival, waiter);
    }

    fn remove(&mut self, arrival: Arrival) -> Waiter {
        let waiter = self.by_arrival.remove(&arrival).expect("every index has the same claims");
        self.deadlines.remove(&(waiter.until, arrival));
        for line in self.lines_for(&waiter.claim) {
            if let Some(arrivals) = self.lines.get_mut(&line) {
                arrivals.remove(&arrival);
                if arrivals.is_empty() {
                    self.lines.remove(&line);
                }
            }
            if let Some(lane) = line.lane.filter(|lane| !self.has_line(lane)) {
                self.promising.remove(&lane);
            }
        }
        waiter
    }

    /// Says whether workers take turns, so that two of them may get different messages.
    pub(super) fn set_has_pool(&mut self, has_pool: bool) {
        if self.has_pool != has_pool {
            self.has_pool = has_pool;
            self.lines.clear();
            for (arrival, waiter) in std::mem::take(&mut self.by_arrival) {
                self.insert(arrival, waiter);
            }
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(until, _)| *until)
    }

    /// Gives waiting claims whatever may go now. Returns those that have got something, or an error.
    pub(super) fn serve(
        &mut self,
        scheduler: &mut Queue,
        mut try_claim: impl FnMut(&mut Queue, &Claim) -> Result<Vec<Granted>>,
    ) -> Vec<(WaiterReply, Result<Vec<Granted>>)> {
        let mut served = Vec::new();
        if self.by_arrival.is_empty() || !scheduler.may_grant() {
            return served;
        }
        scheduler.take_opened_lanes(|lane| {
            if self.has_line(lane) {
                self.promising.insert(lane.clone());
            }
        });
        self.promising.retain(|lane| scheduler.lane_has_due(lane));

        let lanes = self.promising.iter().cloned().map(Some).chain([None]);
        let mut firsts: BinaryHeap<_> = lanes
            .flat_map(|lane| self.firsts_of(lane))
            .map(|(arrival, line)| Reverse((arrival, line.clone())))
            .collect();
        while scheduler.may_grant()
            && let Some(Reverse((arrival, line))) = firsts.pop()
        {
            // A claim for several lanes may have been served in another line.
            if let Some(waiter) = self.by_arrival.get(&arrival) {
                if waiter.reply.is_closed() {
                    self.remove(arrival); // Its caller has gone, and must not be leased anything.
                } else {
                    let result = try_claim(scheduler, &waiter.claim);
                    if result.as_ref().is_ok_and(Vec::is_empty) {
                        continue;
                    }
                    served.push((self.remove(arrival).reply, result));
                }
            }
            if let Some(&next) = self.lines.get(&line).and_then(BTreeSet::first) {
                firsts.push(Reverse((next, line)));
            }
        }
        served
    }

    /// Takes out the next claim whose wait is over.
    pub(super) fn take_expired(&mut self) -> Option<WaiterReply> {
        let &(until, arrival) = self.deadlines.first()?;
        (until <= Instant::now()).then(|| self.remove(arrival).reply)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use doggedly_core::{Policy, Time, convert};
    use doggedly_wire::{Message, Timestamp};

    use super::*;

    fn send(scheduler: &mut Queue, lane: &str) {
        let message = Message { lane: Some(lane.into()), ..Message::new("x") };
        scheduler.send(convert::accept(message, Timestamp::UNIX_EPOCH, 100).unwrap()).unwrap();
    }

    fn wait(
        waiters: &mut Waiters,
        lanes: Option<Vec<String>>,
    ) -> oneshot::Receiver<Result<Leases>> {
        let (reply, receiver) = oneshot::channel();
        waiters.add(
            Claim { max: 1, lanes, ..Claim::default() },
            Instant::now() + Duration::from_secs(60),
            reply,
        );
        receiver
    }

    /// How many claims are tried, and how many of them are served.
    fn serve(waiters: &mut Waiters, scheduler: &mut Queue) -> (usize, usize) {
        let mut tried = 0;
        let served = waiters.serve(scheduler, |scheduler, claim| {
            tried += 1;
            Ok(scheduler.claim(claim)?)
        });
        (tried, served.len())
    }

    fn scheduler() -> Queue {
        Queue::new(Policy::new(&serde_json::json!({})).unwrap(), Time::default(), 1)
    }

    #[test]
    fn a_send_tries_only_the_claims_that_it_can_satisfy() {
        let (mut waiters, mut scheduler) = (Waiters::default(), scheduler());
        let _callers: Vec<_> =
            (0..5000).map(|lane| wait(&mut waiters, Some(vec![lane.to_string()]))).collect();
        for lane in 0..1000 {
            send(&mut scheduler, &format!("nobody waits for {lane}"));
            assert_eq!(serve(&mut waiters, &mut scheduler), (0, 0));
        }
        assert!(waiters.promising.is_empty());
        send(&mut scheduler, "4321");
        assert_eq!(serve(&mut waiters, &mut scheduler), (1, 1));
    }

    #[test]
    fn the_claim_that_came_first_is_served_first_whichever_line_it_stands_in() {
        let (mut waiters, mut scheduler) = (Waiters::default(), scheduler());
        let lanes = [Some(vec!["a".into(), "b".into()]), None, Some(vec!["b".into()]), None];
        let _callers = lanes.map(|lanes| wait(&mut waiters, lanes));
        for left in [vec![2, 3, 4], vec![3, 4], vec![4], vec![]] {
            send(&mut scheduler, "b");
            serve(&mut waiters, &mut scheduler);
            assert_eq!(waiters.by_arrival.keys().copied().collect::<Vec<_>>(), left);
        }
        assert!(waiters.lines.is_empty() && waiters.promising.is_empty());
    }

    #[test]
    fn claims_whose_callers_have_gone_do_not_pile_up() {
        let mut waiters = Waiters::default();
        for _ in 0..10_000 {
            drop(wait(&mut waiters, None));
        }
        assert!(waiters.by_arrival.len() <= FIRST_SWEEP_AT);
    }
}
