//! Keeps the queues that this node serves in step with those that it is given.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use doggedly_store::{Assignment, Postgres, Store, WriteKind};
use futures_util::{StreamExt, stream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::agreement::Agreement;
use super::directory::Directory;
use crate::registry::{Found, Registry};
use crate::shutdown::HANDOVER_GRACE;

/// How many queues are opened or handed over at a time, so that all others keep the pool's connections.
const AT_ONCE: usize = 2;
/// The same when this node leaves.
const AT_ONCE_WHEN_LEAVING: usize = 8;
/// A queue with more messages and remembered keys than this is not moved for the sake of an even spread. Its next
/// owner would take over a second to load it.
const LARGEST_TO_SPREAD: u64 = 50_000;

/// How often a node looks for changes of ownership.
pub(super) fn round_length(store: &Postgres) -> Duration {
    (store.lease_length() / 10).min(Duration::from_secs(1))
}

#[derive(Debug)]
pub(super) struct Rounds {
    store: Arc<Postgres>,
    registry: Arc<Registry>,
    directory: Arc<Directory>,
    agreement: Agreement,
}

/// Work that may outlast a round. While one lot is under way no other is begun, and a later round finds what is left.
#[derive(Default)]
struct Background(Option<JoinHandle<()>>);

impl Background {
    fn start_if_idle(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        if self.0.as_ref().is_none_or(JoinHandle::is_finished) {
            self.0 = Some(tokio::spawn(work));
        }
    }
}

impl Rounds {
    pub(super) fn new(
        store: Arc<Postgres>,
        registry: Arc<Registry>,
        directory: Arc<Directory>,
        agreement: Agreement,
    ) -> Self {
        Self { store, registry, directory, agreement }
    }

    /// Does a round, again and again.
    pub(super) async fn run(&self) {
        let mut opening = Background::default();
        let mut handing_over = Background::default();
        loop {
            let asked_at = Instant::now();
            // A failure is logged with the lease, and the next round tries again.
            if let Ok(round) = self.store.round().await {
                let has_stepped = self.registry.setup.clock.follow(round.now, asked_at);
                self.directory.note_members(&round.members, asked_at);
                self.unload_those_lost();
                let mut to_open = Vec::new();
                let mut to_hand_over = Vec::new();
                for Assignment { queue, belongs_elsewhere } in round.assignments {
                    match self.registry.running(&queue) {
                        None if belongs_elsewhere => to_hand_over.push(queue),
                        None => to_open.push(queue),
                        Some(_)
                            if belongs_elsewhere && is_cheap_to_move(&self.registry, &queue) =>
                        {
                            to_hand_over.push(queue)
                        }
                        Some(_) => {}
                    }
                }
                opening.start_if_idle(open_all(self.registry.clone(), to_open));
                handing_over.start_if_idle(spread(
                    self.registry.clone(),
                    self.store.clone(),
                    to_hand_over,
                ));
                self.agreement.check(&round.members).await;
                if has_stepped {
                    self.registry.wake_all().await;
                }
            }
            sleep(round_length(&self.store)).await;
        }
    }

    /// Finds the queues that have lain idle since before a lease ran out. Once woken, each sees that and ends. It is
    /// loaded again only if it is still this node's.
    fn unload_those_lost(&self) {
        for queue in self.registry.all_running() {
            if !queue.store.is_held() {
                queue.nudge();
            }
        }
    }

    async fn hand_over_all(&self, names: Vec<String>, at_once: usize, deadline: Instant) {
        let move_one = |name: String| async move {
            hand_over(&self.registry, &self.store, &name, deadline).await
        };
        stream::iter(names).for_each_concurrent(at_once, move_one).await;
    }

    /// Hands every queue over.
    pub(super) async fn leave(&self, deadline: Instant) {
        let has_others = self.store.begin_leaving().await.unwrap_or_default();
        let mut names = BTreeSet::new();
        if let Ok(round) = self.store.round().await {
            names.extend(round.assignments.into_iter().map(|assignment| assignment.queue));
        }
        // A queue that waits for its pushes takes no turn from the others, however many do.
        let mut pushing = Vec::new();
        for queue in self.registry.all_running() {
            if queue.status().is_pushing() {
                names.remove(&*queue.name);
                pushing.push(queue.name.to_string());
            } else {
                names.insert(queue.name.to_string());
            }
        }
        let all_at_once = pushing.len().max(1);
        tokio::join!(
            self.hand_over_all(pushing, all_at_once, deadline),
            self.hand_over_all(names.into_iter().collect(), AT_ONCE_WHEN_LEAVING, deadline),
        );
        if has_others {
            // Until the others have forgotten this node, a call of theirs could meet a closing connection.
            sleep(round_length(&self.store).mul_f64(1.5)).await;
        }
    }
}

fn is_cheap_to_move(registry: &Registry, name: &str) -> bool {
    registry
        .running(name)
        .is_none_or(|queue| queue.status().size().is_some_and(|size| size <= LARGEST_TO_SPREAD))
}

async fn open_all(registry: Arc<Registry>, names: Vec<String>) {
    let registry = &registry;
    let open = |name: String| async move {
        if !registry.setup.shutdown.has_begun()
            && let Ok(Found::Here(queue)) = registry.open(&name, false).await
        {
            // One large queue must not keep the others from being opened.
            let _still_loading = timeout(Duration::from_millis(100), queue.wake()).await;
        }
    };
    stream::iter(names).for_each_concurrent(AT_ONCE, open).await;
}

async fn spread(registry: Arc<Registry>, store: Arc<Postgres>, names: Vec<String>) {
    let registry = &registry;
    let store = &store;
    let move_one = |name: String| async move {
        // It may have grown, or begun to load, while it waited for its turn.
        if is_cheap_to_move(registry, &name) {
            hand_over(registry, store, &name, Instant::now() + HANDOVER_GRACE).await;
        }
    };
    stream::iter(names).for_each_concurrent(AT_ONCE, move_one).await;
}

/// Lets a queue's pushes finish, and gives it to the node that should have it. If that fails, the next round tries again.
async fn hand_over(registry: &Arc<Registry>, store: &Postgres, name: &str, deadline: Instant) {
    let give = async {
        // A node that leaves and is out of time gives all that are left up at once, with its lease.
        let is_out_of_time = registry.setup.shutdown.has_begun() && deadline <= Instant::now();
        if !is_out_of_time && store.refusal(WriteKind::Release).is_none() {
            let _failed = store.hand_over(name).await;
        }
    };
    registry.unload(name, deadline, give).await;
}
