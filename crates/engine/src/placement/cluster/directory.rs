//! What this node knows of the others, and of where their queues are.
//!
//! An owner is remembered until it says that the queue has gone, so a call to it costs the database nothing. That a
//! queue doesn't exist is never remembered: a send through another node must be seen at once. But all who ask at one
//! time share one query, and names that are asked for again and again wait for the next of five a second. So idle
//! claims cost the same however many there are.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use doggedly_store::{Member, Owner, Whereabouts};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, sleep_until};

use crate::creations::Creations;
use crate::error::{Error, Result};
use crate::placement::peer::{Link, Peer};

/// The time between two queries for names that were asked for before.
pub(super) const PACE: Duration = Duration::from_millis(200);
/// How long a name counts as asked for before: one that was missing for longer than a claim can wait, and one that
/// was found for long enough to pace the calls that wait for a takeover.
const MISSING_IS_RECENT_FOR: Duration = Duration::from_secs(70);
const FOUND_IS_RECENT_FOR: Duration = PACE;
/// A map of names that has grown past this is emptied. That costs only queries.
const MAX_NAMES: usize = 200_000;

#[derive(Debug)]
pub(super) struct Directory {
    link: Arc<Link>,
    state: Mutex<State>,
    has_work: Notify,
    /// A copy of the state's peers, for those who wait for a change.
    peers: watch::Sender<Vec<Arc<Peer>>>,
}

#[derive(Debug, Default)]
struct State {
    /// By their numbers.
    peers: HashMap<i64, Arc<Peer>>,
    owners: HashMap<Box<str>, Arc<Peer>>,
    /// Those of the nodes that may make calls.
    passes: HashSet<String>,
    member_count: u64,
    /// The names that were asked for before, each until when that counts.
    recent: HashMap<Box<str>, Instant>,
    questions: Vec<Question>,
    /// Whether any question is about a name that is not recent.
    is_urgent: bool,
}

#[derive(Debug)]
struct Question {
    name: Box<str>,
    answer: oneshot::Sender<Result<Option<Whereabouts>>>,
}

impl Directory {
    pub(super) fn new(link: Link) -> Self {
        let state = State { member_count: 1, ..State::default() };
        Self {
            link: Arc::new(link),
            state: Mutex::new(state),
            has_work: Notify::new(),
            peers: watch::Sender::default(),
        }
    }

    pub(super) fn known_owner(&self, queue: &str) -> Option<Arc<Peer>> {
        self.state.lock().owners.get(queue).filter(|peer| !peer.gone.is_cancelled()).cloned()
    }

    pub(super) fn note_owner(&self, queue: &str, owner: Owner) -> Arc<Peer> {
        let mut state = self.state.lock();
        let peer = self.peer_for(&mut state, owner);
        if state.owners.len() >= MAX_NAMES {
            state.owners.clear();
        }
        state.owners.insert(queue.into(), peer.clone());
        peer
    }

    fn peer_for(&self, state: &mut State, owner: Owner) -> Arc<Peer> {
        if let Some(peer) = state.peers.get(&owner.node) {
            return peer.clone();
        }
        let node = owner.node;
        let peer = Arc::new(Peer {
            owner,
            known_since: Instant::now(),
            gone: Default::default(),
            link: self.link.clone(),
        });
        state.peers.insert(node, peer.clone());
        self.peers.send_modify(|peers| peers.push(peer.clone()));
        peer
    }

    pub(super) fn peers(&self) -> watch::Receiver<Vec<Arc<Peer>>> {
        self.peers.subscribe()
    }

    pub(super) fn forget_owner(&self, queue: &str) {
        self.state.lock().owners.remove(queue);
    }

    pub(super) fn knows_pass(&self, pass: &str) -> bool {
        self.state.lock().passes.contains(pass)
    }

    pub(super) fn note_pass(&self, pass: &str) {
        self.state.lock().passes.insert(pass.into());
    }

    pub(super) fn member_count(&self) -> u64 {
        self.state.lock().member_count
    }

    /// Takes in the nodes that a round found, which began at `asked_at`.
    pub(super) fn note_members(&self, members: &[Member], asked_at: Instant) {
        let mut state = self.state.lock();
        state.member_count = members.len() as u64;
        state.passes = members.iter().map(|member| member.pass.clone()).collect();
        state.peers.retain(|&node, peer| {
            let is_gone =
                peer.known_since < asked_at && members.iter().all(|member| member.node != node);
            if is_gone {
                peer.gone.cancel();
                self.peers.send_modify(|peers| peers.retain(|other| other.node() != node));
            }
            !is_gone
        });
        let own_pass = self.link.store.pass();
        for member in members.iter().filter(|member| *member.pass != *own_pass) {
            self.peer_for(&mut state, Owner { node: member.node, address: member.address.clone() });
        }
        state.recent.retain(|_, until| *until > asked_at);
    }

    /// Where a queue is, by a query that begins after this call. `None` if there is no such queue.
    pub(super) async fn look_up(&self, queue: &str) -> Result<Option<Whereabouts>> {
        let (answer, answered) = oneshot::channel();
        {
            let mut state = self.state.lock();
            state.is_urgent |= state.recent.get(queue).is_none_or(|&until| until <= Instant::now());
            state.questions.push(Question { name: queue.into(), answer });
        }
        self.wake();
        answered.await.unwrap_or_else(|_| Err(Error::unavailable("the server is shutting down")))
    }

    /// Says that there may be a new name to look for.
    pub(super) fn wake(&self) {
        self.has_work.notify_one();
    }

    /// Answers questions, and looks for the queues that claims wait for, for as long as it is polled.
    pub(super) async fn serve(&self, creations: &Creations) {
        let mut next_paced = Instant::now();
        loop {
            let (is_urgent, has_questions) = {
                let state = self.state.lock();
                (state.is_urgent, !state.questions.is_empty())
            };
            let is_due = next_paced <= Instant::now();
            if !has_questions && creations.is_empty() {
                self.has_work.notified().await;
            } else if is_due {
                next_paced = Instant::now() + PACE;
                self.query(creations.names(), creations).await;
            } else if is_urgent {
                self.query(Vec::new(), creations).await;
            } else {
                tokio::select! {
                    () = sleep_until(next_paced) => {}
                    () = self.has_work.notified() => {}
                }
            }
        }
    }

    async fn query(&self, awaited: Vec<Arc<str>>, creations: &Creations) {
        let questions = {
            let mut state = self.state.lock();
            state.is_urgent = false;
            std::mem::take(&mut state.questions)
        };
        let asked = questions.iter().map(|question| &*question.name);
        let names: HashSet<&str> = asked.chain(awaited.iter().map(|name| &**name)).collect();
        let names: Vec<&str> = names.into_iter().collect();
        // A lookup changes nothing, whatever became of it.
        let found = self
            .link
            .store
            .find(&names)
            .await
            .map_err(|error| Error::unavailable(error.to_string()));

        let mut state = self.state.lock();
        if state.recent.len() >= MAX_NAMES {
            state.recent.clear();
        }
        for name in names {
            let exists = found.as_ref().is_ok_and(|found| found.contains_key(name));
            let recent_for = if exists { FOUND_IS_RECENT_FOR } else { MISSING_IS_RECENT_FOR };
            state.recent.insert(name.into(), Instant::now() + recent_for);
            if exists {
                creations.announce(name);
            }
        }
        for Question { name, answer } in questions {
            let _unheard = answer
                .send(found.as_ref().map(|found| found.get(&*name).cloned()).map_err(Error::clone));
        }
    }
}
