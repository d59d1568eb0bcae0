//! Shares `sinks.max_connections` among sinks, so that slow receivers can't use up all connections.
//!
//! With 1,024 connections, the rules are:
//!
//! - A sink gets another connection only while it holds fewer than four times as many as are free. So sinks that
//!   hang level off at equal shares.
//! - The last 256 are kept for sinks that have just ended a push quickly.
//! - A sink that has not, and is not known to be slow, gets one of those 256 as a trial. There are five trials a
//!   second, newest first, and they leave 128. So a thousand sinks that hang can't take all by way of trials, and a
//!   healthy one that comes after them goes at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

const HELD_PER_FREE: usize = 4;
/// One in so many connections is kept for quick sinks.
const KEPT_ONE_IN: usize = 4;
/// A sink whose last push took longer than this is slow.
const SLOW_PUSH: Duration = Duration::from_secs(2);
/// How long a quick push vouches for its sink, which may begin to hang at any time.
const QUICK_FOR: Duration = Duration::from_secs(1);
const BETWEEN_TRIALS: Duration = Duration::from_millis(200);

/// The connections of all sinks of a server.
#[derive(Debug)]
pub struct Budget {
    state: Mutex<State>,
    trial_is_wanted: Notify,
}

type SinkId = u64;

#[derive(Debug, Default)]
struct State {
    free: usize,
    kept: usize,
    /// The source of sinks' ids and of tickets.
    counter: u64,
    sinks: HashMap<SinkId, Record>,
    /// The sinks that wait, in the order in which they are served.
    waiting: BTreeMap<Place, Waiter>,
    /// Those of them that are quick.
    quick: BTreeSet<Place>,
    /// Those of them that may have a trial.
    untried: BTreeSet<Place>,
}

#[derive(Debug, Default)]
struct Record {
    held: usize,
    pace: Pace,
    place: Option<Place>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Pace {
    #[default]
    Unknown,
    QuickUntil(Instant),
    Slow,
}

/// The sink that holds the fewest goes first, and of those the one that has waited longest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    held: usize,
    ticket: u64,
}

#[derive(Debug)]
struct Waiter {
    sink: SinkId,
    promise: oneshot::Sender<Permit>,
}

/// One sink's part of the budget.
#[derive(Debug)]
pub struct Share {
    budget: Arc<Budget>,
    sink: SinkId,
}

/// The right to one connection, until it is dropped.
#[derive(Debug)]
pub struct Permit {
    budget: Arc<Budget>,
    sink: SinkId,
    /// How long its push took, if it was used for one.
    took: Option<Duration>,
}

impl Budget {
    /// A budget of so many connections.
    pub fn new(connections: usize) -> Self {
        let state =
            State { free: connections, kept: connections / KEPT_ONE_IN, ..State::default() };
        Self { state: Mutex::new(state), trial_is_wanted: Notify::new() }
    }

    /// Lets one more sink take part.
    pub fn share(self: &Arc<Self>) -> Share {
        let mut state = self.state.lock();
        let sink = state.next_number();
        state.sinks.insert(sink, Record::default());
        Share { budget: self.clone(), sink }
    }

    /// Gives out trials for as long as it is polled.
    pub async fn give_trials(self: &Arc<Self>) {
        loop {
            if self.state.lock().untried.is_empty() {
                self.trial_is_wanted.notified().await;
            }
            let waiter = self.state.lock().next_trial();
            if let Some(waiter) = waiter {
                self.keep_promise(waiter);
            }
            tokio::time::sleep(BETWEEN_TRIALS).await;
        }
    }

    /// The state must not be locked, since a permit that nobody awaits any more is given back at once.
    fn keep_promise(self: &Arc<Self>, waiter: Waiter) {
        drop(waiter.promise.send(Permit { budget: self.clone(), sink: waiter.sink, took: None }));
    }
}

impl Record {
    fn is_quick(&self) -> bool {
        matches!(self.pace, Pace::QuickUntil(until) if Instant::now() < until)
    }
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn has_room(&self, held: usize, is_quick: bool) -> bool {
        held < self.free.saturating_mul(HELD_PER_FREE) && (is_quick || self.free > self.kept)
    }

    fn take_connection(&mut self, sink: SinkId) {
        self.free -= 1;
        if let Some(record) = self.sinks.get_mut(&sink) {
            record.held += 1;
        }
    }

    fn join_line(&mut self, waiter: Waiter, ticket: u64) {
        let Some(record) = self.sinks.get_mut(&waiter.sink) else { return };
        let place = Place { held: record.held, ticket };
        record.place = Some(place);
        if record.is_quick() {
            self.quick.insert(place);
        } else if record.held == 0 && record.pace != Pace::Slow {
            self.untried.insert(place);
        }
        self.waiting.insert(place, waiter);
    }

    fn leave_line(&mut self, place: Place) -> Option<Waiter> {
        self.quick.remove(&place);
        self.untried.remove(&place);
        let waiter = self.waiting.remove(&place)?;
        self.sinks.get_mut(&waiter.sink)?.place = None;
        Some(waiter)
    }

    /// Ends a sink's wait, if it waits. Returns its waiter and its ticket.
    fn withdraw(&mut self, sink: SinkId) -> Option<(Waiter, u64)> {
        let place = self.sinks.get(&sink)?.place?;
        Some((self.leave_line(place)?, place.ticket))
    }

    fn serve(&mut self, place: Place) -> Option<Waiter> {
        let waiter = self.leave_line(place)?;
        self.take_connection(waiter.sink);
        Some(waiter)
    }

    /// The waiter that gets a connection now, if any does.
    fn next_in_line(&mut self) -> Option<Waiter> {
        let of_all = self.waiting.keys().next().filter(|place| self.has_room(place.held, false));
        let of_quick = self.quick.first().filter(|place| self.has_room(place.held, true));
        self.serve(*of_all.or(of_quick)?)
    }

    fn next_trial(&mut self) -> Option<Waiter> {
        let newest = *self.untried.last()?;
        if self.free > self.kept / 2 { self.serve(newest) } else { None }
    }
}

impl Share {
    /// A permit now, or else the promise of one. A sink waits for one promise at a time.
    pub fn take(&self) -> Result<Permit, oneshot::Receiver<Permit>> {
        let mut state = self.budget.state.lock();
        state.withdraw(self.sink);
        let record = &state.sinks[&self.sink];
        if state.has_room(record.held, record.is_quick()) {
            state.take_connection(self.sink);
            return Ok(Permit { budget: self.budget.clone(), sink: self.sink, took: None });
        }
        let (promise, promised) = oneshot::channel();
        let ticket = state.next_number();
        state.join_line(Waiter { sink: self.sink, promise }, ticket);
        self.budget.trial_is_wanted.notify_one();
        Err(promised)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut state = self.budget.state.lock();
        state.withdraw(self.sink);
        state.sinks.remove(&self.sink);
    }
}

impl Permit {
    /// Gives the connection back, after a push that took so long.
    pub fn end_push(mut self, took: Duration) {
        self.took = Some(took);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.budget.state.lock();
        state.free += 1;
        // What its sink holds, and its pace, are part of that sink's place in line.
        let waiting = state.withdraw(self.sink);
        if let Some(record) = state.sinks.get_mut(&self.sink) {
            record.held -= 1;
            record.pace = match self.took {
                Some(took) if took > SLOW_PUSH => Pace::Slow,
                Some(_) => Pace::QuickUntil(Instant::now() + QUICK_FOR),
                None => record.pace,
            };
        }
        if let Some((waiter, ticket)) = waiting {
            state.join_line(waiter, ticket);
        }
        let next = state.next_in_line();
        if !state.untried.is_empty() {
            self.budget.trial_is_wanted.notify_one();
        }
        drop(state);
        if let Some(waiter) = next {
            self.budget.keep_promise(waiter);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sinks_that_hang_level_off_at_equal_shares() {
        let budget = Arc::new(Budget::new(100));
        let hanging = [budget.share(), budget.share()];
        let held: Vec<_> = (0..200).filter_map(|turn| hanging[turn % 2].take().ok()).collect();
        let of_first = held.iter().filter(|permit| permit.sink == hanging[0].sink).count();
        assert_eq!((held.len(), of_first), (75, 38));
    }

    #[test]
    fn a_freed_connection_goes_to_the_sink_that_holds_fewest() {
        let budget = Arc::new(Budget::new(2));
        let (greedy, modest) = (budget.share(), budget.share());
        let (first, _second) = (greedy.take().unwrap(), greedy.take().unwrap());
        let (mut greedy_waits, mut modest_waits) =
            (greedy.take().unwrap_err(), modest.take().unwrap_err());
        drop(first);
        let granted = modest_waits.try_recv();
        assert!(granted.is_ok() && greedy_waits.try_recv().is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_healthy_sink_gets_past_more_hanging_ones_than_there_are_connections() {
        let budget = Arc::new(Budget::new(1024));
        let trials = budget.clone();
        tokio::spawn(async move { trials.give_trials().await });
        let hanging: Vec<Share> = (0..1500).map(|_| budget.share()).collect();
        let _held_or_promised: Vec<_> = hanging.iter().map(Share::take).collect();
        tokio::time::sleep(Duration::from_secs(14)).await;

        let healthy = budget.share();
        let trial = tokio::time::timeout(2 * BETWEEN_TRIALS, healthy.take().unwrap_err()).await;
        trial.unwrap().unwrap().end_push(Duration::from_millis(5));
        let permits: Vec<Permit> = (0..32).map(|_| healthy.take().unwrap()).collect();

        // Once it is slow itself, it waits with the others.
        permits.into_iter().for_each(|permit| permit.end_push(Duration::from_secs(15)));
        assert!(
            tokio::time::timeout(Duration::from_secs(60), healthy.take().unwrap_err())
                .await
                .is_err()
        );
    }
}
