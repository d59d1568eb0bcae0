//! Asks one node which of its queues have work for a claim across queues. It leases nothing.

use std::sync::Arc;

use doggedly_wire::{Span, limits};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::allowed::AllowedQueues;
use crate::board::{Offer, Wanted};
use crate::call::{CallTable, Host, read_call, write_output};
use crate::error::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Survey {
    /// Names and patterns.
    pub(crate) queues: Vec<String>,
    pub(crate) allowed: AllowedQueues,
    pub(crate) worker: Option<String>,
    pub(crate) max: u64,
    /// The queues for which the claim has reports.
    pub(crate) settled: Vec<String>,
    /// The [`Findings::version`] whose offers the claim has tried, or 0.
    pub(crate) since: u64,
    /// How long to wait for an offer.
    pub(crate) wait: Span,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    /// Up to 1,000, those whose turn is first.
    pub(crate) offers: Vec<Offer>,
    /// What to give as `since` next. It stays the same if offers were left out.
    pub(crate) version: u64,
    /// Those of the queues that are named, or settled, which this node serves.
    pub(crate) served: Vec<String>,
}

impl Survey {
    pub(crate) const NAME: &str = "survey";

    /// Lets other nodes ask this one.
    pub(crate) fn add_to(table: &mut CallTable) {
        table.add_runner(Self::NAME, |host, _no_queue, json, _memory| {
            Box::pin(async move {
                let mut survey: Self = read_call(&json)?;
                // It waits only if this node has a connection to spare for that.
                let turn = host.waiting_claims.try_acquire();
                if turn.is_err() {
                    survey.wait = Span::ZERO;
                }
                Ok(write_output(&survey.run(host).await?))
            })
        });
    }

    /// The queues that it names without a pattern.
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.queues.iter().filter(|text| !text.contains('*'))
    }

    /// Fails if a queue that is named is here, and would refuse the claim.
    pub(crate) async fn run(&self, host: &Host) -> Result<Findings> {
        let served = self.served(host)?;
        let setup = &host.registry.setup;
        let wanted = Arc::new(Wanted {
            queues: self.queues.clone(),
            allowed: self.allowed.clone(),
            worker: self.worker.clone(),
            max: self.max,
        });
        let deadline = Instant::now() + self.wait.duration();
        loop {
            let watch = (Instant::now() < deadline).then(|| setup.board.watch(&wanted, self.since));
            let (version, offers) = setup.board.offers(&wanted, self.since, &self.settled);
            if offers.is_empty()
                && let Some(mut watch) = watch
                && let Ok(Some(())) =
                    timeout_at(deadline, setup.shutdown.closing.run_until_cancelled(watch.news()))
                        .await
            {
                continue;
            }
            return Ok(self.findings(version, offers, served));
        }
    }

    fn served(&self, host: &Host) -> Result<Vec<String>> {
        let serving = |name: &str| host.registry.running(name).filter(|queue| !queue.is_loading());
        let mut served = Vec::new();
        for name in self.names() {
            if let Some(queue) = serving(name) {
                queue.policy().check_claim(name, self.worker.as_deref())?;
                served.push(name.clone());
            }
        }
        served.extend(self.settled.iter().filter(|name| serving(name).is_some()).cloned());
        Ok(served)
    }

    fn findings(&self, version: u64, mut offers: Vec<Offer>, served: Vec<String>) -> Findings {
        if offers.len() <= limits::ENTRIES {
            return Findings { offers, version, served };
        }
        offers.select_nth_unstable_by_key(limits::ENTRIES, |offer| offer.work.ticket);
        offers.truncate(limits::ENTRIES);
        Findings { offers, version: self.since, served }
    }
}
