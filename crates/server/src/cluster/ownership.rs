//! Keeps the queues that this node serves in step with those that it is given.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::Cluster;
use crate::queue::Registry;

/// Loads the queues that this node is given and hands over those that another should have, until shutdown.
pub(crate) async fn tend(registry: Arc<Registry>) {
    let (context, Some(cluster)) = (&registry.context, &registry.context.cluster) else { return };
    while !context.stopping.is_cancelled() {
        cluster.owners.lock().retain(|_, (_, found)| found.elapsed() < cluster.round());
        // A failure is logged with the lease, and the next round tries again.
        for (name, should_move) in cluster.store.assignments().await.unwrap_or_default() {
            if should_move {
                drop(tokio::spawn(registry.clone().hand_over(name.into())));
            } else if let Ok(Ok(queue)) = timeout(cluster.round(), registry.get(&name, false)).await
                && !queue.store.is_held()
            {
                // It has been idle since before a lease ran out. Once woken it sees that, and is loaded again.
                drop(queue.peek(|_| ()).await);
            }
        }
        context.stopping.run_until_cancelled(sleep(cluster.round())).await;
    }
    leave(&registry, cluster).await;
    context.closing.cancel();
}

async fn leave(registry: &Arc<Registry>, cluster: &Cluster) {
    let has_others = cluster.store.begin_leaving().await.unwrap_or_default();
    let assigned = cluster.store.assignments().await.unwrap_or_default();
    let loaded = registry.all_loaded().into_iter().map(|queue| queue.name);
    let names: HashSet<Arc<str>> =
        assigned.into_iter().map(|(name, _)| name.into()).chain(loaded).collect();
    join_all(names.into_iter().map(|name| registry.clone().hand_over(name))).await;
    if has_others {
        // Until the others have forgotten this node, a request of theirs could meet a closing connection.
        sleep(cluster.round().mul_f64(1.5)).await;
    }
}
