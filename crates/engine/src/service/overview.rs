//! Looks over all queues, by asking each node about its own.

use doggedly_wire::{Overview, Search, Selection, limits};
use futures_util::future::{join, join_all};

use super::routing::Service;
use crate::allowed::AllowedQueues;
use crate::calls::{Listing, RecordForm};
use crate::error::{Error, Result};
use crate::node_calls::{Find, NodeCall, NodeSummary, SummarizeNode};

/// How many messages a search gives, and how much of each body.
const MOST_FOUND: usize = 50;
const PREVIEW_BYTES: usize = 200;

impl Service {
    /// The answers of this node, and of the others that can be reached.
    async fn ask_all_nodes<C: NodeCall>(&self, call: &C) -> Vec<C::Output> {
        let peers = self.0.placement.peers().borrow().clone();
        let of_others = join_all(peers.iter().map(|peer| peer.ask_about_all(call)));
        let (own, of_others) = join(call.run(&self.0.host), of_others).await;
        of_others.into_iter().flatten().chain([own]).collect()
    }

    /// How many stored queues a token is for.
    async fn count_queues(&self, allowed: &AllowedQueues) -> Result<u64> {
        let names = self.queue_names().await?;
        Ok(names.iter().filter(|name| allowed.has(name)).count() as u64)
    }

    /// The `allowed` queues whose name has `text`.
    pub async fn overview(
        &self,
        allowed: AllowedQueues,
        text: &str,
        limit: usize,
    ) -> Result<Overview> {
        let summarize = SummarizeNode { allowed, text: text.to_ascii_lowercase(), limit };
        // This comes first, so that a queue which is made meanwhile doesn't pass for one without a node.
        let stored = self.count_queues(&summarize.allowed).await?;
        let mut all = NodeSummary::default();
        for of_node in self.ask_all_nodes(&summarize).await {
            all.queues.extend(of_node.queues);
            all.matching += of_node.matching;
            all.served += of_node.served;
            all.troubled += of_node.troubled;
            all.backlog += of_node.backlog;
            all.dead += of_node.dead;
        }
        all.keep_worst(limit);
        let NodeSummary { queues, matching, served, troubled, backlog, dead } = all;
        let total = stored.max(served);
        Ok(Overview {
            queues,
            matching,
            total,
            troubled,
            backlog,
            dead,
            unanswered: total - served,
        })
    }

    /// The messages that have `text` as their id, as a key or as their tag, whatever their state.
    pub async fn search(&self, allowed: AllowedQueues, text: &str) -> Result<Search> {
        let find = Find { allowed, text: text.into(), limit: MOST_FOUND };
        let stored = self.count_queues(&find.allowed).await?;
        let answers = self.ask_all_nodes(&find).await;
        let searched: u64 = answers.iter().map(|found| found.searched).sum();
        let mut by_queue: Vec<_> = answers.into_iter().flat_map(|found| found.ids).collect();
        by_queue.sort();

        let mut search =
            Search { messages: Vec::new(), has_more: false, is_incomplete: searched < stored };
        for (name, ids) in by_queue {
            let room = MOST_FOUND - search.messages.len();
            if room == 0 {
                search.has_more = true;
                break;
            }
            let listing = Listing {
                selection: Selection { ids: Some(ids), ..Selection::default() },
                has_finished: true,
                start: 0,
                limit: room,
                max_bytes: limits::REQUEST_BYTES,
                form: RecordForm::Preview(PREVIEW_BYTES),
            };
            let page = match self.queue(&name).list(listing).await {
                Err(Error::NoSuchQueue(_)) => continue,
                page => page?,
            };
            search.has_more |= page.cursor.is_some();
            for mut record in page.messages {
                record.queue = Some(name.clone());
                search.messages.push(record);
            }
        }
        Ok(search)
    }
}
