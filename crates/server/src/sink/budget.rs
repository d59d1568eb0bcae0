//! Shares `sinks.max_connections` among sinks.
//!
//! A sink may hold at most four times as many connections as are left. So sinks that hang level off at
//! equal shares, and some connections stay free for one that has none.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::oneshot;

const HELD_PER_FREE: usize = 4;

#[derive(Debug)]
pub(crate) struct Budget(Mutex<State>);

#[derive(Debug)]
struct State {
    free: usize,
    /// The sinks that were refused, oldest first.
    waiting: Vec<(Arc<AtomicUsize>, oneshot::Sender<Permit>)>,
}

/// One sink's part of the budget.
#[derive(Debug)]
pub(crate) struct Share {
    budget: Arc<Budget>,
    held: Arc<AtomicUsize>,
}

/// The right to one connection, until it is dropped.
#[derive(Debug)]
pub(crate) struct Permit(Share);

impl Budget {
    pub(crate) fn new(connections: usize) -> Self {
        Self(Mutex::new(State { free: connections, waiting: Vec::new() }))
    }

    pub(crate) fn share(self: &Arc<Self>) -> Share {
        Share { budget: self.clone(), held: Arc::default() }
    }

    fn grant(self: &Arc<Self>, state: &mut State, held: &Arc<AtomicUsize>) -> Option<Permit> {
        (held.load(Relaxed) < state.free.saturating_mul(HELD_PER_FREE)).then(|| {
            state.free -= 1;
            held.fetch_add(1, Relaxed);
            Permit(Share { budget: self.clone(), held: held.clone() })
        })
    }
}

impl Share {
    /// A permit now, or else the promise of one.
    pub(crate) fn take(&self) -> Result<Permit, oneshot::Receiver<Permit>> {
        let mut state = self.budget.0.lock();
        self.budget.grant(&mut state, &self.held).ok_or_else(|| {
            let (sender, receiver) = oneshot::channel();
            state.waiting.push((self.held.clone(), sender));
            receiver
        })
    }
}

impl Drop for Permit {
    /// Passes the connection on to the waiting sink that holds the fewest.
    fn drop(&mut self) {
        let Share { budget, held } = &self.0;
        let mut state = budget.0.lock();
        state.free += 1;
        held.fetch_sub(1, Relaxed);
        state.waiting.retain(|(_, sender)| !sender.is_closed());
        let neediest =
            state.waiting.iter().enumerate().min_by_key(|(_, (held, _))| held.load(Relaxed));
        let Some((position, held)) = neediest.map(|(position, (held, _))| (position, held.clone()))
        else {
            return;
        };
        if let Some(permit) = budget.grant(&mut state, &held) {
            let (_, sender) = state.waiting.remove(position);
            drop(state);
            drop(sender.send(permit));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sinks_that_hang_leave_connections_for_a_newcomer() {
        let budget = Arc::new(Budget::new(100));
        let hanging = [budget.share(), budget.share()];
        let held: Vec<_> = (0..200).filter_map(|turn| hanging[turn % 2].take().ok()).collect();
        assert!(held.len() < 100);
        assert!(hanging[0].held.load(Relaxed).abs_diff(hanging[1].held.load(Relaxed)) <= 1);
        assert!(budget.share().take().is_ok());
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
}
