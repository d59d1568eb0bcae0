//! Claims that wait for something to go, served first come, first served.

use std::collections::{BTreeMap, BTreeSet};

use doggedly_core::{Claim, Granted, Time};

use super::{Live, Reply};

#[derive(Default)]
pub(super) struct Waiters {
    by_arrival: BTreeMap<u64, Waiter>,
    deadlines: BTreeSet<(Time, u64)>,
    arrivals: u64,
}

struct Waiter {
    claim: Claim,
    until: Time,
    reply: Reply<Vec<Granted>>,
}

impl Waiters {
    pub(super) fn add(&mut self, claim: Claim, until: Time, reply: Reply<Vec<Granted>>) {
        self.arrivals += 1;
        self.put_back(self.arrivals, Waiter { claim, until, reply });
    }

    fn put_back(&mut self, arrival: u64, waiter: Waiter) {
        self.deadlines.insert((waiter.until, arrival));
        self.by_arrival.insert(arrival, waiter);
    }

    fn take(&mut self, arrival: u64) -> Waiter {
        let waiter =
            self.by_arrival.remove(&arrival).expect("both collections have the same waiters");
        self.deadlines.remove(&(waiter.until, arrival));
        waiter
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.deadlines.first().map(|(until, _)| *until)
    }
}

impl Live {
    /// Gives waiting claims whatever may go now. Their leases join the commit of whatever freed them.
    pub(super) fn serve_waiters(&mut self) {
        let mut next = 0;
        while self.core.has_due()
            && let Some((&arrival, _)) = self.waiters.by_arrival.range(next..).next()
        {
            next = arrival + 1;
            let waiter = self.waiters.take(arrival);
            if waiter.reply.is_closed() {
                continue; // Its caller has gone, and must not be leased anything.
            }
            match self.try_claim(&waiter.claim) {
                Ok(granted) if granted.is_empty() => {
                    let asked_for_anything =
                        waiter.claim.lanes.is_none() && !self.policy.scheduling.has_pool();
                    self.waiters.put_back(arrival, waiter);
                    if asked_for_anything {
                        break;
                    }
                }
                result => self.reply(waiter.reply, result),
            }
        }
    }

    /// Sends away, with nothing, the claims whose wait is over, or all of them.
    pub(super) fn dismiss_waiters(&mut self, all: bool) {
        while let Some(&(_, arrival)) =
            self.waiters.deadlines.first().filter(|(until, _)| all || *until <= self.core.now())
        {
            let waiter = self.waiters.take(arrival);
            self.reply(waiter.reply, Ok(Vec::new()));
        }
    }
}
