//! Questions about all queues, which each node answers for its own. So they cost one call for a node, and not one for a queue.

use std::sync::Arc;
use std::time::Duration;

use doggedly_core::{Queue, Selector};
use doggedly_wire::{QueueInfo, Selection, Trouble};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::allowed::AllowedQueues;
use crate::call::{CallTable, Host, read_call, write_output};
use crate::queue::QueueHandle;

/// Between two steps of so many queues, the node serves others.
const QUEUES_PER_STEP: usize = 1000;
/// A queue that is too busy to be searched within this time is left out.
const SEARCH_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) trait NodeCall: Serialize + DeserializeOwned + Send + Sync + 'static {
    type Output: Serialize + DeserializeOwned + Send;
    /// Names it between nodes.
    const NAME: &str;

    fn run(&self, host: &Host) -> impl Future<Output = Self::Output> + Send;
}

/// Lets other nodes make each of them.
pub(crate) fn add_all(table: &mut CallTable) {
    fn add<C: NodeCall>(table: &mut CallTable) {
        table.add_runner(C::NAME, |host, _no_queue, json, _memory| {
            Box::pin(async move { Ok(write_output(&read_call::<C>(&json)?.run(host).await)) })
        });
    }

    add::<SummarizeNode>(table);
    add::<Find>(table);
}

fn running_queues(host: &Host, allowed: &AllowedQueues) -> Vec<Arc<QueueHandle>> {
    let mut queues = host.registry.all_running();
    queues.retain(|queue| allowed.has(&queue.name));
    queues
}

/// Sums the queues up, and gives those that most need a look. It asks no queue's task.
#[derive(Serialize, Deserialize)]
pub(crate) struct SummarizeNode {
    pub(crate) allowed: AllowedQueues,
    /// What their names must have, in lower case.
    pub(crate) text: String,
    pub(crate) limit: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct NodeSummary {
    pub(crate) queues: Vec<QueueInfo>,
    pub(crate) matching: u64,
    pub(crate) served: u64,
    pub(crate) troubled: u64,
    pub(crate) backlog: u64,
    pub(crate) dead: u64,
}

/// The lowest is the worst.
fn rank(queue: &QueueInfo) -> usize {
    queue.trouble.map_or(usize::MAX, Trouble::index)
}

impl NodeSummary {
    /// Keeps the first so many queues: the worst trouble first, and then by name, so that rows don't move under the pointer.
    pub(crate) fn keep_worst(&mut self, limit: usize) {
        self.queues.sort_by(|one, other| (rank(one), &one.name).cmp(&(rank(other), &other.name)));
        self.queues.truncate(limit);
    }
}

impl NodeCall for SummarizeNode {
    type Output = NodeSummary;
    const NAME: &str = "summarize-node";

    async fn run(&self, host: &Host) -> NodeSummary {
        let now = host.registry.setup.clock.now();
        let mut summary = NodeSummary::default();
        for some in running_queues(host, &self.allowed).chunks(QUEUES_PER_STEP) {
            // Once the page is full, only a queue that goes before its last one can be on it.
            let last =
                summary.queues.get(self.limit - 1).map(|last| (rank(last), last.name.clone()));
            for queue in some {
                let info = queue.status().brief_info(&queue.name, now);
                summary.served += 1;
                summary.troubled +=
                    u64::from(info.trouble.is_some_and(|kind| kind != Trouble::Paused));
                summary.backlog += info.counts.live();
                summary.dead += info.counts.dead;
                if self.text.is_empty() || info.name.to_ascii_lowercase().contains(&self.text) {
                    summary.matching += 1;
                    if last
                        .as_ref()
                        .is_none_or(|(worst, name)| (rank(&info), &info.name) < (*worst, name))
                    {
                        summary.queues.push(info);
                    }
                }
            }
            summary.keep_worst(self.limit);
            tokio::task::yield_now().await;
        }
        summary
    }
}

/// Finds the messages that have a text as their id, as a key or as their tag.
#[derive(Serialize, Deserialize)]
pub(crate) struct Find {
    pub(crate) allowed: AllowedQueues,
    pub(crate) text: String,
    /// Once more than this are found, no further ones are kept.
    pub(crate) limit: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Found {
    /// The name of each queue that has any, with their ids. Nothing has been waited for, so each must be read to be sure.
    pub(crate) ids: Vec<(String, Vec<String>)>,
    pub(crate) searched: u64,
}

impl Find {
    fn selectors(&self) -> [Selector; 4] {
        let text = Some(self.text.clone());
        let by_id = Selection { ids: Some(vec![self.text.clone()]), ..Selection::default() };
        let by_dedup_key = Selection { dedup_key: text.clone(), ..Selection::default() };
        let by_order_key = Selection { order_key: text.clone(), ..Selection::default() };
        let by_tag = Selection { tag: text, ..Selection::default() };
        [by_id, by_dedup_key, by_order_key, by_tag].each_ref().map(Selector::new)
    }
}

/// The ids of the first `limit` messages that match any of the selectors.
fn ids_in(queue: &Queue, selectors: &[Selector], limit: usize) -> Vec<String> {
    let mut seqs: Vec<_> =
        selectors.iter().flat_map(|selector| queue.select(selector, 0, limit).seqs).collect();
    seqs.sort_unstable();
    seqs.dedup();
    seqs.into_iter().take(limit).map(|seq| queue.id_of(seq).text()).collect()
}

impl NodeCall for Find {
    type Output = Found;
    const NAME: &str = "find";

    async fn run(&self, host: &Host) -> Found {
        let selectors = Arc::new(self.selectors());
        let limit = self.limit + 1;
        let deadline = Instant::now() + SEARCH_PATIENCE;
        let search = |queue: Arc<QueueHandle>| {
            let selectors = selectors.clone();
            async move {
                // A queue that is loading has no size, and would not answer for a while.
                if queue.status().size()? == 0 {
                    return Some((queue, Vec::new()));
                }
                let look = queue.peek(move |state| ids_in(&state.scheduler, &*selectors, limit));
                let ids = timeout_at(deadline, look).await.ok()?.ok()?;
                Some((queue, ids))
            }
        };

        let mut queues = running_queues(host, &self.allowed);
        queues.sort_by(|one, other| one.name.cmp(&other.name));
        let mut found = Found::default();
        let mut count = 0;
        for some in queues.chunks(QUEUES_PER_STEP) {
            for (queue, ids) in
                join_all(some.iter().cloned().map(search)).await.into_iter().flatten()
            {
                found.searched += 1;
                if !ids.is_empty() && count < limit {
                    count += ids.len();
                    found.ids.push((queue.name.to_string(), ids));
                }
            }
            tokio::task::yield_now().await;
        }
        found
    }
}
