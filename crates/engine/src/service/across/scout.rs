//! Asks all nodes which of their queues have work for one claim.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use doggedly_wire::{Code, Span};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until};

use crate::board::Offer;
use crate::error::Result;
use crate::placement::Peer;
use crate::service::routing::Shared;
use crate::survey::{Findings, Survey};

/// How soon a node is asked again that could not be reached, or could not wait.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(200);

/// Another node, or `None` for this one.
type Node = Option<Arc<Peer>>;

pub(super) struct Scout<'a> {
    shared: &'a Shared,
    survey: Survey,
    /// For each node by its number, the version of its board up to which the claim has had all offers.
    seen: HashMap<Option<i64>, u64>,
}

/// What all nodes have said.
#[derive(Default)]
pub(super) struct Sighting {
    pub(super) offers: Vec<Offer>,
    /// Those of the queues that are named or settled which some node serves.
    pub(super) served: HashSet<String>,
}

fn number_of(node: &Node) -> Option<i64> {
    node.as_ref().map(|peer| peer.node())
}

impl<'a> Scout<'a> {
    pub(super) fn new(shared: &'a Shared, survey: Survey) -> Self {
        Self { shared, survey, seen: HashMap::new() }
    }

    /// The queues that the claim names without a pattern.
    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.survey.names()
    }

    /// How many names and patterns the claim has.
    pub(super) fn names_and_patterns(&self) -> usize {
        self.survey.queues.len()
    }

    pub(super) fn forget_what_was_tried(&mut self) {
        self.seen.clear();
    }

    /// This node and those of `peers` that may have one of the queues.
    fn nodes(&self, peers: &[Arc<Peer>], settled: &[String]) -> Vec<Node> {
        let registry = &self.shared.host.registry;
        let mut queues = self.survey.queues.iter().chain(settled);
        if peers.is_empty() || queues.all(|name| registry.running(name).is_some()) {
            return vec![None];
        }
        peers.iter().cloned().map(Some).chain([None]).collect()
    }

    /// A node that can't be asked has nothing to offer, and holds up no other. Only a refusal of the claim is an error.
    async fn ask(&self, node: &Node, settled: Vec<String>, wait: Span) -> Result<Findings> {
        let since = self.seen.get(&number_of(node)).copied().unwrap_or(0);
        let survey = Survey { settled, since, wait, ..self.survey.clone() };
        let findings = match node {
            Some(peer) => peer.survey(&survey).await,
            None => survey.run(&self.shared.host).await,
        };
        match findings {
            Err(error) if error.code() == Code::Unavailable => {
                Ok(Findings { version: since, ..Findings::default() })
            }
            findings => findings,
        }
    }

    /// The offers that the claim has not had yet, without waiting for any. `settled` are the queues for which it has reports.
    pub(super) async fn look(&mut self, settled: Vec<String>) -> Result<Sighting> {
        let nodes = self.nodes(&self.shared.placement.peers().borrow(), &settled);
        let answers =
            join_all(nodes.iter().map(|node| self.ask(node, settled.clone(), Span::ZERO))).await;
        let mut sighting = Sighting::default();
        for (node, findings) in nodes.iter().zip(answers) {
            let findings = findings?;
            self.seen.insert(number_of(node), findings.version);
            sighting.offers.extend(findings.offers);
            sighting.served.extend(findings.served);
        }
        Ok(sighting)
    }

    /// Waits for the first node that has new offers. `None` at the deadline, and when this node closes.
    pub(super) async fn watch(&mut self, deadline: Instant) -> Result<Option<Vec<Offer>>> {
        let closing = &self.shared.host.registry.setup.shutdown.closing;
        let mut peers = self.shared.placement.peers();
        loop {
            // Each node is watched, since a queue may move to it.
            let nodes: Vec<Node> =
                peers.borrow_and_update().iter().cloned().map(Some).chain([None]).collect();
            let mut watches: FuturesUnordered<_> =
                nodes.iter().map(|node| self.watch_one(node, deadline)).collect();
            let (number, findings) = tokio::select! {
                biased;
                () = sleep_until(deadline) => return Ok(None),
                () = closing.cancelled() => return Ok(None),
                Some(news) = watches.next() => news?,
                Ok(()) = peers.changed() => continue,
            };
            drop(watches);
            self.seen.insert(number, findings.version);
            return Ok(Some(findings.offers));
        }
    }

    async fn watch_one(&self, node: &Node, deadline: Instant) -> Result<(Option<i64>, Findings)> {
        loop {
            let wait = deadline.saturating_duration_since(Instant::now()).into();
            let findings = self.ask(node, Vec::new(), wait).await?;
            if !findings.offers.is_empty() {
                return Ok((number_of(node), findings));
            }
            sleep(ASK_AGAIN_AFTER).await;
        }
    }
}
