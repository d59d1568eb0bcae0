//! Which of this node's queues have something due, and the claims across queues that wait for that.
//!
//! Each queue's task posts here. So such a claim costs by the queues that have work and not by those that its patterns
//! match, asks nothing of the store, and finds a queue that is created or moved here while it waits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use wildmatch::WildMatch;

use crate::allowed::AllowedQueues;
use crate::policy::Resolved;

/// What a queue that has due messages, and no sink, says of itself.
#[derive(Debug)]
pub(crate) struct Posting {
    pub(crate) work: Work,
    /// False if limits are known to hold back all that is due.
    pub(crate) may_grant: bool,
    pub(crate) policy: Arc<Resolved>,
}

/// What a claim needs to know of a queue to give it its part.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) due: u64,
    /// An upper bound on one delivery's length in a reply.
    pub(crate) largest_bytes: usize,
    /// The queue with the lowest goes first. A claim gives the queues that it serves higher ones than all that it saw.
    pub(crate) ticket: u64,
}

/// A queue with work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) queue: Arc<str>,
    pub(crate) work: Work,
}

/// The queues that one claim may take from.
#[derive(Debug)]
pub(crate) struct Wanted {
    /// Names and patterns.
    pub(crate) queues: Vec<String>,
    pub(crate) allowed: AllowedQueues,
    pub(crate) worker: Option<String>,
    pub(crate) max: u64,
}

impl Wanted {
    /// Whether the claim may take from a queue that one of its names or patterns matches.
    fn takes(&self, queue: &str, posting: &Posting) -> bool {
        self.allowed.has(queue)
            && posting.policy.scheduling.member_index(self.worker.as_deref()).is_ok()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Board(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// Rises with each piece of news.
    version: u64,
    posted: BTreeMap<Arc<str>, Posted>,
    /// By their numbers, in the order of coming.
    watchers: BTreeMap<u64, Watcher>,
    last_watcher: u64,
    watchers_by_name: HashMap<String, BTreeSet<u64>>,
    watchers_by_pattern: HashMap<String, (WildMatch, BTreeSet<u64>)>,
}

#[derive(Debug)]
struct Posted {
    posting: Posting,
    /// The board's version when the queue last had news.
    version: u64,
}

#[derive(Debug)]
struct Watcher {
    wanted: Arc<Wanted>,
    /// It has tried all that was posted up to this version.
    since: u64,
    /// Dropping it wakes the watcher.
    _wake: oneshot::Sender<()>,
}

/// One claim's wait for news.
pub(crate) struct Watch<'a> {
    board: &'a Board,
    number: u64,
    woken: oneshot::Receiver<()>,
}

impl Board {
    /// Posts what a queue has. `is_news` says that a claim which got nothing before may get something now.
    ///
    /// It wakes as many claims as the due messages can serve, and returns whether any other is left waiting. Then post again
    /// soon, since a claim that was woken may never come.
    pub(crate) fn post(&self, queue: &Arc<str>, posting: Posting, is_news: bool) -> bool {
        let mut state = self.0.lock();
        let version = match state.posted.get(queue) {
            Some(posted) if !is_news => posted.version,
            _ => {
                state.version += 1;
                state.version
            }
        };
        let posted = Posted { posting, version };
        let leaves_some_waiting = posted.posting.may_grant && state.wake_watchers(queue, &posted);
        state.posted.insert(queue.clone(), posted);
        leaves_some_waiting
    }

    pub(crate) fn take_down(&self, queue: &str) {
        self.0.lock().posted.remove(queue);
    }

    /// The board's version, and the wanted queues that have had news after the version `since`. A queue among `freed` is
    /// about to get room, so it counts even if its limits hold everything back.
    pub(crate) fn offers(
        &self,
        wanted: &Wanted,
        since: u64,
        freed: &[String],
    ) -> (u64, Vec<Offer>) {
        let state = self.0.lock();
        let mut offers = Vec::new();
        for name_or_pattern in &wanted.queues {
            for (queue, Posted { posting, version }) in state.matching(name_or_pattern) {
                let may_grant = posting.may_grant || freed.iter().any(|name| **name == **queue);
                if may_grant && *version > since && wanted.takes(queue, posting) {
                    offers.push(Offer { queue: queue.clone(), work: posting.work });
                }
            }
        }
        (state.version, offers)
    }

    /// Begins to wait for news after the version `since`. Look at [`Board::offers`] next, so that none is missed.
    pub(crate) fn watch(&self, wanted: &Arc<Wanted>, since: u64) -> Watch<'_> {
        let mut state = self.0.lock();
        state.last_watcher += 1;
        let number = state.last_watcher;
        for text in &wanted.queues {
            let line = if text.contains('*') {
                let new_line = || (WildMatch::new(text), BTreeSet::new());
                &mut state.watchers_by_pattern.entry(text.clone()).or_insert_with(new_line).1
            } else {
                state.watchers_by_name.entry(text.clone()).or_default()
            };
            line.insert(number);
        }
        let (wake, woken) = oneshot::channel();
        state.watchers.insert(number, Watcher { wanted: wanted.clone(), since, _wake: wake });
        Watch { board: self, number, woken }
    }
}

impl State {
    fn matching<'a>(
        &'a self,
        name_or_pattern: &'a str,
    ) -> Box<dyn Iterator<Item = (&'a Arc<str>, &'a Posted)> + 'a> {
        let Some((start, _)) = name_or_pattern.split_once('*') else {
            return Box::new(self.posted.get_key_value(name_or_pattern).into_iter());
        };
        let pattern = WildMatch::new(name_or_pattern);
        let from_start = self.posted.range::<str, _>((Bound::Included(start), Bound::Unbounded));
        let with_start = from_start.take_while(move |(queue, _)| queue.starts_with(start));
        Box::new(with_start.filter(move |(queue, _)| pattern.matches(queue)))
    }

    /// Wakes the claims that have waited longest for this queue. Returns whether any other is left waiting.
    fn wake_watchers(&mut self, queue: &str, posted: &Posted) -> bool {
        // In a pool a message is open to some members only, so each has to try.
        let has_pool = posted.posting.policy.scheduling.has_pool();
        let mut unserved = if has_pool { u64::MAX } else { posted.posting.work.due };
        let mut after = 0;
        while let Some(number) = self.next_watcher(queue, after) {
            after = number;
            let Watcher { wanted, since, .. } = &self.watchers[&number];
            if *since >= posted.version || !wanted.takes(queue, &posted.posting) {
                continue;
            }
            if unserved == 0 {
                return true;
            }
            unserved = unserved.saturating_sub(wanted.max);
            self.remove_watcher(number);
        }
        false
    }

    /// The first watcher after this one whose names or patterns match the queue.
    fn next_watcher(&self, queue: &str, after: u64) -> Option<u64> {
        let matching =
            self.watchers_by_pattern.values().filter(|(pattern, _)| pattern.matches(queue));
        let lines = matching.map(|(_, line)| line).chain(self.watchers_by_name.get(queue));
        lines.filter_map(|line| line.range(after + 1..).next().copied()).min()
    }

    fn remove_watcher(&mut self, number: u64) {
        let Some(watcher) = self.watchers.remove(&number) else { return };
        for text in &watcher.wanted.queues {
            if let Some(line) = self.watchers_by_name.get_mut(text) {
                line.remove(&number);
                if line.is_empty() {
                    self.watchers_by_name.remove(text);
                }
            } else if let Some((_, line)) = self.watchers_by_pattern.get_mut(text) {
                line.remove(&number);
                if line.is_empty() {
                    self.watchers_by_pattern.remove(text);
                }
            }
        }
    }
}

impl Watch<'_> {
    pub(crate) async fn news(&mut self) {
        let _closed = (&mut self.woken).await;
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.board.0.lock().remove_watcher(self.number);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::policy::{Object, Policies};

    fn posting(due: u64) -> Posting {
        let policies = Policies::new(BTreeMap::new(), BTreeMap::new()).unwrap();
        let policy = Arc::new(policies.resolve("q", &Object::new(), None).unwrap());
        Posting { work: Work { due, largest_bytes: 1, ticket: 0 }, may_grant: true, policy }
    }

    fn wanting(text: &str) -> Arc<Wanted> {
        Arc::new(Wanted {
            queues: vec![text.into()],
            allowed: AllowedQueues::default(),
            worker: None,
            max: 1,
        })
    }

    fn is_woken(watch: &mut Watch<'_>) -> bool {
        watch.news().now_or_never().is_some()
    }

    #[test]
    fn a_message_wakes_one_claim_and_a_second_posting_wakes_the_next() {
        let board = Board::default();
        let mut watches =
            ["other", "img-*", "img-1", "*"].map(|text| board.watch(&wanting(text), 0));
        assert!(board.post(&"img-1".into(), posting(1), true));
        assert_eq!(watches.each_mut().map(is_woken), [false, true, false, false]);
        assert!(board.post(&"img-1".into(), posting(1), false));
        assert!(is_woken(&mut watches[2]) && !is_woken(&mut watches[3]));

        drop(watches);
        let state = board.0.lock();
        assert!(
            state.watchers.is_empty()
                && state.watchers_by_name.is_empty()
                && state.watchers_by_pattern.is_empty()
        );
    }

    #[test]
    fn a_claim_that_has_tried_a_queue_sleeps_until_that_has_news() {
        let board = Board::default();
        let wanted = wanting("*");
        board.post(&"q".into(), posting(5), true);
        let (version, offers) = board.offers(&wanted, 0, &[]);
        assert_eq!(offers.len(), 1);

        let mut watch = board.watch(&wanted, version);
        assert!(!board.post(&"q".into(), posting(5), false));
        assert!(!is_woken(&mut watch) && board.offers(&wanted, version, &[]).1.is_empty());
        board.post(&"q".into(), posting(5), true);
        assert!(is_woken(&mut watch));
    }
}
